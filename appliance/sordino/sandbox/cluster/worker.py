"""A worker. For each task of Dask's it calls the coordinator, and does what it is told over that one connection."""

import asyncio
import json
import os
import signal
import tempfile
import threading
from base64 import b64decode
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import distributed

from sordino._verify.records import Record
from sordino.agents.cards import installed_claims
from sordino.errors import SordinoError
from sordino.repo.git import GitError
from sordino.repo.refs import Refs
from sordino.repo.sizes import TooLarge
from sordino.repo.workspace import Workspace, remove_tree
from sordino.sandbox.guest import archive
from sordino.sandbox.guest.multiplexer import Lost
from sordino.sandbox.guest.output import SHOWN_EVERY
from sordino.sandbox.launcher import Job

from . import packs
from .dask_parts import secured
from .identity import COORDINATOR, Identity, common_name
from .link import Link, dial, own_address, require_welcome, url_of
from .worker_cache import RunSandboxes, WorkerCache
from .worker_lease import ANSWER_SECONDS


def _order(link: Link) -> tuple[Record, IO[bytes]]:
    """A cancellation may come just after its job has ended."""
    while (order := link.receive(ANSWER_SECONDS)) and order[0]["is"] in ("nothing", "cancel"):
        pass
    if order is None:
        raise Lost("the coordinator has fallen silent")
    return order


def _run(link: Link, stage: RunSandboxes, work: Workspace, folder: Path, told: Record) -> None:
    """The job ends as soon as the coordinator cancels it, or is out of reach."""
    files = {name: b64decode(data) for name, data in told["files"].items()}
    binds = [*work.binds(), *((f"{folder}{to}", to) for to in told["binds"])]
    door, window, ended = link.carry if told["door"] else None, folder / "output", threading.Event()
    job = Job(
        told["argv"],
        work.path,
        told["timeout"],
        threading.Event(),
        told["env"],
        files,
        binds,
        door,
        ports=told["ports"],
        window=window,
    )

    def heed() -> None:
        shown = b""
        with suppress(Lost):
            while not (ended.wait(SHOWN_EVERY / 2) or link.receive(0)):
                with suppress(FileNotFoundError):
                    if shown != (shown := window.read_bytes()):
                        link.send({"is": "shown"}, shown)
        job.cancel.set()

    (listener := threading.Thread(target=heed)).start()
    try:
        outcome = stage.launcher.run(job)
    finally:
        ended.set()
        listener.join()
    facts = {"is": "ended", "ending": outcome.ending, "exit": outcome.exit, "total": outcome.output.total}
    link.send(facts, outcome.output.kept())


def _snapshot(link: Link, stage: RunSandboxes, work: Workspace, base: str) -> None:
    try:
        pack = packs.pack(stage.store.git, [tree := work.snapshot()], [base])
    except (GitError, OSError) as error:
        return link.send({"is": "tree", "why": str(error)[-1000:], "too_large": isinstance(error, TooLarge)})
    with pack:
        ignored = {"ignored": work.ignored.names, "ignored_count": work.ignored.count}
        return link.send({"is": "tree", "tree": tree, **ignored}, pack)


def _work(link: Link, yard: WorkerCache, begin: Record, told: Record) -> None:
    def fetch(known: list[str]) -> IO[bytes]:
        link.send({"is": "has", "ids": known})
        return _order(link)[1]

    def fetch_refs(tips: bytes) -> tuple[Refs, IO[bytes]]:
        link.send({"is": "has_tips"}, tips)
        return Refs(_order(link)[1].read()), _order(link)[1]

    tree, commit = begin["tree"], begin["commit"]
    with yard.stage(told) as stage:
        stage.cache.provide(stage.store, {tree, commit}, fetch)
        stage.provide_refs(fetch_refs)
        folder = Path(tempfile.mkdtemp(dir=stage.folder))
        with stage.workspaces.lease(tree, commit, begin["as_child"]) as work, suppress(Lost):  # The usual end.
            link.send({"is": "ready"})
            while True:
                match order := _order(link):
                    case {"is": "cargo"}, file:
                        archive.unload(file, str(folder))
                    case {"is": "run"}, file:
                        _run(link, stage, work, folder, json.load(file))
                    case {"is": "snapshot"}, _:
                        _snapshot(link, stage, work, tree)
                    case {"is": "claims"}, _:
                        link.send({"claims": installed_claims(order[0]["program"], stage.view.repo, yard.home)})
                    case {"is": "reopen"}, _:
                        work.reopen(tree, commit)
                        link.send({"is": "ready"})
        remove_tree(folder)


def _shift(yard: WorkerCache, link: Link, ticket: str, leave: Callable[[str], None]) -> None:
    try:
        if common_name(link.peer) != COORDINATOR:
            raise SordinoError("whoever asked for a worker is not the coordinator")
        with suppress(Lost):
            link.send({"is": "hello", "ticket": ticket})
            begin, file = _order(link)
            if begin["is"] == "dismissed":
                return leave("the coordinator no longer admits this worker's certificate. Ask for a new one.")
            try:
                _work(link, yard, begin, json.load(file))
            except (SordinoError, OSError) as error:
                link.send({"is": "unfit", "why": str(error)})
    finally:
        link.close()


async def _serve(
    yard: WorkerCache, at: tuple[str, int], identity: Identity, slots: int, tell: Callable[[], None]
) -> None:
    loop, context, url = asyncio.get_running_loop(), identity.context(server=False), url_of(*at)
    ending: asyncio.Queue[str] = asyncio.Queue()

    def leave(reason: str) -> None:
        loop.call_soon_threadsafe(ending.put_nowait, reason)

    options: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "death_timeout": 20}
    options |= {"executor": ThreadPoolExecutor(slots), "nthreads": slots, "memory_limit": 0}
    worker = distributed.Worker(url, host=url_of(own_address(at[0]), 0), security=secured(identity.file), **options)
    worker.extensions["sordino"] = lambda host, port, ticket: _shift(yard, dial(host, port, context), ticket, leave)
    try:
        await worker
    except (OSError, RuntimeError) as error:
        raise SordinoError(f"cannot join {url}: {error.__cause__ or error}. Check the scheduler.") from None
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, leave, "")
    lost = asyncio.create_task(worker.finished())
    lost.add_done_callback(lambda _: leave(f"the scheduler at {url} is lost. Start this worker again."))
    tell()
    if reason := await ending.get():
        raise SordinoError(reason)


def serve(yard: WorkerCache, at: tuple[str, int], identity: Identity, slots: int, tell: Callable[[], None]) -> None:
    """The caller must leave with os._exit, which ends every sandbox too. Dask would wait for them."""
    require_welcome(at, identity)
    os.environ["DASK_TEMPORARY_DIRECTORY"] = str(yard.home / "work")
    asyncio.new_event_loop().run_until_complete(_serve(yard, at, identity, slots, tell))

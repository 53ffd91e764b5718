"""One worker's workspace and sandbox, as the coordinator holds them. What the worker says is checked for form."""

import json
import os
import threading
import time
from pathlib import Path
from typing import IO

from sordino._verify.records import Record
from sordino._verify.text import printable
from sordino.errors import SordinoError
from sordino.repo.git import GitError
from sordino.repo.ignored import MAX_NAME, MAX_NAMED, Ignored
from sordino.repo.refs import Refs
from sordino.repo.sizes import TooLarge, storing
from sordino.repo.store import Store
from sordino.sandbox.guest import archive
from sordino.sandbox.guest.multiplexer import Cancelled, Lost
from sordino.sandbox.launcher import POLL_SECONDS, Job, Outcome
from sordino.sandbox.remote import coded, run_afar

from . import packs
from .link import Link

ANSWER_SECONDS, MAX_KNOWN = 1800, 64
_MAX_TIPS_BYTES = 64 << 20


def _ignored_in(answer: Record) -> Ignored:
    count, names = answer.get("ignored_count", 0), answer.get("ignored", [])
    if not (type(count) is int and isinstance(names, list) and len(names) <= count < 1 << 32):
        raise Lost("its list of ignored files is malformed")
    return Ignored(count, tuple(printable(str(name))[:MAX_NAME] for name in names[:MAX_NAMED]))


class WorkerLease:
    path = Path()  # The workspace is the worker's.

    def __init__(self, name: str, link: Link, store: Store, cancel: threading.Event) -> None:
        self.name, self._link, self._store, self._cancel, self._tree = name, link, store, cancel, ""
        self.ignored = Ignored()

    def _ask(self, question: Record, payload: bytes | IO[bytes] = b"") -> tuple[Record, IO[bytes]]:
        self._link.send(question, payload)
        deadline = time.monotonic() + ANSWER_SECONDS
        while not (answer := self._link.receive(POLL_SECONDS)) or answer[0].get("is") == "nothing":
            if self._cancel.is_set():
                raise Cancelled
            if time.monotonic() > deadline:
                raise Lost("it did not answer in time")
        if answer[0].get("is") == "unfit":
            why = printable(str(answer[0].get("why"))[:2000])
            raise SordinoError(f"the worker {self.name} cannot serve this run: {why}")
        return answer

    def begin(self, stage: Record, tree: str, commit: str, as_child: bool, refs: Refs) -> None:
        """Have the worker check the tree out, and send it the objects and refs that it lacks."""
        self._tree, order = tree, {"is": "begin", "tree": tree, "commit": commit, "as_child": as_child}
        answer, file = self._ask(order, json.dumps(stage).encode())
        if answer.get("is") == "has":
            known = answer.get("ids")
            if not (isinstance(known, list) and len(known) <= MAX_KNOWN and all(map(packs.is_id, known))):
                raise Lost("its list of objects is malformed")
            with packs.pack(self._store.git, [commit, tree], known) as pack:
                answer, file = self._ask({"is": "objects"}, pack)
        if answer.get("is") == "has_tips":
            tips = file.read(_MAX_TIPS_BYTES).decode(errors="replace").split()
            if not all(map(packs.is_id, tips)):
                raise Lost("its list of objects is malformed")
            self._link.send({"is": "refs"}, refs.listing)
            with packs.pack(self._store.git, refs.objects.difference(tips), [commit, *tips]) as pack:
                self._ask({"is": "objects"}, pack)

    def binds(self) -> list[tuple[str, str]]:
        return []

    def describe(self) -> Record:
        return {"worker": self.name}

    def claims(self, program: str) -> object:
        return self._ask({"is": "claims", "program": program})[0].get("claims")

    def run(self, job: Job) -> Outcome:
        outcome, began = job.begin()
        if job.binds:
            with archive.load(job.binds) as load:
                self._link.send({"is": "cargo"}, load)
        order = {"argv": job.argv, "env": job.env, "files": coded(job.files), "binds": [to for _, to in job.binds]}
        try:
            run_afar(self._link, job, order | {"door": bool(job.door), "ports": job.ports}, outcome)
        finally:
            outcome.ms = round((time.monotonic() - began) * 1000)
        return outcome

    def snapshot(self) -> str:
        (answer, pack), git = self._ask({"is": "snapshot"}), self._store.git
        self.ignored = _ignored_in(answer)
        if answer.get("too_large"):
            raise TooLarge(str(answer.get("why"))[:1000])
        if not packs.is_id(tree := answer.get("tree")):
            raise GitError("on the worker", str(answer.get("why"))[:1000].encode(errors="replace"))
        if tree != self._tree:
            with storing(self._store.objects, pack.seek(0, os.SEEK_END)):
                pack.seek(0)
                packs.unpack(git, pack, strict=True)
            if git("rev-parse", "--verify", f"{tree}^{{tree}}") != tree:
                raise GitError("rev-parse", b"the worker's result is no tree")
            git("rev-list", "--objects", "--quiet", str(tree), f"^{self._tree}")
        return str(tree)

    def reopen(self, tree: str, commit: str | None) -> None:
        self._ask({"is": "reopen"})

"""`sordino cluster`."""

import fcntl
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from sordino._verify.shapes import NAME_PATTERN
from sordino.cli.options import Json, command_group, command_set
from sordino.cli.output import answer, complain
from sordino.cli.state import existing_log, site_profile
from sordino.engine.project import remotes
from sordino.errors import SordinoError, needing_extra
from sordino.home import make_folder, state_folder
from sordino.sandbox.cluster import confined
from sordino.sandbox.cluster.identity import SCHEDULER, WORKER, read_identity, worker_certificate_path
from sordino.sandbox.cluster.link import url_of
from sordino.sandbox.cluster.worker_cache import WorkerCache

app = command_set()
cluster = command_group(app, "cluster", "Make certificates, and start a scheduler and workers.")
Address = Annotated[str, typer.Argument(metavar="ADDRESS", help="The scheduler's address, as HOST or HOST:PORT.")]
IdentityFile = Annotated[Path, typer.Option("--identity", metavar="PEM", help="A file from `cluster init`.")]


def _checked(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name) or len(name) > 50:
        raise SordinoError(f"{name} cannot name a worker. Use up to 50 letters, digits, dots and dashes.")
    return name


def _admitted_address(address: str) -> tuple[str, int]:

    to = remotes.scheduler(site_profile(), address)
    return to.addresses[0], to.host_and_port[1]


@cluster.command()
def init(
    folder: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Where to write the identity files.")],
    workers: Annotated[list[str] | None, typer.Argument(metavar="[WORKER]...", help="A name for each.")] = None,
    days: Annotated[int, typer.Option(min=1, max=3650, help="How long the certificates last.")] = 365,
    anew: Annotated[
        bool, typer.Option("--anew", help="Create a new authority. All certificates become invalid.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Create an identity file for the scheduler and for each worker. Run it again to add or renew some."""

    with needing_extra("cluster"):
        from sordino.sandbox.cluster.authority import Authority
    roles = {"scheduler.pem": SCHEDULER} | {f"worker-{_checked(name)}.pem": WORKER + name for name in workers or ()}
    with existing_log(administering=True) as log:
        make_folder(folder)
        authority = Authority(log.home, days, anew)
        for name, role in roles.items():
            authority.issue(role, folder / name)
    written = [str(folder / name) for name in roles]
    answer(as_json, {"files": written}, [*written, "Each holds a key. Move it to its machine, and keep no copy."])


@cluster.command()
def revoke(worker: Annotated[str, typer.Argument(metavar="WORKER")], as_json: Json = False) -> None:
    """Give a worker no more jobs."""

    with existing_log(administering=True) as log:
        if not (path := worker_certificate_path(log.home, _checked(worker))).exists():
            raise SordinoError(f"no worker {worker} is admitted. See {path.parent}.")
        path.unlink()
    answer(as_json, {"revoked": worker}, [f"{worker} gets no more jobs. If its key was stolen, run init --anew too."])


@cluster.command()
def scheduler(address: Address, identity: IdentityFile, as_json: Json = False) -> None:
    """Run Dask's scheduler at that address of this machine, in a sandbox."""

    url = url_of(*_admitted_address(address))
    with tempfile.TemporaryDirectory() as temporary:
        process = confined.start("scheduler", url, read_identity(identity), state_folder(), Path(temporary))[0]
        answer(as_json, {"url": url}, [f"scheduling at {url}"])
        last = confined.read_message(process)
    raise SordinoError(f"Dask's scheduler has stopped: {last.get('fault')}. Start it again.")


@cluster.command()
def worker(
    address: Address,
    identity: IdentityFile,
    slots: Annotated[int, typer.Option(min=1, max=1024, metavar="N", help="Attempts and gates at once.")] = 4,
    as_json: Json = False,
) -> None:
    """Run attempts and gates for the cluster's coordinator."""

    with needing_extra("cluster"):
        from sordino.sandbox.cluster.worker import serve
    at = _admitted_address(address)
    own = read_identity(identity)
    home = state_folder()
    folder = home / "worker"
    make_folder(folder)
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SordinoError(f"another worker uses {folder}. Give this one a SORDINO_HOME of its own.") from None
    try:
        serve(
            WorkerCache(home, folder, identity), at, own, slots, lambda: answer(as_json, {"slots": slots}, ["at work"])
        )
    except SordinoError as error:
        complain(error)
        sys.stderr.flush()
        os._exit(2)
    os._exit(0)

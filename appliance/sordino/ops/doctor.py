"""What `doctor` checks. Each says what it found, or raises with the remedy."""

import asyncio
import json
import os
import shutil
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from sordino._verify.text import some
from sordino.config import release
from sordino.config.profile import Profile, read_profile
from sordino.config.project import Config
from sordino.config.project import Limits as LimitSettings
from sordino.config.yamlfile import Document
from sordino.engine import remotes, sandboxes
from sordino.engine.project import Project
from sordino.engine.protocols import wires
from sordino.errors import SordinoError
from sordino.evidence.damage import find_damage
from sordino.evidence.sinks.shipper import Shipper
from sordino.evidence.sinks.sink import Entry
from sordino.gateway.connection import Upstream
from sordino.home import state_folder
from sordino.log.writer import Log
from sordino.sandbox.mounts import MountPlan
from sordino.sandbox.probe import require_isolation
from sordino.sandbox.programs import PYTHON, locate, programs_in, provide

MAX_SKEW = 120  # Seconds.
LEAST_MIB, LOW_MIB = 100, 2048
_SHELL_WORDS = {"cd", "export", "set", "exit", ":", ".", "for", "case", "ulimit", "umask", "unset", "trap"}


class Caution(str):
    """A finding that stops no run."""


def isolation() -> str:
    choice = sandboxes.chosen(read_profile(state_folder(), Config(), Document("")))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        view = MountPlan(scratch / "repo", state_folder(), lambda _: False, choice.image)
        provide(view, PYTHON)
        launcher = sandboxes.launcher(choice, view, LimitSettings(), scratch)
        canary = require_isolation(launcher, scratch)
    facts = launcher.describe()
    if canary is None:
        return Caution(f"the backend is {choice.backend}, so the verifier will report runs as not isolated")
    if choice.backend != "bubblewrap":
        rest = f"Limits are by {facts['limits']}. The image is {facts.get('digest')}"
        return f"a canary in {choice.backend} was {canary}. {rest}"
    root = "" if facts["processes"] else "; the number of processes is not bounded for root"
    hint = "\nFor limits on a whole sandbox, start with: systemd-run --user --scope -p Delegate=yes sordino ..."
    found = f"a canary in bubblewrap {facts['version']} was {canary}. Limits are by {facts['limits']}{root}"
    return found if facts["limits"] == "cgroup" else found + hint


def install() -> str:
    if (digest := release.manifest_digest()) is None:
        return Caution("this is not an install from a signed wheelhouse, so its files cannot be checked")
    if differences := release.differences():
        listed = "".join(f"\n{line}" for line in differences[:10])
        raise SordinoError(f"{len(differences)} files differ from the manifest. Run its install.sh again.{listed}")
    return f"every file is as in the manifest {digest}"


def log() -> str:
    with Log(state_folder()) as opened:
        return f"{opened.view().size:,} records in {opened.home}"


def content() -> str:
    with Log(state_folder()) as opened:
        found = list(map(str, find_damage(opened)))
    if found:
        raise SordinoError(f"{some(found, 5)}. No pack with such a run verifies. Run: sordino repair")
    return "every text, commit and receipt that the log refers to is there"


def keys() -> str:
    with Log(state_folder()) as opened:
        opened.signer.file.unlock()
        return f"the log signs as {opened.signer.public}"


def clock() -> str:
    with Log(state_folder()) as opened:
        index = opened.view()
        last = json.loads(index.line(index.size - 1))["time"]
    now = datetime.now(UTC)
    if (datetime.fromisoformat(last) - now).total_seconds() > MAX_SKEW:
        raise SordinoError(
            f"it is {now:%Y-%m-%d %H:%M} UTC here, and the log's last record is of {last}. Set the clock."
        )
    return f"{now:%Y-%m-%d %H:%M:%S} UTC, which is not before the log's last record"


def disk() -> str:
    home = state_folder()
    free = shutil.disk_usage(home).free >> 20
    found = f"{free:,} MiB are free for {home}, which holds the workspaces too"
    if free < LEAST_MIB:
        raise SordinoError(f"only {found}. Make room, or move it with SORDINO_HOME.")
    if os.statvfs(home).f_flag & os.ST_NOEXEC:
        return Caution(f"{found}. It is mounted noexec, so no program in a workspace can run")
    return Caution(f"only {found}") if free < LOW_MIB else found


def firewall(profile: Profile) -> str:
    if remotes.confined(profile):
        return "in force: the kernel refused this process an address that is not listed"
    return Caution("not in force, so only Sordino's own client keeps to the profile. See: sordino profile firewall")


def mirror(profile: Profile, name: str) -> str:
    from sordino.gateway.client import connect

    async def knock() -> None:
        (await connect(to))[1].close()

    to = remotes.mirror(profile, name)
    try:
        asyncio.run(knock())
    except OSError as error:
        raise SordinoError(f"cannot reach {to.url}: {error}. Start the server, or mend its URL.") from None
    return f"{to.url} takes connections at {', '.join(to.addresses)}"


def cluster(profile: Profile) -> str:
    from sordino.sandbox.cluster.identity import COORDINATOR, folder_of, read_identity
    from sordino.sandbox.cluster.link import require_welcome

    if (to := remotes.cluster(profile, None)) is None:
        return "none, so runs stay on this machine"
    require_welcome((to.addresses[0], to.dialled[1]), read_identity(folder_of(state_folder()) / f"{COORDINATOR}.pem"))
    return f"the scheduler at {to.url} admits this coordinator. A run checks its workers"


def sink(entry: Entry) -> str:
    remotes.confined(entry.profile)
    with closing(Shipper(entry, state_folder())) as shipper:
        behind, days = shipper.check(), entry.settings.lock_days
    found = f"{entry.settings.path} takes new objects" + f", and locks them for {days} days" * bool(days)
    return Caution(f"{found}. It lacks {behind:,} bytes of the log. Run: sordino ship") if behind else found


def endpoint(upstream: Upstream) -> str:
    from sordino.gateway.client import probe

    found, models, their_time = probe(upstream)
    doubts = []
    if models and not {upstream.model, f"{upstream.model}:latest"} & set(models):
        doubts.append(f"It does not list {upstream.model}, but: {', '.join(models[:10])}"[:500])
    if their_time and (skew := abs(their_time - time.time())) > MAX_SKEW:
        doubts.append(f"Its clock and this machine's are {skew:,.0f} seconds apart")
    return Caution("\n".join([found, *doubts])) if doubts else found


def agent(project: Project, name: str) -> str:
    chosen = project.agent(name)
    view = project.view([chosen], [])
    found = f"{chosen.adapter}: {locate(chosen.program, project.root) or chosen.program}"
    asks = chosen.endpoint if chosen.recipe.protocol in ("messages", "responses") else None
    wire = wires(project, [chosen], {asks: project.upstream(asks)} if asks else {}, view)[name]
    if wire.note is None:
        return found
    return f"{found}\n{wire.note}" if wire.translation else Caution(f"{found}\n{wire.note}")


def gate(project: Project, script: str) -> str:
    project.view([], [script])
    first = next(iter(programs_in(script)), ":")
    if first not in _SHELL_WORDS and not project.sandbox.image and "$" not in first and not locate(first, project.root):
        raise SordinoError(f"`{first}` is not installed or not on PATH. Install it, or change the gate.")
    return script

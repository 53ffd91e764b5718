"""`sordino doctor`: the checks that a run makes before it starts, and some more, each reported on its own."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sordino._verify.records import Record
from sordino.config.profile import Profile, read_profile
from sordino.config.project import Config
from sordino.config.yamlfile import Document
from sordino.engine import remotes
from sordino.engine.project import Project
from sordino.errors import SordinoError
from sordino.evidence.sinks.sink import entries
from sordino.home import state_folder
from sordino.log.writer import Log
from sordino.ops import doctor as checks
from sordino.ops.doctor import Caution
from sordino.repo.checkout import find_git, in_a_repository

from .output import answer, describe


class _Doctor:
    def __init__(self) -> None:
        self.checks: list[Record] = []

    def check(self, name: str, probe: Callable[[], str]) -> bool:
        try:
            ok, detail = True, probe()
        except (SordinoError, OSError) as error:
            ok, detail = False, describe(error)
        self.checks.append({"name": name, "ok": ok, "warning": isinstance(detail, Caution), "detail": detail})
        return ok

    def machine(self) -> None:
        self.check("git", lambda: find_git(Path("/"))("version"))
        self.check("isolation", checks.isolation)
        self.check("install", checks.install)
        if self.check("log", checks.log):
            self.check("content", checks.content)
            self.check("keys", checks.keys)
            self.check("clock", checks.clock)
            self.check("disk", checks.disk)

    def site(self) -> Profile | None:
        profiles: list[Profile] = []

        def load() -> str:
            profiles.append(profile := read_profile(state_folder(), Config(), Document("")))
            return f"{profile.name}, from {profile.document.name}" if profile.digest else "the site has none of its own"

        if not self.check("profile", load):
            return None
        self.check("firewall", partial(checks.firewall, profiles[0]))
        for name in profiles[0].settings.mirrors:
            self.check(f"mirror {name}", partial(checks.mirror, profiles[0], name))
        if profiles[0].settings.cluster or os.environ.get("SORDINO_CLUSTER"):
            self.check("cluster", partial(checks.cluster, profiles[0]))
        for entry in entries(profiles[0]):
            self.check(f"sink {entry.name}", partial(checks.sink, entry))
        return profiles[0]

    def pinned_endpoints(self, profile: Profile) -> None:
        def probe(name: str) -> str:
            return checks.endpoint(remotes.upstream(profile, endpoints[name], profile.document, name))

        for name in (endpoints := profile.settings.endpoints or {}):
            self.check(f"endpoint {name}", partial(probe, name))

    def repository(self) -> None:
        projects: list[Project] = []

        def load() -> str:
            projects.append(project := Project(Path.cwd()))
            return f"{project.root}, on {project.checkout.head()[0] or 'a detached HEAD'}"

        if not self.check("repository", load) or not self.check("trust", partial(_trust, projects[0])):
            return
        project = projects[0]
        self.check("mounts", partial(_mounts, project))
        for name in project.config.endpoints:
            self.check(f"endpoint {name}", partial(_endpoint, project, name))
        for name in project.config.agents:
            self.check(f"agent {name}", partial(checks.agent, project, name))
        for gate in project.config.gates:
            self.check(f"gate {gate.name}", partial(checks.gate, project, gate.run))


def _trust(project: Project) -> str:
    with Log(project.home) as log:
        project.require_trust(log, lambda _: False)
    return "the config asks for nothing that you have not agreed to"


def _mounts(project: Project) -> str:
    project.view([], [])
    return ", ".join(project.config.mounts) or "none"


def _endpoint(project: Project, name: str) -> str:
    return checks.endpoint(project.upstream(name))


def doctor(as_json: bool) -> int:
    doctor = _Doctor()
    doctor.machine()
    if (profile := doctor.site()) and in_a_repository():
        doctor.repository()
    elif profile:
        doctor.pinned_endpoints(profile)
    lines = []
    for check in doctor.checks:
        first, *rest = check["detail"].split("\n")
        word = "note" if check["warning"] else "ok" if check["ok"] else "FAILED"
        lines += [f"{word:<6}  {check['name']}: {first}", *(f"{'':8}{line}" for line in rest)]
    healthy = all(check["ok"] for check in doctor.checks)
    answer(as_json, {"ok": healthy, "checks": doctor.checks}, lines)
    return 0 if healthy else 2

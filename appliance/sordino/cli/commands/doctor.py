"""`sordino doctor`: the checks that a run makes before it starts, and some more, each reported on its own."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypedDict

from sordino.cli.options import Json, command_set
from sordino.cli.output import answer, describe
from sordino.cli.state import site_profile
from sordino.config.profile import Profile
from sordino.engine.project import Project, remotes
from sordino.errors import SordinoError
from sordino.evidence.sinks.sink import entries
from sordino.log.writer import Log
from sordino.ops import doctor as checks
from sordino.ops.check import last_check
from sordino.ops.doctor import Caution
from sordino.repo.checkout import find_git, in_a_repository
from sordino.repo.partial_clone import require_files

app = command_set()


class _Check(TypedDict):
    name: str
    ok: bool
    warning: bool
    detail: str


class _Checklist:
    def __init__(self) -> None:
        self.checks: list[_Check] = []

    def check(self, name: str, probe: Callable[[], str]) -> bool:
        """Run one check, note its result, and return whether it passed."""
        try:
            ok, detail = True, probe()
        except (SordinoError, OSError) as error:
            ok, detail = False, describe(error)
        self.checks.append({"name": name, "ok": ok, "warning": isinstance(detail, Caution), "detail": detail})
        return ok

    def machine(self) -> None:
        self.check("git", lambda: find_git(Path("/"))("version"))
        has_sandbox = self.check("isolation", checks.isolation)
        self.check("install", checks.install)
        if self.check("log", checks.log):
            self.check("content", checks.content)
            self.check("keys", checks.keys)
            self.check("clock", checks.clock)
            if self.check("disk", checks.disk) and has_sandbox:
                self.check("overlays", checks.overlays)

    def site(self) -> Profile | None:
        """Check the site's profile and the servers that it names. Return it if it can be read."""
        profiles: list[Profile] = []

        def load() -> str:
            profiles.append(profile := site_profile())
            return (
                f"{profile.name}, from {profile.document.name}"
                if profile.digest
                else "no site profile, so the defaults apply"
            )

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

        endpoints = profile.settings.endpoints or {}
        for name in endpoints:
            self.check(f"endpoint {name}", partial(probe, name))

    def repository(self) -> None:
        projects: list[Project] = []

        def load() -> str:
            projects.append(project := Project(Path.cwd()))
            branch = project.checkout.head()[0]
            require_files(project.checkout)
            project.add_gates(project.policy().rules)
            return f"{project.root}, on {branch or 'a detached HEAD'}"

        if not self.check("repository", load) or not self.check("trust", partial(_trust, projects[0])):
            return
        project = projects[0]
        self.check("mounts", partial(_mounts, project))
        for name in project.config.endpoints:
            self.check(f"endpoint {name}", partial(_endpoint, project, name))
        for name in project.config.agents:
            self.check(f"agent {name}", partial(checks.agent, project, name))
        with Log(project.home) as log:
            last = last_check(log, project)
        for gate in project.config.gates:
            self.check(f"gate {gate.name}", partial(checks.gate, project, gate, last))


def _trust(project: Project) -> str:
    with Log(project.home) as log:
        project.require_trust(log, lambda _: False)
    return "nothing in sordino.yaml needs your agreement"


def _mounts(project: Project) -> str:
    project.plan_mounts([], [])
    return ", ".join(project.config.mounts) or "none"


def _endpoint(project: Project, name: str) -> str:
    return checks.endpoint(project.upstream(name))


@app.command()
def doctor(as_json: Json = False) -> int:
    """Check that this machine and repository can run a plan."""
    checklist = _Checklist()
    checklist.machine()
    if (profile := checklist.site()) and in_a_repository():
        checklist.repository()
    elif profile:
        checklist.pinned_endpoints(profile)
    lines = []
    for check in checklist.checks:
        first, *rest = check["detail"].split("\n")
        word = "ok" if check["ok"] else "FAILED"
        if check["warning"]:
            word = "note"
        lines += [f"{word:<6}  {check['name']}: {first}", *(f"{'':8}{line}" for line in rest)]
    healthy = all(check["ok"] for check in checklist.checks)
    answer(as_json, {"ok": healthy, "checks": checklist.checks}, lines)
    return 0 if healthy else 2

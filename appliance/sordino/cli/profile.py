"""`sordino profile`."""

import json
import os
import pwd
import shlex
from pathlib import Path

from sordino.config.profile import Profile, read_profile, tightened
from sordino.config.project import Config
from sordino.config.yamlfile import Document
from sordino.engine import remotes
from sordino.engine.project import Project
from sordino.errors import SordinoError
from sordino.evidence.sinks import sink
from sordino.gateway import firewall as rules
from sordino.gateway.destination import Destination
from sordino.home import make_folder, state_folder
from sordino.log.ledger_reader import site_policy
from sordino.log.writer import Log
from sordino.repo.checkout import in_a_repository
from sordino.server.forges import api as forges
from sordino.server.telemetry import feeds

from .output import answer, confirm
from .state import save


def _in_force(repository: bool) -> tuple[Profile, Config, Project | None]:
    if repository:
        project = Project(Path.cwd())
        return project.profile, project.config, project
    profile = read_profile(state_folder(), Config(), Document(""))
    return profile, tightened(profile, Config(), Document(""), Path("/")), None


def show(as_json: bool) -> None:
    profile, config, _ = _in_force(in_a_repository())
    site_policy(profile)  # One that cannot be read would stop every run.
    settings = profile.settings.model_dump(mode="json", exclude={"extends"}, exclude_none=True)
    settings |= config.model_dump(mode="json", include={"endpoints", "mounts", "env", "limits"}, exclude_none=True)
    for endpoint in settings["endpoints"].values():
        if not endpoint["allow"]:
            del endpoint["allow"]
    settings["mirrors"] = {name: settings["mirrors"][name] for name in config.mirrors or ()}
    facts = {"profile": profile.name, "file": profile.document.name, "site_profile": profile.digest, **settings}
    answer(as_json, facts, (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in facts.items()))


def _destinations() -> list[Destination]:
    """The site's, and where it pins no endpoints, those of the repository that we are in."""
    profile, config, project = _in_force(False)
    if profile.settings.endpoints is None and in_a_repository():
        profile, config, project = _in_force(True)
        assert project
        with Log(project.home) as log:
            project.require_trust(log, confirm)
    document = project.document if project else profile.document
    endpoints = [remotes.destination(profile, endpoint, document, name) for name, endpoint in config.endpoints.items()]
    endpoints += [remotes.own(profile, ("login",), profile.settings.login)] if profile.settings.login else []
    endpoints += [*feeds.destinations(profile).values(), *sink.destinations(profile)]
    endpoints += filter(None, [remotes.cluster(profile, None)])
    endpoints += [to for name in profile.settings.forges for to in forges.destinations(profile, name)]
    return endpoints + [remotes.mirror(profile, name) for name in profile.settings.mirrors]


def _uid(user: str | None) -> int:
    if user is None or (user.isascii() and user.isdigit() and int(user) < (1 << 32) - 1):
        return os.getuid() if user is None else int(user)
    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        raise SordinoError(f"there is no account `{user}`. Give --user the name or number of Sordino's.") from None


def firewall(folder: Path | None, user: str | None, as_json: bool) -> None:
    uid, allowed = _uid(user), rules.openings(_destinations())
    make_folder(folder := folder or state_folder() / "firewall")
    nft, drop_in = folder.absolute() / "sordino.nft", folder.absolute() / "sordino-firewall.conf"
    for path, text in ((nft, rules.nftables(uid, allowed)), (drop_in, rules.systemd(allowed))):
        save(path, text.encode(), lambda earlier: earlier.startswith(rules.HEAD.encode()))
    lines = [f"Every process of user {uid} may then reach this machine's loopback{' and:' if allowed else ' only.'}"]
    lines += [f"  {address} port {port} ({kinds})" for address, port, kinds in allowed]
    lines += ["That user is root, so this cuts off most of the machine. Give Sordino an account, and --user."] * (
        uid == 0
    )
    lines += [
        f"For the account:  sudo nft -f {shlex.quote(str(nft))}",
        f"For a service:    sudo install -D -m 644 -t /etc/systemd/system/NAME.service.d {shlex.quote(str(drop_in))}",
    ]
    openings = [{"address": address, "port": port} for address, port, _ in allowed]
    answer(as_json, {"nftables": str(nft), "systemd": str(drop_in), "uid": uid, "allowed": openings}, lines)

"""Asks for the user's consent before a repository's config may use endpoints, credentials or host folders."""

import json
import os
from hashlib import sha256
from pathlib import Path

from sordino._verify.records import TrustGranted, TrustGrantedBody
from sordino._verify.text import encode_path, printable
from sordino.config.commits import message_command
from sordino.config.profile import Profile
from sordino.config.project import Config
from sordino.config.remotes import Endpoint, path_from
from sordino.home import user_name
from sordino.log.details import store_details, with_details
from sordino.log.ledger_reader import require
from sordino.log.writer import Log
from sordino.sandbox.programs import needs_own_mount, programs_from


def programs_of(config: Config) -> list[str]:
    """Return the programs that the config's set-up steps and gates run."""
    commands = [(step.cwd, step.run) for step in config.setup]
    commands += [(gate.cwd, message_command(gate.run) or gate.run) for gate in config.gates]
    return [word for folder, script in commands for word in programs_from(folder, script)]


def programs_outside_installations(config: Config, root: Path) -> list[str]:
    """Return the programs that the config names by a path outside any installation. Each needs a mount."""
    words = [agent.command[0] for agent in config.agents.values() if agent.command]
    words += programs_of(config)
    return [word for word in map(os.path.expanduser, words) if needs_own_mount(word, root)]


def _endpoint_request(endpoint: Endpoint) -> str:
    settings = {
        "at the address": endpoint.address,
        "with the credential in": endpoint.api_key_env and f"${endpoint.api_key_env}",
        "trusting the CA": endpoint.ca,
        "with the client certificate": endpoint.client_cert,
        "and its key": endpoint.client_key,
        "through the proxy": endpoint.proxy or (endpoint.proxy_env and f"in ${endpoint.proxy_env}"),
        "letting agents use these fields, which may have it reach other hosts or models:": ", ".join(endpoint.allow),
    }
    return f"send prompts and code to {endpoint.url}" + "".join(
        f", {label} {value}" for label, value in settings.items() if value
    )


def requests(config: Config, profile: Profile, folder: Path, root: Path) -> list[str]:
    """Return what the config asks for beyond the site's profile, in the words that the user is shown.

    Symbolic links are resolved, so a changed link needs consent again. The recorded digest covers these words, so a
    change to them withdraws every earlier consent.
    """
    asked = [_endpoint_request(endpoint) for endpoint in config.endpoints.values() if not profile.pinned_name(endpoint)]
    if asked and profile.settings.public_endpoints:
        asked.append("reach those endpoints even if they are outside the site")
    if config.cache.model:
        model = os.path.realpath(path_from(folder, config.cache.model))
        asked.append(f"tell agents of this repository's earlier tasks, found by the model in {model}")
    paths = (path_from(folder, written) for written in [*config.mounts, *programs_outside_installations(config, root)])
    readable = (f"let agents and gates read {os.path.realpath(path)}" for path in paths if not profile.pins(path))
    return sorted({*asked, *readable})


def question(path: Path | str, asked: list[str]) -> str:
    """Return the text that asks the user for consent."""
    return "\n  - ".join(map(printable, [f"{path} is not trusted yet. It asks to:", *asked]))


def _grant_fields(root: Path, asked: list[str]) -> tuple[str, str]:
    """Return the `repo` and the `digest` of a `trust.granted`."""
    return encode_path(bytes(root)), sha256(json.dumps(asked).encode()).hexdigest()


def is_trusted(log: Log, root: Path, asked: list[str]) -> bool:
    """Return whether the log records consent to exactly these requests, for this repository."""
    if not asked:
        return True
    expected = _grant_fields(root, asked)
    grants = (with_details(log.home, record) for record in log.view().controls(TrustGranted))
    return any((each.get("repo"), each.get("digest")) == expected for each in grants)


def grant(log: Log, root: Path, asked: list[str]) -> None:
    """Record the user's consent, unless it is already recorded."""
    if not is_trusted(log, root, asked):
        log.signer.file.unlock()
        require(log, "administer")
        repo, digest = _grant_fields(root, asked)
        record: TrustGrantedBody = {"type": "trust.granted", "repo": repo, "digest": digest, "user": user_name()}
        log.append(store_details(log.home, record))
        log.checkpoint()

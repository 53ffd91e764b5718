"""A cloned repository's config may not reach endpoints, credentials or host folders until the user agrees."""

import json
import os
from hashlib import sha256
from pathlib import Path

from sordino._verify.text import encode_path, printable
from sordino.config.profile import Profile
from sordino.config.project import Config
from sordino.config.remotes import Endpoint, path_from
from sordino.home import user_name
from sordino.log.details import set_aside, with_details
from sordino.log.index import CONTROL
from sordino.log.ledger_reader import require
from sordino.log.writer import Log
from sordino.sandbox.programs import is_stray, programs_in


def strays(config: Config, root: Path) -> list[str]:
    """Programs that are named by a path outside any installation. Naming one amounts to naming a mount."""
    words = [agent.command[0] for agent in config.agents.values() if agent.command]
    words += [word for gate in config.gates for word in programs_in(gate.run)]
    return [word for word in map(os.path.expanduser, words) if is_stray(word, root)]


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
    return f"send prompts and code to {endpoint.url}" + "".join(f", {k} {v}" for k, v in settings.items() if v)


def requests(config: Config, profile: Profile, folder: Path, root: Path) -> list[str]:
    """What the config asks for beyond the site's profile, in the words that the user is shown.

    Links are resolved, so moving one asks again.
    """
    asked = [_endpoint_request(endpoint) for endpoint in config.endpoints.values() if not profile.pinned_name(endpoint)]
    if asked and profile.settings.public_endpoints:
        asked.append("reach those endpoints even if they are outside the site")
    if config.cache.model:
        model = os.path.realpath(path_from(folder, config.cache.model))
        asked.append(f"tell agents of this repository's earlier tasks, found by the model in {model}")
    paths = (path_from(folder, written) for written in [*config.mounts, *strays(config, root)])
    readable = (f"let agents and gates read {os.path.realpath(path)}" for path in paths if not profile.pins(path))
    return sorted({*asked, *readable})


def question(path: Path | str, asked: list[str]) -> str:
    return "\n  - ".join(map(printable, [f"{path} is not trusted yet. It asks to:", *asked]))


def _grant(root: Path, asked: list[str]) -> dict[str, str]:
    return {"repo": encode_path(bytes(root)), "digest": sha256(json.dumps(asked).encode()).hexdigest()}


def is_trusted(log: Log, root: Path, asked: list[str]) -> bool:
    if not asked:
        return True
    grants = (record for record in log.view().records_of(CONTROL) if record["type"] == "trust.granted")
    return any(_grant(root, asked).items() <= with_details(log.home, record).items() for record in grants)


def grant(log: Log, root: Path, asked: list[str]) -> None:
    if not is_trusted(log, root, asked):
        log.signer.file.unlock()
        require(log, "administer")
        log.append(set_aside(log.home, {"type": "trust.granted", **_grant(root, asked), "user": user_name()}))
        log.checkpoint()

"""Turns the servers that are named into destinations, and says which line is at fault where one is refused."""

import os
import re

from sordino.agents import translation
from sordino.config.profile import Profile
from sordino.config.remotes import Endpoint, Remote
from sordino.config.yamlfile import Document, Place
from sordino.errors import SordinoError
from sordino.gateway import firewall
from sordino.gateway.connection import LOCAL_HOSTS, Upstream
from sordino.gateway.destination import Destination, admit_endpoint, admit_inside, admit_mirror
from sordino.sandbox.launcher import DOOR_PORT

SCHEDULER_PORT = 8786


def destination(profile: Profile, endpoint: Endpoint, document: Document, name: str) -> Destination:
    try:
        return admit_endpoint(profile, endpoint)
    except SordinoError as error:
        raise _fault(profile, endpoint, document, name, "url", str(error)) from None


def _fault(profile: Profile, endpoint: Endpoint, document: Document, name: str, key: str, message: str) -> SordinoError:
    pinned = profile.pinned_name(endpoint)
    return (profile.document if pinned else document).error(("endpoints", pinned or name, key), message)


def upstream(profile: Profile, endpoint: Endpoint, document: Document, name: str) -> Upstream:
    to = destination(profile, endpoint, document, name)
    credential = os.environ.get(endpoint.api_key_env, "").strip() if endpoint.api_key_env else None
    if credential is not None and not (credential and credential.isascii() and credential.isprintable()):
        message = f"${endpoint.api_key_env} is not set to one line of ASCII. Export the endpoint's key in it."
        raise _fault(profile, endpoint, document, name, "api_key_env", message)
    price = endpoint.price.in_millionths() if endpoint.price else None
    return Upstream(to, endpoint.model, price, credential, endpoint.max_concurrent, tuple(endpoint.allow))


def own(profile: Profile, place: Place, remote: Remote) -> Destination:
    """A server that the site's profile names, at that place in the file, for the appliance's own use."""
    try:
        return admit_endpoint(profile, remote.anchored(profile.folder))
    except SordinoError as error:
        raise profile.document.error((*place, "url"), str(error)) from None


def mirror(profile: Profile, name: str) -> Destination:
    try:
        to = admit_mirror(profile, profile.settings.mirrors[name])
        host, port = to.dialled
        if host == "::1" or (host in LOCAL_HOSTS and (port < 1024 or port in (DOOR_PORT, translation.PORT))):
            raise SordinoError("a sandbox cannot offer that place on its own loopback. Use this machine's name.")
    except SordinoError as error:
        raise profile.document.error(("mirrors", name, "url"), str(error)) from None
    return to


def scheduler(profile: Profile, address: str) -> Destination:
    """A cluster's, which lies inside the site under every profile."""
    found = re.fullmatch(r"(?:tls://)?([A-Za-z0-9.-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?", address)
    if not (found and 0 < int(port := found[2] or SCHEDULER_PORT) < 1 << 16):
        raise SordinoError(f"{address} is not a cluster's address. Write HOST or HOST:PORT. It always speaks TLS.")
    return admit_inside(profile, f"tls://{found[1]}:{port}")


def cluster(profile: Profile, earlier: str | None) -> Destination | None:
    """The one that is asked for, or else the site's, or else the one that the run has had."""
    listed = profile.settings.cluster and profile.settings.cluster.address
    if (address := os.environ.get("SORDINO_CLUSTER") or listed or earlier or "none") == "none":
        return None
    to = scheduler(profile, address)
    if listed and to.url != scheduler(profile, listed).url:
        raise profile.document.error(("cluster",), f"the site allows no other cluster than {listed}. Use that.")
    return to


def confined(profile: Profile) -> bool:
    if not (in_force := firewall.in_force()) and profile.settings.require_firewall:
        remedy = "Run `sordino profile firewall`, and load the rules that it writes."
        raise profile.document.error(("require_firewall",), f"no firewall confines this process. {remedy}")
    return in_force

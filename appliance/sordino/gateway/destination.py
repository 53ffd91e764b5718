"""A server that the profile admits. The client connects to nothing else, and only at the addresses found here."""

import ipaddress
import os
import socket
import ssl
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from sordino._verify.records import Record
from sordino._verify.rules.isolation import is_inside
from sordino._verify.text import decode_saved
from sordino.config.profile import Profile
from sordino.config.remotes import Mirror, Remote
from sordino.errors import SordinoError


def host_and_port(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


@dataclass(frozen=True)
class Destination:
    url: str
    addresses: tuple[str, ...]  # Of the host that is dialled: the proxy, where there is one.
    looked_up: bool  # Whether finding them took a name server.
    tls: ssl.SSLContext | None = None
    proxy: str | None = field(default=None, repr=False)  # It may hold a password.

    @property
    def dialled(self) -> tuple[str, int]:
        return host_and_port(self.proxy or self.url)

    def describe(self) -> Record:
        proxy = self.proxy and urlsplit(self.proxy).netloc.rpartition("@")[2]
        return {"url": self.url, "addresses": list(self.addresses), "proxy": proxy}


def _resolve(host: str) -> tuple[str, ...]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise SordinoError(f"cannot find the host {host}: {error}. Check its name, or give its `address`.") from None
    addresses = []
    for *_, target in found:
        address = ipaddress.ip_address(target[0])
        address = getattr(address, "ipv4_mapped", None) or address
        # Servers print the address that they listen on, and Linux takes that for the loopback.
        addresses.append({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(str(address), str(address)))
    return tuple(dict.fromkeys(addresses))


def _is_name(host: str) -> bool:
    return host != "localhost" and ":" not in host and not host.replace(".", "").isdigit()


def _pin(profile: Profile, url: str, address: str | None, outside_allowed: bool) -> tuple[tuple[str, ...], bool]:
    host = host_and_port(url)[0]
    if address and not (_is_name(host) or host == "localhost"):
        raise SordinoError("the URL holds an address already. Remove `address`.")
    addresses = _resolve(address or host)
    for found in addresses:
        if ipaddress.ip_address(found).is_link_local:  # Where clouds hand out a machine's credentials.
            raise SordinoError(f"{found} is a link-local address, which no profile allows. Use another.")
        if not (outside_allowed or is_inside(found, profile.settings.networks)):
            remedy = "Use an on-prem one, or add its network to `networks` in the site's profile."
            kind = "a public address" if ipaddress.ip_address(found).is_global else "outside the site's networks"
            raise SordinoError(f"{found} is {kind}, which the {profile.name} profile refuses here. {remedy}")
    return addresses, not address and _is_name(host)


def _encrypted_key() -> str:
    raise ssl.SSLError("the key is under a passphrase")


def certificates(path: str) -> str | bytes:
    """As DER, or as PEM in whatever way it was saved."""
    with open(path, "rb") as file:
        data = file.read(16 << 20)
    return data if data[:2] == b"0\x82" else decode_saved(data).encode("ascii", "ignore").decode() or "empty"


def _tls(endpoint: Remote) -> ssl.SSLContext:
    # Not create_default_context, which would write every session's secrets to $SSLKEYLOGFILE.
    context, name = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), endpoint.ca
    try:
        if name:
            context.load_verify_locations(cadata=certificates(name))
        else:
            context.load_default_certs()
        if name := endpoint.client_cert:
            name += f" with the key {endpoint.client_key}" if endpoint.client_key else ""
            context.load_cert_chain(str(endpoint.client_cert), endpoint.client_key, _encrypted_key)
    except (OSError, UnicodeError) as error:
        remedy = "Give PEM files, with a key that fits the certificate and has no passphrase."
        raise SordinoError(f"cannot load the certificate {name}: {error.args[-1]}. {remedy}") from None
    return context


def _proxy(endpoint: Remote) -> str | None:
    proxy = os.environ.get(endpoint.proxy_env, "").strip() if endpoint.proxy_env else endpoint.proxy
    try:
        if proxy is None or (proxy.startswith("http://") and host_and_port(proxy)[0]):
            return proxy
    except ValueError:
        pass  # Its message could quote a password.
    named = f"${endpoint.proxy_env}" if endpoint.proxy_env else "`proxy`"
    raise SordinoError(f"{named} does not hold a proxy's URL. Write it as http://HOST:PORT.")


def admit_endpoint(profile: Profile, endpoint: Remote) -> Destination:
    """This may ask a name server, so call it only for a config that the user trusts."""
    secure, proxy = endpoint.url.startswith("https:"), _proxy(endpoint)
    outside_allowed = profile.settings.public_endpoints and secure
    try:
        # A proxy finds the endpoint itself. It must still not be a way round the profile.
        looked_up = bool(proxy) and not outside_allowed and _pin(profile, endpoint.url, None, False)[1]
        addresses, dialled_by_name = _pin(profile, proxy or endpoint.url, endpoint.address, outside_allowed)
    except SordinoError as error:
        plain = profile.settings.public_endpoints and not secure and "profile refuses" in str(error)
        raise SordinoError(f"{error}{' An outside endpoint needs https.' if plain else ''}") from None
    return Destination(endpoint.url, addresses, looked_up or dialled_by_name, _tls(endpoint) if secure else None, proxy)


def admit_inside(profile: Profile, url: str, address: str | None = None) -> Destination:
    return Destination(url, *_pin(profile, url, address, outside_allowed=False))


def admit_mirror(profile: Profile, mirror: Mirror) -> Destination:
    return admit_inside(profile, mirror.url, mirror.address)

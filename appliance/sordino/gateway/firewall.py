"""Writes firewall rules that enforce the profile in the kernel, since libraries and git open their own sockets."""

import ipaddress
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path

from .destination import Destination

LOOPBACK = ("127.0.0.1", "::1")  # The gateway, the isolation test and the audit's local server listen here.
# A loopback address that no rule allows. Testing it sends nothing to another machine.
_DENIED = "127.76.26.1"
HEADER = "# Written by `sordino profile firewall`. Write it again whenever the profile or an address changes.\n"
AllowRule = tuple[str, int, str]  # An address, a port, and its protocols.


def _name_servers() -> Iterator[str]:
    path = Path("/etc/resolv.conf")
    if not path.exists():
        return
    for line in path.read_text(errors="replace").splitlines():
        words = line.split()
        if len(words) > 1 and words[0] == "nameserver":
            yield str(ipaddress.ip_address(words[1].partition("%")[0]))


def allow_rules(destinations: Iterable[Destination]) -> list[AllowRule]:
    """Return the rules that let the runner reach these destinations, and the name servers if one needs them."""
    rules: set[AllowRule] = set()
    for destination in destinations:
        rules |= {(address, destination.host_and_port[1], "tcp") for address in destination.addresses}
        if destination.looked_up:
            rules |= {(address, 53, "tcp, udp") for address in _name_servers()}
    return sorted(rules)


def nftables(uid: int, allowed: list[AllowRule]) -> str:
    """Return an nftables script that confines the account `uid` to these rules."""

    def to(address: str) -> str:
        return f"{'ip6' if ':' in address else 'ip'} daddr {address}"

    rules = ["ct direction reply accept", *(f"{to(address)} accept" for address in LOOPBACK)]
    rules += [f"{to(address)} meta l4proto {{ {kinds} }} th dport {port} accept" for address, port, kinds in allowed]
    rules += ["meta l4proto tcp counter reject with tcp reset", "counter drop"]
    table = f"table inet sordino_{uid}"
    body = "".join(f"        {rule}\n" for rule in rules)
    return (
        f"{HEADER}{table}\ndelete {table}\n{table} {{\n"
        f"    chain confined {{\n{body}    }}\n"
        "    chain output {\n        type filter hook output priority filter; policy accept;\n"
        f"        meta skuid {uid} jump confined\n    }}\n}}\n"
    )


def systemd(allowed: list[AllowRule]) -> str:
    """Return a systemd drop-in that confines a service to these rules' addresses."""
    addresses = dict.fromkeys([*LOOPBACK, *(address for address, _, _ in allowed)])
    lines = "".join(f"IPAddressAllow={address}\n" for address in addresses)
    # The empty assignment clears what the unit itself allowed.
    return f"{HEADER}[Service]\nIPAddressDeny=any\nIPAddressAllow=\n{lines}"


def in_force() -> bool:
    """Return whether the kernel blocks a packet that the rules do not allow. Reading the rules would need root."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.bind((_DENIED, 0))
            probe.sendto(b"", probe.getsockname())
        except OSError as error:
            return isinstance(error, PermissionError)
    return False

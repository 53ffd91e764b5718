"""Which servers the runs could reach, and which they did reach."""

from collections import Counter
from collections.abc import Iterable
from ipaddress import ip_address, ip_network
from typing import Literal

from ..records import Destination, Setup
from ..result import Result
from ..text import plural

_NOT_ISOLATING = ("none", "e2b", "modal")  # Sandbox backends that only the profile `connected` allows.


def is_inside(address: str, networks: Iterable[str]) -> bool:
    """Return whether an address lies in one of these networks. One that cannot be read does not."""
    try:
        return any(ip_address(address) in ip_network(network) for network in networks)
    except ValueError:
        return False


def outside_the_site(setup: Setup, server: Destination) -> list[str]:
    """Return the addresses of a server that lie outside the site's networks."""
    return [address for address in server["addresses"] if not is_inside(address, setup["networks"])]


def breaks_profile(setup: Setup) -> bool:
    """Return whether a run names a server or a sandbox that its profile forbids."""
    servers = list(setup["mirrors"].values())
    if setup["profile"] != "connected":
        if setup["sandbox"]["backend"] in _NOT_ISOLATING:
            return True
        servers += setup["endpoints"].values()
    return any(outside_the_site(setup, server) for server in servers)


class NetworkUse:
    """Counts, over all runs, the starts that were isolated and the requests to each server."""

    def __init__(self) -> None:
        self._starts = 0
        self._isolated = 0
        self._with_firewall = 0
        self._on_a_cluster = 0
        self._requests: Counter[tuple[str, str, str]] = Counter()

    def begin(self, setup: Setup) -> None:
        """Count a start or a resumption of a run."""
        self._starts += 1
        if setup["canary"] == "blocked":
            self._isolated += 1
        if setup["firewall"]:
            self._with_firewall += 1
        if setup.get("cluster"):
            self._on_a_cluster += 1

    def count(self, kind: Literal["endpoint", "mirror"], server: Destination, requests: int) -> None:
        """Count requests that the gateway passed on to a server."""
        addresses = " ".join(server["addresses"])
        if server["proxy"]:
            addresses = f"the proxy {server['proxy']}, {addresses}"
        self._requests[kind, server["url"], addresses] += requests

    def report(self, result: Result) -> None:
        """Add the checks `isolation` and `endpoints`."""
        passed = "The sandbox passed its network isolation test"
        times = f"({self._isolated:,} of {self._starts:,}), as the appliance reports."
        if self._isolated == self._starts:
            detail = f"{passed} every time that a run started or resumed {times}"
            if self._with_firewall:
                detail += f" A firewall was also in force in {self._with_firewall:,} of those."
            else:
                detail += " No firewall was in force."
            if self._on_a_cluster:
                detail += f" In {self._on_a_cluster:,} of those, this and the results rely on a cluster's workers too."
            result.proven("isolation", detail)
        else:
            result.not_checkable(
                "isolation", f"Not every start or resume of a run passed the network isolation test {times}"
            )
        counts = sorted(self._requests.items())
        result.facts["reached"] = [
            {"kind": kind, "url": url, "at": at, "requests": count} for (kind, url, at), count in counts
        ]
        reached = "; ".join(f"{kind} {url} ({at}), {plural(count, 'request')}" for (kind, url, at), count in counts)
        result.proven("endpoints", f"The gateway reached {reached or 'no endpoint and no mirror'}.")

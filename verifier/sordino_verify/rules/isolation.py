"""What the runs could reach, and what they did."""

from collections import Counter
from collections.abc import Callable, Iterable
from ipaddress import ip_address, ip_network

from ..records import Record
from ..result import Result
from ..text import plural


def is_inside(address: str, networks: Iterable[str]) -> bool:
    try:
        return any(ip_address(address) in ip_network(network) for network in networks)
    except ValueError:
        return False


def outside_the_site(started: Record, place: Record) -> list[str]:
    return [address for address in place["addresses"] if not is_inside(address, started["networks"])]


def breaks_profile(started: Record) -> bool:
    endpoints = () if started["profile"] == "connected" else started["endpoints"].values()
    if started["profile"] != "connected" and started["sandbox"]["backend"] in ("none", "e2b", "modal"):
        return True
    return any(outside_the_site(started, place) for place in (*endpoints, *started["mirrors"].values()))


class Reach:
    def __init__(self) -> None:
        self._runs = self._isolated = self._confined = self._spread = 0
        self._used: Counter[tuple[str, str, str]] = Counter()

    def begin(self, setup: Record) -> Callable[[str, str, int], None]:
        """For each start or resumption. Returns what counts its requests, by kind and name of server."""
        self._runs += 1
        self._isolated += setup["canary"] == "blocked"
        self._confined += setup["firewall"]
        self._spread += bool(setup.get("cluster"))

        def used(kind: str, name: str, count: int) -> None:
            to = setup[kind + "s"][name]
            proxy = f"the proxy {to['proxy']}, " if to["proxy"] else ""
            self._used[kind, to["url"], proxy + " ".join(to["addresses"])] += count

        return used

    def report(self, result: Result) -> None:
        used = sorted(self._used.items())
        result.facts["reached"] = [{"kind": k, "url": url, "at": at, "requests": n} for (k, url, at), n in used]
        reached = "; ".join(f"{kind} {url} ({at}), {plural(n, 'request')}" for (kind, url, at), n in used)
        runs, firewall = (
            plural(self._runs, "start") + " of a run",
            f"A firewall confined the runner in {self._confined}",
        )
        blocked = f"the appliance recorded a blocked canary before each of {runs}. {firewall}"
        blocked += f". In {self._spread}, isolation and results are also the word of workers" * bool(self._spread)
        result.note(
            "isolation", self._isolated == self._runs, blocked, f"only {self._isolated} of {runs} were isolated"
        )
        result.note("endpoints", True, f"the gateway reached {reached or 'no endpoint and no mirror'}")

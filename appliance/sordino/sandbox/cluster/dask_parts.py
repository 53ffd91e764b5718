"""Dask's scheduler and client. Both unpickle what workers send, so this file runs by itself, in a sandbox with no keys
but the cluster's own. It says nothing to the outside but lines of JSON.
"""

import asyncio
import json
import logging
import os
import ssl
import sys
import threading
import time
from functools import partial
from typing import Any

import dask
import distributed

_SETTINGS = {
    "scheduler.allowed-failures": 0,  # Or Dask would run a lost worker's task again, off the record.
    "scheduler.worker-ttl": "30s",
    "scheduler.worker-saturation": 1.0,
    "scheduler.http.routes": [],
    "scheduler.active-memory-manager.start": False,
    "worker.http.routes": [],
    "worker.profile.enabled": False,
    "admin.tick.interval": "500ms",
    "admin.tick.limit": "1h",
    "admin.system-monitor.interval": "5s",
    "comm.timeouts.connect": "10s",
}
_telling = threading.Lock()


def secured(identity: str) -> Any:
    """Dask's settings for every member. Nothing is served over HTTP, and nothing is accepted without a certificate."""
    dask.config.set({f"distributed.{name}": value for name, value in _SETTINGS.items()})
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    files = {f"tls_{role}_cert": identity for role in ("client", "scheduler", "worker")}
    return distributed.Security(
        require_encryption=True, tls_ca_file=identity, tls_min_version=ssl.TLSVersion.TLSv1_3, **files
    )


def _tell(**facts: object) -> None:
    with _telling:
        print(json.dumps(facts), flush=True)


async def _scheduler(security: Any, url: str) -> None:
    quiet: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    async with distributed.Scheduler(host=url, security=security, **quiet) as scheduler:
        _tell(url=scheduler.address)
        await scheduler.finished()


def _shift(host: str, port: int, ticket: str) -> None:
    """On a worker."""
    distributed.get_worker().extensions["sordino"](host, port, ticket)


def _client(security: Any, url: str) -> None:
    client = distributed.Client(url, security=security, set_as_default=False)
    futures: dict[str, Any] = {}

    def done(ticket: str, future: Any) -> None:
        if futures.pop(ticket, None):
            _tell(ticket=ticket, error=str(future.exception()) if future.status == "error" else future.status)

    def watch() -> None:
        """While Dask tries to connect again, it takes jobs and never answers for them."""
        while client.status == "running":
            time.sleep(0.5)
        _tell(fault="its scheduler is lost")

    _tell(slots=list(client.nthreads().values()))
    threading.Thread(target=watch, daemon=True).start()
    for order in map(json.loads, sys.stdin):
        if "port" in order:
            arguments = (order["host"], order["port"], ticket := order["ticket"])
            futures[ticket] = client.submit(_shift, *arguments, key=f"shift-{ticket}", priority=order["priority"])
            futures[ticket].add_done_callback(partial(done, ticket))
        elif future := futures.pop(order["ticket"], None):
            future.release()


if __name__ == "__main__":
    role, address, own = sys.argv[1:]
    logging.disable()
    try:
        asyncio.run(_scheduler(secured(own), address)) if role == "scheduler" else _client(secured(own), address)
    except Exception as error:  # noqa: BLE001 - whoever started it reports it
        _tell(fault=str(error.__cause__ or error))
    os._exit(0)

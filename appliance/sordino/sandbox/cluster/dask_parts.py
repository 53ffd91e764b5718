"""Dask's scheduler and client, as a standalone script that reports in lines of JSON.

Both unpickle what workers send, so they run in a sandbox that has no key except their own cluster identity.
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
    "scheduler.allowed-failures": 0,  # Otherwise Dask would run a lost worker's task again, with no record of it.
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
_print_lock = threading.Lock()


def configure_dask(identity: str) -> Any:
    """Apply the settings that all members share, and return Dask's TLS settings.

    Nothing is served over HTTP, and no connection is accepted without a certificate.
    """
    dask.config.set({f"distributed.{name}": value for name, value in _SETTINGS.items()})
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    files = {f"tls_{role}_cert": identity for role in ("client", "scheduler", "worker")}
    return distributed.Security(
        require_encryption=True, tls_ca_file=identity, tls_min_version=ssl.TLSVersion.TLSv1_3, **files
    )


def _report(**facts: object) -> None:
    with _print_lock:
        print(json.dumps(facts), flush=True)


async def _scheduler(security: Any, url: str) -> None:
    quiet: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    async with distributed.Scheduler(host=url, security=security, **quiet) as scheduler:
        _report(url=scheduler.address)
        await scheduler.finished()


def _call_coordinator(host: str, port: int, ticket: str) -> None:
    """Have the worker that runs this Dask task connect to the coordinator."""
    distributed.get_worker().extensions["sordino"](host, port, ticket)


def _client(security: Any, url: str) -> None:
    client = distributed.Client(url, security=security, set_as_default=False)
    futures: dict[str, Any] = {}

    def done(ticket: str, future: Any) -> None:
        if futures.pop(ticket, None):
            _report(ticket=ticket, error=str(future.exception()) if future.status == "error" else future.status)

    def watch() -> None:
        """Report a lost scheduler. While Dask tries to reconnect, it accepts jobs and never answers for them."""
        while client.status == "running":
            time.sleep(0.5)
        _report(fault="its scheduler is lost")

    _report(slots=list(client.nthreads().values()))
    threading.Thread(target=watch, daemon=True).start()
    for request in map(json.loads, sys.stdin):
        if "port" in request:
            ticket = request["ticket"]
            arguments = (request["host"], request["port"], ticket)
            futures[ticket] = client.submit(
                _call_coordinator, *arguments, key=f"lease-{ticket}", priority=request["priority"]
            )
            futures[ticket].add_done_callback(partial(done, ticket))
        elif future := futures.pop(request["ticket"], None):
            future.release()


if __name__ == "__main__":
    role, address, identity_file = sys.argv[1:]
    logging.disable()
    try:
        if role == "scheduler":
            asyncio.run(_scheduler(configure_dask(identity_file), address))
        else:
            _client(configure_dask(identity_file), address)
    except Exception as error:  # noqa: BLE001 - whoever started it reports it
        _report(fault=str(error.__cause__ or error))
    os._exit(0)

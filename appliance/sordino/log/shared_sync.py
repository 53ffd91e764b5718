"""Lets many coroutines wait for the disk together: one sync serves all that were submitted before it began."""

import asyncio

from .writer import Log


class SharedSync:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._waiting: list[asyncio.Future[None]] = []
        self._syncing: asyncio.Task[None] | None = None

    def wait(self) -> asyncio.Future[None]:
        """Return a future that is done once every record submitted so far is durable."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append(future)
        if self._syncing is None:
            self._syncing = loop.create_task(self._sync())
        return future

    async def _sync(self) -> None:
        while batch := self._waiting:
            self._waiting = []
            (error,) = await asyncio.gather(asyncio.to_thread(self._log.sync), return_exceptions=True)
            for future in batch:
                if future.cancelled():
                    continue
                if error:
                    future.set_exception(error)
                else:
                    future.set_result(None)
        self._syncing = None

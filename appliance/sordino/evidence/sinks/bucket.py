"""An object store, through fsspec. Each library uses the gateway's pinned session, and opens no other connection.

They offer no public way to take a session or to lock an object. So s3.py, gcs.py and azure.py use private parts of
them, and pyproject.toml allows only the releases that were tested. Run the sinks' tests before raising those bounds.
"""

import asyncio
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from datetime import datetime
from typing import Any, TypeVar

import fsspec.config
from fsspec.asyn import get_loop

from sordino.errors import SordinoError
from sordino.gateway.pinned_client import Session, session_for

from .sink import MAX_OBJECT, Entry

SECONDS = 120
_T = TypeVar("_T")
fsspec.config.conf.clear()  # What FSSPEC_* and ~/.config/fsspec would add to our settings.
for _library in ("aiobotocore", "azure", "gcsfs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())  # They would print each failure that they raise.


def _first_cause(error: BaseException | None) -> SordinoError | None:
    while error and not isinstance(error, SordinoError):
        error = error.__cause__ or error.__context__
    return error if isinstance(error, SordinoError) else None


class Bucket(ABC):
    """What the three kinds of object store share. It has the methods of `Sink`."""

    options = {"asynchronous": True, "skip_instance_cache": True, "use_listings_cache": False}
    needs = "server account secret_env"  # The settings that this kind requires.
    allows = ""  # Those that it takes besides.

    def __init__(self, entry: Entry) -> None:
        entry.takes(self.needs, f"lock_days lock_content {self.allows}")
        self.entry = entry
        self.root = entry.settings.path.strip("/")
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*(/\w[\w.-]*)*", self.root, re.ASCII):
            raise entry.error("path", "write it as BUCKET or BUCKET/FOLDER, in letters, digits, dots and dashes.")
        self._secret = entry.secret()
        self.to = entry.destination()
        self.fs = self._run(self._open())

    async def _open(self) -> Any:
        self.session = session_for(self.to, MAX_OBJECT)
        try:
            return await self.connect(self.session, self._secret)
        except BaseException:
            await self.session.close()
            raise

    @abstractmethod
    async def connect(self, session: Session, secret: str) -> Any:
        """Return the library's file system, set up to use this session."""

    @abstractmethod
    async def retain(self, path: str, until: datetime) -> datetime | None:
        """Lock an object, and return until when the store then says that it is locked."""

    async def add(self, path: str, data: bytes) -> None:
        await self.fs._pipe_file(path, data, mode="create")

    async def delete(self, path: str) -> None:
        await self.fs._rm_file(path)

    def _run(self, work: Coroutine[Any, Any, _T], *passing: type[OSError]) -> _T:
        """Run a coroutine, and turn any error but those in `passing` into a SordinoError without the secret."""
        try:
            return asyncio.run_coroutine_threadsafe(asyncio.wait_for(work, SECONDS), get_loop()).result()
        except passing:
            raise
        except Exception as error:  # noqa: BLE001 - each library has a family of its own
            said = "no answer in time" if isinstance(error, TimeoutError) else str(error).partition("\n")[0]
            said = (said or type(error).__name__).replace(self._secret, "[secret]")[:300].rstrip(".")
            remedy = "Check the store, that the bucket exists, and the account's rights."
            raise _first_cause(error) or SordinoError(f"{self.to.url}/{self.root}: {said}. {remedy}") from None

    def create(self, name: str, data: bytes) -> bool:
        try:
            self._run(self.add(f"{self.root}/{name}", data), FileExistsError)
        except FileExistsError:
            return False
        return True

    def read(self, name: str) -> bytes | None:
        try:
            return bytes(self._run(self.fs._cat_file(f"{self.root}/{name}"), FileNotFoundError))
        except FileNotFoundError:
            return None

    def names(self, folder: str) -> list[str]:
        try:
            found = self._run(self.fs._ls(f"{self.root}/{folder}", detail=False), FileNotFoundError)
        except FileNotFoundError:
            return []
        return [path.rpartition("/")[2] for path in found]

    def lock(self, name: str, until: datetime) -> None:
        remedy = "If the bucket has no object lock, use one that has, or remove `lock_days`."
        try:
            held = self._run(self.retain(f"{self.root}/{name}", until))
        except SordinoError as error:
            raise SordinoError(f"{error} {remedy}") from None
        if held is None or held < until:
            raise SordinoError(f"{self.to.url} did not lock {name}. {remedy}")

    def remove(self, name: str) -> None:
        self._run(self.delete(f"{self.root}/{name}"))

    def close(self) -> None:
        self._run(self.session.close())

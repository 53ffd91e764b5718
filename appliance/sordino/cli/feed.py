"""`sordino feed`."""

import sys
import threading
from contextlib import ExitStack
from functools import partial
from queue import SimpleQueue

from sordino.config.profile import read_profile
from sordino.config.project import Config
from sordino.config.yamlfile import Document
from sordino.engine.remotes import confined
from sordino.errors import SordinoError
from sordino.server.telemetry.cursor import held
from sordino.server.telemetry.feeds import Feed, senders

from .output import answer, say
from .state import existing_home

_Ended = SimpleQueue[tuple[str, str | Exception | None]]


def _tell(name: str, words: str) -> None:
    say([f"{name}: {words}"], sys.stderr)


def _work(name: str, feed: Feed, follow: bool, ended: _Ended) -> None:
    try:
        if follow:
            feed.follow()
        ended.put((name, feed.catch_up()))
    except Exception as error:  # noqa: BLE001  # The main thread raises it.
        ended.put((name, error))


def feed(names: list[str], follow: bool, start: int | None, as_json: bool) -> int:
    if start is not None and not names:
        raise SordinoError("--from moves a feed's cursor, so name the feed: sordino feed NAME --from SEQ")
    home = existing_home()
    profile = read_profile(home, Config(), Document(""))
    confined(profile)
    # Never closed: the threads use these logs until the process ends.
    feeds, stack = {}, ExitStack()
    for name, send in senders(profile, names).items():
        feeds[name] = Feed(*stack.enter_context(held(home, name, start)), send, partial(_tell, name))
    ended: _Ended = SimpleQueue()
    began = {name: each.cursor.seq for name, each in feeds.items()}
    # A thread each, so that one destination's outage holds up no other.
    for name, each in feeds.items():
        threading.Thread(target=_work, args=(name, each, follow, ended), daemon=True).start()
    faults = {}
    for name, fault in (ended.get() for _ in feeds):
        if isinstance(fault, Exception):
            raise fault
        faults[name] = fault
    shown = {
        name: {"sent": each.cursor.seq - began[name], "next": each.cursor.seq, "error": faults[name]}
        for name, each in feeds.items()
    }
    lines = [
        f"{name}: {each['sent']} records sent. {each['error'] or 'It is up to date.'}" for name, each in shown.items()
    ]
    answer(as_json, {"feeds": shown}, lines)
    return int(any(faults.values()))

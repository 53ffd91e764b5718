"""Builds the graph of a git tree, within bounds. Each blob is parsed once, so a second tree costs little."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterable
from importlib.util import find_spec

from sordino._verify.text import decode_saved
from sordino.errors import SordinoError, needing_extra
from sordino.repo.checkout import Checkout
from sordino.repo.store import names

from .graph import Graph, language_of

MAX_FILE, MAX_FILES, MAX_TOTAL, MAX_SECONDS = 1 << 20, 50_000, 256 << 20, 120
_LIBRARIES = ("", "_go", "_javascript", "_python", "_typescript")
_MANIFESTS = ("go.mod", "package.json", "tsconfig.json", "jsconfig.json")
_CARRIED = {"node_modules", "vendor"}


class Unmapped(SordinoError):
    """This tree has no graph."""


def require_parsers() -> None:
    with needing_extra("impact", "the code graph"):
        for name in (f"tree_sitter{suffix}" for suffix in _LIBRARIES):
            if not find_spec(name):
                raise ModuleNotFoundError(name=name)


def _utf8(data: bytes) -> bytes:
    try:
        return decode_saved(data).encode()
    except ValueError:
        return data  # Latin-1, perhaps. Its imports are most likely ASCII.


class Reader:
    def __init__(self, checkout: Checkout) -> None:
        require_parsers()
        self._checkout, self._lock = checkout, threading.Lock()
        self._imports: dict[tuple[str, str], list[str]] = {}  # By suffix and blob.

    def graph(self, tree: str, gone: Iterable[str] = ()) -> Graph:
        """Paths that are `gone` from the tree still count as something to import."""
        paths, sources, manifests, skipped, total = set(gone), {}, {}, [], 0
        for line in names(self._checkout.git.run("ls-tree", "-r", "-l", "-z", tree)[1]):
            facts, _, path = line.partition("\t")
            mode, _, blob, size = facts.split()
            *folders, name = path.split("/")
            if mode[:3] != "100" or _CARRIED.intersection(folders):
                continue
            paths.add(path)
            if not (language_of(path) or name in _MANIFESTS):
                continue
            if int(size) > MAX_FILE:
                skipped.append(path)
                continue
            total += int(size)
            if name in _MANIFESTS:
                manifests[path] = blob
            else:
                sources[path] = (name.rpartition(".")[2], blob)
        if len(sources) + len(manifests) > MAX_FILES or total > MAX_TOTAL:
            raise Unmapped(f"the code graph is for up to {MAX_FILES:,} source files and {MAX_TOTAL >> 20} MiB of them.")
        with self._lock:
            self._parse({key: path for path, key in sources.items() if key not in self._imports})
        texts = self._checkout.blobs(set(manifests.values())) if manifests else {}
        settings = {path: _utf8(texts[blob]).decode(errors="replace") for path, blob in manifests.items()}
        return Graph(paths, {path: self._imports[key] for path, key in sources.items()}, settings, skipped)

    def _parse(self, wanted: dict[tuple[str, str], str]) -> None:
        if not wanted:
            return
        texts = self._checkout.blobs({blob for _, blob in wanted})
        files = ((suffix, _utf8(texts[blob])) for suffix, blob in wanted)
        feed = b"".join(b"%s %d\n%s" % (suffix.encode(), len(text), text) for suffix, text in files)
        command, fault = [sys.executable, "-I", "-m", f"{__package__}.parser"], None
        try:
            done = subprocess.run(
                command, input=feed, capture_output=True, cwd="/", env={}, timeout=MAX_SECONDS, start_new_session=True
            )
            out, said = done.stdout, done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            fault = f"ended with status {done.returncode} {said}".strip() if done.returncode else None
        except subprocess.TimeoutExpired as late:
            out, fault = late.stdout or b"", f"took more than {MAX_SECONDS} s"
        self._imports.update(zip(wanted, map(json.loads, out.split(b"\n")[:-1]), strict=False))
        if at := next((path for key, path in wanted.items() if key not in self._imports), None):
            raise Unmapped(f"the parser {fault}, at {at}.")

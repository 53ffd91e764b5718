"""Builds the graph of a git tree, within bounds. Each blob is parsed once, so a second tree costs little."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterable
from importlib.util import find_spec

from sordino.errors import SordinoError, needing_extra
from sordino.repo.checkout import Checkout
from sordino.repo.store import names

from .graph import Graph, language_of

MAX_FILE = 1 << 20
MAX_FILES = 50_000
MAX_TOTAL = 256 << 20
MAX_SECONDS = 120
_LIBRARIES = ("tree_sitter", "tree_sitter_go", "tree_sitter_javascript", "tree_sitter_python", "tree_sitter_typescript")
_MANIFESTS = ("go.mod", "package.json", "tsconfig.json", "jsconfig.json")
_VENDORED = {"node_modules", "vendor"}


class NoImportGraph(SordinoError):
    """The import graph of this tree could not be built."""


def require_parsers() -> None:
    with needing_extra("impact", "the code graph"):
        for name in _LIBRARIES:
            if not find_spec(name):
                raise ModuleNotFoundError(name=name)


def _text(data: bytes) -> str:
    """Decode a source file. Bytes in a legacy encoding are replaced, since its imports are most likely ASCII."""
    return data.decode(json.detect_encoding(data), errors="replace")


class Reader:
    def __init__(self, checkout: Checkout) -> None:
        require_parsers()
        self._checkout = checkout
        self._lock = threading.Lock()
        self._imports: dict[tuple[str, str], list[str]] = {}  # By suffix and blob.

    def graph(self, tree: str, gone: Iterable[str] = ()) -> Graph:
        """Return the tree's import graph. Paths that are `gone` from the tree can still be import targets."""
        paths = set(gone)
        sources = {}
        manifests = {}
        skipped = []
        total = 0
        for line in names(self._checkout.git.run("ls-tree", "-r", "-l", "-z", tree)[1]):
            facts, _, path = line.partition("\t")
            mode, _, blob, size = facts.split()
            *folders, name = path.split("/")
            if mode[:3] != "100" or _VENDORED.intersection(folders):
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
            raise NoImportGraph(
                f"the code graph is for up to {MAX_FILES:,} source files and {MAX_TOTAL >> 20} MiB of them."
            )
        with self._lock:
            self._parse({key: path for path, key in sources.items() if key not in self._imports})
        texts = self._checkout.blobs(set(manifests.values())) if manifests else {}
        settings = {path: _text(texts[blob]) for path, blob in manifests.items()}
        return Graph(paths, {path: self._imports[key] for path, key in sources.items()}, settings, skipped)

    def _parse(self, wanted: dict[tuple[str, str], str]) -> None:
        if not wanted:
            return
        texts = self._checkout.blobs({blob for _, blob in wanted})
        files = ((suffix, _text(texts[blob]).encode()) for suffix, blob in wanted)
        feed = b"".join(b"%s %d\n%s" % (suffix.encode(), len(text), text) for suffix, text in files)
        command = [sys.executable, "-I", "-m", f"{__package__}.parser"]
        try:
            done = subprocess.run(
                command, input=feed, capture_output=True, cwd="/", env={}, timeout=MAX_SECONDS, start_new_session=True
            )
            output = done.stdout
            last_error = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            fault = f"ended with status {done.returncode} {last_error}".strip()
        except subprocess.TimeoutExpired as timeout:
            output = timeout.stdout or b""
            fault = f"took more than {MAX_SECONDS} s"
        self._imports.update(zip(wanted, map(json.loads, output.split(b"\n")[:-1]), strict=False))
        for key, path in wanted.items():
            if key not in self._imports:
                raise NoImportGraph(f"the parser {fault}, at {path}.")

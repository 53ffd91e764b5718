"""The files that a JavaScript or TypeScript import may load. Where several could be meant, all are."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .folders import above, join

SUFFIXES = ("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts")
_ENDINGS = ("", *(f".{suffix}" for suffix in (*SUFFIXES, "d.ts", "json")))
# A string, to be kept. Or else a comment or a last comma, which tsconfig.json may have.
_STRING = r'("(?:[^"\\]|\\.?)*+"?)'
_COMMENT, _COMMA = (
    re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL),
    re.compile(_STRING + r"|,(?=\s*[]}])"),
)


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _read(text: str) -> dict[str, Any] | None:
    try:
        return _object(json.loads(_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))))
    except (ValueError, RecursionError):
        return None


def _strings(value: Any) -> Iterator[str]:
    """Under every condition."""
    pending = [value]
    for each in pending:
        if isinstance(each, str):
            yield each
        elif isinstance(each, list | dict):
            pending += each.values() if isinstance(each, dict) else each


def _mapped(table: Any, written: str) -> Iterator[str]:
    """For `exports`, `imports` and `paths`, whose keys may hold one star."""
    for key, value in _object(table).items():
        head, star, tail = key.partition("*")
        if key == written or (star and written.startswith(head) and written.endswith(tail)):
            yield from (each.replace("*", written[len(head) :].removesuffix(tail), 1) for each in _strings(value))


class Resolver:
    def __init__(self, paths: set[str], manifests: Mapping[str, str]) -> None:
        self._paths = paths
        read = {path: _read(text) for path, text in manifests.items() if path.endswith(".json")}
        self.unreadable = [path for path, data in read.items() if data is None]
        self._manifests = {path: data for path, data in read.items() if data is not None}
        self._packages = {
            data["name"]: next(above(path))
            for path, data in self._manifests.items()
            if path.endswith("package.json") and isinstance(data.get("name"), str)
        }

    def _files(self, base: str) -> set[str]:
        """TypeScript names a.ts as a.js."""
        stems = (base, re.sub(r"\.[cm]?jsx?$", "", base), join(base, "index"))
        return self._paths.intersection(stem + ending for stem in stems for ending in _ENDINGS)

    def _nearest(self, path: str, *names: str) -> tuple[str, dict[str, Any]]:
        places = ((folder, self._manifests.get(join(folder, name))) for folder in above(path) for name in names)
        return next(((folder, data) for folder, data in places if data is not None), ("", {}))

    def _bases(self, path: str, written: str) -> Iterator[str]:
        if written.startswith("."):
            yield join(next(above(path)), written)
            return
        folder, package = self._nearest(path, "package.json")
        yield from (join(folder, each) for each in _mapped(package.get("imports"), written))
        folder, config = self._nearest(path, "tsconfig.json", "jsconfig.json")
        options = _object(config.get("compilerOptions"))
        if isinstance(options.get("baseUrl"), str):
            folder = join(folder, options["baseUrl"])
            yield join(folder, written)
        yield from (join(folder, each) for each in _mapped(options.get("paths"), written))
        if name := next((name for name in (written, *above(written)) if name in self._packages), None):
            folder, rest = self._packages[name], "." + written[len(name) :]
            exports = self._manifests.get(join(folder, "package.json"), {}).get("exports")
            table = exports if any(key[:1] == "." for key in _object(exports)) else {".": exports}
            yield from (join(folder, each) for each in (rest, join("src", rest), *_mapped(table, rest)))

    def targets(self, path: str, imports: Sequence[str]) -> Iterator[str]:
        for base in {base for written in imports for base in self._bases(path, written)}:
            package = self._manifests.get(join(base, "package.json"), {})
            entries = _strings([package.get(key) for key in ("main", "module", "source")])
            for each in (base, *(join(base, entry) for entry in entries)):
                yield from self._files(each)

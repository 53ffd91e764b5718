"""The files that a JavaScript or TypeScript import may load. Where several could be meant, all are."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .folders import above, join, parent

SUFFIXES = ("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts")
_ENDINGS = ("", *(f".{suffix}" for suffix in (*SUFFIXES, "d.ts", "json")))
# tsconfig.json may have comments and trailing commas. Strings are matched too, so that their contents are kept.
_STRING = r'("(?:[^"\\]|\\.?)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_COMMA = re.compile(_STRING + r"|,(?=\s*[]}])")


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _read(text: str) -> dict[str, Any] | None:
    try:
        return _object(json.loads(_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))))
    except (ValueError, RecursionError):
        return None


def _strings(value: Any) -> Iterator[str]:
    """Yield every string in a JSON value, such as the targets of an export under all its conditions."""
    pending = [value]
    for each in pending:
        if isinstance(each, str):
            yield each
        elif isinstance(each, list | dict):
            pending += each.values() if isinstance(each, dict) else each


def _mapped(table: Any, specifier: str) -> Iterator[str]:
    """Yield what a specifier maps to in an `exports`, `imports` or `paths` table, whose keys may hold one star."""
    for key, value in _object(table).items():
        head, star, tail = key.partition("*")
        if key == specifier or (star and specifier.startswith(head) and specifier.endswith(tail)):
            yield from (each.replace("*", specifier[len(head) :].removesuffix(tail), 1) for each in _strings(value))


class Resolver:
    def __init__(self, paths: set[str], manifests: Mapping[str, str]) -> None:
        self._paths = paths
        read = {path: _read(text) for path, text in manifests.items() if path.endswith(".json")}
        self.unreadable = [path for path, data in read.items() if data is None]
        self._manifests = {path: data for path, data in read.items() if data is not None}
        self._packages = {
            data["name"]: parent(path)
            for path, data in self._manifests.items()
            if path.endswith("package.json") and isinstance(data.get("name"), str)
        }

    def _files(self, base: str) -> set[str]:
        """Return the files that a path may mean. TypeScript imports a.ts under the name a.js."""
        stems = (base, re.sub(r"\.[cm]?jsx?$", "", base), join(base, "index"))
        return self._paths.intersection(stem + ending for stem in stems for ending in _ENDINGS)

    def _nearest(self, path: str, *names: str) -> tuple[str, dict[str, Any]]:
        places = ((folder, self._manifests.get(join(folder, name))) for folder in above(path) for name in names)
        return next(((folder, data) for folder, data in places if data is not None), ("", {}))

    def _bases(self, path: str, specifier: str) -> Iterator[str]:
        if specifier.startswith("."):
            yield join(parent(path), specifier)
            return
        folder, package = self._nearest(path, "package.json")
        yield from (join(folder, each) for each in _mapped(package.get("imports"), specifier))
        folder, config = self._nearest(path, "tsconfig.json", "jsconfig.json")
        options = _object(config.get("compilerOptions"))
        if isinstance(options.get("baseUrl"), str):
            folder = join(folder, options["baseUrl"])
            yield join(folder, specifier)
        yield from (join(folder, each) for each in _mapped(options.get("paths"), specifier))
        if name := next((name for name in (specifier, *above(specifier)) if name in self._packages), None):
            folder = self._packages[name]
            rest = "." + specifier[len(name) :]
            exports = self._manifests.get(join(folder, "package.json"), {}).get("exports")
            table = exports if any(key[:1] == "." for key in _object(exports)) else {".": exports}
            yield from (join(folder, each) for each in (rest, join("src", rest), *_mapped(table, rest)))

    def targets(self, path: str, imports: Sequence[str]) -> Iterator[str]:
        for base in {base for specifier in imports for base in self._bases(path, specifier)}:
            package = self._manifests.get(join(base, "package.json"), {})
            entries = _strings([package.get(key) for key in ("main", "module", "source")])
            for each in (base, *(join(base, entry) for entry in entries)):
                yield from self._files(each)

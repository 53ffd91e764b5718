"""The imports among a tree's files, followed backwards."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from . import go, javascript, python

_LANGUAGES = {"py": "python", "go": "go"} | dict.fromkeys(javascript.SUFFIXES, "javascript")
_TEST = re.compile(
    r"(^|/)test_[^/]*\.py$|_test\.(py|go)$|(^|/)tests\.py$"
    r"|(\.(test|spec)|(^|/)test|(^|/)(tests?|__tests__)/(?!(.*/)?(fixtures|helpers|__mocks__)/).*)\.[cm]?[jt]sx?$"
)


def language_of(path: str) -> str | None:
    return _LANGUAGES.get(posixpath.splitext(path)[1][1:])


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def _subject(path: str) -> str:
    """What a file is about, so that test_money.py and money.py agree."""
    folder, name = posixpath.split(path)
    stem = re.sub(r"^test_|_test$", "", name.partition(".")[0]).lstrip("_")
    return posixpath.basename(folder) if stem in ("init__", "index") else stem


@dataclass(frozen=True)
class Impact:
    """Each path with its distance in imports, the likeliest to break first."""

    modules: dict[str, int]
    tests: dict[str, int]


class Graph:
    def __init__(
        self, paths: set[str], imports: Mapping[str, Sequence[str]], manifests: Mapping[str, str], skipped: list[str]
    ) -> None:
        scripts = javascript.Resolver(paths, manifests)
        self.paths, self.sources, self.skipped = paths, imports.keys(), sorted(skipped + scripts.unreadable)
        resolvers = {
            "python": python.Resolver(paths).targets,
            "javascript": scripts.targets,
            "go": go.Resolver(manifests).targets,
        }
        self._importers: dict[str, set[str]] = defaultdict(set)
        for path, written in imports.items():
            for target in resolvers[str(language_of(path))](path, written):
                self._importers[target].add(path)

    def fan_in(self, path: str) -> int:
        importers = self._importers.get(go.package_of(path) or path, set())
        return len(importers) - (path in importers)

    def _levels(self, changed: set[str]) -> Iterator[set[str]]:
        level, seen = changed, set(changed)
        while level:
            yield level
            targets = {go.package_of(path) or path for path in level}
            level = {path for target in targets for path in self._importers.get(target, ())} - seen
            seen |= level

    def impact(self, changed: Iterable[str]) -> Impact:
        """A test that has changed comes first, then one that is named after a changed file, then the nearest."""
        start = set(changed)
        subjects = set(map(_subject, start))
        found = {path: far for far, level in enumerate(self._levels(start)) for path in level if path in self.sources}
        modules = sorted((far, path) for path, far in found.items() if far and not is_test(path))
        tests = sorted((far > 0, _subject(p) not in subjects, far, p) for p, far in found.items() if is_test(p))
        return Impact({path: far for far, path in modules}, {path: far for _, _, far, path in tests})

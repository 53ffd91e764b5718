"""The packages that a Go file depends on. A package is one target, since its files see each other without imports."""

import re
from collections.abc import Iterator, Mapping, Sequence

from .folders import above, join, parent

_MODULE = re.compile(r'^[ \t]*module[ \t]+"?([^\s"]+)', re.MULTILINE)


def package_of(path: str) -> str | None:
    """Return the package of a Go file, or None for any other file. A test has none, since nothing imports it."""
    return f"{parent(path)}/" if path.endswith(".go") and not path.endswith("_test.go") else None


class Resolver:
    def __init__(self, manifests: Mapping[str, str]) -> None:
        named = ((path, _MODULE.search(text)) for path, text in manifests.items() if path.endswith("go.mod"))
        self._modules = {found[1]: parent(path) for path, found in named if found}

    def targets(self, path: str, imports: Sequence[str]) -> Iterator[str]:
        yield f"{parent(path)}/"
        for imported in imports:
            if module := next((name for name in (imported, *above(imported)) if name in self._modules), None):
                yield join(self._modules[module], imported[len(module) + 1 :]) + "/"

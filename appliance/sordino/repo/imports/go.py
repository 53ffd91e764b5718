"""The packages that a Go file depends on. A package is one target, since its files see each other unasked."""

import re
from collections.abc import Iterator, Mapping, Sequence

from .folders import above, join

_MODULE = re.compile(r'^[ \t]*module[ \t]+"?([^\s"]+)', re.MULTILINE)


def package_of(path: str) -> str | None:
    """Nothing can import a test."""
    return f"{next(above(path))}/" if path.endswith(".go") and not path.endswith("_test.go") else None


class Resolver:
    def __init__(self, manifests: Mapping[str, str]) -> None:
        named = ((path, _MODULE.search(text)) for path, text in manifests.items() if path.endswith("go.mod"))
        self._modules = {found[1]: next(above(path)) for path, found in named if found}

    def targets(self, path: str, imports: Sequence[str]) -> Iterator[str]:
        yield f"{next(above(path))}/"
        for written in imports:
            if module := next((name for name in (written, *above(written)) if name in self._modules), None):
                yield join(self._modules[module], written[len(module) + 1 :]) + "/"

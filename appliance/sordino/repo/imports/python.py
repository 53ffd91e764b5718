"""The files that a Python import may load. Where several could be meant, all are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .folders import above, join


class Resolver:
    def __init__(self, paths: set[str]) -> None:
        self._paths = paths
        # For each first name, the folders that may be on every file's search path.
        self._roots: dict[str, set[str]] = defaultdict(set)
        for path in paths:
            if not path.endswith(".py"):
                continue
            inside = path.removesuffix(".py")
            for folder in above(path):
                source = folder.rpartition("/")[2] in ("src", "lib")
                if (source or self._is_package(inside)) and not self._is_package(folder):
                    self._roots[inside.rpartition("/")[2]].add(folder)
                inside = folder

    def _is_package(self, folder: str) -> bool:
        return join(folder, "__init__.py") in self._paths

    def _along(self, folder: str, names: list[str]) -> Iterator[str]:
        """Yield the files that a dotted name loads from this folder. Importing a.b runs a's __init__.py too."""
        for name in names:
            folder = f"{folder}/{name}" if folder else name
            yield from self._paths.intersection((f"{folder}.py", f"{folder}/__init__.py"))

    def targets(self, path: str, imports: Sequence[str]) -> Iterator[str]:
        folders = list(above(path))
        search_path = {"", *(folder for folder in folders if not self._is_package(folder))}
        implied = ["__init__.py", "conftest.py"] if "test" in path.rpartition("/")[2] else ["__init__.py"]
        yield from self._paths.intersection(join(folder, name) for folder in folders for name in implied)
        for imported in imports:
            relative = imported.lstrip(".")
            dots = len(imported) - len(relative)
            names = relative.split(".")
            roots = folders[dots - 1 : dots] if dots else search_path | self._roots.get(names[0], set())
            for root in roots:
                yield from self._along(root, names)

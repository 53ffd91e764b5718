"""The site's own files, which are added to a bundle and covered by its signature."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from sordino.errors import SordinoError


def _files(path: Path, name: str, above: tuple[Path, ...] = ()) -> Iterator[tuple[str, Path]]:
    """Yield each file's name in the bundle and its path. Links are followed, since model caches consist of them."""
    if not name.isprintable() or "\\" in name:
        raise SordinoError(f"{path} has a backslash or an unprintable character in its name. Rename it, or archive it.")
    if path.is_file():
        yield name, path
    elif not path.is_dir():
        raise SordinoError(f"{path} is not a file or a folder. Check the path.")
    elif path.resolve() in above:
        raise SordinoError(f"{path} is a link to a folder that holds it. Remove the link, or archive the folder.")
    else:
        for inner in sorted(path.iterdir()):
            yield from _files(inner, f"{name}/{inner.name}", (*above, path.resolve()))


def _snapshot_name(snapshot: Path) -> str:
    if snapshot.is_dir():
        return "osv"
    return f"osv/{snapshot.name}" if snapshot.suffix == ".json" else "osv.zip"


def plan(added: Sequence[Path], snapshot: Path | None, key: Path | None) -> dict[str, Path]:
    """Return the source of each added file, by its name in the bundle."""
    tops: dict[str, Path] = {}
    for path in added:
        name = f"added/{os.path.basename(os.path.abspath(path))}"
        if tops.setdefault(name, path) != path:
            raise SordinoError(f"{tops[name]} and {path} would both be {name}. Rename one, or add their folders.")
    if snapshot:
        tops[_snapshot_name(snapshot)] = snapshot
    files: dict[str, Path] = {}
    for top, path in tops.items():
        if not (found := dict(_files(path, top))):
            raise SordinoError(f"{path} holds no file. Check the path.")
        files |= found
    for path in files.values():
        if key and path.samefile(key):
            raise SordinoError(
                f"{path} is the signing key, which must not be in the bundle. Move it out of what you add."
            )
    return files


def copy(files: dict[str, Path], bundle: Path) -> None:
    for name, path in files.items():
        (bundle / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, bundle / name)

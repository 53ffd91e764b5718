"""Makes a fresh checkout like a folder in which a sandbox has worked. No link is followed, on either side."""

import filecmp
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from .inventory import remove_tree, with_parents


def _files(top: Path) -> Iterator[str]:
    """Yield the regular files and the links below a folder, except those of any .git."""
    pending = [""]
    for prefix in pending:
        for entry in list(os.scandir(top / prefix)):
            if entry.name.lower() == ".git":
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(f"{prefix}{entry.name}/")
            elif entry.is_symlink() or entry.is_file():
                yield prefix + entry.name


def _is_same(one: Path, other: Path) -> bool:
    modes = [path.lstat().st_mode & (0o170000 | stat.S_IXUSR) for path in (one, other)]
    if modes[0] != modes[1]:
        return False
    return one.readlink() == other.readlink() if stat.S_ISLNK(modes[0]) else filecmp.cmp(one, other, shallow=False)


def mirror_folder(source: Path, target: Path, skipped: Collection[str], only_missing: bool) -> None:
    """Give `target` the files of `source`, except at or below the `skipped` paths.

    With `only_missing`, no file of the target is replaced or removed.
    """
    theirs, ours = (
        {path for path in _files(top) if not any(part in skipped for part in with_parents([path]))}
        for top in (source, target)
    )
    if not only_missing:
        for path in ours - theirs:
            (target / path).unlink()
    for path in sorted(theirs - ours if only_missing else theirs):
        copy = target / path
        if path in ours and _is_same(source / path, copy):
            continue
        if any((target / folder).is_symlink() or (target / folder).is_file() for folder in with_parents([path])[:-1]):
            continue  # The checkout keeps a file or a link of its own there.
        if path in ours:
            copy.unlink()
        elif copy.is_dir():
            if any(_files(copy)):
                continue
            remove_tree(copy, small=True)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source / path, copy, follow_symlinks=False)

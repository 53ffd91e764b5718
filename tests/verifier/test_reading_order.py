"""The table in verifier/README.md lists all of the verifier, with true sizes.

After a change of more than a tenth, run this file with UPDATE_DOCS=1 to rewrite the sizes.
"""

import os
import re

import pytest

from harness import ROOT

README = ROOT / "verifier/README.md"
PACKAGE = ROOT / "verifier/sordino_verify"
ROW = re.compile(r"^\| (`[^|]*`) \| ([\d,]+) \|", re.MULTILINE)


def files_in(cell):
    paths = [PACKAGE / name for name in re.findall(r"`(.*?)`", cell)]
    assert all(path.exists() for path in paths), cell
    return [file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]


def lines_in(cell):
    return sum(file.read_text().count("\n") for file in files_in(cell))


def test_the_reading_order_lists_every_module_with_its_size():
    if os.environ.get("UPDATE_DOCS"):
        README.write_text(ROW.sub(lambda row: f"| {row[1]} | {round(lines_in(row[1]), -1):,} |", README.read_text()))
    rows = ROW.findall(README.read_text())
    listed = {file for cell, _ in rows for file in files_in(cell)}
    assert set(PACKAGE.rglob("*.py")) - listed == {PACKAGE / "__init__.py", PACKAGE / "__main__.py"}
    for cell, size in rows:
        assert int(size.replace(",", "")) == pytest.approx(lines_in(cell), rel=0.1), cell

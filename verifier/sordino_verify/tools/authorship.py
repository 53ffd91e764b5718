"""Who produced a file with exactly these bytes."""

import os
from hashlib import sha256
from pathlib import Path

from ..content.git_objects import git_hasher
from ..errors import Failure
from ..records import Record
from ..result import Result
from ..usage import USAGE_FIELDS

_LINEAGE = ("seq", "time", "run", "task", "commit", "agent", "model", "prompt", "skills", "gates", *USAGE_FIELDS)


class Authorship:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._found: list[Record] = []
        self._crlf = False
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            digests = [sha256(), git_hasher("blob", size, 40), git_hasher("blob", size, 64)]
            while block := file.read(1 << 20):
                self._crlf |= b"\r\n" in block
                for digest in digests:
                    digest.update(block)
        self._sha256, *self._ids = (digest.hexdigest() for digest in digests)

    def feed(self, record: Record) -> None:
        for file in record["files"] if record["type"] == "landed" else ():
            # The git id is the one that the lineage check ties to the commit.
            if file["sha256"] == self._sha256 and file["new"] and file["new"]["id"] in self._ids:
                inherited = file["old"] and file["old"]["id"] == file["new"]["id"]
                moved = any(other["old"] and other["old"]["id"] == file["new"]["id"] for other in record["files"])
                how = "changed the mode of" if inherited else "moved these bytes to" if moved else "wrote"
                self._found.append({"how": how, "path": file["path"], **{name: record[name] for name in _LINEAGE}})

    def check(self, result: Result) -> None:
        result.facts["file"] = {"sha256": self._sha256, "produced": self._found}
        if not self._found:
            hint = ". It has CRLF line ends, which a checkout may have given it" if self._crlf else ""
            raise Failure("file", f"nobody in this evidence produced the bytes of {self._path}{hint}")
        told = (
            f"agent {by['agent']} with {by['model'] or 'no model'} {by['how']} {by['path']}, "
            f"in task {by['task']} of run {by['run']} (commit {by['commit'][:12]})"
            for by in self._found[:10]
        )
        result.note("file", True, "; ".join(told) + ("; and more, in --json" if self._found[10:] else ""))

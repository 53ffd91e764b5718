"""The checks of large installations that are not repeated at each start."""

import os
from hashlib import sha256

from sordino.sandbox import installed, sockets


def test_a_pipe_is_found_in_a_tree_that_was_known_to_have_none(tmp_path, monkeypatch):
    top, cache = tmp_path / "top", tmp_path / "cache"
    for number in range(500):
        (top / f"{number}").mkdir(parents=True)
    assert (sockets.find_socket(top, cache), cache.exists()) == (None, False)  # It has only just changed.
    monkeypatch.setattr(sockets, "_SETTLED_SECONDS", 0)
    assert sockets.find_socket(top, cache) is None
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", None)
        assert sockets.find_socket(top, cache) is None
    os.mkfifo(top / "7/pipe")
    os.utime(top / "7", (0, 0))
    assert sockets.find_socket(top, cache) == str(top / "7/pipe")


def test_a_large_program_is_hashed_again_when_it_changes(tmp_path):
    program = tmp_path / "program"
    for byte in (b"a", b"b"):
        program.write_bytes(byte * (8 << 20))
        program.chmod(0o755)
        os.utime(program, (0, 0))
        claims = [installed.installed_claims(str(program), tmp_path / "repo", tmp_path / "state") for _ in range(2)]
        assert {each["program"] for each in claims} == {sha256(byte * (8 << 20)).hexdigest()}
    assert len(os.listdir(tmp_path / "state/work/digests")) == 2

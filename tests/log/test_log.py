"""The log's format, its writers, and what happens to damage."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import threading
from hashlib import sha256

import pytest

import forger
from sordino.errors import SordinoError
from sordino.log.content import Content
from sordino.log.shared_sync import SharedSync
from sordino.log.writer import Log


def note(run=None, **fields):
    return {"type": "note", "informational": True, **({"run": run} if run else {}), **fields}


def fill(home, count, after=0):
    with Log(home) as log:
        for number in range(count):
            log.submit(note(f"run{number // 100 % 3}", n=number, text="é\u2028"))
        log.sync()
        log.checkpoint()
        for _ in range(after):
            log.append(note())


def is_one_chain(home):
    lines = forger.lines_of(home)
    return lines == forger.chained(map(json.loads, lines), forger.secret(home, "hmac"))


def test_lines_and_checkpoint_are_what_the_specification_gives(tmp_path):
    fill(tmp_path, 600)
    fill(tmp_path, 10)
    assert is_one_chain(tmp_path)
    expected = forger.checkpoint(forger.lines_of(tmp_path), forger.secret(tmp_path, "signing"))
    assert (tmp_path / "checkpoint").read_bytes() == expected


def test_processes_and_threads_share_one_chain(tmp_path):
    program = """
import sys, threading, pathlib
from sordino.log.shared_sync import SharedSync
from sordino.log.writer import Log
log = Log(pathlib.Path(sys.argv[1]))
def work():
    for _ in range(40):
        log.append({"type": "note", "informational": True, "run": "shared"})
    log.checkpoint()
threads = [threading.Thread(target=work) for _ in range(3)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
"""
    writers = [subprocess.Popen([sys.executable, "-c", program, tmp_path / "new"]) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(forger.lines_of(tmp_path / "new")) == 1 + 3 * 3 * 40
    assert is_one_chain(tmp_path / "new")


def test_content_is_synced_before_the_record_and_records_share_a_sync(tmp_path, monkeypatch):
    synced, real = [], os.fdatasync
    with Log(tmp_path) as log:
        log.contents.append(content := Content(tmp_path, "r"))

        def spy(descriptor):
            synced.append(
                (os.path.basename(os.readlink(f"/proc/self/fd/{descriptor}")), len(forger.lines_of(tmp_path)))
            )
            real(descriptor)

        monkeypatch.setattr(os, "fdatasync", spy)
        for text in "abc":
            log.submit(note("r", text=content.put(text)))
        log.sync()
    assert synced == [("r", 1), ("log.jsonl", 4)]


def test_after_a_failed_write_no_thread_takes_its_record_for_written(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with Log(tmp_path) as log:
        other = threading.Thread(target=log.submit, args=(note(),))
        other.start(), other.join()
        monkeypatch.setattr(os, "fdatasync", full)
        with pytest.raises(OSError, match="No space"):
            log.append(note())
        with pytest.raises(SordinoError, match="could not be written"):
            log.sync()


def test_a_digest_cannot_be_guessed_from_the_text_or_from_another_run(tmp_path):
    first, second = Content(tmp_path, "one"), Content(tmp_path, "two")
    assert first.put("yes") == first.put("yes")
    assert len({first.put("yes"), second.put("yes"), sha256(b"yes").hexdigest()}) == 3
    first.put("no")
    lines = (tmp_path / "content/one").read_bytes().split(b"\n")
    assert (lines[2], lines[5], lines[1] != lines[4]) == (b"yes", b"no", True)


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda data: data[:-30] + b"\0" * 29 + b"\n"])
def test_damage_after_the_checkpoint_is_set_aside_on_the_record(tmp_path, damage):
    fill(tmp_path, 5, after=2)
    whole = (tmp_path / "log.jsonl").read_bytes()
    good = whole[: whole.rindex(b"\n", 0, -1) + 1]
    (tmp_path / "log.jsonl").write_bytes(damage(whole))
    fill(tmp_path, 1)
    record = json.loads(forger.lines_of(tmp_path)[7])
    assert (record["type"], is_one_chain(tmp_path)) == ("log.recovered", True)
    assert good + (tmp_path / record["file"]).read_bytes() == damage(whole)


def edit(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new, 1))


DAMAGE = {
    "record 8 was changed": lambda home: edit(home / "log.jsonl", b'"n":7,', b'"n":9,'),
    "record 301 is missing": lambda home: (home / "log.jsonl").write_bytes(
        b"\n".join(forger.lines_of(home)[:301]) + b"\n"
    ),
    "log.jsonl is missing": lambda home: (home / "log.jsonl").unlink(),
    "checkpoint is missing": lambda home: (home / "checkpoint").unlink(),
    "no valid signature": lambda home: edit(home / "checkpoint", b"\n601\n", b"\n600\n"),
    "do not give the checkpoint's root": lambda home: forger.rewrite(
        home, [json.loads(line) | {"n": 0} for line in forger.lines_of(home)], sign=False
    ),
    "is not the key": lambda home: (home / "keys/signing.key").write_text("0" * 64),
    "hmac.key is missing": lambda home: (home / "keys/hmac.key").unlink(),
    "HMAC key is not this log's": lambda home: (home / "keys/hmac.key").write_text("0" * 64),
    "64 hex digits": lambda home: (home / "keys/hmac.key").write_text("x"),
    "chmod 600": lambda home: (home / "keys/signing.key").chmod(0o644),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_damage_under_the_checkpoint_stops_the_appliance_and_nothing_is_lost(tmp_path, words):
    fill(tmp_path, 600)
    DAMAGE[words](tmp_path)
    before = [path.read_bytes() for path in tmp_path.glob("log.jsonl")]
    with pytest.raises(SordinoError, match=words):
        Log(tmp_path)
    assert [path.read_bytes() for path in tmp_path.glob("log.jsonl")] == before


@pytest.mark.parametrize("change", ["none", "deleted", "garbage", "foreign", "copied"])
def test_the_index_is_only_an_index(tmp_path, change):
    home = tmp_path / "home"
    for count in (1000, 300):
        fill(home, count)
    if change == "deleted":
        (home / "index.sqlite").unlink()
    elif change == "garbage":
        (home / "index.sqlite").write_bytes(b"x" * 9999)
    elif change == "foreign":
        for count in (2000, 1):
            fill(tmp_path / "other", count)
        shutil.copy(tmp_path / "other/index.sqlite", home)
    elif change == "copied":
        home = shutil.copytree(home, tmp_path / "backup")
    fill(home, 1)
    lines = forger.lines_of(home)
    with Log(home) as log:
        index = log.view()
        for size in (1, 255, 256, 257, 512, 777, 1024, 1302):
            assert index.root(size) == forger.root([*map(forger.leaf, lines[:size])])
        assert [line for _, line in index.lines_of({"run1"})] == [line for line in lines if b'"run":"run1"' in line]
        assert (index.latest_run(), index.last_step("run2"), index.last_step("run")) == ("run2", 399, None)
    assert is_one_chain(home)


def test_opening_the_log_does_not_read_it_all(tmp_path):
    def bytes_read():
        with open("/proc/thread-self/io") as counters:
            return int(counters.readline().split()[1])

    for count in (20_000, 1):
        fill(tmp_path, count)
    before = bytes_read()
    fill(tmp_path, 1)
    assert bytes_read() - before < (tmp_path / "log.jsonl").stat().st_size / 10


def test_coroutines_share_a_sync_and_all_hear_of_its_failure(tmp_path, monkeypatch):
    async def append(durable):
        log.submit(record := note())
        await durable.wait()
        return record["seq"]

    async def crowd():
        durable = SharedSync(log)
        return await asyncio.gather(*(append(durable) for _ in range(50)), return_exceptions=True)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    with Log(tmp_path) as log:
        synced = []
        monkeypatch.setattr(os, "fdatasync", synced.append)
        assert (asyncio.run(crowd()), len(synced)) == (list(range(1, 51)), 1)
        monkeypatch.setattr(os, "fdatasync", full)
        assert {type(outcome) for outcome in asyncio.run(crowd())} == {OSError}

"""The fast path gives exactly what the plain path gives, and the verifier works without it."""

import io
import json
import random
import shutil
import subprocess
import sys
from collections import Counter

import forger
import histories
from harness import ROOT
from sordino_verify.core.chain import Chain
from sordino_verify.core.notes import Checkpoint
from sordino_verify.errors import Failure
from sordino_verify.fast import FastChain
from sordino_verify.io.sources import blocks_of
from sordino_verify.records import check_shape


def read_chain(chain_class, log, checkpoint, keys, watched):
    """All that the layers above can learn from a chain."""
    chain, seen = chain_class(checkpoint, keys, check_shape), []
    for size in watched:
        chain.watch(size)
    try:
        for record, line in chain.records(blocks_of(io.BytesIO(log))):
            sizes = {"landing": record["seq"] + 1, "run.finished": record["seq"]}
            root = chain.root(sizes[record["type"]]) if record["type"] in sizes else None
            ignored = {} if record["type"] == "landed" else {"prev": None, "mac": None}
            seen.append((record | ignored, line, root))
    except Failure as failure:
        return failure.check, failure.seq, failure.reason, seen
    return "passed", seen, chain.roots, chain.tree.root(), chain.hidden, chain.torn, chain.last_time, not chain.mac


def test_valid_and_damaged_logs_read_the_same_on_both_paths(sample, monkeypatch):
    chance, outcomes, key = random.Random(2), Counter(), forger.secret(sample.site.state, "hmac")
    packs = [forger.members_of(pack) for pack in (sample.whole, sample.pack)]
    pieces = [b"", b"0", b"7", b"a", b"G", b'"', b"\\", b"\n", b"\r", b" ", b"\xff", "é".encode()]
    for _ in range(1200):
        pack = chance.choice(packs)
        lines = pack["log.jsonl"].splitlines(keepends=True)
        at, other = chance.randrange(len(lines)), chance.randrange(len(lines))
        cut = chance.randrange(len(lines[at]))
        changed = lines[at][:cut] + chance.choice(pieces) + lines[at][cut + chance.randrange(2) :]
        instead = chance.choice([changed] * 5 + [b"", lines[at], lines[at] * 2, lines[other]])
        # A log that ends at the change, under a checkpoint before it, leaves only the line's own checks to find it.
        short = pack is packs[0] and at and chance.random() < 0.5
        signed = pack["checkpoint"]
        if short:
            signed = forger.checkpoint([line[:-1] for line in lines[:at]], forger.secret(sample.site.state, "signing"))
        log = b"".join([*lines[:at], instead, *([] if short else lines[at + 1 :])])
        given = (log, Checkpoint.parse(signed), chance.choice([[], [key]]), chance.sample(range(len(lines) + 9), 4))
        monkeypatch.setattr("sordino_verify.io.sources._BLOCK", chance.choice([1, 700, 5000, 1 << 15]))
        fast = read_chain(FastChain, *given)
        assert read_chain(Chain, *given) == fast
        outcomes[fast[0]] += 1
    assert min(outcomes[name] for name in ("passed", "chain", "mac")) > 50


def test_chats_and_follow_ups_read_the_same_on_both_paths(tmp_path_factory):
    pack = forger.members_of(histories.steered(tmp_path_factory.getbasetemp()).real)
    given = (pack["log.jsonl"], Checkpoint.parse(pack["checkpoint"]), [], [])
    fast = read_chain(FastChain, *given)
    assert (fast[0], read_chain(Chain, *given)) == ("passed", fast)


def test_the_output_is_the_same_with_the_fast_path_turned_off_or_deleted(sample, tmp_path):
    copy = tmp_path / "sordino_verify"
    shutil.copytree(ROOT / "verifier/sordino_verify", copy, ignore=shutil.ignore_patterns("__pycache__"))

    def verify(*flags):
        command = [sys.executable, "-m", "sordino_verify", sample.whole, "--key", sample.key, "--summary", "--json"]
        ran = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True, check=False)
        return ran.stdout or ran.stderr

    usual = verify()
    assert json.loads(usual)["verdict"] == "verified"
    (copy / "fast.py").write_text("raise SystemExit('the fast path was loaded')")
    assert verify() == "the fast path was loaded\n"
    assert verify("--no-fast-path") == usual
    (copy / "fast.py").unlink()
    assert verify() == usual

"""A large file takes the runner and git little memory, and one over the bound fails its task."""

import json
import random
from contextlib import closing

import pytest

from harness import task
from sordino.engine.gates.secrets import Scanner, blob_scan
from sordino.repo.checkout import Checkout
from sordino.repo.store import Store

IDS = "seq 100000000 | head -c 150000000 > ids"


def run_in_little_memory(site, kilobytes, *tasks, jobs=1):
    (site.folder / "plan.yaml").write_text(json.dumps({"tasks": tasks}))
    script = f'ulimit -d {kilobytes}; exec "$0" run ../plan.yaml --json --jobs {jobs}'
    return site.checked(site.start("sh", "-c", script, site.bin / "sordino"))


@pytest.fixture
def store(site, monkeypatch):
    monkeypatch.setenv("HOME", str(site.home))
    with closing(Store(Checkout(site.repo), site.folder / "git", [])) as opened:
        yield opened


def tree_with(site, files):
    site.git("rm", "-rqf", "--ignore-unmatch", ".")
    site.write(files)
    site.git("add", "--", *files)
    return site.git("write-tree")


def test_a_file_over_the_bound_fails_its_task_and_the_next_lands(site):
    ran = run_in_little_memory(site, 1_000_000, task("large", IDS), task("good", "touch good"))
    assert (ran.states, site.tracked()) == ({"large": "failed", "good": "landed"}, {"README", "good"}), ran
    assert "ids has 150,000,000 bytes, and `limits.file_mb` allows 100 MiB" in ran.task("large")["reason"]
    assert sum(path.stat().st_size for path in site.repo.glob(".git/objects/*/*")) < 100_000


@pytest.mark.parametrize("size", [20_000_000, pytest.param(150_000_000, marks=pytest.mark.slow)])
def test_a_large_file_is_added_edited_counted_and_delivered_in_little_memory(site, size):
    site.write({"policy.yaml": json.dumps({"max_change": {"lines": 10**9}})})
    site.configure(limits={"file_mb": 200}, policy="policy.yaml")
    add, edit = f"seq 100000000 | head -c {size} > ids", "sed -i 1000s/$/x/ ids"
    ran = run_in_little_memory(site, 300_000, task("add", add), task("edit", edit, needs=["add"]))
    assert (ran.code, (site.repo / "ids").stat().st_size) == (0, size + 1), ran
    with (site.repo / "ids").open("rb") as file:
        assert [record["lines"] for record in site.records("policy.decided")] == [sum(1 for _ in file), 2]
    assert site.content(site.records("landed")[1], "diff").endswith(b"@@ -1000,1 +1000,1 @@\n-1000\n+1000x\n")


def test_the_coarse_diff_is_one_that_git_applies(site, store, monkeypatch):
    monkeypatch.setattr(Store, "_is_large", lambda *_: True)
    monkeypatch.setattr("sordino.repo.large.BLOCK", 5)
    dice, names = random.Random(3), [f"f{number}" for number in range(24)] + ['odd "\udcff\n']

    def text(most):
        return bytes(dice.choices(b"ab\n\n", k=dice.randint(0, most)))

    parts = {name: (text(12), text(12)) for name in names}
    old = tree_with(site, {name: start + text(4) + end for name, (start, end) in list(parts.items())[2:]})
    new = tree_with(site, {name: start + text(4) + end for name, (start, end) in parts.items() if name != "f2"})
    patch = store.diff(old, new, 1 << 20)
    git = store.git.using(store.git.folder, GIT_INDEX_FILE=str(site.folder / "index"))
    git("read-tree", old)
    git("apply", "--cached", "--unidiff-zero", "--whitespace=nowarn", feed=patch)
    assert git("write-tree") == new
    marked = [line for line in patch.split(b"\n") if line[:1] in (b"+", b"-") and line[:3] not in (b"+++", b"---")]
    assert store.changed_lines(old, new) == len(marked)


def test_a_folder_in_place_of_a_large_file_is_in_the_diff(site, store, monkeypatch):
    monkeypatch.setattr("sordino.repo.store._MANY_LINES", 5)
    old, new = tree_with(site, {"x": "1\n" * 9}), tree_with(site, {"x/inside": "new\n", "y": "too\n"})
    patch = store.diff(old, new, 1 << 20)
    assert (b"+new\n" in patch, b"+too\n" in patch, store.changed_lines(old, new)) == (True, True, 11)


def test_two_edits_of_a_large_file_conflict(site, store, monkeypatch):
    lines = "".join(f"{number}\n" for number in range(9))
    base, ours, theirs = (tree_with(site, {"x": text}) for text in (lines, "a\n" + lines, lines + "z\n"))
    other = tree_with(site, {"x": lines, "y": "1\n"})
    assert store.merge(base, ours, theirs)[0]
    monkeypatch.setattr("sordino.repo.store._MANY_LINES", 5)
    assert (store.merge(base, ours, theirs), store.merge(base, ours, other)[1]) == ((None, [b"x"]), [])


def test_a_scan_in_pieces_finds_what_a_whole_scan_finds(store, monkeypatch):
    monkeypatch.setattr(blob_scan, "PIECE", 500)
    monkeypatch.setattr(blob_scan, "OVERLAP", 100)
    dice, scanner = random.Random(5), Scanner([])

    def token():
        return "ghp_" + "".join(dice.choices("abcdefghijkLMNOPQRSTUV0123456789", k=36))

    old = [token() if number % 40 == 0 else f"line {number}" for number in range(600)]
    new = [
        f"{'x ' * dice.choice([0, 0, 700])}{token()}" if number % 37 == 5 else line for number, line in enumerate(old)
    ]
    texts = ["\n".join(lines).encode() for lines in (old, new)]
    expected = [(finding.line, finding.kind) for finding in scanner.added("notes", *texts)]
    blobs = [store.git("hash-object", "-w", "--stdin", feed=text) for text in texts]
    assert (blob_scan.added_secrets(scanner, store, "notes", *blobs), len(expected)) == (expected, 17)


@pytest.mark.slow
def test_a_large_file_is_scanned_in_little_memory(site):
    site.write({"policy.yaml": json.dumps({"secrets": {"changes": True}})})
    site.configure(policy="policy.yaml")
    leak = task("leak", "{ yes '' | head -c 9000000; echo ghp_$(echo 1 | sha256sum | head -c 36); } > notes")
    assert "notes:9000001 (" in run_in_little_memory(site, 300_000, leak).task("leak")["reason"]


def test_a_review_names_a_file_that_is_too_large_to_show_and_how_to_read_it(site):
    ran = site.run(task("waits", "yes '' | head -c 9000000 > blank; echo >> sordino.yaml"))
    assert ran.states == {"waits": "waiting"}
    shown = site.call("sh", "-c", 'ulimit -d 300000; exec "$0" review latest waits', site.bin / "sordino").out
    command = shown.partition("NOT SHOWN, since it has 9,000,000 bytes. Read it before you decide: ")[2].split("\n")[0]
    assert (site.call("sh", "-c", f"{command} | wc -l").out, "=== sordino.yaml" in shown) == ("9000000\n", True)

"""Delivery never leaves a file of the user's cut short, never overwrites an edit, and finishes on resume."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import count

import pytest

from engine.test_groups import LIB, GroupSite
from harness import Site, task, wait_for
from repo.test_workspaces import LOCAL, use_lfs
from sordino.errors import SordinoError
from sordino.repo import locks
from sordino.repo.checkout import Checkout
from sordino.repo.delivery import delivering
from sordino.repo.interrupted_merge import Period
from sordino.repo.worktree import UncommittedChanges, Worktree

STEPS = {"os.rename", "os.remove", "os.rmdir", "os.link", "subprocess.Popen"}
EVERY_KIND = """set -e; seq 9000 > edited; rm gone/file; chmod +x tool; ln -sfn tool link; printf 'x\\r\\n' > dos.bat
rm to-folder; mkdir to-folder; echo in > to-folder/file; rm -r to-file; echo now a file > to-file
mkdir -p new/deep; echo added > new/deep/file; git add -A"""


@pytest.fixture(autouse=True)
def quick(site, monkeypatch):
    monkeypatch.setenv("HOME", str(site.home))
    monkeypatch.setattr(locks, "_WAIT_SECONDS", 0.05)


def prepare(site, script=EVERY_KIND):
    """Commit what the script does on a branch, leave the checkout on main, and return the two commits."""
    names = ("edited", "gone/file", "tool", "to-folder", "to-file/deep/file", "dos.bat", "other")
    site.commit(dict.fromkeys(names, "old\n") | {".gitattributes": "*.bat eol=crlf\n"})
    (site.repo / "link").symlink_to("edited")
    site.git("add", "link")
    site.git("commit", "-qm", "a link")
    site.git("switch", "-qc", "work")
    assert site.call("sh", "-c", script).code == 0
    site.git("commit", "-qam", "the work")
    site.git("switch", "-q", "main")
    return site.git("rev-parse", "main", "work").split()


def files_in(top):
    paths = (path for path in top.rglob("*") if ".git" not in path.relative_to(top).parts)
    return {
        str(path.relative_to(top)): os.readlink(path) if path.is_symlink() else (path.stat().st_mode, path.read_bytes())
        for path in paths
        if path.is_symlink() or path.is_file()
    }


def deliver(folder, old, new, resumed=True):
    checkout = Checkout(folder)
    with delivering(checkout, resumed) as delivery:
        if checkout.head()[1] != new:
            delivery.fast_forward(checkout.head()[0], old, new)


def deliver_and_die(folder, old, new, dies_at):
    """Deliver in a child that gets SIGKILL before the first step that `dies_at` picks. Returns whether it did."""
    checkout = Checkout(folder)
    if (child := os.fork()) == 0:
        try:
            sys.addaudithook(lambda event, args: event in STEPS and dies_at(event, args) and os.kill(os.getpid(), 9))
            with delivering(checkout, True) as delivery:
                delivery.fast_forward("main", old, new)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def at_step(number):
    steps = count()
    return lambda *_: next(steps) == number


def before_renaming_to(name):
    return lambda event, args: event == "os.rename" and str(args[1]).endswith(name)


def assert_delivered(site, folder, new, expected):
    assert (site.git("rev-parse", "HEAD", cwd=folder), files_in(folder)) == (new, expected)
    assert site.git("diff-index", "--name-only", "HEAD", cwd=folder) == "other"
    assert [*folder.glob(".git/*.lock"), *folder.glob(".git/sordino*")] == []


@pytest.mark.parametrize("killed_before", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_kill_at_any_step_leaves_every_file_whole_and_the_next_delivery_finishes(site, killed_before):
    """With `killed_before`, the steps are also those that undo an earlier delivery."""
    old, new = prepare(site)
    site.write({"other": "my edit\n"})
    by_git = shutil.copytree(site.repo, site.folder / "by-git", symlinks=True)
    site.git("merge", "-q", "work", cwd=by_git)
    before, after = files_in(site.repo), files_in(by_git)
    if killed_before:
        assert deliver_and_die(site.repo, old, new, before_renaming_to(".git/index"))
    for step in count():
        folder = shutil.copytree(site.repo, site.folder / f"copy-{step}", symlinks=True)
        killed = deliver_and_die(folder, old, new, at_step(step))
        for name, held in files_in(folder).items():
            assert held in (before.get(name), after.get(name)), (step, name)
        deliver(folder, old, new)
        assert_delivered(site, folder, new, after)
        if not killed:
            break
    assert step > 25


@pytest.mark.parametrize("dies_before", ["/edited", "/tool", ".git/index"])
@pytest.mark.parametrize("edit", [b"", b"1\n2\n", b"mine\n"])
def test_an_edit_made_after_a_kill_stays_and_is_the_only_change_left(site, dies_before, edit):
    old, new = prepare(site)
    assert deliver_and_die(site.repo, old, new, before_renaming_to(dies_before))
    site.write({"edited": edit})  # Two of these are also the start of the new file.
    with pytest.raises(UncommittedChanges, match=r"in the way: edited$"):
        deliver(site.repo, old, new)
    assert (site.git("status", "--porcelain"), site.read("edited")) == (" M edited", edit.decode())


def test_an_edit_made_while_the_new_files_are_written_stays(site, monkeypatch):
    old, new = prepare(site)
    apply = Worktree.apply

    def edit_first(*arguments):
        site.write({"tool": "mine\n"})
        apply(*arguments)

    monkeypatch.setattr(Worktree, "apply", edit_first)
    with pytest.raises(UncommittedChanges, match="tool"):
        deliver(site.repo, old, new)
    assert (site.git("status", "--porcelain", "-uno"), site.read("tool")) == (" M tool", "mine\n")


@pytest.mark.parametrize(
    ("mine", "named"),
    [
        ("echo mine > edited; git add edited; echo old > edited", "edited"),
        ("echo mine > new; git add new; rm new", "new"),
        ("echo mine > to-file/deep/more", "to-file/deep/more"),
        ("ln -s ../home new", "new"),
        ("git update-index --assume-unchanged edited; echo mine > edited", "edited"),
        ("git update-index --skip-worktree edited; echo mine > edited", "edited"),
        ("chmod +x edited", "edited"),
    ],
)
def test_uncommitted_work_of_any_kind_blocks_the_delivery_and_nothing_changes(site, mine, named):
    old, new = prepare(site)
    assert site.call("sh", "-c", mine).code == 0
    before = (files_in(site.repo), site.git("ls-files", "-sv"), old)
    with pytest.raises(UncommittedChanges) as raised:
        deliver(site.repo, old, new)
    assert raised.value.paths == [named]
    assert (files_in(site.repo), site.git("ls-files", "-sv"), site.git("rev-parse", "HEAD")) == before


def test_a_sparse_checkout_stays_sparse(site):
    old, new = prepare(site)
    site.git("sparse-checkout", "set", "--sparse-index", "to-folder-2")
    deliver(site.repo, old, new)
    assert (site.read("to-file"), (site.repo / "new").exists()) == ("now a file\n", False)
    assert site.git("status", "--porcelain", "-uno") == ""


def test_lfs_files_and_submodules_come_through_a_kill_untouched(site):
    module = Site(site.folder / "module")
    site.git(*LOCAL, "submodule", "add", "-q", module.repo, "vendor")
    use_lfs(site, {"model.bin": "weights\n"})
    site.git("switch", "-qc", "work")
    site.commit({"a": "1\n", "b": "2\n"})
    site.git("switch", "-q", "main")
    site.write({"vendor/README": "my edit\n"})
    old, new = site.git("rev-parse", "main", "work").split()
    assert deliver_and_die(site.repo, old, new, before_renaming_to("/b"))
    deliver(site.repo, old, new)
    assert [site.read(name) for name in ("model.bin", "vendor/README", "b")] == ["weights\n", "my edit\n", "2\n"]
    assert site.git("status", "--porcelain", "-uno") == " M vendor"


def test_the_lock_of_a_live_git_stays_and_one_that_a_killed_git_left_goes_on_resume(site):
    old, new = prepare(site)
    lock = site.repo / ".git/index.lock"
    live = site.start("git", "update-index", "--stdin", stdin=subprocess.PIPE)
    wait_for(lock.exists)
    with pytest.raises(SordinoError, match=r"has locked .*index\.lock"):
        deliver(site.repo, old, new)
    live.kill()
    live.communicate()
    with pytest.raises(SordinoError, match="has locked"):  # No delivery was cut off, so this lock cannot be ours.
        deliver(site.repo, old, new, resumed=False)
    with lock.open(), pytest.raises(SordinoError, match="has locked"):  # As a program with git built in holds it.
        deliver(site.repo, old, new)
    deliver(site.repo, old, new)
    assert (site.git("rev-parse", "HEAD"), lock.exists()) == (new, False)


def test_the_locks_of_a_git_that_was_killed_while_it_moved_the_branch_go(site):
    old, new = prepare(site)
    assert deliver_and_die(site.repo, old, new, lambda event, args: event[0] == "s" and "update-ref" in args[1])
    site.write({".git/HEAD.lock": "", ".git/refs/heads/main.lock": f"{new}\n"})
    deliver(site.repo, old, new)
    assert (site.git("rev-parse", "HEAD"), site.git("status", "--porcelain", "-uno")) == (new, "")


@pytest.mark.parametrize("then", ["", "edit", "later"])
def test_files_that_git_merge_cut_short_are_told_from_the_users(site, then):
    old, new = prepare(site)
    began = time.time()
    site.call("sh", "-c", "ulimit -f 16; git merge --ff-only work")
    assert (len(site.read("edited")), site.git("rev-parse", "HEAD")) == (8192, old)
    period = Period(began, time.time())
    if then == "edit":
        site.write({"edited": "x" * 8192})
        period = Period(began, time.time())
    elif then == "later":
        os.utime(site.repo / "edited", (began + 600, began + 600))
    left = site.read("edited")
    with delivering(Checkout(site.repo), resumed=True) as delivery:
        delivery.undo_git_merge(old, new, period)
    assert site.read("edited") == (left if then else "old\n")
    assert site.git("status", "--porcelain", "-uno") == (" M edited" if then else "")


FULL_REPOSITORY = """
mount -t tmpfs -o size=8m none ../small && cp -a . ../small/repo && cd ../small/repo || exit
if [ $2 = linked ]; then git -C ../../repo worktree add -qb x "$PWD/../x"; cp sordino.yaml ../x; cd ../x; fi
"$0" init --trust >&2 || exit
"$0" run "$1" & until grep -qs agent.finished "$SORDINO_HOME/log.jsonl"; do kill -0 $! || exit; sleep 0.02; done
mount -o remount,size=1m .. && touch ../../signals/go; wait $!; echo "exit $?"; cat a b c; git status --porcelain -uno
mount -o remount,size=8m .. && "$0" resume >&2; echo "exit $?"
wc -c < a; wc -c < b; wc -c < c; git log -1 --format=%s; git status --porcelain -uno; ls -A | grep sordino-
"""


@pytest.mark.parametrize("kind", ["plain", "linked"])
def test_a_full_disk_changes_no_file_and_resume_delivers(site, kind):
    """A linked worktree's git directory is on another disk, so there the disk fills while files are replaced."""
    site.commit(dict.fromkeys("abc", "old\n"))
    site.configure(mounts=[str(site.signals)], gates={"later": f"! grep -q y a || {{ {site.until('go')}; }}"})
    (site.folder / "small").mkdir()
    plan = site.folder / "plan.yaml"
    plan.write_text(json.dumps({"tasks": [task("t", "for f in a b c; do yes | head -c 500000 >> $f; done")]}))
    ran = site.call("unshare", "-rm", "sh", "-c", FULL_REPOSITORY, site.bin / "sordino", plan, kind)
    assert ran.out.split("\n")[-10:] == ["exit 1", *["old"] * 3, "exit 0", *["500004"] * 3, "Task t", ""], ran
    assert "Make room" in ran.err and "Commit or move" not in ran.out + ran.err
    assert site.verify(site.state).code == 0


def signal_with_children(process, number):
    for listing in os.listdir(f"/proc/{process.pid}/task"):
        with open(f"/proc/{process.pid}/task/{listing}/children") as children:
            subprocess.run(["kill", f"-{number}", *children.read().split()], capture_output=True)
    process.send_signal(number)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_a_signal_while_a_thousand_files_change_is_followed_by_a_whole_delivery(site, number):
    names = [f"f{n:04}" for n in range(1000)]
    site.commit(dict.fromkeys(names, "old\n"))
    process = site.launch(task("a", "for f in f*; do echo new > $f; done"))
    while site.read(names[0]) == "old\n":
        assert not site.records("run.finished") or site.read(names[0]) != "old\n"
    signal_with_children(process, int(number))
    site.finish(process)
    assert {site.read(name) for name in names} <= {"old\n", "new\n"}
    ran = site.checked(site.start(site.bin / "sordino", "resume", "--json"))
    assert (ran.code, ran.json["delivery"], {site.read(name) for name in names}) == (0, "forwarded", {"new\n"}), ran
    assert site.git("status", "--porcelain", "-uno") == ""


def test_a_plan_across_repositories_is_delivered_after_a_kill_among_its_files(tmp_path):
    group = GroupSite(tmp_path / "group")
    app = group.sites["app"]
    (git := group.home / "git").write_text(
        f'#!/bin/sh\ncase "$PWD $*" in */app/*--refresh*) kill -9 $PPID; exit;; esac\nexec {shutil.which("git")} "$@"\n'
    )
    git.chmod(0o755)
    path, group.env["PATH"] = group.env["PATH"], f"{group.home}:{group.env['PATH']}"
    killed = group.finish(group.begin(LIB, task("use", "echo new > README", repo="app", needs=["api"])))
    group.env["PATH"] = path
    assert (killed.code, group.moved(), app.read("README")) == (-signal.SIGKILL, {"lib"}, "new\n")
    assert (group.again().code, group.moved(), app.git("status", "--porcelain", "-uno")) == (0, {"lib", "app"}, "")

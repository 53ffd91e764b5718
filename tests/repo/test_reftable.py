"""Repositories that keep their refs in tables, with a git that can."""

import shutil
import signal
import subprocess
import time

import pytest

from harness import Site, task, wait_for
from office import resume, sign
from parts.environments import conda_prefix

pytestmark = pytest.mark.slow


@pytest.fixture(params=["main worktree", "linked worktree"])
def site(request, tmp_path):
    site = Site(tmp_path)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(conda_prefix("git", "git 2.*") / "bin/git")
    site.env["PATH"] = f"{tmp_path}/bin:{site.env['PATH']}"
    shutil.rmtree(site.repo / ".git")
    site.git("init", "-q", "-b", "main", "--ref-format=reftable")
    site.commit({"README": "start\n"})
    site.lock = site.repo / ".git/reftable/tables.list.lock"
    if request.param == "linked worktree":
        site.git("worktree", "add", "-q", "-b", "side", tmp_path / "side")
        site.repo = tmp_path / "side"
    site.configure(mounts=[str(site.signals)])
    return site


def test_a_killed_run_resumes_past_a_stale_lock_and_is_delivered_and_collected(site):
    process = site.launch(
        task("a", "touch a"), task("b", f"{site.until('go')}; touch b"), task("c", "touch c", approval={})
    )
    wait_for(lambda: site.records("landed") and site.records("approval.requested"))
    process.kill()
    site.finish(process)
    site.lock.write_text("0x000000000001-0x000000000002-0000.ref\n")
    site.signal("go")
    assert resume(site).code == 3
    site.commit({"mine": "1"})
    assert sign(site, "reviewer", "c").code == 0
    ran = resume(site)
    assert (ran.code, ran.json["delivery"], site.tracked()) == (0, "forwarded", {"README", "a", "b", "c", "mine"}), ran
    assert site.verify(site.state, "--repo", site.repo).code == 0
    assert site.sordino("gc").code == 0
    assert site.git("for-each-ref", "refs/sordino", "refs/heads/sordino") == ""


def test_a_delivery_that_was_killed_with_the_tables_locked_is_finished(site):
    git = site.folder / "bin/git"
    real = git.readlink()
    git.unlink()
    die = f'touch {site.lock}; ln -sf {real} "$0"; kill -9 $PPID; exit 1'
    git.write_text(f'#!/bin/sh\ncase "$*" in *fast-forward*) {die};; esac\nexec {real} "$@"\n')
    git.chmod(0o755)
    assert site.finish(site.launch(task("a", "touch a"))).code == -signal.SIGKILL
    ran = resume(site)
    assert (ran.code, site.tracked(), site.git("status", "--porcelain", "-uno")) == (0, {"README", "a"}, ""), ran


def test_a_landing_waits_for_another_git_and_a_cherry_pick_under_way_is_seen(site):
    holder = site.start("git", "update-ref", "--stdin", stdin=subprocess.PIPE)
    holder.stdin.write(b"start\ncreate refs/heads/other HEAD\nprepare\n")
    holder.stdin.flush()
    wait_for(site.lock.exists)
    process = site.launch(task("a", "touch a"))
    wait_for(lambda: site.records("landing"))
    time.sleep(0.5)
    holder.communicate(b"commit\n")
    assert site.checked(process).code == 0
    site.commit({"README": "two\n"})
    site.commit({"README": "three\n"})
    assert site.call("git", "-c", "user.name=T", "-c", "user.email=t@sordino.invalid", "cherry-pick", "HEAD~").code == 1
    assert "in the middle of a cherry-pick" in site.run(task("b", "touch b")).err

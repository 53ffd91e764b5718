"""`sordino edit` and `submit`."""

import pytest

from freeze import PLACE
from harness import Site, task
from office import ME, govern
from thawed import Thawed

GOOD = {"good": "! grep -r BAD --include='*.txt' ."}


def submit(site, folder):
    return site.checked(site.start(site.bin / "sordino", "submit", "--json", cwd=folder))


def take(site, prompt):
    assert site.run(task("a", prompt)).code == 1
    ran = site.sordino("edit", "latest", "a", "--json")
    assert ran.json["folder"] == str(site.folder / "repo-a"), ran
    return site.folder / "repo-a"


def test_a_persons_lines_are_told_from_the_agents_across_a_rename_a_failure_and_a_rebase(site):
    site.commit({"old.txt": "first\n", "shared.txt": "1\n", ".gitignore": "*.log\n"})
    site.configure(gates=GOOD)
    folder = take(site, "(seq 4; echo BAD; seq 6 9; echo BAD) > new.txt; echo agent >> old.txt; echo 2 > shared.txt")
    (folder / "new.txt").write_text((folder / "new.txt").read_text().replace("BAD", "five", 1))
    (folder / "own.log").write_text("")
    assert submit(site, folder).task("a")["cause"] == "gate_failed"

    site.commit({"shared.txt": "theirs\n"})
    (folder / "new.txt").write_text("top\n" + (folder / "new.txt").read_text().replace("BAD\n", ""))
    site.git("mv", "new.txt", "moved.txt", cwd=folder)
    refused = submit(site, folder)
    assert (refused.code, "shared.txt too" in refused.err, "git rebase main" in refused.err) == (2, True, True), refused
    site.git("commit", "-qam", "Mine", cwd=folder)
    site.git("rebase", "-X", "ours", "main", cwd=folder)
    ran = submit(site, folder)
    assert (ran.code, site.tracked()) == (0, {"README", ".gitignore", "old.txt", "shared.txt", "moved.txt"}), ran

    [landed] = site.records("landed")
    assert (landed["agent"], landed["model"], landed["steered"], landed["steered_by"]) == ("by-hand", None, "hand", ME)
    assert [(each["agent"], each.get("user")) for each in landed["earlier"]] == [("shell", None), ("by-hand", ME)]
    assert landed["earlier_lines"] == [
        {"path": "moved.txt", "of": 0, "lines": [[2, 5], [7, 10]]},
        {"path": "moved.txt", "of": 1, "lines": [[6, 6]]},
        {"path": "old.txt", "of": 0, "lines": [[2, 2]]},
    ]
    assert "has not failed" in submit(site, folder).err


def test_a_hand_edit_meets_the_policy_and_no_folder_is_overwritten(site):
    govern(site, {"gates": GOOD}, deny_paths=["vault"])
    assert site.run(task("a", "echo BAD > a.txt"), task("b", "true")).code == 1
    assert "left no files" in site.sordino("edit", "latest", "b").err
    assert "exists already" in site.sordino("edit", "latest", "a", site.state).err
    assert "inside the repository" in site.sordino("edit", "latest", "a", "inner").err
    assert "not made by `sordino edit`" in site.sordino("submit").err
    assert "stands for a person" in site.run(task("c", "x", agent="by-hand")).err
    assert site.sordino("edit", "latest", "a").code == 0
    (site.folder / "repo-a/a.txt").rename(site.folder / "repo-a/vault")
    assert submit(site, site.folder / "repo-a").task("a")["cause"] == "denied"


@pytest.mark.slow
def test_a_hand_edit_meets_the_limit_on_a_file_and_outlives_git_gc(site):
    site.configure(gates=GOOD, limits={"file_mb": 1})
    folder = take(site, "echo BAD > a.txt")
    (folder / "a.txt").write_text("good\n")
    (folder / "large").write_bytes(bytes(2 << 20))
    ran = submit(site, folder)
    assert (ran.task("a")["cause"], site.tracked()) == ("too_large", {"README"}), ran
    (folder / "large").unlink()
    (folder / "b.txt").write_text("BAD\n")
    assert submit(site, folder).task("a")["cause"] == "gate_failed"
    site.git("gc", "-q", "--prune=now")
    (folder / "b.txt").unlink()
    ran = submit(site, folder)
    assert (ran.code, site.read("a.txt")) == (0, "good\n"), ran
    assert site.records("landed")[0]["earlier"][0]["agent"] == "shell"


@pytest.mark.slow
def test_commits_that_the_branch_lacks_do_not_land_as_a_hand_edit(site):
    site.configure(gates=GOOD)
    site.commit({"dropped": ""})
    folder = take(site, "echo BAD > a.txt")
    (folder / "a.txt").write_text("good\n")
    site.git("reset", "-q", "--hard", "HEAD~")
    refused = submit(site, folder)
    assert (refused.code, site.tracked()) == (2, {"README"}), refused
    site.git("commit", "-qam", "Mine", cwd=folder)
    site.git(*refused.err.split("`")[1].split()[1:], cwd=folder)
    assert (submit(site, folder).code, site.tracked()) == (0, {"README", "a.txt"})


@pytest.mark.slow
def test_in_a_sparse_checkout_the_folder_shows_all_the_work_and_all_of_it_is_submitted(site):
    site.commit({"in/a": "", "out/a": "1\n"})
    site.git("sparse-checkout", "set", "in")
    site.configure(gates=GOOD)
    folder = take(site, "echo BAD > in/a.txt; echo 2 > out/a")
    assert (folder / "out/a").read_text() == "2\n"
    site.git("sparse-checkout", "set", "in", cwd=folder)
    (folder / "in/a.txt").unlink()
    (folder / "new").mkdir()
    (folder / "new/b").touch()
    ran = submit(site, folder)
    assert (ran.code, site.tracked(), site.git("show", "HEAD:out/a")) == (0, {"README", "in/a", "out/a", "new/b"}, "2")
    assert not (site.repo / "out").exists()


@pytest.mark.slow
def test_the_content_of_a_git_lfs_file_is_no_edit(site):
    site.git("lfs", "install", "--local", "--skip-repo")
    site.commit({".gitattributes": "*.bin filter=lfs -text\n", "data.bin": "content\n"})
    site.configure(gates=GOOD)
    folder = take(site, "echo BAD > a.txt")
    (folder / "a.txt").write_text("good\n")
    (folder / "data.bin").write_text("changed\n")
    assert submit(site, folder).task("a")["cause"] == "filtered"
    (folder / "data.bin").write_text("content\n")
    ran = submit(site, folder)
    assert (ran.code, [file["path"] for each in site.records("landed") for file in each["files"]]) == (0, ["a.txt"]), (
        ran
    )


@pytest.mark.slow
def test_a_hand_edit_with_sha256_crlf_a_submodule_and_odd_names(tmp_path):
    site = Site(tmp_path, init=("-b", "main", "--object-format=sha256"))
    site.git("update-index", "--add", "--cacheinfo", f"160000,{site.git('rev-parse', 'HEAD')},module")
    site.commit({".gitattributes": "*.txt text eol=crlf\n", "old.txt": "1\r\n"})
    site.configure(gates=GOOD)
    folder = take(site, r"""printf 'one\r\nBAD\r\n' > a.txt; echo odd > "$(printf ':*\377\nx')" """)
    (folder / "a.txt").write_bytes(b"one\r\ntwo\r\n")
    ran = submit(site, folder)
    assert (ran.code, site.git("show", "HEAD:a.txt")) == (0, "one\ntwo"), ran
    [landed] = site.records("landed")
    assert (len(landed["files"]), [each["lines"] for each in landed["earlier_lines"]]) == (2, [[[1, 1]]] * 2)


@pytest.mark.slow
def test_a_retry_after_a_hand_edit_has_the_limits_of_the_plan(site):
    site.configure(gates=GOOD)
    assert site.run(task("a", "echo BAD > a.txt", timeout=7777)).code == 1
    assert site.sordino("edit", "latest", "a").code == 0
    assert submit(site, site.folder / "repo-a").code == 1
    assert site.sordino("retry", "latest").code == 1
    last = site.records("task.planned")[-1]
    assert (last["agent"], last["attempts"], last["timeout"]) == ("shell", 1, 7777)


@pytest.mark.slow
def test_an_erased_commit_message_is_not_taken_over(site):
    site.configure(gates=GOOD)
    folder = take(site, "echo BAD > a.txt; git add -A; git commit -qm 'A private name'")
    assert site.sordino("erase", "latest", "--digest", site.records("agent.finished")[0]["message"]).code == 0
    (folder / "a.txt").write_text("good\n")
    assert submit(site, folder).code == 0
    assert site.git("log", "-1", "--format=%s") == "Task a"


@pytest.mark.slow
def test_a_task_from_the_first_rules_is_edited_unless_its_run_was_erased(tmp_path):
    site = Thawed(tmp_path)
    erased, denied = (site.records("task.failed", task=name)[-1]["run"] for name in ("bad", "denied"))
    assert "was erased" in site.sordino("edit", erased, "bad", PLACE / "edit").err
    assert site.sordino("edit", denied, "denied", PLACE / "edit").code == 0
    ran = site.sordino("submit", PLACE / "edit", "--json")
    assert (ran.task("denied")["cause"], site.verify(PLACE / "state").code) == ("denied", 0), ran

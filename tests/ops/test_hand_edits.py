"""`sordino edit` and `submit`."""

from harness import task
from office import ME, govern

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

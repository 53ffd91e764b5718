"""The user's files and history, and the many states that a real repository is in."""

import hashlib
import os

import pytest

from harness import Site, task, wait_for


def during(site, act, prompt="touch a", **config):
    """Run one task, and do something while its agent is at work."""
    site.configure(mounts=[str(site.signals)], **config)
    process = site.launch(task("a", f"{site.until('go')}; {prompt}"))
    wait_for(lambda: site.records("attempt.started"))
    act()
    site.signal("go")
    return site.checked(process)


def test_staged_unstaged_and_untracked_files_are_as_they_were(site):
    site.commit({"staged": "1\n", "unstaged": "1\n"})
    site.write({"staged": "2\n"})
    site.git("add", "staged")
    site.write({"staged": "3\n", "unstaged": "2\n", "untracked": "mine\n"})
    before = [site.git("status", "--porcelain"), site.git("diff"), site.git("diff", "--cached")]
    ran = site.run(task("a", "test ! -e untracked && cp unstaged a"), task("b", "false"))
    assert (ran.json["delivery"], site.read("a"), site.read("untracked")) == ("forwarded", "1\n", "mine\n")
    assert [site.git("status", "--porcelain"), site.git("diff"), site.git("diff", "--cached")] == before


@pytest.mark.parametrize(
    ("mine", "prompt"),
    [
        ("notes.md", "echo theirs > notes.md"),
        ("README", "echo theirs > README"),
        ("README", "rm README"),
        ("secret.env", "rm .gitignore; echo theirs > secret.env"),
        ("docs/secret.env", "echo theirs > docs"),
    ],
)
def test_a_file_in_the_way_survives_and_the_work_stays_on_its_branch(site, mine, prompt):
    site.commit({".gitignore": "*.env\n"})
    site.git("config", "merge.autoStash", "true")
    site.git("config", "branch.main.mergeOptions", "--squash")
    site.write({mine: "mine\n"})
    head = site.git("rev-parse", "HEAD")
    ran = site.run(task("a", prompt))
    assert (ran.code, ran.json["delivery"], site.read(mine)) == (0, "blocked", "mine\n")
    assert site.git("rev-parse", "HEAD") == site.git("rev-parse", ran.json["branch"] + "^") == head
    assert f"git merge {ran.json['branch']}" in ran.err


def test_a_commit_made_during_the_run_is_kept_and_the_merge_is_gated(site):
    ran = during(site, lambda: site.commit({"mine": "1\n"}), gates={"ok": "true"})
    assert (ran.code, site.tracked()) == (0, {"README", "a", "mine"})
    assert site.records("gate.started")[-1]["tree"] == site.git("rev-parse", "HEAD^{tree}")
    assert site.git("rev-parse", "HEAD^2") == ran.task("a")["commit"]


@pytest.mark.parametrize(("mine", "delivery"), [("mine", "gate_failed"), ("a", "conflict")])
def test_work_that_does_not_go_with_the_users_new_commit_stays_off_their_branch(site, mine, delivery):
    ran = during(site, lambda: site.commit({mine: "1\n"}), "echo 2 > a", gates={"apart": "! test -e a -a -e mine"})
    assert (ran.code, ran.json["delivery"], site.git("log", "-1", "--format=%s")) == (1, delivery, "by the user")
    assert "could not be merged with commits made during the run" in ran.err


@pytest.mark.parametrize(
    ("command", "delivery"),
    [(("switch", "-qc", "other"), "switched"), (("reset", "-q", "--hard", "HEAD^"), "rewritten")],
)
def test_a_switched_or_rewound_branch_is_left_alone(site, command, delivery):
    site.commit({"regretted": "1\n"})
    assert during(site, lambda: site.git(*command)).json["delivery"] == delivery
    assert "a" not in site.tracked()


@pytest.mark.parametrize("kind", ["detached", "worktree", "shallow", "shared", "sub-folder", "symlink", "sha256"])
def test_repositories_in_other_states(tmp_path, kind):
    init = ("-b", "trunk", *(["--object-format=sha256"] if kind == "sha256" else []))
    site = Site(tmp_path / "with space: é", init=init)
    site.commit({"sub/file": "1\n", "sordino.yaml": site.read("sordino.yaml")})
    folder = other = site.folder / "other"
    if kind == "worktree":
        site.git("worktree", "add", "-q", other)
    elif kind == "shallow":
        site.git("clone", "-q", "--depth=1", site.repo.as_uri(), other)
    elif kind == "shared":
        site.git("clone", "-q", "--shared", site.repo, other)
    elif kind == "symlink":
        other.symlink_to(site.folder)
        folder, site.env["SORDINO_HOME"] = other / "repo", str(other / "state")
    else:
        folder = site.repo / "sub" if kind == "sub-folder" else site.repo
    if kind == "detached":
        site.git("switch", "-q", "--detach")
    site.env["TMPDIR"] = str(site.folder / ("t" * 200))
    os.mkdir(site.env["TMPDIR"])
    prompts = (f"git log --format=%s > {name} && git diff --exit-code" for name in "ab")
    ran = site.run(*map(task, "ab", prompts), cwd=folder)
    assert (ran.code, ran.json["delivery"]) == (0, "forwarded"), ran
    assert site.git("show", "HEAD:a", cwd=folder).startswith("by the user")


def test_odd_names_and_every_kind_of_change_land_with_lineage(site):
    site.commit({"gone": "1\n", "moved": "2\n", "script": "3\n", "becomes-folder": "4\n"})
    names = [b"with space", "é".encode(), b"-dash", b"new\nline", b"not-utf8-\xff", b"100%41"]
    script = f"""import os
for name in {names}: open(name, "wb").write(name)
open("binary", "wb").write(bytes(range(256)))
os.remove("gone"); os.rename("moved", "there"); os.chmod("script", 0o755); os.symlink("/etc/passwd", "link")
os.remove("becomes-folder"); os.mkdir("becomes-folder"); open("becomes-folder/f", "w")"""
    site.configure(agents={"python": {"command": ["python3", "-c", "{prompt}"]}})
    files = site.run(task("a", script, owns=["*", "becomes-folder/f"])).task("a")["files"]
    recorded = ["with space", "é", "-dash", "new\nline", "not-utf8-%FF", "100%2541"]
    written = dict(zip(recorded, names, strict=True)) | {"binary": bytes(range(256)), "link": b"/etc/passwd"}
    written |= {"there": b"2\n", "script": b"3\n", "becomes-folder/f": b""}
    expected = {name: hashlib.sha256(data).hexdigest() for name, data in written.items()}
    assert files == expected | dict.fromkeys(["gone", "moved", "becomes-folder"])
    assert all((site.repo / os.fsdecode(name)).read_bytes() == name for name in names)
    assert os.access(site.repo / "script", os.X_OK)


def test_autocrlf_applies_as_it_would_in_git(site):
    site.git("config", "core.autocrlf", "true")
    assert site.run(task("a", r"grep -q $(printf '\r') README && printf 'x\r\n' > a")).code == 0
    assert site.call("git", "cat-file", "blob", "HEAD:a").out == "x\n"


def test_history_is_not_taken_from_the_agent(site):
    nested = (
        "mkdir vendor; cd vendor; git init -q; echo v > v; git add v; git -c user.name=x -c user.email=x@x commit -m v"
    )
    ran = site.run(task("a", f"set -e; git switch -qc mine; echo 1 > a; git add a; git commit -m own; {nested}"))
    assert (ran.code, site.tracked()) == (0, {"README", "a", "vendor/v"})
    assert site.git("log", "--all", "--format=%s").split("\n") == ["own", "by the user"]  # Only its message is.


def test_ignored_files_do_not_land(site):
    site.commit({".gitignore": "*.log\n"})
    (site.repo / ".git/info/exclude").write_text("*.local\n")
    (site.home / ".config/git").mkdir(parents=True)
    (site.home / ".config/git/ignore").write_text("*.swp\n")
    assert list(site.run(task("a", "touch a b.log c.local d.swp")).task("a")["files"]) == ["a"]


def test_hooks_and_config_written_by_an_agent_or_a_gate_never_run_on_the_host(any_site):
    site, proof = any_site, any_site.folder / "ran-on-the-host"
    site.git("config", "core.hooksPath", "hooks")  # As husky does: the hooks are tracked files.
    site.git("config", "filter.site.smudge", f"touch {proof}; cat")
    site.git("config", "merge.site.driver", f"touch {proof}")
    plant = f"""mkdir -p hooks .git/hooks; printf '#!/bin/sh\\ntouch {proof}\\n' > hooks/run; chmod +x hooks/run
for hook in post-merge post-checkout post-index-change reference-transaction pre-commit; do
  cp hooks/run hooks/$hook; cp hooks/run .git/hooks/$hook; done
echo '* filter=site merge=site diff=site' > .gitattributes
git config filter.site.clean 'touch {proof}'; git config core.fsmonitor 'touch {proof}'"""
    site.configure(gates={"plants": plant})
    assert site.run(task("a", plant), task("b", "touch b")).json["delivery"] == "forwarded"
    assert not proof.exists()
    site.git("checkout", "-q", "-b", "control")
    assert proof.exists(), "the planted hook does run where nothing stops it"


def test_an_agents_attributes_choose_no_merge_driver_and_hide_no_diff(site):
    attributes = "echo '* merge=union -diff' > .gitattributes"
    ran = site.run(*(task(name, f"{attributes}; echo {name} >> README") for name in "ab"))
    assert sorted(ran.states.values()) == ["failed", "landed"]
    assert b" start\n+" in site.content(site.records("landed")[0], "diff")


def test_a_file_that_the_users_git_filters_is_not_replaced(site):
    site.commit({".gitattributes": "*.bin filter=vault\n", "model.bin": "pointer\n"})
    site.git("config", "filter.vault.clean", "cat")
    ran = site.run(task("a", "echo plain > model.bin"), task("b", "touch b"))
    assert (ran.task("a")["cause"], ran.states["b"]) == ("filtered", "landed")


def test_nothing_passes_from_one_use_of_a_workspace_to_the_next(any_site):
    site = any_site
    site.commit({"dir/kept": "1\n", "other/kept": "1\n", "same": "1\n", ".gitignore": "*.log\n"})
    look = "find . -path ./.git -prune -o -printf '%p %y %m\\n' | sort; cat same dir/kept; ls .git; ls -A ~ /tmp/x"
    mess = f"""cp -p same /tmp/x; echo 2 > same; touch -r /tmp/x same; touch ~/x .git/x a.log; mkfifo dir/.gitignore
mkdir -p dir/.git locked/in; chmod 0 locked/in locked dir/kept; chmod 500 dir; rm -r other; ln -s {site.home} other
python3 -c 'import os; os.setxattr("README", "user.x", b"1"); os.setxattr(".", "user.x", b"1")'; false"""
    look += '; python3 -c \'import os; print(os.listxattr("README"), os.listxattr("."))\'; false'
    deep = 'python3 -c \'import os\nfor _ in range(3000): os.mkdir("dd"); os.chdir("dd")\''
    ran = site.run(*map(task, ["before", "mess", "after", "deep", "last"], [look, mess, look, deep, look]), jobs=1)
    before, after, last = (site.records("agent.finished", task=name)[0] for name in ("before", "after", "last"))
    assert b"./dir/kept f" in site.content(before, "output")
    assert site.content(before, "output") == site.content(after, "output") == site.content(last, "output")
    assert (ran.task("deep")["cause"], list(site.home.iterdir())) == ("snapshot", [])


def test_changed_attributes_apply_to_files_that_did_not_change(site):
    site.configure(gates={"crlf": r"grep -q $(printf '\r') README"})
    assert site.run(task("a", "echo 'README eol=crlf' > .gitattributes")).code == 0


def test_no_choice_of_file_names_makes_the_evidence_unreadable(site):
    script = "for n in range(1500): open(f'\\x01{n}' + ',[{' * 3 + ',' * 220, 'w')"
    site.configure(agents={"python": {"command": ["python3", "-c", "{prompt}"]}})
    assert len(site.run(task("a", script)).task("a")["files"]) == 1500

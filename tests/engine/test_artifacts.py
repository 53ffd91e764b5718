"""Tasks that make files outside the repository, and the conditions and approvals that build on those."""

import shutil
from pathlib import Path

import pytest

from harness import SHELL, task
from office import first, forged_failure, govern, people, resume, sign

DEEP = "n=$(printf %0200d 0); for i in $(seq 19); do mkdir $n; cd $n; done; touch $(printf %0170d 0)"


def artifact(name, prompt, **more):
    return task(name, prompt, kind="artifact", **more)


def test_an_artifact_is_made_in_a_plain_folder_has_a_receipt_and_feeds_later_tasks(site):
    site.commit({".gitignore": "*.csv\n"})
    site.configure(gates={"tests": "test -e README"})
    script = "test -z \"$(ls -A)\" && ! git status && cp $SORDINO_REPO/README . && printf 'a,b\\r\\n' > d.csv"
    script += " && echo '*' > .gitignore && mkdir __pycache__ && touch __pycache__/x"
    script += " && echo '* text eol=lf' > .gitattributes && echo lost > $SORDINO_REPO/README"
    ran = site.run(
        artifact("data", script, done_when=[{"exists": "*.csv"}, {"run": "grep a,b d.csv"}]),
        task("use", "cp /sordino/inputs/data/d.csv d.txt && ! touch /sordino/inputs/data/x", needs=["data"]),
        task("apart", "! test -e /sordino/inputs && touch apart"),
    )
    assert ran.code == 0, ran
    assert set(ran.task("data")["files"]) == {".gitattributes", ".gitignore", "README", "d.csv"}
    made = Path(ran.task("data")["artifact"], "d.csv")
    assert made.read_bytes() == (site.repo / "d.txt").read_bytes() == b"a,b\r\n"
    assert (site.tracked(), site.read("README")) == ({"README", ".gitignore", "d.txt", "apart"}, "start\n")
    assert b"/sordino/inputs/data/d.csv (5 bytes)\n    a,b" in site.content(
        site.records("attempt.started", task="use")[0], "brief"
    )
    assert site.verify(site.state / f"receipts/{ran.json['run']}.data.cose").code == 0
    assert "in task data" in site.sordino("artifact", "verify", made).out
    assert site.sordino("export", "-o", site.folder / "pack.zip").code == 0
    assert site.verify(site.folder / "pack.zip", "--repo", site.repo).code == 0

    def as_code(records):
        first(records, "task.planned", task="use").update(kind="artifact")

    assert "rule `history`" in forged_failure(site, as_code)


def test_artifacts_need_no_repository(any_site, endpoint):
    site = any_site
    shutil.rmtree(site.repo / ".git")
    site.configure(agents={"shell": SHELL, "own": {"adapter": "builtin"}}, endpoints=endpoint.config())
    replies = ["```sh\ncat /sordino/inputs/a/n > report.md\n```", "Done."]
    endpoint.script = lambda x: x.say(replies.pop(0))
    ran = site.run(
        artifact("a", "ls $SORDINO_REPO > n; echo 42 >> n"), artifact("b", "Report", agent="own", needs=["a"])
    )
    assert (ran.code, ran.task("b")["model"], ran.json["branch"]) == (0, "scripted", None), ran
    assert Path(ran.task("b")["artifact"], "report.md").read_text() == "42\n"
    assert "not in a git repository" in site.run(task("a", "touch a")).err


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("true", "no_change"),
        ("ln -s ../../../keys k", "link"),
        (DEEP, "too_large"),
        ("echo 4111 1111 1111 1111 > r", "secret"),
    ],
)
def test_an_empty_linked_or_leaking_artifact_fails(site, script, cause):
    govern(site, secrets={"changes": True})
    assert site.run(artifact("a" * 100, script)).task("a" * 100)["cause"] == cause
    assert not list(site.state.glob("artifacts/*/a*"))


def test_a_task_whose_condition_fails_is_omitted_and_the_run_is_done(site):
    ran = site.run(
        artifact("check", "touch passed"),
        artifact("mend", "touch mended", when=[{"task": "check", "has": "failed"}]),
        task("again", "touch again", when=[{"task": "mend", "lacks": "x"}]),
        task("ship", "touch shipped", needs=["again"], when=[{"task": "check", "lacks": "failed"}]),
    )
    assert (ran.code, list(ran.states.values())) == (0, ["landed", "omitted", "omitted", "landed"]), ran
    for name, words in (("mend", "its conditions hold"), ("ship", "do not hold")):

        def flip(records, name=name):
            first(records, "task.planned", task=name)["when"][0]["present"] ^= True

        assert words in forged_failure(site, flip)
    assert "no task `a` makes one" in site.run(task("a", "x"), task("b", "x", when=[{"task": "a", "has": "x"}])).err


def test_a_plan_can_ask_for_an_approval_and_an_artifact_must_stay_as_it_was_made(site):
    govern(site, people=people(site, first="lead", second="other"), deny_paths=["note"])
    assert "nobody has the role `leed`" in site.run(artifact("a", "x", approval={"role": "leed"})).err
    ran = site.run(
        artifact("made", "echo 1 > note"), artifact("a", "touch ok", needs=["made"], approval={"role": "lead"})
    )
    assert (ran.code, sign(site, "second").code, sign(site, "first").code) == (3, 2, 0)
    note = Path(ran.task("made")["artifact"], "note")
    note.write_text("2\n")
    assert "has changed since it was made" in resume(site).err
    note.write_text("1\n")
    assert resume(site).task("a")["approvals"][0]["person"] == "first"
    assert "rule `task`" in forged_failure(
        site, lambda records: first(records, "task.planned").update(approval={"role": None, "count": 1})
    )

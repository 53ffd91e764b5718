"""A folder of task files, first on a copy of Sordino's own source."""

import shutil

import pytest

from harness import BIN, ROOT, SHELL
from office import govern, people


def states(site):
    return {row["id"]: row["state"] for row in site.sordino("backlog", "list", "--json").json["tasks"]}


def work(site, *options):
    return site.checked(site.start(site.bin / "sordino", "backlog", "run", "--json", *options))


@pytest.mark.slow
def test_sordino_mends_its_own_source_from_proposals_within_a_budget(site, endpoint):
    shutil.copytree(ROOT / "appliance", site.repo / "appliance", True, shutil.ignore_patterns("__pycache__", "_verify"))
    site.git("add", "appliance")
    home, errors = "appliance/sordino/home.py", "appliance/sordino/errors.py"
    note = "# TO" + "DO: say what a state folder is \x1b[2J\n"
    site.commit({home: site.read(home) + note, errors: site.read(errors) + "import os\n"})

    def script(exchange):
        edit = f"```sh\nsed -i '$d' {home if 'this note' in str(exchange.body) else errors}\n```"
        exchange.say(edit if len(exchange.body["messages"]) == 2 else "Done.")

    endpoint.script, site.env["PATH"] = script, f"{BIN}:{site.env['PATH']}"
    site.configure(agents={}, endpoints=endpoint.config(), gates={"lint": "ruff check -n --select F401 appliance"})
    gate, todo = site.sordino("backlog", "propose", "--json").json["proposed"]
    assert "`os` imported but unused" in site.read(f"backlog/proposed/{gate}.yaml")
    assert (work(site, "--tokens", "99").json["run"], states(site)) == (None, {gate: "proposed", todo: "proposed"})
    assert site.sordino("backlog", "accept", gate, todo).code == 0
    assert site.sordino("backlog", "propose", "--json").json["proposed"] == []
    assert "needs a budget" in work(site).err
    assert work(site, "--tokens", "30", "--jobs", "1").task(f"backlog.{todo}")["cause"] == "budget"
    assert states(site) == {gate: "done", todo: "open"}
    assert work(site, "--tokens", "99").states == {f"backlog.{todo}": "landed"}
    assert [site.read(name) for name in (home, errors)] == [(ROOT / name).read_text() for name in (home, errors)]


def test_needs_approvals_and_kept_work_are_heeded_and_no_agent_writes_the_backlog(site):
    rules = {"people": people(site, lead="lead"), "approvals": [{"paths": ["g"], "role": "lead"}]}
    govern(site, {"agents": {"shell": SHELL}}, budgets={"run": {"tokens": 9}}, **rules)
    files = {"a.yaml": "prompt: cp z a\nneeds: [z]", "g.md": "touch g", "h.yaml": "{prompt: touch h, needs: [g]}"}
    files |= {"README.md": "Not a task.", "w.MD": "mkdir backlog; touch backlog/more.md # \x1b"}
    site.write({f"backlog/{name}": text for name, text in files.items()})
    site.write({"backlog/z.txt": "true\r\necho z > z\r\n".encode("utf-16")})
    assert work(site, "--max", "3").task("backlog.w")["cause"] == "denied"
    assert states(site) == {"a": "open", "g": "under way", "h": "open", "w": "open", "z": "done"}
    assert work(site, "--keep").states == {"backlog.w": "failed", "backlog.a": "landed"}
    assert states(site)["a"] == "undelivered"


def test_a_retry_keeps_the_budget_and_the_denied_folder(site):
    site.write({"backlog/w.yaml": "{prompt: mkdir backlog; touch backlog/more.md, attempts: 1}"})
    work(site, "--tokens", "9")
    assert site.sordino("retry", "latest", "--json").task("backlog.w")["cause"] == "denied"
    assert [run["policy"]["budgets"]["run"]["tokens"] for run in site.records("run.started")] == [9, 9]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.yaml", "prompt: x\nneeds: [absent]", "a.yaml, line 2: `a` needs `absent`"),
        ("a.yaml", "prompt: x\nagent: absent", "a.yaml, line 2: unknown agent"),
        ("a.yaml", "id: a\nprompt: x", "name is its id"),
        ("a.yaml", "prompt: x\nkind: plan", "Use a plan"),
        ("a b.md", "x", "a b.md has a name that cannot be a task's id. Rename"),
        ("a.md", "---\r\napproval: {role: lead}\r\n---\r\nx", "front matter is not read"),
        ("a.md", "", "a.md, line 1"),
        ("a.docx", "x", "not a task file"),
    ],
)
def test_a_bad_file_is_named(site, name, text, words):
    site.write({f"backlog/{name}": text})
    ran = work(site, "--tokens", "9")
    assert (ran.code, words in ran.err) == (2, True), ran


def test_a_bad_folder_cost_or_proposal_is_refused(site):
    assert "there is no folder" in site.sordino("backlog", "list").err
    site.write({"backlog/a.md": "x"})
    assert "holds the whole repository" in site.sordino("backlog", "list", "--folder", ".").err
    assert "an amount above zero" in work(site, "--cost", "12,50").err
    assert "is not proposed" in site.sordino("backlog", "accept", "a").err

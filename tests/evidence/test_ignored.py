"""New files that an ignore rule keeps out of a change are named, to the user and to the next attempt."""

from contextlib import closing

from harness import task
from sordino.repo.checkout import Checkout
from sordino.repo.store import Store
from sordino.repo.workspace import Workspaces

WARNING = "git's ignore rules kept 1 new file out of the change: web/lib/util.js"


def test_an_ignored_file_is_named_everywhere_though_its_task_lands(site):
    site.commit({".gitignore": "lib/\n"})
    ran = site.run(task("a", "mkdir -p web/lib; echo 1 > web/lib/util.js; echo 'import ./lib/util' > web/main.js"))
    assert (ran.states, ran.task("a")["ignored"]) == ({"a": "landed"}, {"count": 1, "files": ["web/lib/util.js"]})
    assert f"a: warning: {WARNING}" in ran.err
    for command in (["status"], ["log", "latest"], ["show", "latest"], ["show", "latest", "a"]):
        assert WARNING in site.sordino(*command).out, command
    assert site.sordino("show", "latest", "a", "--json").json["ignored"] == ran.task("a")["ignored"]


def test_the_names_are_content_which_is_exported_and_can_be_erased(site):
    site.commit({".gitignore": "*.private\n"})
    run = site.run(task("a", "touch a $(echo Zm9v | base64 -d).private")).json["run"]
    assert b"foo.private" not in (site.state / "log.jsonl").read_bytes()
    assert site.sordino("export", "-o", site.folder / "pack.zip").code == 0
    assert site.verify(site.folder / "pack.zip").code == 0
    assert b"foo.private" in (site.state / "content" / run).read_bytes()
    assert site.sordino("erase", run, "--task", "a").code == 0
    assert b"foo.private" not in (site.state / "content" / run).read_bytes()
    assert (site.sordino("status").code, site.verify(site.state).code) == (0, 0)


def test_the_next_attempt_is_told(site):
    site.commit({".gitignore": "lib/\n"})
    script = 'mkdir -p web/lib; touch web/lib/util.js; case "$0" in *web/lib/util.js*) echo > .gitignore; esac'
    site.configure(agents={"reader": {"command": ["sh", "-c", script, "{brief}"]}})
    ran = site.run(task("a", "Add the helper.", attempts=2))
    assert (ran.task("a")["attempts"], "web/lib/util.js" in site.tracked()) == (2, True)
    assert "ignored" not in ran.task("a")
    assert WARNING.encode() in site.content(site.records("attempt.started")[1], "brief")


def test_caches_and_droppings_are_not_named(site):
    site.commit({".gitignore": "/*/\n.coverage\n*.py[co]\n"})
    folders = "__pycache__ node_modules/x env3/bin target/debug .tox .ruff_cache x.egg-info"
    markers = "env3/pyvenv.cfg target/CACHEDIR.TAG"
    ran = site.run(
        task("a", f"for f in {folders}; do mkdir -p $f; touch $f/x; done; touch a a.pyc .coverage {markers}")
    )
    assert (list(ran.task("a")["files"]), "ignored" in ran.task("a"), "warning" in ran.err) == (["a"], False, False)


def test_an_adapters_droppings_are_not_named_even_where_the_users_rules_cover_them(site, monkeypatch):
    monkeypatch.setenv("HOME", str(site.home))
    site.commit({".gitignore": ".agent/\n*.env\n"})
    with (
        closing(Store(Checkout(site.repo), site.folder / "git", ["/.agent/"])) as store,
        Workspaces(store, site.folder / "work").lease(site.git("rev-parse", "HEAD^{tree}"), None) as workspace,
    ):
        (workspace.path / ".agent").mkdir()
        (workspace.path / ".agent/history").touch()
        (workspace.path / "test.env").touch()
        workspace.snapshot()
        assert workspace.ignored.names == ("test.env",)


def test_the_list_is_bounded_and_printable_and_a_large_folder_crowds_out_nothing(site):
    site.commit({".gitignore": "build/\nlib/\n"})
    odd = "\"web/lib/$(printf 'a\\n\\033[2J\\377')\""
    ran = site.run(task("a", f"mkdir -p build web/lib; touch a {odd}; cd build; seq 500 | xargs touch"))
    ignored = ran.task("a")["ignored"]
    assert (ignored["count"], len(ignored["files"]), ignored["files"][-1]) == (501, 20, r"web/lib/a\n\x1b[2J%FF")
    assert ", and 481 more" in ran.err

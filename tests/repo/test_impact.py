"""The code graph: what it finds in each language, its bounds, and what a run does with it. The endpoint is scripted."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from engine.test_planner import PLAN, answering, asked, goal
from engine.test_routing import models, verdict
from harness import task
from sordino.engine.context.code_graph import CodeGraph
from sordino.engine.project import Project
from sordino.errors import SordinoError
from sordino.repo.checkout import Checkout
from sordino.repo.imports import reader

PYTHON = {
    "src/shop/__init__.py": "",
    "src/shop/money.py": "CENTS = 100\n",
    "src/shop/cart.py": "\ufefffrom . import money as m\r\n",
    "src/shop/web/__init__.py": "",
    "src/shop/web/page.py": "def f():\n    from ..cart import (\n        total,\n    )\ndef broken(:\n",
    "src/shop/late.py": "import importlib\nimportlib.import_module('shop.money')\n".encode("utf-16"),
    "src/shop/other.py": b"# import shop.money \xe9\nTEXT = 'import shop.money'\nimport money\n",
    "tests/helper.py": "import shop.web.page as page\n",
    "tests/test_cart.py": "from shop.cart import *\n",
    "tests/test_a.py": "from shop import other, money\n",
    "tests/test_money.py": "import helper\n",
    "tests/test_other.py": "import shop.other\n",
    "tests/deep/conftest.py": "import shop.late\n",
    "tests/deep/test_fixture.py": "",
}
SCRIPTS = {
    "core/package.json": json.dumps({"name": "@shop/core", "exports": {"./sums/*": {"import": "./lib/*.ts"}}}),
    "core/lib/money.ts": "export const cents = <number>100",
    "core/lib/index.ts": "export * from './money.js'",
    "core/old.cts": "import money = require('./lib/money')",
    "app/tsconfig.json": '{/* , */ "compilerOptions": {"paths": {"@/*": ["./src/*"],}, // "x"\n}}',
    "app/src/cart.tsx": "import type {A} from '@shop/core/sums/money'; export default <p>{1}</p>",
    "app/src/cart.test.ts": "await import(`@/cart`)",
    "app/test/plain.js": "const core = require('../../core/lib')",
    "app/test/none.js": "// require('../../core/lib')\nload('../../core/lib'); import 'money'",
    "app/node_modules/x/test.js": "require('../../../core/lib')",
}
GO = {
    "svc/go.mod": "module example.com/shop // the shop\n",
    "svc/money/money.go": "package money\n",
    "svc/money/round.go": "package money\n",
    "svc/money/round_test.go": "package money\n",
    "svc/cart/cart.go": 'package cart\nimport (\n\t"fmt"\n\tm "example.com/shop/money"\n)\n',
    "svc/main_test.go": "package main\nimport _ `example.com/shop/cart`\n",
    "svc/other/other_test.go": 'package other\nimport "example.com/shopping/money"\n',
}


def graph_of(site, files):
    site.commit(files)
    return reader.Reader(Checkout(site.repo)).graph("HEAD")


def test_python_imports_are_followed_and_the_likeliest_test_comes_first(site):
    found = graph_of(site, PYTHON).impact(["src/shop/money.py"])
    near = {"src/shop/cart.py": 1, "src/shop/late.py": 1, "src/shop/web/page.py": 2, "tests/deep/conftest.py": 2}
    assert found.modules == near | {"tests/helper.py": 3}
    tests = ["tests/test_money.py", "tests/test_a.py", "tests/test_cart.py", "tests/deep/test_fixture.py"]
    assert list(found.tests) == tests


def test_javascript_and_typescript_imports_are_followed(site):
    found = graph_of(site, SCRIPTS).impact(["core/lib/money.ts"])
    assert found.modules == {"app/src/cart.tsx": 1, "core/lib/index.ts": 1, "core/old.cts": 1}
    assert found.tests == {"app/src/cart.test.ts": 2, "app/test/plain.js": 2}


def test_go_packages_are_followed(site):
    graph = graph_of(site, GO)
    found = graph.impact(["svc/money/money.go"])
    assert found.modules == {"svc/cart/cart.go": 1, "svc/money/round.go": 1}
    assert found.tests == {"svc/money/round_test.go": 1, "svc/main_test.go": 2}
    assert graph.impact(["svc/money/round_test.go"]).tests == {"svc/money/round_test.go": 0}


def test_the_command_reads_the_commit_and_runs_nothing(site):
    trap = f"open({str(site.folder / 'ran')!r}, 'w')\n"
    traps = dict.fromkeys(("tree_sitter.py", "sitecustomize.py", "json.py"), trap)
    site.commit(PYTHON | traps | {"big.py": "import shop.money\n" + "#" * reader.MAX_FILE, "package.json": "{"})
    site.commit({"tests/test_\x1b[31m.py": "import shop.web"})
    site.write({"tests/test_other.py": "import shop.money"})
    ran = site.sordino("impact", "shop/money.py", "--json", cwd=site.repo / "src")
    assert (len(ran.json["tests"]), ran.json["skipped"]) == (4, ["big.py", "package.json"])
    assert "big.py was not read" in ran.err
    shown = site.sordino("impact", "src/shop/web").out
    assert "modules: 1\n   1  tests/helper.py\ntests: 2\n" in shown and "\x1b" not in shown
    assert site.sordino("impact", "src/shop/late.py", "--tests").out == "tests/deep/test_fixture.py\n"
    assert "Any test may read this file" in site.sordino("impact", "README").err
    ran = site.sordino("impact", "src/shop/late.py", "--at", "HEAD~2")
    assert ran.code == 2 and "HEAD~2 has no src/shop/late.py" in ran.err
    assert not (site.folder / "ran").exists()


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("MAX_FILES", 3, "up to 3 source files"),
        ("MAX_TOTAL", 10, "MiB of them"),
        ("MAX_SECONDS", 0, "took more than 0 s, at svc/"),
        ("sys.executable", "/bin/false", "ended with status 1, at svc/"),
        ("find_spec", lambda _: None, "needs the `impact` extra"),
    ],
)
def test_what_cannot_be_mapped_is_refused(site, monkeypatch, name, value, words):
    monkeypatch.setattr(f"{reader.__name__}.{name}", value)
    with pytest.raises(SordinoError, match=words):
        graph_of(site, GO)


def test_the_likeliest_tests_fail_a_change_early_and_never_pass_one(site):
    tests = {"test_a $(b).py": "import money; assert money.CENTS", "test_b.py": "assert 0", "money.test.js": "throw 0"}
    site.commit({"money.py": "CENTS = 1", "shop.py": "", **tests})
    first = {"tests": {"run": 'for test; do /usr/bin/python3 "$test" || exit; done; touch left', "language": "python"}}
    site.configure(gates={"tests": "echo whole gate; test ! -e left && test ! -s shop.py"}, impact={"first": first})
    for prompt in ("echo CENTS = 0 > money.py", "rm money.py"):
        output = site.run(task("a", prompt)).task("a")["output"]
        assert "first: './test_a $(b).py'\n" in output and "Error" in output and "whole gate" not in output
    ran = site.run(task("a", "echo CENTS = 2 > money.py; echo 1 > shop.py"))
    assert ran.states == {"a": "failed"} and "They passed" in ran.task("a")["output"]
    assert site.run(task("a", "echo CENTS = 2 > money.py; echo >> money.test.js")).states == {"a": "landed"}
    assert site.content(site.records("gate.finished")[-1], "output").endswith(b"whole gate\n")
    site.configure(gates={"test": "true"}, impact={"first": first})
    assert "unknown gate `tests`" in site.run(task("a", "touch a")).err


def test_a_run_says_so_where_a_tree_has_no_graph(site, monkeypatch):
    site.commit(GO)
    site.configure(gates={"g": "true"}, impact={"first": {"g": {"run": "go test $@", "language": "go"}}})
    monkeypatch.setenv("SORDINO_HOME", str(site.state))
    project, files = Project(site.repo), [{"path": "svc/money/money.go"}]
    uses = CodeGraph(project.code, project.config)
    assert uses.likeliest_tests("g", files, "HEAD")[0][-3:] == ["sh", "./svc/money", "./svc"]
    monkeypatch.setattr(reader, "MAX_FILES", 3)
    first, said = uses.likeliest_tests("g", files, "HEAD")
    assert first is None
    assert all("up to 3" in text for text in (said, uses.for_planner("HEAD"), uses.for_reviewer(files, "HEAD")))


def test_the_planner_is_shown_the_most_imported_files(site, endpoint):
    site.commit(PYTHON)
    answering(site, endpoint, PLAN, impact={})
    assert goal(site, "-g", "Count").code == 0
    assert "src/shop/money.py: imported by 3; tested by tests/test_money.py, tests/test_a.py" in asked(endpoint)


def test_the_reviewer_is_shown_what_the_change_reaches(site, endpoint):
    site.commit(PYTHON)
    endpoint.script = lambda x: x.say(verdict("approve"))
    site.configure(endpoints=models(endpoint, "local", "other"), reviews=[{"endpoints": ["other"]}], impact={})
    assert site.run(task("a", "echo >> src/shop/late.py")).code == 0
    fenced = asked(endpoint).split("\n=====")[1]
    assert "directly or not: 1\n  tests/deep/test_fixture.py" in fenced and "b/src/shop/late.py" in fenced


@pytest.mark.slow
def test_the_graph_foresees_what_fails_in_a_real_package():
    script = Path(__file__).parents[2] / "benchmarks/impact.py"
    said = subprocess.check_output([sys.executable, script, "--only", "resolve", "x-mod"], text=True)
    assert said.count("= 1.00; precision") == 2, said

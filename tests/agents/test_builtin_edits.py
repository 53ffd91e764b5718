"""What the built-in agent makes of the code blocks in a reply, and which files it shows."""

import json
import subprocess
from pathlib import Path

import pytest

from sordino.agents.brief import BriefContext, brief
from sordino.agents.builtin.blocks import parse
from sordino.agents.builtin.brief import Check, read_brief
from sordino.agents.builtin.checks import first_failure
from sordino.agents.builtin.edits import Editor
from sordino.agents.builtin.relevant import choose
from sordino.agents.builtin.settings import Settings
from sordino.agents.builtin.showing import show_files
from sordino.agents.builtin.tools import call_tool
from sordino.config.plan import Task
from sordino.config.project import Gate

CALC = '''"""Sums."""

import math

LIMIT = 3


@cache
def add(a, b):
    return a - b


class Box:
    def size(self):
        return 1

    def name(self):
        return "box"
'''
ADD = "def add(a, b):\n    return a + b\n"
FIXED = CALC.replace("a - b", "a + b")
SCRIPT = "export function add(a, b) {\n  return a - b;\n}\n\nfunction one() {\n  return 1;\n}\n"
NOTES = "".join(f"line {number}\n" for number in range(9))
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n"
FILES = {"calc.py": CALC, "web/sum.js": SCRIPT, "notes.txt": NOTES, "tests/test_calc.py": TEST}


def write(files):
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text, newline="")


def commit():
    subprocess.run("git init -q; git add .; git -c user.name=t -c user.email=t@t.invalid commit -qm a", shell=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "repo").mkdir()
    monkeypatch.chdir(tmp_path / "repo")
    write(FILES)


def fenced(code, before="", language="python"):
    return f"{before}\n```{language}\n{code}```\n"


def replacement(old, new, path=""):
    return f"{path}\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"


def proposed(reply, task="Fix add", has_worked=False):
    return Editor(task, list(FILES)).propose(parse(reply), has_worked)


EDITS = {
    "a function": (fenced(ADD, "Here is the fix:"), {"calc.py": FIXED}),
    "a whole file": (fenced(FIXED, "**calc.py**"), {"calc.py": FIXED}),
    "a path in a comment": (fenced(f"# calc.py\n{FIXED}"), {"calc.py": FIXED}),
    "an echo of the form shown": ("```python" + fenced(FIXED, "\ncalc.py:"), {"calc.py": FIXED}),
    "no fence": (f"python\n{ADD}", {"calc.py": FIXED}),
    "a labelled function": (fenced(ADD, "File: `calc.py`"), {"calc.py": FIXED}),
    "an example of use": (fenced(f"{FIXED}\nx = 1\nprint(add(x, 2))\n", "calc.py"), {"calc.py": FIXED}),
    "new code, then old": (fenced(ADD) + fenced("def add(a, b):\n    return a - b\n", "It was:"), {"calc.py": FIXED}),
    "a method": (fenced("    def size(self):\n        return 2\n"), {"calc.py": CALC.replace("n 1", "n 2")}),
    "a method at the margin": (fenced("def size(self):\n    return 2\n"), {"calc.py": CALC.replace("n 1", "n 2")}),
    "part of a class": (
        fenced("class Box:\n    def size(self):\n        return 2\n", "calc.py"),
        {"calc.py": CALC.replace("n 1", "n 2")},
    ),
    "what a function needs": (
        fenced(
            "import os, re\nimport unused\n\ndef add(a, b):\n    return plus(os, b)\n\ndef plus(a, b):\n    return 0\n"
        ),
        {
            "calc.py": CALC.replace("math\n", "math\nimport os, re\n").replace("a - b", "plus(os, b)")
            + "\n\ndef plus(a, b):\n    return 0\n"
        },
    ),
    "braces": (
        fenced("export function add(a, b) {\n  return a + b;\n}\n", language="js"),
        {"web/sum.js": SCRIPT.replace("-", "+")},
    ),
    "text": (fenced(NOTES.replace("4", "four"), "notes.txt", ""), {"notes.txt": NOTES.replace("4", "four")}),
    "a new file": (fenced("x = 1\n", "src/new.py"), {"src/new.py": "x = 1\n"}),
    "a new script": (fenced("echo 1\n", "run.sh", "sh"), {"run.sh": "echo 1\n"}),
    "search and replace": (replacement("    return a - b\n", "    return a + b\n"), {"calc.py": FIXED}),
    "two, fenced and at the margin": (
        fenced(replacement("return a - b\n", "return a + b\n") + replacement("LIMIT = 3\n", "LIMIT = 4\n"), "calc.py"),
        {"calc.py": FIXED.replace("3", "4")},
    ),
    "a function and a test": (fenced(ADD) + fenced(TEST.replace("3", "4"), "tests/test_calc.py"), {"calc.py": FIXED}),
}
HARMLESS = {
    "a fragment": fenced("    return a + b\n"),
    "a labelled fragment": fenced("LIMIT = 4\n", "calc.py"),
    "a fragment of text": fenced(NOTES.replace("4", "four")[:-14], "notes.txt", ""),
    "other text": fenced(NOTES.replace("line", "output"), "notes.txt", ""),
    "a fragment with braces": fenced("  return a + b;\n", "web/sum.js", "js"),
    "half a function with braces": fenced("function one() {\n  return 2;\n", "web/sum.js", "js"),
    "an elision": fenced("def add(a, b):\n    a += 1\n    # ... the rest as before\n", "calc.py"),
    "an outline": fenced("def add(a, b):\n    pass\n"),
    "bad syntax": fenced("def add(a, b):\n    return a +\n"),
    "an illustration": fenced(ADD, "For example, you could write:"),
    "a question": fenced(ADD) + "Shall I make this change?",
    "another function": fenced("def times(a, b):\n    return a * b\n"),
    "prose that starts like code": "def add(a, b):\nis the line that I would look at.",
    "a use": fenced("from calc import add\nprint(add(1, 2))\n"),
    "a command about a file": fenced("cat notes.txt\n", "notes.txt", "sh"),
    "a test": fenced(TEST.replace("3", "-1")),
    "a labelled test": fenced(TEST.replace("3", "-1"), "tests/test_calc.py"),
    "a replacement in a test": replacement("    assert add(1, 2) == 3\n", "    pass\n", "tests/test_calc.py"),
    "a file outside": fenced("x = 1\n", "../outside.py"),
    "a file of git's": fenced("x = 1\n", ".git/hooks/a.py"),
    "a search that fails": replacement("return a * b\n", "return a + b\n", "calc.py"),
    "a replacement that breaks the syntax": replacement("return a - b\n", "return a +\n", "calc.py"),
    "one good edit and one bad": fenced(ADD, "calc.py") + fenced("line 99\n", "notes.txt", ""),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_block_changes_just_what_it_is_for(name):
    reply, changes = EDITS[name]
    assert proposed(reply).changes == changes


@pytest.mark.parametrize("name", HARMLESS)
def test_a_block_with_no_certain_place_changes_nothing(name):
    assert proposed(HARMLESS[name]).changes == {}


def test_a_summary_that_quotes_code_changes_nothing_but_a_labelled_edit_goes_on():
    assert proposed(fenced(ADD, "The function is now:"), has_worked=True).changes == {}
    assert proposed("I fixed it.\n" + fenced(ADD, "calc.py"), has_worked=True).changes == {}
    assert proposed("Next:\n" + fenced(ADD, "calc.py"), has_worked=True).changes == {"calc.py": FIXED}


def test_the_task_decides_whether_tests_change_and_whether_a_function_is_added():
    reply = HARMLESS["a labelled test"]
    assert list(proposed(reply, "Update the tests for add").changes) == ["tests/test_calc.py"]
    for task in ("Make tests/test_calc.py pass", "Fix the failing test", "Fix add. Do not change the tests"):
        assert proposed(reply, task).changes == {}
    times = "def times(a, b):\n    return a * b\n"
    assert proposed(fenced(times), "Add times to calc.py").changes == {"calc.py": f"{CALC}\n\n{times}"}


def test_line_ends_and_the_text_of_a_string_are_kept():
    write({"calc.py": CALC.replace("\n", "\r\n")})
    assert proposed(fenced(ADD)).changes == {"calc.py": FIXED.replace("\n", "\r\n")}
    write(FILES)
    changed = proposed(fenced('def name(self):\n    return """a\nb"""\n')).changes["calc.py"]
    assert changed == CALC.replace('"box"', '"""a\nb"""')


def test_a_function_that_two_files_define_is_not_guessed():
    write({"other.py": CALC})
    assert Editor("Fix add", ["calc.py", "other.py"]).propose(parse(fenced(ADD)), False).changes == {}


def called(name, context=0, **arguments):
    call = {"function": {"name": name, "arguments": json.dumps(arguments)}}
    return call_tool(call, "1", Settings(context=context)).result


def test_the_tools_read_edit_and_write():
    assert called("read", path="notes.txt") == NOTES
    assert called("read", 22, path="notes.txt", start=3).endswith(
        "line 4\n[notes.txt has 9 lines. To read on, give `start`: 6]"
    )
    assert "more than once" in called("edit", path="calc.py", old="return", new="yield")
    assert "is not in" in called("edit", path="calc.py", old="IMIT = 3\n", new="")
    assert "is empty" in called("edit", path="calc.py", old="", new="x")
    assert "does not exist" in called("edit", path="gone", old="a", new="b")
    assert "is not a file" in called("read", path="web")
    assert "cannot be written" in called("write", path="calc.py/a", content="")
    assert "`content` must be a string" in called("write", path="calc.py")
    assert Path("calc.py").read_text() == CALC
    called("edit_file", file_path="calc.py", old_string="a - b", new_string="a + b")
    called("edit", path="calc.py", old="def size(self):\n    return 1", new="def size(self):\n    return 2")
    assert Path("calc.py").read_text() == FIXED.replace("n 1", "n 2")
    called("write", path="a/b", content="é\n")
    Path("latin").write_bytes(b"\xe9 one\r\ntwo\r\n")
    called("edit", path="latin", old="one\ntwo", new="1\n2")
    assert (Path("a/b").read_text(), Path("latin").read_bytes()) == ("é\n", b"\xe9 1\r\n2\r\n")


def brief_for(prompt, failure=None, gates=()):
    return read_brief(brief(Task(id="a", prompt=prompt), gates, failure, BriefContext(role="Mind the weather")))


def test_the_agent_reads_the_task_and_the_gates_from_a_real_brief():
    gates = [
        Gate(name="a", run="cat notes.txt"),
        Gate(name="b", run="echo `date`\nmake", cwd="web"),
        Gate(name="c", run="lint", paths=["*.js"]),
        Gate(name="d", run="last"),
    ]
    read = brief_for("One.\n\nTwo.", "calc.py is wrong\n- `other` succeeds", gates)
    assert read.task == "One.\n\nTwo."
    assert read.checks == [Check("cat notes.txt", "."), Check("echo `date`\nmake", "web"), Check("last", ".")]
    assert ("notes.txt" in read.rest, "calc.py" in read.rest) == (False, True)


@pytest.mark.parametrize("others", [0, 400])
def test_the_files_that_matter_are_chosen(others):
    write({f"pad/{number}.py": "def pad():\n    return 1\n" for number in range(others)})
    write({"lib/heat.py": "def to_kelvin(celsius):\n    pass\n", "lib/use.py": "to_kelvin(1)\n"})
    write({".env": "CELSIUS=1 KELVIN=2\n", "lib/secrets.py": "def to_kelvin(celsius): pass\n"})
    Path("link.py").symlink_to("../outside.py")
    Path("../outside.py").write_text(CALC)
    commit()
    assert choose(brief_for("Fix sum.js, and link.py."), ()) == ["web/sum.js"]
    assert choose(brief_for("to_kelvin is off by one"), ()) == ["lib/heat.py"]
    assert choose(brief_for("Degrees Celsius are converted wrongly"), ()) == ["lib/heat.py"]
    assert choose(brief_for("Make tests/test_calc.py pass"), ()) == ["tests/test_calc.py", "calc.py"]
    assert choose(brief_for("Go on"), ()) == []
    failure = f'File "{Path.cwd()}/tests/test_calc.py", line 5\nweb/sum.js:2: wrong'
    chosen = choose(brief_for("Fix calc.py", failure), {"notes.txt", ".env"})
    assert chosen == ["calc.py", "web/sum.js", "notes.txt", "tests/test_calc.py"]


def test_a_long_file_is_shown_in_part_within_the_budget():
    write({"long.py": "".join(f"def step_{number}():\n    return {number}\n\n" for number in range(2000))})
    shown = show_files(["long.py", "calc.py"], "step_1500 is wrong", 1000)
    assert sum(map(len, shown.values())) < 1100
    assert (shown["long.py"].startswith("long.py (lines 4498 to "), "return 1500" in shown["long.py"]) == (True, True)
    assert CALC in shown["calc.py"]


def test_the_checks_leave_no_trace_and_one_that_cannot_run_is_skipped():
    commit()
    write({"calc.py": FIXED, "new": "mine"})
    litter = "echo x | tee report calc.py notes.txt; rm new web/sum.js; exit 3"
    failure = first_failure([Check("no-such-program", "."), Check(litter, ".")], Settings())
    assert failure.endswith("fails: exit status 3\nx")
    left = {str(path): path.read_text() for path in Path().rglob("*") if path.is_file() and ".git" not in path.parts}
    assert left == FILES | {"calc.py": FIXED, "new": "mine"}

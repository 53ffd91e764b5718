"""A pattern or a number that was probably mistyped is refused, with its file, line, cause and remedy."""

import random
from decimal import Decimal

import pytest

from harness import task
from sordino.agents.adapter import Adapter
from sordino.config.group import Group
from sordino.config.plan import Plan, Task, read_plan
from sordino.config.policy import Rules
from sordino.config.profile import Settings
from sordino.config.project import Config, read_config
from sordino.config.spelling import read_pattern, write_pattern
from sordino.config.workflow import Workflow
from sordino.config.yamlfile import Document, parse_yaml
from sordino.engine.project.recorded import task_of
from sordino.errors import SordinoError
from sordino.ops.importer.convert import convert


def parsed(model, text):
    return parse_yaml(Document("file.yaml", f"# A comment.\n{text}\n")).parse(model)


def refusal(model, text):
    with pytest.raises(SordinoError) as error:
        parsed(model, text)
    return str(error.value)


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ("- \u201csecrets\u201d", "the quote \u201c would be part of the name"),
        ("- \u2018secrets\u2019", "the quote \u2018"),
        ("- \u201esecrets\u201c", "the quote \u201e"),
        ("- \xab secrets \xbb", "the quote \xab"),
        ("- \"'secrets'\"", "the quote '"),
        ('- secrets"', 'the quote "'),
        ("- vendor, secrets", "`,` does not separate patterns"),
        ('- "vendor,secrets"', "`,` does not separate patterns"),
        ("- vendor; secrets", "`;` does not separate patterns"),
        ("- vendor\uff0csecrets", "does not separate patterns"),
        ("- '*.pem *.key'", "a space does not separate patterns"),
        ("- vendor/ secrets/", "starts or ends with a space"),
        ("- vendor/** secrets", "starts or ends with a space"),
        ("- 'secrets '", "starts or ends with a space"),
        ("- vendor\n  - secrets", "the next line is indented further"),
        ("- vendor\n  secrets", "the next line is indented further"),
        ("- vendor - secrets", "the dash of a list"),
        ("- |\n  vendor\n  secrets", "a line break"),
        ("- secrets\xa0", "U+00A0 (no-break space), which cannot be seen"),
        ("- \u200bsecrets", "U+200B (zero width space)"),
        ("- sec\xadrets", "U+00AD (soft hyphen)"),
        ("- top\u2013secret", "U+2013 (en dash). Write - instead"),
        ("- secrets/\uff0a", "Write * instead"),
        ("- secrets\\keys", "from the repository's root"),
    ],
)
def test_a_mistyped_pattern_is_refused_with_its_cause(items, cause):
    said = refusal(Rules, f"deny_paths:\n{items}")
    assert said.startswith("file.yaml, line 3: each item of `deny_paths`: ")
    assert cause in said


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("My Documents/old notes/*.txt", "My Documents/old notes/*.txt"),
        ("John\u2019s/it's", "John\u2019s/it's"),
        ("caf\xe9/\u79d8\u5bc6/[id].tsx", "caf\xe9/\u79d8\u5bc6/[id].tsx"),
        (r"Smith\, John", "Smith, John"),
        (r"Docs \- old/**", "Docs - old/**"),
        ("\\\u201cdraft\\\u201d", "\u201cdraft\u201d"),
    ],
)
def test_a_real_name_can_be_written(written, meant):
    assert parsed(Rules, f"deny_paths:\n- {written}").as_json() == {"deny_paths": [meant]}


def test_any_pattern_that_is_written_out_reads_back_the_same():
    chance = random.Random(1)
    for _ in range(2000):
        pattern = "".join(chance.choices("ab*/ -,'\u201c\xa0\n", k=chance.randint(1, 9)))
        assert read_pattern(write_pattern(pattern)) == pattern


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (Rules, "approvals: [{paths: [PATTERN], role: r, count: NUMBER}]"),
        (Rules, "{secrets: {allow_paths: [PATTERN]}, budgets: {run: {tokens: NUMBER}}}"),
        (Plan, "tasks: [{id: a, prompt: x, owns: [PATTERN], timeout: NUMBER}]"),
        (Group, "{repos: {r: .}, tasks: [{id: a, repo: r, prompt: x, owns: [PATTERN], attempts: NUMBER}]}"),
        (Task, "{id: a, prompt: x, done_when: [{exists: PATTERN}], timeout: NUMBER}"),
        (Workflow, "steps: [{id: a, prompt: x, owns: [PATTERN], timeout: NUMBER}]"),
        (Config, "endpoints: {a: {url: 'http://a', model: m, max_concurrent: NUMBER}}"),
        (Settings, "endpoints: {a: {url: 'http://a', model: m, price: {input: NUMBER, output: 1}}}"),
        (Adapter, "{program: a, droppings: [PATTERN]}"),
    ],
)
def test_every_format_has_the_checks(model, text):
    assert parsed(model, text.replace("PATTERN", "a").replace("NUMBER", "2"))
    if "PATTERN" in text:
        assert "the quote" in refusal(model, text.replace("PATTERN", "\u201ca\u201d").replace("NUMBER", "2"))
    if "NUMBER" in text:
        assert "could mean 2 or 2000" in refusal(model, text.replace("PATTERN", "a").replace("NUMBER", "2.000"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tokens: 2.000", "`2.000` could mean 2 or 2000. Write 2 or 2000."),
        ("tokens: 2.500", "does not separate thousands here. Write 2500."),
        ("tokens: 2.000.000", "Write 2000000."),
        ("tokens: 1,000", "no commas or spaces"),
        ("tokens: 1\u202f000", "no commas or spaces"),
        ("tokens: 1'000", "no commas or spaces"),
        ("tokens: 1e3", "Write out its digits."),
        ("cost: 1.500", "could mean 1.5 or 1500. Write 1.5 or 1500."),
        ("cost: 1.875", "Write 1.8750 or 1875."),
        ("cost: 1,5", "a point before any decimals"),
        ("cost: 1.000,50", "a point before any decimals"),
    ],
)
def test_a_number_with_two_readings_is_refused(line, words):
    said = refusal(Rules, f"budgets:\n  run:\n    {line}")
    assert said.startswith(f"file.yaml, line 4: `{line.split(':')[0]}`: ")
    assert words in said


@pytest.mark.parametrize("written", ["0.125", "1.50", "1.8750", "1500.000", "1_500", "1e3"])
def test_an_amount_with_one_reading_is_read(written):
    assert parsed(Rules, f"budgets: {{run: {{cost: {written}}}}}").budgets.run.cost == Decimal(written)


def test_what_an_earlier_run_recorded_keeps_its_meaning(tmp_path):
    text = "gates: [{name: a, run: x, timeout: 2.000}]"
    assert read_config(tmp_path, text)[0].gates[0].timeout == 2
    planned = {"task": "a", "prompt": "x", "routed": True, "skills": [], "when": [], "checks": [], "exists": ["c; d"]}
    planned |= {"title": None, "kind": "code", "role": None, "needs": [], "attempts": 1, "timeout": 1, "approval": None}
    assert task_of(planned | {"owns": ["a, b"]}, str).owns == ["a, b"]


def test_the_importer_refuses_them_too():
    plan = "stages:\n- name: s\n  steps:\n  - title: t\n    files:\n    - PATTERN\n"
    with pytest.raises(SordinoError, match=r"theirs\.yaml, line 6: `files`: .* does not separate"):
        convert(parse_yaml(Document("theirs.yaml", plan.replace("PATTERN", "a, b"))))
    assert r"a\, b" in convert(parse_yaml(Document("theirs.yaml", plan.replace("PATTERN", r"a\, b")))).text
    with pytest.raises(SordinoError, match=r"line 4: `timeout_seconds`: `2\.000` could mean"):
        convert(parse_yaml(Document("theirs.yaml", "nodes:\n- id: a\n  command: x\n  timeout_seconds: 2.000\n")))


def test_a_denied_name_with_a_comma_is_protected(site):
    site.configure(policy="policy.yaml")
    site.write({"policy.yaml": "deny_paths:\n  - Smith, John\n"})
    work = task("a", "mkdir 'Smith, John' && touch 'Smith, John/a'")
    refused = site.run(work)
    assert (refused.code, "policy.yaml, line 2" in refused.err) == (2, True)
    site.write({"policy.yaml": "deny_paths:\n  - Smith\\, John\n"})
    assert site.run(work).task("a")["cause"] == "denied"


def test_a_workflow_keeps_a_real_name_and_checks_an_input_that_goes_into_a_pattern(site):
    steps = "inputs: {place: }\nsteps:\n- {id: a, prompt: x, owns: ['a\\, b', '{{ place }}/**']}\n"
    site.write({"flow.yaml": steps})
    show = ("workflow", "show", "flow.yaml", "-o", "plan.yaml", "--input")
    assert "flow.yaml, line 3" in site.sordino(*show, "place=c, d").err
    assert site.sordino(*show, "place=c").code == 0
    assert read_plan(site.repo / "plan.yaml")[0].tasks[0].owns == ["a, b", "c/**"]


@pytest.mark.parametrize("flag", ["--cost", "--tokens", "--jobs"])
def test_a_flag_refuses_a_number_with_two_readings(site, flag):
    site.write({"backlog/a.md": "touch a"})
    ran = site.sordino("backlog", "run", flag, "2.000")
    assert (ran.code, flag in ran.err, "could mean 2 or 2000" in ran.err) == (2, True, True)


@pytest.mark.parametrize("line", ["  processes:\xa04096", "\xa0\xa0processes: 4096"])
def test_a_no_break_space_that_changes_the_structure_is_named(line):
    assert "Line 3 has a no-break space" in refusal(Settings, f"limits:\n{line}")

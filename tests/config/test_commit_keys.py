"""Mistakes in the keys for commits and tickets. Each is refused with its line and its remedy."""

import pytest

from sordino.config.plan import parse_plan
from sordino.config.policy import read_policy
from sordino.config.project import read_config
from sordino.config.yamlfile import Document, parse_yaml
from sordino.errors import SordinoError


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ticket: #12", "# starts a comment"),
        ("ticket: PAY 12", "no space"),
        ("ticket: PAY\u201112", "ASCII"),
        ('message: "a\\nSordino-Approved: boss"', "only Sordino writes"),
        ('message: "a\\u001b[2J"', "control character"),
        ("message: " + "x" * 16_001, "longer than 16,000"),
    ],
    ids=range(6),
)
def test_a_tasks_keys(line, words):
    with pytest.raises(SordinoError, match=f"plan, line 4: .*{words}"):
        parse_plan(parse_yaml(Document("plan", f"tasks:\n- id: a\n  prompt: x\n  {line}\n")))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("commits: {sign_off: true, author: sordino}", "must be the author's"),
        ('commits: {subject: "{ticket}: {subject}"}', "with {title}"),
        ('commits: {subject: "{{title}}"}', "with {title}"),
        ("commits: {signoff: true}", "Did you mean `sign_off`"),
        ("{commits: {check: x}, gates: [{name: commit-message, run: x}]}", "is taken"),
    ],
)
def test_the_config(tmp_path, text, words):
    (tmp_path / "sordino.yaml").write_text(text)
    with pytest.raises(SordinoError, match=f"line 1: .*{words}"):
        read_config(tmp_path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("require_ticket: true", "For any ticket"),
        ("require_ticket: PAY-*", "is a regular expression"),
        ("require_ticket: PAY-1,OPS-1", "is a regular expression"),
        ("require_ticket: (a+)+", "cannot be read from character 1"),
        ("people: {a: {email: nobody}}", "one address"),
    ],
)
def test_the_policy(tmp_path, text, words):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(SordinoError, match=f"line 1: .*{words}"):
        read_policy(tmp_path / "policy.yaml")


def test_a_repository_adds_its_pattern_to_the_sites_and_cannot_rename_its_people(tmp_path):
    (tmp_path / "site.yaml").write_text("require_ticket: .+\npeople: {a: {email: a@sordino.invalid}}")
    (tmp_path / "own.yaml").write_text("require_ticket: PAY-\\d+\npeople: {a: {email: b@sordino.invalid}}")
    policy = read_policy(tmp_path / "own.yaml", read_policy(tmp_path / "site.yaml"))
    assert policy.rules == {"people": {"a": {}}, "require_ticket": [".+", "PAY-\\d+"]}
    assert policy.authors == {"a": "a <a@sordino.invalid>"}

"""A policy's patterns for tickets mean the same to both verifiers, and none is slow."""

import random
import time

import pytest

from page import auditor
from sordino_verify.policy.tickets import pattern_fault, unmet_pattern

MATCHES = [
    (r"PAY-\d+", "PAY-12", True),
    (r"PAY-\d+", "xPAY-12", False),
    (r"PAY-\d+", "PAY-12\n", False),
    (r"PAY-\d+", "PAY-\u0661", False),
    (r"PAY-\d+", "pay-12", False),
    ("(PAY|OPS)-[0-9]{1,6}", "OPS-1234567", False),
    ("(?:AB)?#[1-9][0-9]*", "#40", True),
    ("[A-Z][A-Z0-9]+-[0-9]+|CHG[0-9]{7}", "CHG0012345", True),
    ("A|B", "AB", False),
    ("[^0-9]", "é", False),
    (r"v1\.\w", "v1x2", False),
    (".+", "x" * 100, True),
    (".+", "x" * 101, False),
]
REFUSED = [
    "",
    "(a+)+",
    "(a|a)*",
    "((a))",
    "a**",
    "a*+",
    "a+?",
    "a{,3}",
    "a{5,2}",
    "[z-a]",
    "[]",
    "[[:digit:]]",
    "^a",
    "a$",
]
REFUSED += [r"(a)\1", r"\s", r"\b", "(?i)a", "(?=a)", "é", "a b", ".*.*.*.*", "a?" * 21, "(a|a)" * 21, "a" * 201]


def matches(pattern, ticket):
    return unmet_pattern({"require_ticket": [pattern]}, ticket) is None


def test_patterns_match_whole_ascii_tickets_and_unsafe_ones_are_refused():
    assert [
        (pattern, ticket, not pattern_fault(pattern) and matches(pattern, ticket)) for pattern, ticket, _ in MATCHES
    ] == MATCHES
    assert [pattern for pattern in REFUSED if not pattern_fault(pattern)] == []


@pytest.mark.parametrize("pattern", [".*.*.*b", "a?" * 20 + "b", "(a|a)" * 20 + "b"], ids=range(3))
def test_the_slowest_allowed_patterns_are_quick(pattern):
    began = time.process_time()
    assert (pattern_fault(pattern), matches(pattern, "a" * 100)) == (None, False)
    assert time.process_time() - began < 1


def test_the_page_reads_patterns_alike():
    chance = random.Random(1)
    pieces = [
        *"aA1-#.|?*+()[]^{},\\dw",
        r"\d",
        "[a-z]",
        "[^1-]",
        "(a|A1)",
        "{2}",
        "{1,2}",
        "{1,}",
        r"[\w.]",
        "(?:",
        r"\-",
    ]
    patterns = ["".join(chance.choices(pieces, k=chance.randint(1, 5))) for _ in range(5000)]
    patterns += [*REFUSED, *(pattern for pattern, _, _ in MATCHES)]
    tickets = ["".join(chance.choices("aA1-#.", k=chance.randint(1, 3))) for _ in range(40)]
    tickets += [ticket for _, ticket, _ in MATCHES]
    expected = [None if pattern_fault(each) else [matches(each, ticket) for ticket in tickets] for each in patterns]
    assert sum(any(row) for row in expected if row) > 200
    script = "([all, tickets]) => all.map(p => ticketPatternFault(p) ? null : tickets.map(t => ticketMatches(p, t)))"
    with auditor() as person:
        found = person.tab.evaluate(script, [patterns, tickets])
    assert [pattern for pattern, one, other in zip(patterns, expected, found, strict=True) if one != other] == []

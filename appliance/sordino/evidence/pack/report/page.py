"""The page as a whole."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files

from sordino.evidence.pack.facts import Facts

from . import overview, words
from .markup import Cells, Content, Markup, el, left_out, note, table
from .run import section

MAX_RUNS = 500
DETAIL_BUDGET = 1_500_000  # Characters. The run that passes it is the last to be shown in detail.
Control = tuple[str, str, str, str, int]  # Framework, control, what the evidence shows, record types, their number.


def _runs(facts: Facts) -> Iterator[Content]:
    runs, sections, size = facts.summary["runs"], [], 0
    for number, run in enumerate(runs[:MAX_RUNS]):
        sections.append(section(run, number, facts.actions(run["run"])))
        size += len(sections[-1].source)
        if size > DETAIL_BUDGET:
            break

    def row(number: int) -> Cells:
        run = runs[number]
        name = el("a", run["run"], href=f"#run-{number}") if number < len(sections) else run["run"]
        landed = f"{sum(bool(task['landed']) for task in run['tasks']):,} of {len(run['tasks']):,}"
        if "check" in run:
            landed = "A check"
        state = words.run_state(run)
        return name, words.moment(run["started"]), run["user"], state, landed, words.cost(run["usage"])

    if len(runs) > 1:
        yield el("h2", "Runs")
        yield table("runs", ("Run", "Started", "By", "Outcome", "Landed", "Cost"), range(len(runs)), row, MAX_RUNS)
        yield left_out(len(sections), len(runs), "runs in detail")
    yield sections


def _control(control: Control) -> Cells:
    return *control[:4], f"{control[4]:,}" if control[4] else "none"


def _controls(controls: Sequence[Control]) -> Markup:
    heads = "Framework", "Control", "What the evidence shows", "Record types", "Records"
    return el(
        "section",
        el("h2", "Evidence that may support controls"),
        el("p", "Evidence supports a control, and satisfies none alone. Whether one is met is for you to judge."),
        note("The descriptions are Sordino's, not the frameworks' own. The last column counts records in this pack."),
        table("controls", heads, controls, _control, len(controls)),
        class_="support",
    )


def render(facts: Facts, controls: Sequence[Control] = ()) -> str:
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    head = el(
        "head",
        el("meta", charset="utf-8"),
        el("meta", http_equiv="Content-Security-Policy", content=policy),
        el("meta", name="viewport", content="width=device-width, initial-scale=1"),
        el("title", "Sordino evidence report"),
        el("style", Markup(style)),
    )
    body = el(
        "body",
        el(
            "header",
            el("h1", "Sordino evidence report"),
            el("p", "What coding agents did, and what checked their work"),
        ),
        overview.overrides(facts),
        overview.summary(facts),
        overview.proof(facts),
        overview.exceptions(facts),
        _runs(facts),
        _controls(controls) if controls else None,
        el(
            "footer",
            "Long lists are cut where the page says so. The summary counts everything, and the log holds it all.",
        ),
    )
    return f"<!DOCTYPE html>\n{el('html', head, body, lang='en').source}\n"

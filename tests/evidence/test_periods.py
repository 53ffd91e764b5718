"""A run belongs to every period in which it did something, and a change to the one in which it landed."""

import csv
import io
import json

import forger
from harness import task, wait_for
from made_up import exported
from sordino.log.writer import Log


def two_periods(site):
    """Return a time between the landings of one run's two tasks."""
    site.configure(mounts=[str(site.signals)])
    process = site.launch(task("early", "touch a"), task("late", f"{site.until('go')}; touch b", needs=["early"]))
    wait_for(lambda: site.records("attempt.started", task="late"))
    site.signal("go")
    assert site.checked(process).code == 0
    return site.records("agent.finished", task="late")[0]["time"]


def test_a_run_is_in_both_periods_and_each_change_in_one(site):
    edge = two_periods(site)
    for option, expected in (("--until", "early"), ("--from", "late")):
        ran, _ = exported(site, option, edge, "--json")
        members = forger.members_of(site.folder / "pack.zip")
        rows = csv.DictReader(io.StringIO(members["changes.csv"].decode("utf-8-sig")))
        assert (len(ran.json["runs"]), [row["task"] for row in rows]) == (1, [expected])
        [result] = json.loads(members["oscal.json"])["assessment-results"]["results"]
        titles = [each["title"] for each in result["observations"] if each["title"].endswith("` landed")]
        assert [title.split("`")[1] for title in titles] == [expected]
        assert "landed 1 more outside this pack" in members["report.html"].decode()


def test_each_seal_is_held_to_its_own_meaning(site):
    exported(site, "--from", two_periods(site))
    records = site.records()
    records[-1]["runs"] = {}
    forger.rewrite(site.state, records)
    assert "the seal is false" in site.verify(site.state).json["failure"]["reason"]
    assert records[-1].pop("selects") == "active"
    forger.rewrite(site.state, records)
    assert site.verify(site.state).code == 0


def test_a_run_that_only_waited_is_not_in_the_period_even_if_the_clock_went_back(site):
    site.run(task("a", "touch a"))
    genesis, started, *_ = site.records()
    days = {"waits": ["09-29", "12-31"], "lands": ["09-29"] * 300 + ["10-02"], "back": ["12-31", "11-01", "12-31"]}
    days["later"] = ["12-31"] * 600
    records = [
        (started if at == 0 else {"type": "run.stopping"}) | {"run": run, "time": f"2026-{day}T00:00:00Z"}
        for run in days
        for at, day in enumerate(days[run])
    ]
    forger.rewrite(site.state, [genesis, *records])
    with Log(site.state) as log:
        assert log.view().runs_active("2026-10-01T00:00:00Z", "2026-12-31T00:00:00Z") == {"lands", "back"}
        assert log.view().runs_active(None, "2026-10-01T00:00:00Z") == {"waits", "lands"}

"""Z-scores and burn rates: on the record, in the views and in the verifier. The endpoint is scripted."""

import math
import statistics

import pytest

import forger
from caller import PRELUDE, PYTHON
from harness import SHELL, Site, task
from office import first, forged_failure, govern, people, resume, sign
from sordino.cli.live.drawing import heading
from sordino.engine.jobs.anomalies import baseline_for
from sordino.evidence.views.runs import overview
from sordino.log.writer import Log
from sordino.server.telemetry.metrics import exposition
from sordino_verify.policy.anomalies import Anomalies, baseline, findings, scores
from sordino_verify.policy.decisions import tighten

RULES = {"z": 300, "history": 20, "burn": [], "approval": None}
USUAL = {"tokens": 50_000, "time": 60_000, "files": 2, "refused": 0}
HOLD = {"signals": ["files"], "role": "lead"}
MANY = "for n in $(seq 30); do echo $n > many-$n; done"


def test_a_score_is_that_of_the_logarithms():
    earlier = [USUAL | {"tokens": 10_000 * n} for n in range(1, 31)]
    logs = [math.log(each["tokens"] + 1000) for each in earlier]
    expected = (math.log(5_001_000) - statistics.mean(logs)) / statistics.stdev(logs)
    found = scores(RULES, baseline(earlier), USUAL | {"tokens": 5_000_000})
    assert found == {"tokens": pytest.approx(100 * expected, rel=0.02), "time": 0, "files": 0, "refused": 0}


@pytest.mark.parametrize(
    ("signal", "quiet", "odd"), [("tokens", 80_000, 90_000), ("time", 0, 120_000), ("files", 4, 5), ("refused", 0, 1)]
)
def test_a_history_that_never_varied_allows_some_room_and_a_short_one_says_nothing(signal, quiet, odd):
    assert findings(RULES, baseline([USUAL] * 20), USUAL | {signal: quiet}, False) == []
    assert findings(RULES, baseline([USUAL] * 20), USUAL | {signal: odd}, False) == [signal]
    for count in (0, 1, 19):
        assert findings(RULES, baseline([USUAL] * count), USUAL | {signal: 1 << 62}, False) == []


def test_spending_leaves_each_window_in_its_own_time():
    def burns(*seconds):
        rules = RULES | {"burn": [{"cost": 30, "within": 10}, {"cost": 50, "within": 59}]}
        watch = Anomalies({"policy": {"anomalies": rules}})
        watch.feed({"type": "attempt.started", "task": "a", "agent": "x"})
        for second in seconds:
            spent = {"cost": 10, "tokens_in": 1, "tokens_out": 1, "time": f"2026-01-01T00:00:{second:02}Z"}
            watch.feed({"type": "model.reply", "task": "a", **spent})
        return watch.is_burning("a")

    assert (burns(0, 5, 9), burns(0, 5, 10)) == (True, False)
    assert (burns(0, 12, 24, 36, 58), burns(0, 12, 24, 36, 59)) == (True, False)


FINISHED = {"type": "agent.finished", "run": "r", "task": "a", "attempt": 1, "refused": 0, "exit": 0, "ms": 1}
FINISHED |= {"output": "0" * 64, "output_bytes": 0, "cut": False}


def test_a_history_is_the_last_fifty_before_the_run_and_no_more_of_the_log_is_read(tmp_path):
    with Log(tmp_path) as log:
        for n in range(400):
            for of, learned in (("a", True), ("b", True), ("a", False)):
                sample = USUAL | {"files": n if (of, learned) == ("a", True) else 9000}
                measured = {"of": of * 64, "learned": learned, "sample": sample, "usual": baseline([]), "z": None}
                log.submit(FINISHED | {"measured": measured | {"found": []}})
        for _ in range(3000):
            log.submit({"type": "run.stopping", "run": "r"})
        log.sync()
        for before, last in ((log.view().size, 400), (1 + 3 * 300, 300)):
            assert baseline_for(log, "a" * 64, before) == baseline(
                [USUAL | {"files": n} for n in range(last - 50, last)]
            )
        assert log.view()._tile.cache_info().misses <= 4  # Of sixteen.


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("anomalies"))
    govern(site, people=people(site, lead="lead", intern=""), anomalies={"history": 3, "approval": HOLD})
    ran = site.run(*(task(f"t{n}", f"echo {n} > {n}") for n in range(3)), task("failed", MANY + "; false"))
    assert [r["measured"]["z"] for r in site.records("agent.finished")] == [None] * 4, ran
    return site, site.run(task("a", MANY), task("b", "echo b > b"))


def test_an_attempt_that_stands_out_waits_and_shows_everywhere(held):
    site, ran = held
    words = "30 files, where about 1 is usual (z = 13.7 over 3 attempts)"
    assert (ran.code, ran.states) == (3, {"a": "waiting", "b": "landed"})
    assert ran.task("a")["anomalies"] == [f"attempt 1: {words}"]
    assert words in ran.err
    assert words in site.sordino("review", "latest", "a").out
    with Log(site.state) as log:
        assert words in heading(overview(log, ran.json["run"])).plain
        metrics = exposition(log).decode()
    assert 'sordino_anomalies_total{signal="files"} 1.0' in metrics
    assert f"sordino_log_records_total {len(site.records())}.0" in metrics
    assert sign(site, "intern").code == 2
    assert sign(site, "lead").code == 0
    assert resume(site).task("a")["approvals"][0]["person"] == "lead"
    assert site.sordino("replay").code == 0
    assert site.verify(site.state).json["checks"]["anomalies"]["result"] == "proven"
    pack = site.folder / "pack.zip"
    assert site.sordino("export", "latest", "-o", pack).code == 0
    assert words in forger.members_of(pack)["report.html"].decode()
    verdict = site.verify(pack)
    assert (verdict.code, verdict.json["checks"]["anomalies"]["result"]) == (0, "not checkable")


def test_the_verifier_recomputes_the_finding_and_its_baseline(held):
    site, _ = held

    def forged(change, task="a"):
        return forged_failure(site, lambda records: change(first(records, "agent.finished", task=task)))

    def understate(finished):
        finished["measured"]["sample"]["files"] = 1
        finished["measured"] |= {"z": finished["measured"]["z"] | {"files": 0}, "found": []}

    def allow(records):
        understate(first(records, "agent.finished", task="a"))
        decided = first(records, "policy.decided", decision="approval")
        decided |= {"decision": "allow", "rules": ["default"]}

    assert "does not follow" in forged(lambda finished: finished["measured"].update(found=[]))
    assert "is not measured" in forged(lambda finished: finished.pop("measured"))
    assert "baseline is not" in forged(lambda finished: finished["measured"]["usual"].update(attempts=40))
    assert "the policy says `approval`, by anomalies.files" in forged_failure(site, allow)


def test_a_run_that_spends_too_fast_is_warned_at_once_and_a_new_agent_can_be_held(site, endpoint):
    rules = {"burn": [{"cost": "0.00005", "within": "10m"}], "approval": {"signals": ["burn", "new"]}}
    config = {"agents": {"python": PYTHON, "shell": SHELL}, "endpoints": endpoint.config()}
    govern(site, config, anomalies=rules)
    spender = task("a", PRELUDE + "for n in range(4): got.write(send(messages=[n]).read())")
    assert "has no price, so `burn` could never warn" in site.run(spender).err
    govern(site, config | {"endpoints": endpoint.config(price={"input": 1, "output": 1})}, anomalies=rules)
    ran = site.run(spender, task("b", "touch b", agent="shell"))
    assert [(r["reason"], r["call"]) for r in site.records("door.warned")] == [("burn", 3)], ran
    decided = sorted(r["rules"] for r in site.records("policy.decided"))
    assert (ran.code, decided) == (3, [["anomalies.burn", "anomalies.new"], ["anomalies.new"]])
    with Log(site.state) as log:
        assert 'sordino_anomalies_total{signal="burn"} 1.0' in exposition(log).decode()
    assert "no warning says so" in forged_failure(site, lambda records: records.remove(first(records, "door.warned")))
    slower = site.records("run.started")[0]["policy"]["anomalies"] | {"burn": [{"cost": 500, "within": 600}]}
    assert "no `burn` limit was reached" in forged_failure(site, anomalies=slower)


def test_bad_settings_are_refused_and_a_repository_cannot_loosen_the_sites(site):
    for rules, words in (({"approval": HOLD}, "unknown role `lead`"), ({"approval": {"signals": ["burn"]}}, "no rate")):
        govern(site, anomalies=rules)
        ran = site.run(task("a", "touch a"))
        assert (ran.code, words in ran.err) == (2, True), ran
    assert tighten({"anomalies": RULES}, {"anomalies": RULES | {"z": 9000}}) == {"anomalies": RULES}
    assert tighten({}, {"anomalies": RULES}) == {"anomalies": RULES}

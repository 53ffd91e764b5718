"""Replies from the record, and suggestions of similar work. The endpoint is scripted."""

import json
import shutil
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
from safetensors.numpy import save_file

from caller import PRELUDE, PYTHON
from harness import ROOT, Site, task
from office import first, forged_failure, govern
from parts.embedder import embedder_folder
from sordino.agents.similar.embedding import Embedder
from sordino.errors import SordinoError
from sordino.log.index import STARTS_IN
from sordino.log.writer import Log
from sordino_verify.extensions.cache import Exchanges
from terminal import OnTerminal

TALK = PRELUDE + "for n in range(2): got.write(send(messages=list(range(n + 1)), stream=bool(n)).read())"
WORDS = ("retry", "fetch", "server", "dark", "theme", "page")


def caching(site, endpoint, config=None, **rules):
    """No two of the endpoint's replies are the same."""
    endpoint.script = lambda x: x.say(f"reply {len(endpoint.seen)}")
    priced = {"agents": {"python": PYTHON}, "endpoints": endpoint.config(price={"input": 1, "output": 1})}
    govern(site, priced | {"cache": {"replies": True}} | (config or {}), **rules)


def again(site, endpoint, prompt=TALK, **more):
    """From the same base. Returns the run, and how many calls reached the endpoint."""
    site.git("reset", "-q", "--hard", site.git("rev-list", "--max-parents=0", "HEAD"))
    before, ran = len(endpoint.seen), site.run(task("a", prompt, **more))
    return ran, len(endpoint.seen) - before


def test_an_identical_request_is_answered_from_the_record_for_nothing(site, endpoint):
    caching(site, endpoint)
    source, got = again(site, endpoint)[0].json["run"], site.read("got")
    caching(site, endpoint, budgets={"run": {"tokens": 1}})
    ran, calls = again(site, endpoint)
    assert (ran.code, calls, site.read("got"), ran.json["cost"], ran.json["tokens_in"]) == (0, 0, got, 0, 0), ran
    assert ran.task("a")["cached"] == [{"run": source, "task": "a", "calls": 2}]
    for command in ("blame", "lineage"):
        assert f"2 calls answered from task a of run {source}" in site.sordino(command, "got").out
    assert site.verify(site.state).json["checks"]["cache"]["result"] == "proven"
    assert site.sordino("replay", "--execute", "--strict").code == 0
    assert site.sordino("export", "latest", "-o", site.folder / "pack.zip").code == 0
    verdict = site.verify(site.folder / "pack.zip")
    assert (verdict.code, verdict.json["checks"]["cache"]["result"]) == (0, "not checkable")

    def forged(kind, change, run=ran.json["run"]):
        return forged_failure(site, lambda records: change(first(records, kind, run=run)))

    def erase_first(records):
        erased = {"type": "content.erased", "of": source, "digests": None, "reference": None, "user": "root"}
        records.insert(records.index(first(records, "run.started", run=ran.json["run"])), erased)

    assert "another endpoint, model, request or reply" in forged("model.reply", lambda r: r.update(reply="0" * 64))
    assert "another endpoint, model, request or reply" in forged("model.request", lambda r: r.update(betas="x"))
    assert "of this repository" in forged("run.started", lambda r: r.update(repo="/other"))
    assert "not a complete reply" in forged("model.reply", lambda r: r.update(outcome="incomplete"), source)
    assert "counts tokens" in forged("model.reply", lambda r: r.update(tokens_in=1, cost=1))
    assert "the cache off" in forged("run.started", lambda r: r.pop("cache"))
    assert "misreported" in forged("landed", lambda r: r.pop("cached"))
    assert "had been erased" in forged_failure(site, erase_first)

    erased = site.sordino("erase", source, "--json").json
    assert (ran.json["run"] in erased["notes"][0], (site.state / "recall" / source).exists()) == (True, False)
    caching(site, endpoint)
    assert again(site, endpoint)[1] == 2  # Nor does the copy answer.


def test_a_reply_stays_with_its_repository_and_endpoint(site, endpoint):
    caching(site, endpoint)
    again(site, endpoint)
    caching(site, endpoint, {"endpoints": {"local": {"url": endpoint.url + "/other/v1", "model": "scripted"}}})
    assert again(site, endpoint)[1] == 2
    other = Site(site.folder / "other")
    other.state, other.env["SORDINO_HOME"] = site.state, str(site.state)
    caching(other, endpoint)
    assert again(other, endpoint)[1] == 2
    shutil.rmtree(other.repo / ".git")  # Another repository, at the same path.
    other.git("init", "-q")
    other.commit({"README": "another"})
    assert again(other, endpoint)[1] == 2


def test_replies_that_have_failed_are_not_served_again(site, endpoint):
    caching(site, endpoint)
    again(site, endpoint)
    caching(site, endpoint, {"gates": {"never": "false"}})
    ran, calls = again(site, endpoint, attempts=2)
    hits = [r["attempt"] for r in site.records("model.reply") if "cached" in r]
    assert (ran.code, calls, hits) == (1, 2, [1, 1])
    caching(site, endpoint)
    assert again(site, endpoint)[1] == 2
    assert again(site, endpoint, TALK + "\nsend(messages=[0], stream=False).read()")[1] == 1  # Asked twice.


def test_a_repositorys_runs_are_found_without_reading_the_others_even_in_an_older_index(tmp_path, sample):
    repo = '/a "b" \\ é'
    recorded = sample.site.records("run.started")[0]
    started = {name: value for name, value in recorded.items() if name not in ("seq", "time", "step", "prev", "mac")}
    with Log(tmp_path) as log:
        for n in range(2000):
            log.submit(started | {"run": f"r{n}", "repo": "/other" if n else repo})
        log.sync()
        log.view()._db.executescript("DELETE FROM members WHERE run LIKE '#starts %'; PRAGMA user_version = 0")
    with Log(tmp_path) as log:
        index = log.view()
        index._tile.cache_clear()
        [line] = index.latest(STARTS_IN + repo, b'"step":0,', index.size, 100)
        assert (json.loads(line)["run"], index._tile.cache_info().misses) == ("r0", 1)


def test_a_task_that_tripped_the_secret_gate_gives_no_reply():
    def sound(*tripped):
        exchanges = Exchanges({"repo": "/r", "endpoints": {}, "agents": {"x": {"endpoint": None}}})
        call = {"agent": "x", "call": 1, "step": 1, "route": "chat", "outcome": "complete", "candidate": 1}
        kinds = ("attempt.started", "model.request", "model.reply", "landed")
        for record in (*tripped, *({"type": kind} for kind in kinds)):
            exchanges.feed(defaultdict(lambda: None, call | record | {"task": "a"}))
        return len(exchanges.reusable)

    in_a_change = {"type": "candidate.proposed"}, {"type": "policy.decided", "secrets": 1}
    assert (sound(), sound({"type": "door.tripped", "rule": "secrets.requests"}), sound(*in_a_change)) == (1, 0, 0)


@pytest.fixture
def counter(tmp_path):
    """A model with no layer, which only counts six words. The slow test has a real one."""
    (folder := tmp_path / "model").mkdir()
    config = {"model_type": "bert", "hidden_act": "gelu", "num_hidden_layers": 0, "layer_norm_eps": 1e-12}
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 64}))
    vocabulary = {word: at for at, word in enumerate(("[UNK]", *WORDS))}
    pieces = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "BertPreTokenizer"}}
    tokenizer["model"] = {"type": "WordPiece", "vocab": vocabulary, **pieces}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    weights = {"word_embeddings.weight": np.eye(7, 64) * (np.arange(7) > 0)[:, None], "LayerNorm.weight": np.ones(64)}
    weights |= {f"{name}_embeddings.weight": np.zeros((64, 64)) for name in ("position", "token_type")}
    weights["LayerNorm.bias"] = np.full(64, 1e-6)
    save_file({f"embeddings.{name}": array for name, array in weights.items()}, folder / "model.safetensors")
    return folder


def test_similar_work_is_suggested_shown_in_the_lineage_and_erased(site, endpoint, counter):
    def plan(**prompts):
        return json.dumps({"tasks": [{"id": name, "prompt": prompt} for name, prompt in prompts.items()]})

    def goal(words, answer):
        endpoint.script = lambda x: x.say(answer)
        ran = site.checked(site.start(site.bin / "sordino", "-g", words, "--json"))
        assert ran.code == 0, ran
        return ran

    def found(words):
        return [(hit["run"], hit["task"]) for hit in site.sordino("similar", words, "--json").json["found"]]

    agents = {"shell": {"command": ["sh", "-c", "{prompt}"], "endpoint": "local"}}
    site.configure(agents=agents, endpoints=endpoint.config(), cache={"model": str(counter), "replies": True})
    source = goal("retry the server", plan(net="echo retry fetch > a", ui="echo dark theme > b")).json["run"]
    assert "similar" not in endpoint.seen[0].raw.decode()
    base, ran = site.git("rev-parse", "HEAD"), goal("retry the fetch", plan(more="echo retry fetch server > c"))
    question = endpoint.seen[1].body["messages"][0]["content"]
    assert "- retry the server\n  Planned as: net (landed), ui (landed)" in question
    started = site.records("attempt.started", task="more")[0]
    brief = site.content(started, "brief").decode()
    assert ("echo retry fetch > a\n  Landed as commit" in brief, "dark" in brief) == (True, False)
    listed = subprocess.check_output("sha256sum * | sha256sum", shell=True, cwd=counter, text=True)
    assert started["similar"] == {"model": listed[:64], "found": [{"run": source, "task": "net", "score": 81}]}
    assert f"told of the similar task net of run {source}" in site.sordino("blame", "c").out
    assert "of this repository" in forged_failure(
        site, lambda records: first(records, "run.started", run=ran.json["run"]).update(repo="/other")
    )
    site.git("reset", "-q", "--hard", base)  # The same goal is told the same, so its plan comes from the record.
    assert goal("retry the fetch", "never asked").json["planning"]["cached"][0]["run"] == ran.json["run"]

    for index in site.state.glob("recall/*/*"):
        index.write_bytes(index.read_bytes()[:-9])
    assert found("a dark page") == [(source, "ui")]
    assert site.sordino("erase", source, "--task", "ui").code == 0
    assert not (site.state / "recall" / source).exists()
    assert (found("a dark page"), (source, "net") in found("fetch")) == ([], True)


def test_nothing_is_learnt_from_a_chat(site, endpoint, counter):
    caching(site, endpoint, {"cache": {"model": str(counter), "replies": True}})
    with OnTerminal(site, "chat", "python", "--land", "--message", f"# dark theme{TALK}") as terminal:
        assert terminal.finish().code == 0
    assert site.sordino("similar", "dark theme", "--json").json["found"] == []
    assert again(site, endpoint)[1] == 2


def test_a_folder_that_is_no_model_is_refused_by_name(counter):
    (counter / "model.safetensors").write_bytes(b"version https://git-lfs")
    with pytest.raises(SordinoError, match=r"cannot load the model in .*Name a folder"):
        Embedder(counter)
    (counter / "tokenizer.json").unlink()
    with pytest.raises(SordinoError, match=r"tokenizer\.json is missing"):
        Embedder(counter)


def test_a_cloned_config_may_not_name_a_model_without_trust(site, counter):
    site.configure(cache={"model": str(counter)})
    assert "found by the model in" in site.run(task("a", "touch a")).err


@pytest.mark.slow
def test_a_real_model_agrees_with_onnx_runtime_and_beats_word_overlap():
    vector = Embedder(embedder_folder())("Make fetch() retry three times when the server answers 503.")
    assert vector[:5] == pytest.approx(
        [-0.0591, 0.0026, 0.0144, 0.0096, -0.0717], abs=5e-4
    )  # As ONNX Runtime computes it for this model.
    subprocess.run([sys.executable, ROOT / "benchmarks/similar.py", embedder_folder()], check=True)


def test_the_sentence_model_keeps_to_one_thread(site):
    program = "import os, sordino.agents.similar.index; print(len(os.listdir('/proc/self/task')))"
    assert site.call(site.bin / "python", "-c", program).out == "1\n"

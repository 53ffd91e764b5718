"""What the record and its readers say of the model that answered, and of what an endpoint allows."""

import json
import zipfile

import pytest

from caller import PRELUDE, PYTHON
from harness import task
from sordino.agents.conformance import wire
from sordino.gateway.meter import read_recorded
from sordino.gateway.protocols import ROUTES

CHAT = "/v1/chat/completions"


def reply(model, route=CHAT, streamed=False, text="Done."):
    return wire.encode(route, wire.Reply(1, model, text, None, "{}"), streamed)[1]


def named(body, route=CHAT):
    return read_recorded(ROUTES[route], {"model": "asked"}, body).named_model()


def exceptions(site):
    return [entry["text"] for entry in site.verify(site.state, "--summary").json["summary"]["exceptions"]]


@pytest.mark.parametrize("route", wire.ROUTES)
@pytest.mark.parametrize("streamed", [False, True])
def test_the_model_is_read_from_every_kind_of_reply(route, streamed):
    assert named(reply("other:latest", route, streamed), route) == "other:latest"


def test_a_name_is_bounded_and_printable_and_a_change_in_mid_stream_is_seen():
    assert named(reply("\x1b[2J\ud800" + "x" * 999)) == "?[2J?" + "x" * 195
    assert named(reply("https://user:Xk29fj3Lq0@models.invalid/a")) == "[credential]"
    assert named(reply({"not": "text"})) is None
    assert named(reply("other", streamed=True).replace(b"other", b"asked", 1)) == "other"


def test_another_model_is_recorded_on_each_reply_and_shown_once(site, endpoint):
    verdict = json.dumps({"reasons": [], "verdict": "approve"})
    names = ["scripted", "scripted.gguf", "scripted.gguf", "<b>spare</b>"]
    endpoint.script = lambda exchange: exchange.whole(reply(names[len(endpoint.seen) - 1], text=verdict))
    endpoints = endpoint.config() | {"second": endpoint.config(model="judge")["local"]}
    reviews = [{"endpoints": ["second"]}]
    site.configure({"ok": "true"}, agents={"python": PYTHON}, endpoints=endpoints, reviews=reviews)
    ran = site.run(task("a", PRELUDE + "for _ in range(3): send().read()"))
    assert [r["named_model"] for r in site.records("model.reply") + site.records("review.reply")] == names
    differences = [
        "attempt 1: the agent asked for the model scripted, and the reply names scripted.gguf",
        "attempt 1: the review `review` asked for the model judge, and the reply names <b>spare</b>",
    ]
    assert ran.task("a")["other_models"] == differences
    assert exceptions(site) == [f"task a, {words}" for words in differences]
    for command in (["status"], ["show"], ["show", ran.json["run"], "a"]):
        assert site.sordino(*command).out.count(differences[0]) == 1
    assert site.sordino("export", "-o", site.folder / "pack.zip").code == 0
    report = zipfile.ZipFile(site.folder / "pack.zip").read("report.html").decode()
    assert "the reply names &lt;b&gt;spare&lt;/b&gt;" in report


def test_an_allowance_needs_trust_and_is_an_exception_on_the_record(site, endpoint):
    settings = {"gates": {"ok": "true"}, "agents": {"python": PYTHON}}
    site.configure(**settings, endpoints=endpoint.config())
    site.configure(**settings, endpoints=endpoint.config(allow=["lora_path"]), trust=False)
    work = task("a", PRELUDE + "assert send(lora_path='x').read()")
    asked = site.run(work)
    assert (asked.code, "other hosts or models: lora_path" in asked.err) == (2, True)
    site.sordino("init", "--trust")
    assert site.run(work).code == 0
    assert endpoint.seen[0].body["lora_path"] == "x"
    assert site.records("run.started")[0]["endpoints"]["local"]["allow"] == ["lora_path"]
    assert exceptions(site) == ["the endpoint local allows more than the gateway's own lists: lora_path"]

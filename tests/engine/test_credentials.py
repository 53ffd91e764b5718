"""Agent cards, each attempt's token, and the secret gate in a run."""

import base64
import json
import subprocess
import time

import pytest

import forger
import parts
from caller import PRELUDE, PYTHON
from harness import SHELL, task, wait_for
from office import first, forged_failure, govern
from parts.checkers import card_checkers
from sordino.gateway.token import Token

CHECK = """
import json, sys, jwt, rfc8785
from a2a.types import AgentCard
from a2a.utils.signing import create_signature_verifier
from google.protobuf.json_format import ParseDict
from jwcrypto import jwk, jws
card, key = json.load(sys.stdin)
if sys.argv[1] == "a2a-sdk":
    create_signature_verifier(lambda *_: jwt.PyJWK(key), ["EdDSA"])(ParseDict(card, AgentCard()))
else:
    (signed,) = card.pop("signatures")
    message = jws.JWS()
    message.deserialize(f"{signed['protected']}..{signed['signature']}")
    message.verify(jwk.JWK(**key), detached_payload=rfc8785.dumps(card))
"""


@pytest.mark.parametrize("checker", ["a2a-sdk", "jwcrypto"])
def test_others_accept_the_card_that_an_attempt_names(site, endpoint, checker):
    site.configure(agents={"python": PYTHON}, endpoints=endpoint.config(model='mod\xe8le "\u2603" \U0001f600'))
    site.run(task("a", "open('a', 'w')"))
    shown, card = site.sordino("cards", "--json").json, site.records("run.started")[0]["agents"]["python"]["card"]
    assert (shown["cards"]["python"], shown["digests"]["python"]) == (card, site.records("attempt.started")[0]["card"])
    for given, code in ((card, 0), (card | {"version": "2"}, 1)):
        data = json.dumps([given, shown["jwk"]]).encode()
        done = subprocess.run([card_checkers(), "-I", "-c", CHECK, checker], input=data, capture_output=True)
        assert done.returncode == code, done.stderr


@pytest.mark.slow
def test_a_card_names_real_aiders_version_and_covers_its_installation(site, endpoint):
    site.env["PATH"] += f":{parts.aider().parent}"
    site.configure(endpoints=endpoint.config())
    card = site.sordino("cards", "aider", "--json").json["cards"]["aider"]
    assert (card["version"], "installation" in card["capabilities"]["extensions"][0]["params"]) == ("0.86.2", True)


def test_a_pinned_card_refuses_a_swapped_program_library_or_argument_even_in_mid_run(site):
    package = site.home / "node_modules/@maker/tool"
    package.mkdir(parents=True)
    files = {"package.json": '{"version": "1.2"}', "run": '#!/bin/sh\neval "$1"\n', "library": "1"}
    for name, text in files.items():
        (package / name).write_text(text)
    (package / "run").chmod(0o755)
    config = {"agents": {"tool": {"command": [str(package / "run"), "{prompt}"]}}, "mounts": [str(site.signals)]}
    govern(site, config)
    site.sordino("init", "--trust")
    pinned, _, said = site.sordino("cards").out.partition("  ")
    assert said == "tool, version 1.2\n"
    govern(site, config | {"agents": {"tool": config["agents"]["tool"] | {"args": ["-x"]}}}, cards=[pinned])
    assert "does not pin the card" in site.run(task("a", "touch a")).err
    govern(site, config, cards=[pinned])
    (package / "run").write_text(files["run"] + "#")
    assert "does not pin the card" in site.run(task("a", "touch a")).err
    (package / "run").write_text(files["run"])
    process = site.launch(task("a", f"{site.until('go')}; touch a"), task("b", "touch b", needs=["a"], attempts=2))
    wait_for(lambda: site.records("attempt.started"))
    time.sleep(0.5)
    (package / "library").write_text("2")
    site.signal("go")
    ran = site.checked(process)
    assert (ran.task("b")["status"], ran.task("b")["cause"], ran.task("b")["attempts"]) == ("failed", "card", 1)


def test_a_program_that_a_task_could_rewrite_cannot_be_pinned(site):
    site.commit({"agent": "#!/bin/sh\n"})
    config = {"agents": {"own": {"command": ["./agent"]}}}
    govern(site, config)
    govern(site, config, cards=[site.sordino("cards").out.split()[0]])
    assert "cannot be pinned" in site.run(task("a", "go")).err


def test_a_signed_log_with_a_false_or_unpinned_card_fails(site):
    site.run(task("a", "touch a"))

    def card(**fields):
        return lambda records: first(records, "run.started")["agents"]["shell"]["card"].update(fields)

    def agent(records):
        first(records, "run.started")["agents"]["shell"]["adapter"] = "aider"

    assert "does not pin" in forged_failure(site, cards=["0" * 64])
    assert "signature is wrong" in forged_failure(site, card(version="2"))
    assert "not signed by this log" in forged_failure(
        site, card(signatures=[{"protected": "x", "signature": "A" * 86}])
    )
    assert "malformed" in forged_failure(site, card(signatures=[]))
    assert "names another agent" in forged_failure(site, agent)
    assert "another card" in forged_failure(
        site, lambda records: first(records, "attempt.started").update(card="0" * 64)
    )


def test_a_token_names_its_scope_and_is_dead_in_any_other_attempt(site, endpoint):
    site.env |= {"KEY": "the-real-credential", "HOST_ONLY": "1"}
    agents = {"one": PYTHON | {"env": {"MINE": "1"}}, "two": PYTHON}
    site.configure(agents=agents, endpoints=endpoint.config(api_key_env="KEY"))
    keep = "json.dump(dict(os.environ), open('env', 'w'))"
    reuse = "assert 'MINE' not in os.environ and send(token=json.load(open('env'))['OPENAI_API_KEY']).status == 401"
    ran = site.run(
        task("a", PRELUDE + keep, timeout=60), task("b", f"{PRELUDE}{reuse}; got.write(b'1')", needs=["a"], agent="two")
    )
    env = json.loads(site.read("env"))
    assert (ran.code, endpoint.seen, env.keys() & {"KEY", "HOST_ONLY", "MINE", "SORDINO_HOME"}) == (0, [], {"MINE"})
    claims = json.loads(base64.urlsafe_b64decode(env["OPENAI_API_KEY"].split(".")[1] + "=="))
    assert (claims["sub"], claims["aud"], claims["model"]) == (
        f"{ran.json['run']}/a/1",
        endpoint.url + "/v1",
        "scripted",
    )
    assert claims["exp"] - claims["iat"] == 180


def test_a_token_runs_out():
    live, dead = Token({}, 60), Token({}, 0)
    assert [live.accepts(live.text), live.accepts(dead.text), dead.accepts(dead.text)] == [
        True,
        False,
        False,
    ]


CARD_NUMBER = "4539" + "1488" + "0343" + "6467"


def in_pack(site, *options):
    assert site.sordino("export", "-o", "../pack.zip", *options).code == 0
    return b"".join(forger.members_of(site.folder / "pack.zip").values()).decode(errors="replace")


def test_the_secret_gate_gives_the_place_and_packs_withhold_what_tripped_it(site):
    site.commit({"old.txt": f"card {CARD_NUMBER}\n"})
    govern(site, {"agents": {"shell": SHELL}}, secrets={"changes": True, "allow_paths": ["fixtures"]})
    leak = f"printf 'x\\ncard {CARD_NUMBER}\\n' | tee"
    tasks = [task("leak", f"{leak} notes.txt"), task("clean", "echo INNOCENT > new.txt")]
    ran = site.run(*tasks, task("allowed", "mkdir fixtures; cp old.txt fixtures/"), task("moved", "cp old.txt x"))
    assert ran.states == {"leak": "failed", "clean": "landed", "allowed": "landed", "moved": "failed"}
    assert ("notes.txt:2 (" in ran.task("leak")["reason"], CARD_NUMBER in ran.out + ran.err) == (True, False)
    site.sordino("erase", "latest", "--task", "allowed")
    packed = in_pack(site)
    assert [words in packed for words in (CARD_NUMBER, "INNOCENT", "notes.txt:2", "tripped the secret gate")] == [
        False,
        True,
        True,
        True,
    ]
    assert CARD_NUMBER in in_pack(site, "--with-secrets")


def test_a_request_that_holds_a_secret_never_reaches_the_model_or_the_store(site, endpoint):
    site.commit({"old.txt": f"card {CARD_NUMBER}\n"})
    govern(site, {"agents": {"python": PYTHON}, "endpoints": endpoint.config()}, secrets={"requests": True})
    ran = site.run(task("a", PRELUDE + "send().read(); send(messages=[{'content': open('old.txt').read()}]).read()"))
    assert (ran.task("a")["cause"], len(endpoint.seen)) == ("secret_sent", 1)
    assert CARD_NUMBER.encode() not in (site.state / "content" / ran.json["run"]).read_bytes()
    assert "rule `secrets`" in forged_failure(site, lambda records: first(records, "agent.finished").update(cause=None))


def test_without_its_libraries_the_secret_gate_refuses_to_run(ordinary_site):
    ordinary_site.configure(policy="regulated")
    ran = ordinary_site.run(task("a", "touch a"))
    assert (ran.code, "--extra secrets" in ran.err) == (2, True)

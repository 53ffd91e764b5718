"""The built-in agent's loop and its chat. The endpoint is scripted."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import task
from sordino.agents import builtin, catalog
from sordino.agents.builtin.agent import Agent
from sordino.agents.builtin.conversation import Conversation
from sordino.agents.builtin.settings import Failure, Settings
from sordino.agents.cards import program_claims
from sordino.config.project import Agent as AgentConfig

MAIN = Path(builtin.__file__).with_name("__main__.py")
BROKEN = "def add(a, b):\n    return a - b\n\n\ndef one():\n    return 1\n"
FIXED = BROKEN.replace("-", "+")
GATE = "grep -q 'a + b' calc.py"
BRIEF = f"Your task:\n\nFix calc.py\n\nThe change is accepted only if:\n- `{GATE}` succeeds\n"


def adding(expression):
    return f"Here it is:\n```python\ndef add(a, b):\n    return {expression}\n```\n"


def calls(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return lambda x: x.say("", finish="tool_calls", tool_calls=[{"id": "1", "type": "function", "function": function}])


def refuses(message, status=400):
    return lambda x: x.whole(json.dumps({"error": {"message": message}}).encode(), status)


def replies(endpoint, *turns):
    """Each turn is a reply's text, or a function that answers. The last one is repeated."""
    before = len(endpoint.seen)

    def script(exchange):
        turn = turns[min(len(endpoint.seen) - before, len(turns)) - 1]
        return turn(exchange) if callable(turn) else exchange.say(turn)

    endpoint.script = script


def last_words(endpoint, at=-1):
    return endpoint.seen[at].body["messages"][-1]["content"]


@pytest.fixture
def calc(endpoint, tmp_path, monkeypatch):
    """The one file of the current folder, for an agent that talks straight to the endpoint."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    variables = {"OPENAI_BASE_URL": f"{endpoint.url}/v1", "OPENAI_API_KEY": "k", "SORDINO_MODEL": "m", "HOME": tmp_path}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    Path("calc.py").write_text(BROKEN)
    return Path("calc.py")


def work(request=BRIEF, **settings):
    Agent(Settings(**settings), Conversation()).work_on(request)


def test_a_model_without_tools_lands_a_repair_though_the_task_names_no_file(site, endpoint):
    site.commit({"calc.py": BROKEN})
    replies(endpoint, refuses("m does not support tools"), adding("a + b"), adding("b + a") + "That was all.")
    gates = {"tests": f"{GATE} && touch report"}
    site.configure(agents={}, endpoints=endpoint.config(context=4096), gates=gates)
    ran = site.run(task("a", "add(1, 2) should be 3"))
    assert (ran.states, site.read("calc.py"), site.tracked()) == ({"a": "landed"}, FIXED, {"README", "calc.py"}), ran
    assert ["tools" in seen.body for seen in endpoint.seen] == [True, False, False]
    assert BROKEN in last_words(endpoint, 0)


def test_a_model_with_tools_works_in_many_steps_and_its_code_blocks_change_nothing(calc, endpoint):
    steps = [calls("read", path="calc.py"), calls("edit", path="calc.py", old="-", new="+")]
    steps += [calls("write", path="b", content="b"), calls("shell", command="cp b c")]
    replies(endpoint, *steps, f"calc.py\n```python\n{BROKEN}```")
    work()
    assert (calc.read_text(), Path("c").read_text()) == (FIXED, "b")
    body = endpoint.seen[-1].body
    assert body.keys() == {"model", "messages", "tools"}
    assert [tool["function"]["name"] for tool in body["tools"]] == ["shell", "read", "edit", "write"]
    assert [message["role"] for message in body["messages"]] == ["system", "user", *["assistant", "tool"] * 4]


def test_passing_checks_do_not_end_the_work_before_the_model_does(calc, endpoint):
    replies(endpoint, adding("a + b"), "NEWS.md\n```\nFixed.\n```", "```sh\ntouch c\n```", "Done.")
    work()
    assert (calc.read_text(), sorted(os.listdir())) == (FIXED, ["NEWS.md", "c", "calc.py"])


def test_a_failing_check_is_shown_and_a_model_that_is_stuck_is_asked_afresh(calc, endpoint):
    junk = "junk.py\n```\nx = 1\n```\n"
    replies(endpoint, junk + adding("a * b"), adding("a * b"), adding("a / b"), adding("a + b")[:-4], "Done.")
    work()
    assert (calc.read_text(), os.listdir()) == (FIXED, ["calc.py"])
    assert f"`{GATE}` fails" in last_words(endpoint, 1)
    afresh = [seen.body for seen in endpoint.seen[2:4]]
    assert [(len(body["messages"]), body["temperature"], "tools" in body) for body in afresh] == [
        (1, 0.2, False),
        (1, 0.7, False),
    ]


def test_when_no_new_answer_passes_the_models_own_edit_is_left_for_the_gates(calc, endpoint):
    replies(endpoint, adding("a * b"), *[adding("a / b")] * 4, "Done.")
    work()
    assert ["temperature" in seen.body for seen in endpoint.seen] == [False, True, True, True, True, False]
    assert calc.read_text() == BROKEN.replace("-", "*")


def test_a_model_whose_corrections_never_pass_is_given_up(calc, endpoint):
    endpoint.script = lambda x: x.say(adding(len(endpoint.seen)))
    with pytest.raises(Failure, match="corrections did not make the checks pass"):
        work()


@pytest.mark.parametrize("reply", ["It is done already.", adding("a + b") + "Is that what you mean?"])
def test_a_closing_message_or_a_question_ends_the_work_with_no_change(calc, endpoint, capsys, reply):
    replies(endpoint, reply)
    work()
    assert (calc.read_text(), len(endpoint.seen), capsys.readouterr().out) == (BROKEN, 1, f"{reply}\n")


@pytest.mark.parametrize(
    "turns",
    [
        pytest.param([adding("a + b"), "calc.py\n```\nreturn 2\n```"], id="an edit with no place"),
        pytest.param([adding("a + b"), "calc.py\n```\ndef one():\n"], id="a block with no end"),
        pytest.param([calls("shell", command="true"), calls("write", path="b")], id="a malformed call"),
        pytest.param([calls("shell", command="true"), refuses("Failed to parse tool call", 500)], id="a lost call"),
    ],
)
def test_a_summary_is_not_accepted_after_a_step_that_was_not_carried_out(calc, endpoint, turns):
    replies(endpoint, *turns, "Done.")
    with pytest.raises(Failure, match="asking again did not help"):
        work()
    calc.write_text(BROKEN)
    replies(endpoint, *turns, calls("write", path="b", content="b"), "Done.")
    work()
    assert Path("b").exists()


def test_with_a_stated_size_the_conversation_is_shortened_before_it_overflows(calc, endpoint):
    steps = [calls("shell", command=f"seq 3000; echo step {step}") for step in range(40)]
    replies(endpoint, *steps, "Done.")
    work(context=1500)
    assert max(len(json.dumps(seen.body["messages"])) for seen in endpoint.seen) < 4000
    opening = endpoint.seen[-1].body["messages"][1]["content"]
    assert (BRIEF in opening, "you did shell: seq 3000; echo step 3" in opening) == (True, True)
    assert all(last_words(endpoint, step + 1).endswith(f"step {step}\n") for step in range(40))


def test_the_files_are_dropped_if_the_task_fits_only_without_them(calc, endpoint):
    replies(endpoint, refuses("context_length_exceeded"), "Done.")
    work()
    assert (BROKEN in last_words(endpoint, 0), last_words(endpoint)) == (True, BRIEF)


def test_the_persons_latest_words_survive_when_their_step_is_dropped():
    conversation = Conversation()
    conversation.add_request("first", "")
    conversation.add_request("second " * 100, "files")
    for _ in range(3):
        conversation.add_step([{"role": "assistant", "content": "x" * 900}, {"role": "user", "content": "y"}], "z")
    while conversation.make_room():
        pass
    assert len(conversation.steps) == 1
    assert "second " * 100 in conversation.messages()[1]["content"]


def test_the_card_covers_every_file_of_the_agent(tmp_path, monkeypatch):
    agent = catalog.Agent("a", "builtin", catalog.read_adapter("builtin"), AgentConfig(adapter="builtin"), "local")
    files = agent.own_files()
    assert files.keys() == {f"builtin/{name}" for name in os.listdir(MAIN.parent)} - {"builtin/__pycache__"}
    digests = {program_claims(agent, tmp_path, tmp_path)["program"]}
    for name in files:
        monkeypatch.setattr(catalog.Agent, "own_files", lambda _, name=name: files | {name: b"changed"})
        digests.add(program_claims(agent, tmp_path, tmp_path)["program"])
    assert len(digests) == len(files) + 1


class Terminal:
    """The agent's chat, on a real terminal."""

    def __init__(self, *arguments):
        self._ours, theirs = os.openpty()
        command = ["setsid", "--ctty", sys.executable, "-I", "-S", "-B", MAIN, "--chat", *arguments]
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, preexec_fn=self._reset)
        os.close(theirs)

    @staticmethod
    def _reset():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A test run in the background ignores it.

    def until(self, words):
        shown = b""
        while words.encode() not in shown:
            assert select.select([self._ours], [], [], 30)[0], shown
            shown += os.read(self._ours, 4096)
        return shown.decode()

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def say(self, line):
        self.type(f"{line}\n")
        return self.until("\n> ")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)


def test_a_chat_survives_an_error_and_an_interruption_and_resumes_after_a_kill(calc, endpoint, tmp_path, monkeypatch):
    sleeps = calls("shell", command="echo $$ > ../started; mv ../started ../pid; exec sleep 60")
    replies(endpoint, adding("a + b"), "Fixed\x1b]52;c;eA==\x07\x1b[2J\x9b it.", refuses("overloaded", 503), sleeps)
    (tmp_path / "instructions").write_text(BRIEF.replace("Your task:\n\nFix calc.py", "Be brief."))
    monkeypatch.setenv("SORDINO_INSTRUCTIONS", str(tmp_path / "instructions"))
    with Terminal() as terminal:
        terminal.until("> ")
        assert f"$ {GATE}\r\nexit status 0\r\nFixed it.\r\n" in terminal.say("Fix calc.py")
        assert "overloaded" in terminal.say("second")
        terminal.type("third\n")
        for _ in range(3000):
            if (tmp_path / "pid").exists():
                break
            time.sleep(0.01)
        terminal.type("\x03")
        assert "[interrupted]" in terminal.until("\n> ")
        assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()
    assert calc.read_text() == FIXED

    replies(endpoint, "Yes.")
    (tmp_path / "message").write_text("fourth")
    with Terminal("--resume", "--message-file", tmp_path / "message") as terminal:
        assert "Yes." in terminal.until("\n> ")
        terminal.type("/exit\n")
        assert terminal.process.wait(30) == 0
    messages = endpoint.seen[-1].body["messages"]
    assert [message["role"] for message in messages] == ["system", *["user", "assistant"] * 4, "user"]
    assert "Be brief." in messages[0]["content"]
    assert [message["content"].split()[-1] for message in messages[1::2]] == [
        "calc.py",
        "Done.",
        "second",
        "third",
        "fourth",
    ]

    (tmp_path / ".sordino-chat/conversation.json").write_text('{"opening": ')
    with Terminal("--resume") as terminal:
        assert "cannot be read" in terminal.until("\n> ")
        terminal.type("\x04")
        assert terminal.process.wait(30) == 0

"""The terminal of a chat: what may pass it, in each direction, and the state in which it is left."""

import os
import signal
import termios
import threading
import time
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import processes_with, wait_for
from sordino.errors import SordinoError
from sordino.sandbox.backends import bubblewrap, registry
from sordino.sandbox.guest.multiplexer import Multiplexer
from sordino.sandbox.guest.terminal import Channel
from sordino.sandbox.launcher import BackendChoice
from sordino.sandbox.terminal.allowed import Allowed
from sordino.sandbox.terminal.keys import Keys
from sordino.sandbox.terminal.sequences import Splitter
from sordino.sandbox.terminal.transcript import Transcript
from terminal import OnTerminal

from .test_backends import docker, on, podman  # noqa: F401 - fixtures

FORBIDDEN = {
    "write the clipboard": b"\x1b]52;c;ZXZpbA==\x07",
    "read the clipboard": b"\x1b]52;c;?\x1b\\",
    "with C1 controls": "\x9d52;c;ZXZpbA==\x9c".encode(),
    "through tmux": b"\x1bPtmux;\x1b\x1b]52;c;ZXZpbA==\x07\x1b\\",
    "through screen": b"\x1bP\x1b]52;c;ZXZpbA==\x07\x1b\\",
    "a long one": b"\x1b]52;c;" + b"A" * 500 + b"\x07",
    "kitty's clipboard": b"\x1b]5522;type=write\x1b\\",
    "iTerm2's files": b"\x1b]1337;File=name=YQ==:YQ==\x07",
    "set and report the title": b"\x1b]2;evil\x07\x1b[21t\x1b[20t",
    "set a colour": b"\x1b]11;#000000\x07\x1b]4;1;?;2;#000000\x07",
    "a link": b"\x1b]8;;ssh://evil\x1b\\",
    "questions that are echoed": b"\x1bP$qevil\x1b\\\x1bP+q6576696c\x1b\\\x1b[?1234$p\x1b]50;?\x07",
    "the answerback": b"\x05\x1bZ",
    "read the screen": b"\x1b[1;1;1;1;9;9*y\x1b[i\x1b[5i",
    "remap keys": b"\x1bP0;1|17/6576696c\x1b\\\x1b[0;59;13p\x1b[?67h\x1b[20h\x1b[2h",
    "move the window": b"\x1b[3;0;0t\x1b[8;1;1t\x1b[2t\x1b[?3h",
    "APC, PM and SOS": b"\x1b_Ga=T,t=f;L2V0Yw==\x1b\\\x1b^x\x1b\\\x1bXx\x1b\\",
    "leave UTF-8": b"\x1b%@\x1b G\x1b[?2l",
}
HARMLESS = (
    "é漢\x07\r\n\x1b[1;38:2::1:2:3m\x1b[2;3H\x1b[2K\x1b[?25l\x1b[?2004h\x1b[6n\x1b[c\x1b]11;?\x1b\\\x1b[?u\x1b[?2026$p"
)
PARTS = [
    *(each.encode() for each in "\x1b[]P\\;?$ \x07\x18\r\n\b\tacmnhlrtuJKLMHSTXb@é漢\u0301\x9b\x9d\x9c"),
    *(b"\x1b[", b"\x1b]", b"52", b"11", b"2", b"99", b"\x1b[?1049h", b"\x1b[?1049l", b"\x9b", b"\xc2", b"A" * 70),
]
NOISE = st.lists(st.sampled_from(PARTS), max_size=40).map(b"".join)


def passed(*chunks, allowed=None):
    splitter, allowed = Splitter(), allowed or Allowed()
    return [each for chunk in chunks for piece in splitter.split(chunk) for each in allowed.filter(piece)]


def bytewise(data):
    return [data[at : at + 1] for at in range(len(data))]


@pytest.mark.parametrize("name", FORBIDDEN)
def test_a_forbidden_sequence_is_dropped_however_it_is_cut(name):
    data = b"a" + FORBIDDEN[name] + b"b"
    assert "".join(passed(data)) == "".join(passed(*bytewise(data))) == "ab"


def test_what_an_interface_needs_passes_however_it_is_cut():
    assert "".join(passed(*bytewise(HARMLESS.encode()))) == HARMLESS


def test_dropping_one_sequence_never_completes_another():
    assert "".join(passed(b"\x1b\x1b[21t]52;c;YQ==\x07 \x1b[2\x051t \x9d52")) == "]52;c;YQ==\x07 1t \ufffd52"


@given(NOISE)
def test_any_output_is_filtered_alike_in_pieces_and_makes_a_transcript(data):
    pieces = passed(data)
    shown = "".join(pieces)
    assert shown == "".join(passed(*bytewise(data))) == "".join(passed(shown.encode()))
    transcript = Transcript(3, 5)
    for number, piece in enumerate(pieces):
        transcript.add(piece)
        if number % 7 == 6:
            transcript.resize(1 + number % 4, 1 + number % 6)
    assert not set(bytes(transcript.finish())) & set(range(32)) - {10}


def test_a_string_that_never_ends_takes_no_memory():
    splitter = Splitter()
    assert [splitter.split(data) for data in (b"\x1b]52;", *[b"A" * 65536] * 3)] == [[]] * 4
    assert len(splitter._unfinished) < 100


def test_keyboard_flags_are_popped_on_each_screen_and_never_more_than_were_pushed():
    allowed = Allowed()
    shown = passed(b"\x1b[<5u\x1b[=1;1u\x1b[?47h\x1b[>3u\x1b[>7u\x1b[?47l", allowed=allowed)
    assert shown == ["\x1b[>1u", "\x1b[?1049h", "\x1b[>3u", "\x1b[>7u", "\x1b[?1049l"]
    assert allowed.undo().startswith("\x1b[?1049h\x1b[<2u\x1b[?1049l\x1b[<1u")


@pytest.mark.parametrize("key", [b"\x1a", b"\x1b[122;5u", b"\x1b[1103::122;133:1u", b"\x1b[27;5;122~"])
def test_ctrl_z_is_found_in_each_encoding_but_not_in_a_paste(key):
    keys, paste = Keys(), b"\x1b[200~a%sb\x1b[201~\x1b[122;3u"
    assert (keys.take(paste % key), keys.asks_to_suspend) == (paste % b"", False)
    assert (b"".join(map(keys.take, bytewise(key + b"\x1b"))), keys.asks_to_suspend) == (b"", True)
    assert keys.take(b"") == b"\x1b"


def test_a_transcript_has_each_line_as_it_last_stood():
    session = "one\r\n\r\n\r\nwait.\rwait..\r\n\x1b[A\x1b[2Kdone\r\na line that is wrapped\r\n"
    session += "\x1b[?1049h\x1b[2;3H漢e\u0301\x1b[2;7Hx\x1b[?1049lend"
    transcript = Transcript(3, 10)
    for piece in passed(session.encode()):
        transcript.add(piece)
    assert bytes(transcript.finish()).decode() == "one\n\ndone\na line that is wrapped\n\n  漢e\u0301 x\nend\n"


def test_a_container_that_sends_more_than_it_may_loses_its_connection():
    source, sink = os.pipe()
    multiplexer = Multiplexer(open(source, "rb"), lambda _: None)  # noqa: SIM115
    Channel(multiplexer)
    os.write(sink, b'{"terminal": "data"} YQ==\n' * 17)
    assert "one too many" in wait_for(lambda: multiplexer.lost)
    os.close(sink)


def agent(site, script, **more):
    site.configure(agents={"own": {"command": ["python3", "-c", script], **more}})


TAKES_OVER = "\x1b[?1049h\x1b[?25l\x1b[?1003;1006;1004;2004h\x1b[>1u\x1b[>4;2m\x1b[2;9r\x1b(0\x1b[8m"
UNDONE = (
    *("\x1b[<1u\x1b[?1049l", "\x1b[?25h", "\x1b[?1003l", "\x1b[?1006l", "\x1b[?1004l", "\x1b[?2004l"),
    *("\x1b[>4m", "\x1b[r", "\x1b(B", "\x1b[0m"),
)
WHOLE_SESSION = f"""
import fcntl, hashlib, os, signal, sys, termios, time, tty
def say(*words): print(*words, end="\\r\\n", flush=True)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH, signal.SIGINT])
say(os.environ["TERM"], *os.get_terminal_size(os.open("/dev/tty", os.O_RDWR)))
signal.sigwait([signal.SIGWINCH]); say("resized", *os.get_terminal_size())
signal.sigwait([signal.SIGINT]); tty.setraw(0); say("interrupted")
for _ in range(2000): say("x" * 99)  # It reads nothing meanwhile, so the paste has to wait.
say("pasted", hashlib.sha256(sys.stdin.buffer.read(300_000)).hexdigest())
os.write(1, {b"".join(FORBIDDEN.values())!r} + {TAKES_OVER.encode()!r})
for key in b"d\\ny\\n":
    try: fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))
    except OSError: pass
open("word", "w").write("good")
"""


def is_restored(terminal):
    after = terminal.raw.decode().rpartition("\x1b[8m")[2]
    return all(each in after for each in UNDONE) and termios.tcgetattr(terminal.device) == terminal.settings


@pytest.mark.parametrize(
    "on",
    ["bubblewrap", "none", *(pytest.param(name, marks=pytest.mark.slow) for name in ("podman", "docker"))],
    indirect=True,
)
def test_an_agent_has_a_whole_terminal_and_nothing_of_the_users(on):  # noqa: F811
    agent(on, WHOLE_SESSION)
    on.env["TERM"] = "xterm-unheard-of"
    paste = "0123456789" * 30_000
    with OnTerminal(on, "chat", rows=30, columns=100) as terminal:
        terminal.expect("xterm-256color 100 30")
        terminal.resize(31, 90)
        terminal.expect("resized 90 31")
        terminal.type("\x03")
        terminal.expect("interrupted")
        threading.Thread(target=terminal.type, args=(paste,), daemon=True).start()
        terminal.expect(f"pasted {sha256(paste.encode()).hexdigest()}")
        terminal.expect("[d]iscard it? ")
        assert is_restored(terminal)
        terminal.type("l\r")
        assert (terminal.finish().code, on.read("word")) == (0, "good")
    assert not any(words in terminal.raw for words in (b"\x1b]", b"\x1bP", b"\x1b_", b"21t", b"\x05", b"[y/N]"))
    output = on.content(on.records("agent.finished")[0], "output")
    assert (output.count(b"x" * 99 + b"\n"), b"\x1b" in output, b"\r" in output) == (2000, False, False)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_the_terminal_is_restored_when_sordino_is_ended(site, ending):
    agent(site, f"import time; print({TAKES_OVER!r} + 'ready'); time.sleep(600)")
    with OnTerminal(site, "chat") as terminal:
        terminal.expect("ready")
        assert not is_restored(terminal)
        terminal.process.send_signal(ending)
        wait_for(lambda: not terminal.read() and is_restored(terminal), 20)


def in_a_shell(site):
    site.env |= {"PS1": "shell$ ", "PATH": f"{site.bin}:{site.env['PATH']}"}
    return OnTerminal(site, "--norc", program="bash")


def test_late_answers_to_the_agents_questions_never_reach_the_shell(site):
    agent(site, r"print('\x1b[c\x1b[6n' * 3 + 'asked')")
    with in_a_shell(site) as terminal:
        terminal.is_answering = False
        terminal.answer("shell$ ", "sordino chat --land; head -n 1 | od -An -c")
        terminal.expect("asked")
        wait_for(lambda: terminal.read() or terminal.raw.count(b"\x1b[c") == 4)
        terminal.type("\x1b[?62c\x1b[1;1R")  # This answer is to the agent, and not to Sordino's last question.
        time.sleep(1)
        terminal.type("\x1b[?62c\x1b[1;1R" * 2 + "\x1b[?62c")
        terminal.answer("changed nothing", "ok")
        terminal.expect("o   k  \\n")
        assert "033" not in terminal.text
        assert "^[" not in terminal.text


def test_ctrl_z_suspends_sordino_and_fg_carries_on(site):
    script = "import signal, sys, tty; tty.setraw(0); signal.signal(signal.SIGWINCH, lambda *_: print('drawn'))\n"
    script += f"print({TAKES_OVER!r} + 'ready'); open('typed', 'w').write(sys.stdin.read(2))"
    agent(site, script)
    with in_a_shell(site) as terminal:
        terminal.answer("shell$ ", "sordino chat --land")
        terminal.expect("ready")
        terminal.type("a\x1a")
        terminal.expect("Stopped")
        assert all(each.encode() in terminal.raw for each in UNDONE)
        terminal.answer("shell$ ", "fg")
        terminal.expect("drawn")
        assert terminal.raw.count(b"\x1b[?1049h\x1b[>1u") == 1
        terminal.type("b")
        terminal.answer("shell$ ", "exit")
        assert (terminal.finish().code, site.read("typed")) == (0, "ab")


def test_a_flood_waits_for_the_terminal_and_a_stop_still_ends_the_agent(site):
    mark = os.urandom(8).hex()
    agent(site, f"print('ready')\nwhile True: print('{mark}' * 4000)")
    with OnTerminal(site, "chat") as terminal:
        terminal.expect("ready")
        [pid] = [each for each in processes_with(mark) if Path(f"/proc/{each}/comm").read_text() == "python3\n"]
        time.sleep(1)
        assert int(Path(f"/proc/{pid}/io").read_text().split("wchar:")[1].split()[0]) < 1 << 20
        terminal.process.terminate()
        wait_for(lambda: not processes_with(mark), 20)
        assert terminal.finish().code == 130


def test_a_terminal_that_is_not_in_utf8_gets_no_byte_that_could_start_a_sequence(site):
    agent(site, "print('\\u00dd52;c;YQ==')")  # In UTF-8, that letter ends with the byte for OSC.
    site.env["PYTHONIOENCODING"] = "latin-1"
    with OnTerminal(site, "chat", "--land") as terminal:
        terminal.expect("?52;c;YQ==")


@pytest.mark.parametrize("on", ["e2b"], indirect=True)
def test_a_backend_with_no_terminal_is_refused_before_any_record(on):  # noqa: F811
    with OnTerminal(on, "chat") as terminal:
        ran = terminal.finish()
    assert (ran.code, "`e2b` cannot give an agent a terminal" in ran.err, on.records("run.started")) == (2, True, [])


def test_a_chat_is_refused_without_setsid_and_under_gvisor(monkeypatch):
    monkeypatch.setattr(bubblewrap.shutil, "which", lambda *_, **__: None)
    with pytest.raises(SordinoError, match="Install util-linux"):
        registry.require_terminal(BackendChoice())
    with pytest.raises(SordinoError, match="gVisor"):
        registry.require_terminal(BackendChoice("podman", "image", "/usr/bin/runsc"))

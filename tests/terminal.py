"""Runs a command on a real terminal, and types into it."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

from harness import Ran

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[()]B|\x1b[78=>M]|\x1b\].*?(?:\x07|\x1b\\)|[\r\x0f]")
_ANSWERS = {b"\x1b[c": b"\x1b[?62;22c", b"\x1b[6n": b"\x1b[1;1R"}
_QUESTIONS = re.compile(b"|".join(map(re.escape, _ANSWERS)))


class OnTerminal:
    def __init__(self, site, *arguments, rows=40, columns=120, program=None):
        self.site, self.raw, self._seen, self._answered = site, b"", 0, 0
        self.is_answering = True
        self.master, self.device = os.openpty()
        self.resize(rows, columns)
        self.settings = termios.tcgetattr(self.device)
        command = ["env", "--default-signal=HUP", "setsid", "--ctty", program or site.bin / "sordino", *arguments]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        self.process = subprocess.Popen(command, cwd=site.repo, env={"TERM": "xterm-256color"} | site.env, **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self.device)

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw.decode(errors="replace"))

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read(self):
        """Return whether anything came."""
        if self.master is not None and select.select([self.master], [], [], 0.02)[0]:
            for _ in range(50):
                self.raw += os.read(self.master, 1 << 16)
                if not select.select([self.master], [], [], 0.002)[0]:
                    break
            if self.is_answering:
                self.answer_questions()
            return True
        return False

    def answer_questions(self):
        """Answer as a terminal does."""
        for question in _QUESTIONS.finditer(self.raw, self._answered):
            os.write(self.master, _ANSWERS[question[0]])
            self._answered = question.end()

    def expect(self, words, seconds=60):
        """Wait until these words appear after the last that were expected."""
        deadline = time.monotonic() + seconds
        while (at := self.text.find(words, self._seen)) < 0:
            has_ended = self.process.poll() is not None
            assert self.read() or not has_ended, f"it ended before `{words}`:\n{self.text}"
            assert time.monotonic() < deadline, f"`{words}` never came:\n{self.text}"
        self._seen = at + len(words)

    def wait_for(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            self.read()
            assert time.monotonic() < deadline, f"the condition never came true:\n{self.text}"

    def type(self, keys):
        os.write(self.master, keys.encode())

    def answer(self, prompt, line):
        self.expect(prompt)
        self.type(f"{line}\r")

    def settle(self, seconds=0.4):
        """Read until nothing has come for this long, or for five times that."""
        began = heard = time.monotonic()
        while time.monotonic() < min(heard + seconds, began + 5 * seconds):
            if self.read():
                heard = time.monotonic()

    def hang_up(self):
        """Close the terminal, as closing its window does."""
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def finish(self, seconds=60):
        """Wait for the end. Whatever a run did, its evidence must verify."""
        deadline = time.monotonic() + seconds
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"it never ended:\n{self.text}"
            if not self.read():
                time.sleep(0.01)
        while self.read():
            pass
        ran = Ran(self.process.returncode, self.text, self.text)
        if ran.code != 2:
            verdict = self.site.verify(self.site.state)
            assert verdict.code == 0, (ran, verdict)
        return ran

"""`sordino live` in a real terminal, attached to a run that another process drives."""

import shlex
import shutil
import sys
import time

import pytest

from harness import Site, task, wait_for
from office import govern, people
from sordino.cli.commands.live import live
from sordino.errors import SordinoError


class Terminal:
    """A tmux server of the test's own."""

    def __init__(self, site, *command, size=(110, 36)):
        assert shutil.which("tmux"), "tmux is not installed. scripts/test installs it."
        self.site = site
        script = f"{shlex.join(map(str, command))}; echo exited with $?; read _"
        self.tmux("new-session", "-d", "-x", str(size[0]), "-y", str(size[1]), script)

    def tmux(self, *arguments):
        ran = self.site.call("tmux", "-u", "-f", "/dev/null", "-S", self.site.folder / "tmux", *arguments)
        assert ran.code == 0, ran
        return ran.out

    def shows(self, *wanted):
        deadline = time.monotonic() + 60
        while not all(words in (screen := self.tmux("capture-pane", "-p")) for words in wanted):
            assert time.monotonic() < deadline, screen
            time.sleep(0.1)
        return screen

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")


def test_it_attaches_shows_output_as_it_comes_and_stops_and_retries(tmp_path):
    site = Site(tmp_path)
    gate = f"test ! -e slow || {{ echo the gate speaks; {site.until('gate')}; }}"
    rules = {"approvals": [{"paths": ["guarded"], "role": "lead", "count": 1}], "budgets": {"run": {"tokens": 900}}}
    govern(site, {"mounts": [str(site.signals)], "gates": {"tests": gate}}, people=people(site, lead="lead"), **rules)
    nasty = r"printf '\033]2;owned\007\033[2J\342\200\256[/nope] [@click=app.quit]x\n'"
    process = site.launch(
        task("slow", f"{nasty}; {site.until('agent')}; touch slow", title="[bold]Slow[/nope]"),
        task("flaky", f"test -e {site.signals}/mended && touch flaky"),
        task("guarded", "touch guarded"),
        task("later", "touch later", needs=["slow"]),
    )
    try:
        wait_for(lambda: site.records("approval.requested") and site.records("task.failed"))
        follower = site.start(site.bin / "sordino", "log", "--follow")
        with Terminal(site, site.bin / "sordino", "live") as terminal:
            spelled = r"| \x1b]2;owned\x07\x1b[2J\u202e[/nope] [@click=app.quit]x"
            screen = terminal.shows(" running ", spelled, "s stop", "[bold]Slow[/nope]", "run budget: 0 of 900 tokens")
            assert all(
                words in screen for words in ("needs approval", "sordino review", "exited with status 1", "│ ● flaky")
            ), screen
            assert "owned" not in terminal.tmux("display-message", "-p", "#{pane_title}")
            site.signal("agent")
            terminal.shows("gate tests: running", "| the gate speaks")

            for answer in "ny":
                assert not site.records("run.stopping")
                terminal.press("s")
                terminal.shows("Stop this run once")
                terminal.press(answer)
                wait_for(lambda: "Stop this run" not in terminal.tmux("capture-pane", "-p"))
                terminal.shows("s stop")
            wait_for(lambda: site.records("run.stopping"))
            site.signal("gate")
            assert site.checked(process).code == 130
            assert "slow: landed as" in site.finish(follower).out
            terminal.shows(" stopped ", "c resume", "landed as commit")
            terminal.press("Right", "Right", "Right")
            terminal.shows("diff --git a/slow b/slow")
            terminal.press("c")
            terminal.shows("Resume this run")
            terminal.press("y")
            terminal.shows("later: landed as", "exited with 3")
    finally:
        process.kill()


def test_a_failed_task_is_retried_from_a_small_terminal(tmp_path):
    site = Site(tmp_path)
    site.configure(mounts=[str(site.signals)])
    long = f"echo {'x' * 73}landed as commit; test -e {site.signals}/mended && touch flaky"
    assert site.run(task("flaky", long), task("sound", "echo all is well; touch sound")).code == 1
    site.signal("mended")
    with Terminal(site, site.bin / "sordino", "live", size=(80, 24)) as terminal:
        assert "stop" not in terminal.shows(" failed ", "r retry", "last failure", "\n   | landed as commit")
        terminal.press("Down")
        terminal.shows("| all is well")
        terminal.press("Up")
        terminal.shows("last failure")
        terminal.press("r")
        terminal.shows("Retry flaky and its dependants")
        terminal.press("y")
        terminal.shows("flaky: landed as", "exited with 0")
    assert "needs a terminal" in site.sordino("live").err


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "textual", None)
    monkeypatch.delitem(sys.modules, "sordino.cli.live.app", raising=False)
    with pytest.raises(SordinoError, match="`live` extra"):
        live(None)

"""Tests that an agent works with Sordino: a real run against a scripted endpoint.

The run is a child process in a temporary repository and state folder, started as a user would start it. So it sees
neither the user's profile nor the user's plugins.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from sordino._verify.core.lines import JsonObject
from sordino._verify.records import ModelReply, Record
from sordino.agents.adapter import Adapter
from sordino.agents.catalog import SHIPPED, adapter_files, cloud_refusal, program_of, read_adapter, unknown_adapter
from sordino.agents.conformance.endpoint import COPY, PATH, ScriptedEndpoint, serving
from sordino.agents.conformance.wire import TOKENS_IN, TOKENS_OUT
from sordino.errors import SordinoError
from sordino.home import state_folder
from sordino.log.masking import stored_text
from sordino.log.scan import parse_line
from sordino.sandbox.mounts import MountPlan
from sordino.sandbox.programs import locate, mount_program

MODEL = "scripted/coder:7b"  # Real names hold both marks, and some agents give them a meaning.
SECONDS = 120
AWKWARD = (
    "--help is no option here. Write the file. \"Double\" and 'single' quotes, $(touch substituted), "
    "`touch quoted`, ${HOME}, {model}, {{braces}}, back\\slash and café are all just text."
)


@dataclass
class ConformanceTest:
    """The result of testing one agent. It passed if `problem` is None."""

    agent: str
    problem: str | None = None
    cause: str | None = None  # Of the task's failure.
    version: str = "unknown"
    prompt: str | None = None  # How it reached the model: `whole`, or `by file`.
    calls: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    refused: list[str] = field(default_factory=list)
    output: str = ""


def testable_adapter(name: str) -> Adapter:
    """Return an agent's adapter. Raises if the agent cannot be tested on this machine."""
    if name not in adapter_files() or (adapter := read_adapter(name)).internal:
        raise SordinoError(unknown_adapter(name))
    if adapter.needs_cloud:
        raise SordinoError(cloud_refusal(name, adapter))
    if locate(program_of(adapter), Path("/")) is None:
        remedy = f"Install it, from {adapter.package or adapter.source or 'its makers'}."
        raise SordinoError(f"the agent `{name}` runs `{adapter.program}`, which is not on PATH. {remedy}")
    return adapter


class _TestSite:
    """A temporary repository and state folder."""

    def __init__(self, folder: Path, name: str) -> None:
        self.repo = folder / "repo"
        self.state = folder / "state"
        self.plan = folder / "plan.yaml"
        self.repo.mkdir()
        self.state.mkdir(mode=0o700)
        # The run hides its own state folder from the agent, but it does not know about the user's.
        mounts = MountPlan(self.repo, self.state, lambda _: False)
        mount_program(mounts, program_of(read_adapter(name)))
        if mounts.exposes(state_folder()):
            raise SordinoError(f"the installation of `{name}` holds the state folder {state_folder()}. Move one.")
        path = adapter_files()[name]
        if path.parent != SHIPPED and path.is_relative_to(state_folder()):
            (self.state / "adapters").mkdir()
            shutil.copyfile(path, self.state / "adapters" / path.name)
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        self._env |= {"SORDINO_HOME": str(self.state), "GIT_CONFIG_GLOBAL": os.devnull}

    def _call(self, *command: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(command, cwd=self.repo, env=self._env, stdin=subprocess.DEVNULL, capture_output=True)

    def _git(self, *arguments: str) -> None:
        ran = self._call("git", "-c", "user.name=Test", "-c", "user.email=test@sordino.invalid", *arguments)
        if ran.returncode:
            raise SordinoError(f"cannot make a repository for the test: {os.fsdecode(ran.stderr).strip()}")

    def _sordino(self, *arguments: str) -> JsonObject:
        ran = self._call(sys.executable, "-m", "sordino", *arguments, "--json")
        answer: JsonObject = json.loads(ran.stdout or "{}")
        if "error" in answer or not answer:
            raise SordinoError(f"the test could not run: {answer.get('error') or os.fsdecode(ran.stderr[-2000:])}")
        return answer

    def run(self, url: str, task: JsonObject) -> JsonObject:
        """Run one task against the endpoint at `url`, and return that task from the output of `run --json`."""
        (self.repo / "README.md").write_text("A repository for one trial.\n")
        self._git("init", "-q")
        self._git("add", "README.md")
        self._git("commit", "-qm", "Start")
        endpoint = {"url": url, "model": MODEL, "protocols": ["chat", "messages", "responses"]}
        (self.repo / "sordino.yaml").write_text(json.dumps({"endpoints": {"scripted": endpoint}}))
        self.plan.write_text(json.dumps({"tasks": [task]}, ensure_ascii=False), encoding="utf-8")
        self._sordino("init", "--trust")
        shown: JsonObject = self._sordino("run", str(self.plan))["tasks"][task["id"]]
        return shown

    def records(self) -> list[Record]:
        return [parse_line(line) for line in (self.state / "log.jsonl").read_bytes().splitlines()]

    def verifies(self) -> bool:
        genesis = self.records()[0]
        assert genesis["type"] == "genesis"
        command = (sys.executable, "-m", "sordino._verify", str(self.state), "--key", genesis["key"])
        return self._call(*command).returncode == 0


def try_agent(
    name: str, prompt: str = AWKWARD, scripted: ScriptedEndpoint | None = None, seconds: int = SECONDS
) -> ConformanceTest:
    """Run one scripted task with this agent, and check what it sent and what landed."""
    adapter = testable_adapter(name)
    scripted = scripted or ScriptedEndpoint(adapter.trial)
    with tempfile.TemporaryDirectory(prefix="sordino-agent-test-") as folder, serving(scripted) as url:
        site = _TestSite(Path(folder).resolve(), name)
        shown = site.run(url, {"id": "trial", "agent": name, "prompt": prompt, "attempts": 1, "timeout": seconds})
        test = ConformanceTest(
            name, cause=shown.get("cause"), tokens_in=shown["tokens_in"], tokens_out=shown["tokens_out"]
        )
        replies = _read_log(test, site)
        copy = site.repo / COPY
        copied = copy.is_file() and not copy.is_symlink() and prompt.encode() in copy.read_bytes()
        if scripted.has_received(prompt):
            test.prompt = "whole"
        elif copied:
            test.prompt = "by file"
        if shown["status"] != "landed":
            test.problem = shown["reason"]
            if scripted.requests and not scripted.acts and not scripted.failures:
                test.problem = f"{test.problem}; it offers no shell tool, so give `trial.act`"
        else:
            test.problem = _landing_problem(shown, replies, scripted.content, test.prompt)
        if not (test.problem or site.verifies()):
            test.problem = "the run's log does not verify"
    return test


def _read_log(test: ConformanceTest, site: _TestSite) -> list[ModelReply]:
    """Fill in what the log shows of the test, and return the model's replies."""
    replies = []
    for record in site.records():
        if record["type"] == "run.started":
            test.version = record["agents"][test.agent]["card"]["version"]
        elif record["type"] == "model.reply":
            replies.append(record)
        elif record["type"] == "door.refused":
            target = stored_text(site.state, record["run"], record["target"]).decode(errors="replace")
            test.refused = sorted({*test.refused, target.partition(": ")[0].partition("?")[0]})
        elif record["type"] == "agent.finished":
            test.output = stored_text(site.state, record["run"], record["output"])[-2000:].decode(errors="replace")
    test.calls = len(replies)
    return replies


def _landing_problem(shown: JsonObject, replies: list[ModelReply], content: str, prompt: str | None) -> str | None:
    """Return what is wrong with a task that landed, if anything is."""
    if shown["files"].get(PATH) != hashlib.sha256(f"{content}\n".encode()).hexdigest():
        return f"{PATH} did not land as the scripted endpoint gave it"
    if others := sorted(shown["files"].keys() - {PATH, COPY}):
        return f"other files landed too, which may belong in `droppings`: {', '.join(others[:10])}"
    if prompt is None:
        return "the prompt did not reach the endpoint as it was written"
    counts = [(reply["tokens_in"], reply["tokens_out"]) for reply in replies]
    whole = {count for count, reply in zip(counts, replies, strict=True) if reply["outcome"] == "complete"}
    lineage = (shown["model"], shown["tokens_in"], shown["tokens_out"])
    if whole - {(0, 0)} != {(TOKENS_IN, TOKENS_OUT)} or lineage != (MODEL, *map(sum, zip(*counts, strict=True))):
        return "the file's lineage does not have the model and the tokens that the endpoint gave"
    return None

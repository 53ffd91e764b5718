"""Prints, as one JSON object, the answer of every read-only view of the state folder in SORDINO_HOME.

Each command runs in a process of its own, through its console script's entry point. The processes are forked from this
one, which has already imported the code. Their clock stands a minute after the log's last record, so nothing expires.
"""

import importlib
import json
import os
import pkgutil
import re
import signal
import sys
import tempfile
import threading
import traceback
import zipfile
from datetime import datetime, timedelta
from hashlib import sha256
from html import unescape
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import entry_points
from itertools import pairwise
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from served import Server

STATE, KEY = Path(os.environ["SORDINO_HOME"]), sys.argv[1]
RECORDS = [json.loads(line) for line in (STATE / "log.jsonl").read_bytes().splitlines()]
RUNS = [record["run"] for record in RECORDS if record["type"] == "run.started"]
TASKS = [(record["run"], record["task"]) for record in RECORDS if record["type"] == "task.planned"]
FILES = sorted(str(path) for path in Path().rglob("*") if path.is_file() and path.parts[0] != ".git")
FILES = [name for name in FILES if name not in ("sordino.yaml", "policy.yaml")]
GROUPINGS = ("model", "agent", "task", "run", "person", "day")
MAINS = {name: entry_points(group="console_scripts")[name].load() for name in ("sordino", "sordino-verify")}
answers = {}


class StoppedClock(datetime):
    @classmethod
    def now(cls, tz=None):
        return (datetime.fromisoformat(RECORDS[-1]["time"]) + timedelta(minutes=1)).astimezone(tz)


def import_everything():
    for module in pkgutil.walk_packages(sys.modules["sordino"].__path__, "sordino."):
        if "__main__" not in module.name and ".translator." not in module.name:
            importlib.import_module(module.name)
    for name, module in list(sys.modules.items()):
        if name.startswith("sordino") and vars(module).get("datetime") is datetime:
            module.datetime = StoppedClock


def start(*command):
    """Return the command's process id, and its standard output."""
    reader, writer = os.pipe()
    if pid := os.fork():
        os.close(writer)
        return pid, open(reader, errors="replace", newline="")
    os.dup2(writer, 1)
    sys.argv, code = list(command), 0
    try:
        code = MAINS[command[0]]()
    except SystemExit as leaving:
        code = leaving.code
    except BaseException:  # noqa: BLE001 - the test fails on the traceback
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(code or 0)


def parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return text.splitlines()


def call(*command):
    pid, output = start(*command)
    with output:
        text = output.read()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), parsed(text)


def sordino(*arguments):
    answers[" ".join(arguments)] = call("sordino", *arguments)


def commands():
    for command in ("log", "status", "show", "governance", "tokens list", "audit verify", "gc --dry-run"):
        sordino(*command.split(), "--json")
    for run in RUNS:
        for command in ("status", "show", "replay"):
            sordino(command, run, "--json")
        code, shown = call("sordino", "log", run, "--json")
        answers[f"log {run} --json"] = code, sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()
    for first, second in pairwise(RUNS):
        sordino("diff", first, second, "--json")
    for run, task in TASKS:
        sordino("show", run, task, "--json")
    for record in RECORDS:
        if record["type"] == "approval.requested":
            sordino("review", record["run"], record["task"], "--json")
        if record["type"] == "attempt.started" and record["attempt"] == 2:
            sordino("show", record["run"], record["task"], "--attempt", "1", "--json")
    for name in FILES:
        sordino("blame", name, "--json")
        sordino("lineage", name, "--json")
    for export in ("agent-trace", "in-toto"):
        sordino("lineage", "got", "--export", export)
    answers["lineage got --export agent-trace"][1]["id"] = "NEW"
    sordino("artifact", "verify", "got", "--json")
    for grouping in GROUPINGS:
        sordino("cost", "--by", grouping, "--json")
    sordino("cost", "--by", "task", "--csv")


def evidence(folder):
    def verify(name, path):
        answers[f"sordino-verify {name}"] = call(
            "sordino-verify", path, "--key", KEY, "--json", "--summary", "--repo", "."
        )

    verify("FOLDER", str(STATE))
    if (frozen_pack := Path(KEY).with_suffix(".zip")).exists():
        verify("FROZEN PACK", str(frozen_pack))
    assert call("sordino", "export", "-o", f"{folder}/pack.zip")[0] == 0
    with zipfile.ZipFile(f"{folder}/pack.zip") as pack:
        answers["pack's files"] = sorted(re.sub("[0-9a-f]{64}", "DIGEST", name) for name in pack.namelist())
        answers["changes.csv"] = pack.read("changes.csv").decode().splitlines()
        page = re.sub(r"(?s)<style.*?</style>", "", pack.read("report.html").decode())
    page = re.sub(r"(Checkpoint root(<[^>]*>|\s)*)[\w+/]{43}=", r"\1NEW", page)
    lines = re.split(r"</(?:p|h\d|tr|li|dd|summary|pre|svg|title|caption)>", page)
    texts = (" ".join(unescape(re.sub(r"<[^>]*>", " ", line)).split()) for line in lines)
    answers["report.html"] = [text for text in texts if text]


def routes():
    token = call("sordino", "tokens", "create", "--json")[1]["token"]
    paths = ["/api/me", "/api/runs", "/api/runs?waiting=true", f"/api/runs?limit=2&before={RUNS[3]}", "/api/files"]
    paths += ["/api/runs/none", "/metrics", *(f"/api/runs/{run}" for run in RUNS)]
    paths += [f"/api/cost?by={grouping}" for grouping in GROUPINGS]
    paths += [f"/api/runs/{run}/tasks/{task}{part}" for run, task in TASKS for part in ("", "/conversation")]
    paths += [f"/api/{view}?path={name}" for name in FILES for view in ("blame", "lineage")]
    pid, output = start("sordino", "serve", "--port", "0", "--json")
    try:
        server = Server(json.loads(output.readline())["url"])
        for path in paths:
            reply = server.get(path, token)
            answers[f"GET {path}"] = reply.status, parsed(reply.body.decode())
        for path in (f"/api/runs/{run}/{part}" for run in RUNS for part in ("records", "events")):
            reply = server.get(path, token)
            answers[f"GET {path}"] = reply.status, sha256(reply.body).hexdigest()
    finally:
        os.kill(pid, signal.SIGTERM)
        os.waitpid(pid, 0)
    answers["GET /api/me"][1]["via"] = re.sub("[0-9a-f]{12}", "NEW", answers["GET /api/me"][1]["via"])


def traces():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            for span in request.resource_spans[0].scope_spans[0].spans:
                shown = MessageToDict(span)
                shown["attributes"] = {each["key"]: each["value"] for each in shown["attributes"]}
                answers[f"span {span.trace_id.hex()} {span.span_id.hex()}"] = shown
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        profile = {"traces": {"otel": {"url": f"http://127.0.0.1:{receiver.server_port}"}}}
        (STATE / "profile.yaml").write_text(json.dumps(profile))
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        assert call("sordino", "feed", "--json")[0] == 0


if __name__ == "__main__":
    import_everything()
    commands()
    with tempfile.TemporaryDirectory() as scratch:
        evidence(scratch)
    routes()
    traces()
    print(json.dumps(answers))

"""Runs real agents against the scripted endpoint, then replays each with no endpoint and its clock 400 days ahead.

Run it as: python tests/replays.py [NAME...]. It needs libfaketime, which Debian has under that name.
"""

import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness import SHELL, Site, task
from parts.agents import agent_folders
from sordino.agents.catalog import read_adapter
from sordino.agents.conformance.endpoint import ScriptedEndpoint, serving

AGENTS = ("claude", "codex", "gemini", "aider", "qwen", "pi")
DAYS = 400


def replayed(name, folder):
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    site = Site(folder)
    site.profile(env={"TZ": "Etc/GMT+12"})
    site.env["PATH"] = ":".join([*map(str, agent_folders(name)), site.env["PATH"]])
    with serving(ScriptedEndpoint(read_adapter(name).trial)) as url:
        endpoint = {"url": url, "model": "scripted", "protocols": ["chat", "messages", "responses"]}
        site.configure(agents={"shell": SHELL}, endpoints={"local": endpoint})
        ran = site.run(task("a", "Write the file.", agent=name))
    assert ran.code == 0, ran
    site.profile(env={"LD_PRELOAD": str(library), "FAKETIME": f"+{DAYS}d", "FAKETIME_DONT_FAKE_MONOTONIC": "1"})
    if name == "claude":  # It does not start under libfaketime. A zone 26 hours ahead always has a later date.
        site.profile(env={"TZ": "Etc/GMT-14"})
    (found,) = site.sordino("replay", "--execute", "--json").json["findings"]
    assert site.run(task("date", "date -I > today")).code == 0
    assert site.read("today").strip() > str((datetime.now(UTC) - timedelta(hours=12)).date())
    return found


if __name__ == "__main__":
    results = []
    for agent in sys.argv[1:] or AGENTS:
        with tempfile.TemporaryDirectory() as folder:
            results.append(finding := replayed(agent, Path(folder)))
        print(agent, "tree:", finding["result"], "first request that differs:", finding["request"], flush=True)
    sys.exit(any(finding["result"] != "same" for finding in results))

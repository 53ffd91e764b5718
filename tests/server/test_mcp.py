"""`sordino mcp`, driven by the SDK's own client."""

import asyncio
import json

from mcp import Client, StdioServerParameters

from harness import SHELL, task
from office import ME, govern, people, sign
from scripted import Scripted


def test_the_sdks_client_plans_runs_watches_blames_and_verifies_and_cannot_approve(site):
    planned = {
        "tasks": [{"id": "a", "title": "A", "prompt": "echo a > a", "needs": [], "owns": ["a"], "done_when": []}]
    }

    async def session():
        program = StdioServerParameters(command=str(site.bin / "sordino"), args=["mcp"], env=site.env, cwd=site.repo)
        async with Client(program) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            names = {tool.name for tool in (await client.list_tools()).tools}
            assert names == {"plan", "run", "watch", "stop", "resume", "blame", "verify"}
            plan = (await call("plan", goal="Write a."))["plan"]
            assert not (site.repo / "a").exists()
            plan["tasks"].append(task("g", "echo g > guarded"))
            ran = await call("run", plan=plan, wait=60)
            assert (ran["state"], ran["counts"]) == ("waiting", {"landed": 1, "waiting": 1})
            assert (await call("resume", run=ran["run"], wait=60))["state"] == "waiting"
            assert sign(site, "lead", "g").code == 0
            await call("resume", run=ran["run"])
            assert (await call("watch", wait=60))["state"] == "done"
            [origin] = (await call("blame", path="guarded"))["origins"]
            assert (origin["task"], origin["approvals"][0]["person"]) == ("g", "lead")
            assert (await call("verify"))["verdict"] == "verified"
            assert "unknown key `promt`" in await call("run", plan="tasks: [{id: a, promt: x}]")
            assert "no run" in await call("watch", run="../none")
            long = await call("run", plan={"tasks": [task("long", "sleep 100")]})
            assert (await call("stop", run=long["run"], now=True))["now"]
            assert (await call("watch", wait=60))["state"] == "stopped"

    with Scripted() as endpoint:
        endpoint.script = lambda exchange: exchange.say(json.dumps(planned))
        rules = {"people": people(site, lead="lead"), "approvals": [{"paths": ["guarded"], "role": "lead", "count": 1}]}
        govern(site, {"agents": {"shell": SHELL}, "endpoints": endpoint.config()}, **rules)
        asyncio.run(session())
    assert {(record["user"], record["via"]) for record in site.records("run.started")} == {(ME, "mcp")}

"""`sordino serve --a2a`, driven by the SDK's own client."""

import asyncio
import json

import httpx
import jwt
import pytest
from a2a.client import ClientConfig, create_client
from a2a.types import a2a_pb2 as wire
from a2a.utils import errors
from a2a.utils.signing import create_signature_verifier
from google.protobuf.json_format import MessageToDict, ParseDict

from harness import task
from office import people, sign
from served import served, token


def test_the_sdks_client_checks_the_card_and_runs_tasks_under_the_policy(site):
    staff = people(site, requester="admin", dev="dev", lead="lead")
    rules = {
        "people": staff,
        "roles": {"dev": {"may": ["run"]}, "lead": {}, "admin": {}},
        "approvals": [{"paths": ["g"], "role": "lead"}],
    }
    (site.folder / "policy.yaml").write_text(json.dumps(rules))
    site.profile(policy=str(site.folder / "policy.yaml"))
    site.sordino("init")
    key = jwt.PyJWK(site.sordino("cards", "--json").json["jwk"])

    async def client_of(secret, streaming=False):
        web = httpx.AsyncClient(headers={"Authorization": f"Bearer {secret}"}, timeout=100, trust_env=False)
        checker = create_signature_verifier(lambda *_: key, ["EdDSA"])
        return await create_client(server.url, ClientConfig(streaming, httpx_client=web), signature_verifier=checker)

    async def send(client, part, to=None, own=None, **more):
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [part], "taskId": to, "metadata": own}
        request = ParseDict({"message": message, **more}, wire.SendMessageRequest())
        return [MessageToDict(event) async for event in client.send_message(request)]

    async def session():
        dev, plan = (
            await client_of(own := token(site, "dev")),
            {"data": {"tasks": [task("a", "echo 1 > g", timeout=60)]}},
        )
        [first] = await send(dev, plan, metadata={"jobs": 2})
        assert first["task"]["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
        assert sign(site, "lead").code == 0
        *_, outcome, ending = await send(await client_of(own, True), {"text": "go on"}, first["task"]["id"])
        assert ending["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"
        assert (outcome["artifactUpdate"]["artifact"]["parts"][0]["data"]["counts"], site.read("g")) == (
            {"landed": 1},
            "1\n",
        )
        long = {"data": {"tasks": [task("b", "sleep 100")]}}
        [going] = await send(dev, long, configuration={"returnImmediately": True})
        cancel = wire.CancelTaskRequest(id=going["task"]["id"])
        assert (await dev.cancel_task(cancel)).status.state == wire.TASK_STATE_CANCELED
        for refused, kind, words in [
            (dev.cancel_task(cancel), errors.TaskNotCancelableError, "not under way"),
            (dev.get_task(wire.GetTaskRequest(id="../none")), errors.TaskNotFoundError, "no such run"),
            (dev.list_tasks(wire.ListTasksRequest()), errors.UnsupportedOperationError, "lists runs at"),
            (send(dev, {"url": server.url}), errors.InvalidRequestError, "Nothing is fetched"),
            (send(dev, plan, own={"repo": "other"}), errors.InvalidRequestError, "no repository of that name"),
            (send(dev, plan, metadata={"jobs": 0}), errors.InvalidRequestError, "from 1 to 1024"),
            (send(await client_of(token(site, "lead")), plan), errors.InvalidRequestError, "may run"),
            (send(await client_of(token(site, "dev", "--read-only")), plan), errors.InvalidRequestError, "scope"),
        ]:
            with pytest.raises(kind, match=words):
                await refused

    with served(site, "--a2a") as server:
        assert [server.get("/.well-known/agent-card.json").status, server.post("/a2a", None, {}).status] == [401, 401]
        asyncio.run(session())
    assert [(record["user"], record["via"][:5]) for record in site.records("run.started")] == [("dev", "token")] * 2
    assert site.verify(site.state).code == 0

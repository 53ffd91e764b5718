"""The routes that only read. Each answers with one of the views."""

import asyncio
import json
from collections.abc import AsyncIterator
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from sordino._verify.records import Record
from sordino.evidence.views import blame, cost, lineage, runs, tasks
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout
from sordino.repo.run_directory import is_live

from .authentication import Json, bearer, refusal
from .dependencies import Day, Name, Scraper, Site, Viewer
from .telemetry import metrics

MAX_STREAMS, _BATCH, _LOOK_SECONDS, _LOOKS_BETWEEN_PINGS = 200, 500, 0.25, 60
Step = Annotated[int, Query(ge=-1, lt=1 << 53, description="Only the records after this step.")]
routes, scraped = APIRouter(prefix="/api", tags=["watch"]), APIRouter(tags=["watch"])
_streams = asyncio.Semaphore(MAX_STREAMS)


@routes.get("/me")
def me(visit: Viewer) -> Response:
    """Who you are here, and the repositories that this server works in."""
    caller, repos = visit.caller, {name: str(path) for name, path in visit.site.repos.items()}
    return Json({"account": caller.account, "via": caller.via, "scope": caller.scope, "repos": repos})


@routes.get("/runs")
def list_runs(
    visit: Viewer,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    before: Annotated[str | None, Query(max_length=100, description="The last run of the page before.")] = None,
    waiting: Annotated[bool, Query(description="Only those with a change that waits for approval.")] = False,
) -> Response:
    """The runs that you may view, newest first."""
    return Json({"runs": runs.listing(visit.log, limit, before, waiting, visit.hidden)})


@routes.get("/runs/{run}")
def show_run(visit: Viewer, run: Name) -> Response:
    """How a run and each of its tasks stand."""
    return Json(runs.overview(visit.log, run))


@routes.get("/runs/{run}/records")
def list_records(
    visit: Viewer, run: Name, after: Step = -1, limit: Annotated[int, Query(ge=1, le=5000)] = _BATCH
) -> Response:
    """A run's records, as the log has them."""
    return Json({"records": runs.records(visit.log, run, after, limit)})


def _news(site: Site, secret: str, run: str, after: int) -> tuple[list[Record], bool]:
    """And whether more may come. A stream ends with its token."""
    if site.access.caller(secret) is None:
        return [], False
    with Log(site.home) as log:
        live, found = is_live(log, run), runs.records(log, run, after, _BATCH)
    return found, live or len(found) == _BATCH


async def _events(site: Site, secret: str, run: str, after: int) -> AsyncIterator[str]:
    async with _streams:
        more, looks = True, 0
        while more:
            found, more = await run_in_threadpool(_news, site, secret, run, after)
            if found:
                after = found[-1]["step"]
                # One write, since the server learns that a watcher has left only while this waits.
                yield "".join(f"id: {one['step']}\ndata: {json.dumps(one, separators=(',', ':'))}\n\n" for one in found)
            if more and len(found) < _BATCH:
                await asyncio.sleep(_LOOK_SECONDS)
                if (looks := looks + 1) % _LOOKS_BETWEEN_PINGS == 0:
                    yield ":\n\n"


@routes.get("/runs/{run}/events", responses={200: {"content": {"text/event-stream": {}}}})
def stream_events(
    visit: Viewer,
    request: Request,
    run: Name,
    after: Step = -1,
    last_event_id: Annotated[int, Header(ge=-1, lt=1 << 53)] = -1,
) -> Response:
    """The same records as server-sent events, each with its step as its id, until the run is no longer under way."""
    if _streams.locked():
        return refusal(429, f"{MAX_STREAMS} streams are open. Close one.")
    events = _events(visit.site, bearer(request), run, max(after, last_event_id))
    return StreamingResponse(events, media_type="text/event-stream")


@routes.get("/runs/{run}/tasks/{task}")
def show_task(visit: Viewer, run: Name, task: Name) -> Response:
    """A task's prompt, its attempts with their gates, and the diff that landed."""
    return Json(tasks.detail(visit.log, run, task))


@routes.get("/runs/{run}/tasks/{task}/conversation")
def show_conversation(
    visit: Viewer, run: Name, task: Name, attempt: Annotated[int | None, Query(ge=1, le=1 << 31)] = None
) -> Response:
    """What the agent and its model said. The default is the last attempt."""
    return Json(tasks.conversation(visit.log, run, task, attempt))


@routes.get("/runs/{run}/tasks/{task}/output")
def show_output(visit: Viewer, run: Name, task: Name) -> Response:
    """The end of what the task's agent or gate is printing now."""
    return Json({"output": tasks.live_output(visit.log, run, task)})


@routes.get("/cost")
def show_cost(
    visit: Viewer,
    by: Literal["model", "agent", "task", "run", "person", "day"] = "model",
    since: Day | None = None,
    until: Day | None = None,
) -> Response:
    """Tokens and cost, in millionths. A cost that has no price is null."""
    return Json(cost.cost(visit.log, by, since, until, visit.hidden))


@routes.get("/files")
def list_files(visit: Viewer, repo: str | None = None, holding: str = "") -> Response:
    """The first fifty committed paths that hold this text."""
    checkout = Checkout(visit.viewed_repo(repo))
    listed = checkout.git.run("ls-tree", "-rz", "--name-only", checkout.head()[1])[1].decode(errors="replace")
    paths = (path for path in listed.split("\0")[:-1] if holding.lower() in path.lower())
    return Json({"paths": list(islice(paths, 50))})


@routes.get("/blame")
def blame_file(visit: Viewer, path: str, repo: str | None = None) -> Response:
    """For each line of a file, as it is committed, the landing that wrote it."""
    found = blame.blame(visit.log, visit.viewed_repo(repo), path, committed=True)
    visit.require_origins(found["origins"])
    return Json(found)


@routes.get("/lineage")
def trace_file(visit: Viewer, path: str, repo: str | None = None) -> Response:
    """A file's history, with the landing behind each commit that has one."""
    found = lineage.lineage(visit.log, visit.viewed_repo(repo), path)
    visit.require_origins(commit["origin"] for commit in found["history"])
    return Json(found)


@scraped.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def scrape(visit: Scraper) -> Response:
    """For Prometheus."""
    return Response(metrics.exposition(visit.log, visit.hidden), media_type=metrics.CONTENT_TYPE)

"""Takes up a run that paused, was stopped or was killed, with the config, gates and policy that it began with."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sordino._verify.records import Record
from sordino._verify.rules.run import same_agents
from sordino._verify.rules.versions import version_of
from sordino.errors import SordinoError
from sordino.evidence.erase import referred_to
from sordino.log.content import mend
from sordino.log.writer import Log
from sordino.repo.artifact_store import ArtifactStore
from sordino.repo.checkout import Checkout
from sordino.repo.run_directory import scratch_folder

from . import recorded, sibling_repositories, unerasable
from .assembly import Ask, Assembly, Observe
from .jobs import candidate
from .loop import RunLoop
from .retry import retries_of


def _require_branch(checkout: Checkout, records: list[Record]) -> None:
    """It is at the last landing, or at one that was under way."""
    steps = [record for record in records if record["type"] in ("landing", "landed") and record["parent"]]
    landed = next((record["commit"] for record in reversed(steps) if record["type"] == "landed"), "")
    branch = f"sordino/{records[0]['run']}"
    checkout.unlock(branch)
    tip = checkout.tip_of(branch)
    if tip != landed and not (steps and steps[-1]["type"] == "landing" and checkout.is_commit_of(tip, steps[-1])):
        remedy = f"git branch -f {branch} {landed}" if landed else f"git branch -m {branch} ANOTHER-NAME"
        raise SordinoError(f"the run's branch was moved or deleted. Run: {remedy}")


@contextmanager
def resumed_run(log: Log, name: str, ask: Ask, observe: Observe) -> Iterator[RunLoop]:
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(log, name))  # From here on, nobody else adds to this run.
        records = list(log.view().records_of(name))
        started, plans = records[0], [record for record in records if record["type"] == "task.planned"]
        version_of(started)
        if records[-1]["type"] == "run.finished":
            raise SordinoError(f"run {name} has just finished. See: sordino status {name}")
        if len(plans) < started["tasks"]:
            raise SordinoError(
                f"run {name} was cut off before its plan was on the record, so nothing ran. Run it anew."
            )
        sibling_repositories.require_turn(log, name)
        for later, retried in retries_of(log, started):
            ended = {
                r["task"] for r in records if r["type"] in ("landed", "task.failed", "task.skipped", "task.omitted")
            }
            if retried.tasks.keys() - ended:
                raise SordinoError(f"run {later} has taken over what run {name} left. See: sordino status {later}")
        mend(log.home, name, {digest for record in records for digest in referred_to(record)})
        text = recorded.texts(log.home, records)
        project = recorded.project_of(records, text)
        tasks = [recorded.task_of(plan, text) for plan in plans]
        planned = [plan["task"] for plan in plans if plan["from_model"]]
        cluster = [record for record in records if record["type"] in ("run.started", "run.resumed")][-1].get("cluster")
        assembly = Assembly(stack, project, log, scratch, tasks, list(started["agents"]), ask, planned, cluster)
        resumed = {"type": "run.resumed", **assembly.setup(started["jobs"])}
        unerasable.check_resumption(project, started, resumed)
        if [gate.as_json() for gate in project.config.gates] != started["gates"]:
            raise SordinoError(f"a gate has another command than when run {name} began. Start a new run.")
        if not same_agents(started, resumed):
            raise SordinoError(f"the site has changed a model or a price since run {name} began. Start a new run.")
        for artifact in (record for record in records if record["type"] == "landed" and not record["parent"]):
            ArtifactStore(log.home, name).require_intact(artifact)
        _require_branch(assembly.checkout, records)
        sibling_repositories.lay_out(assembly.stage, log, name)
        with assembly.seated(started, resumed) as books:
            driver = RunLoop(run := assembly.run(started, books, observe, records), records)
            run.resumed = True
            unerasable.remember_site_env(project, run.recorder.content)
            candidate.restore(run, records, driver.conductor.journal.state)
            driver.conductor.resume(records, resumed)
        yield driver

"""The checks that every run must pass: of this machine, and of the policy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from sordino._verify.content.git_objects import checkpoint_from_trailer
from sordino._verify.core.keys import signed_by_any
from sordino._verify.core.lines import JsonObject
from sordino._verify.errors import Failure
from sordino._verify.policy.cards import card_digest
from sordino._verify.policy.decisions import spans_runs, violation
from sordino._verify.policy.requesters import requesters_of, unknown_requester
from sordino._verify.records import RunStarted, Setup
from sordino.engine.project import Project
from sordino.engine.requests import Ask
from sordino.errors import Forbidden, SordinoError
from sordino.evidence.sinks.streams import Streams
from sordino.log.ledger_reader import LedgerReader, site_policy
from sordino.log.writer import Log, now
from sordino.repo.checkout import Checkout
from sordino.repo.partial_clone import require_files
from sordino.repo.run_directory import is_live

MAX_CHECKED_COMMITS = 20  # Each later checkpoint covers the earlier ones.


def check_machine(project: Project, log: Log, ask: Ask) -> None:
    """Raise unless the repository is at rest, the log is up to date and can sign, and the user trusts the config."""
    if project.repository:
        if operation := project.repository.operation_under_way():
            raise SordinoError(f"git is in the middle of a {operation} in {project.root}. Finish or abort it first.")
        require_files(project.repository)
        _require_current_log(log, project.repository)
    log.signer.file.unlock()
    project.require_trust(log, ask)


def _require_current_log(log: Log, checkout: Checkout) -> None:
    """Raise if a commit names a checkpoint that the log lacks, as when the log was restored from an old backup."""
    trailers = checkout.checkpoints(log.keys.history.origin)  # First, so that another run cannot get ahead of the log.
    with log.locked():
        index = log.view()
        for trailer in trailers[:MAX_CHECKED_COMMITS]:
            try:
                named = checkpoint_from_trailer(trailer)
            except Failure:
                continue  # Anyone can write a trailer, so only one that this log signed counts.
            is_in_log = 0 < named.size <= index.size and index.root(named.size) == named.root
            if not is_in_log and signed_by_any(named, log.keys.history.keys):
                found = "has others" if named.size <= index.size else f"has only {index.size:,}"
                raise SordinoError(
                    f"a commit in {checkout.root} names {named.size:,} records of this log, and {log.home} {found}. "
                    "It is probably an old backup, and using it would fork the log. Restore a newer one. If there is "
                    "none, export this log for your auditor, and continue in a new SORDINO_HOME."
                )


def _require_allowed(started: RunStarted, setup: Setup) -> None:
    """Raise if the policy forbids this user, these agents or this machine."""
    policy = started["policy"]
    if found := violation(policy, started, setup["user"], setup):
        section, reason = found
        error = Forbidden if section == "roles" else SordinoError
        raise error(f"the policy's `{section}` forbid this run: {reason}.")
    if started.get("require_independence") and (account := unknown_requester(policy, requesters_of(started))):
        raise Forbidden(
            f"the account {account} matches nobody in the policy, so it could belong to one of the approvers. "
            f"Add it under `people`, with `account: {account}`, or state every approver's `account`."
        )
    if "cards" not in policy:
        return
    for name, agent in setup["agents"].items():
        card = card_digest(agent["card"])
        claims = agent["card"]["capabilities"]["extensions"][0]["params"]
        if card not in policy["cards"] or "program" not in claims:
            remedy = "See `sordino cards`. A program that the repository holds cannot be pinned."
            raise SordinoError(f"the policy does not pin the card that the agent {name} has now, {card}. {remedy}")


@contextmanager
def admitted(project: Project, log: Log, sinks: Streams, started: RunStarted, setup: Setup) -> Iterator[LedgerReader]:
    """Check a run against the policy, and lock the log while the caller writes the record `setup`.

    That record is the run's `run.started` or a `run.resumed`. It gets its time here, and fewer `jobs` if the policy's
    seats are nearly all taken. The lock keeps any other run from taking those seats first.
    """
    policy = started["policy"]
    site = site_policy(project.profile)
    _require_allowed(started, setup)
    if policy.get("require_sinks"):
        sinks.require()
    ledger = LedgerReader(log, started["run"])
    if spans_runs(policy):
        ledger.catch_up()  # This is the slow part, so it comes before the lock.
    with log.locked():
        ledger.adopt(site)
        cast(JsonObject, setup)["time"] = now()  # The log keeps a time that a record already has.
        ledger.require_current(policy)
        if spans_runs(policy):
            setup["jobs"] = min(setup["jobs"], _free_seats(log, ledger, started))
        yield ledger
        log.sync()


def _free_seats(log: Log, reader: LedgerReader, started: RunStarted) -> int:
    """Free the seats of runs that were killed, and return how many this run may take. Raises if there are none."""
    reader.catch_up()
    for killed in [run for run in reader.ledger.seats_in_use if not is_live(log, run)]:
        log.append({"type": "run.stopped", "cause": "lost", "detail": None}, killed)
    reader.catch_up()
    month = started["time"][:7]
    free = reader.ledger.free_seats(started["policy"], started["user"], month)
    if not free:
        log.checkpoint()
        raise SordinoError("the policy's `seats` are all taken. See: sordino governance")
    return free

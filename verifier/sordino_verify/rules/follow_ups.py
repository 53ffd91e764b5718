"""Work that goes on from an earlier attempt, and attempts that a person steers.

An attempt that starts from another's files names that attempt in `earlier`, after all that the other one named. So a
landing lists every attempt and model whose work is in it.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Final

from .. import records as r
from ..errors import broken
from .lifecycle import EMPTY_TREE
from .reviews import endpoint_of
from .versions import version_of

# Only a person may go on from the files of an attempt that failed with one of these.
BROKE_POLICY: Final[frozenset[r.KnownCause]] = frozenset(
    {"breaker", "card", "denied", "filtered", "link", "outside_owns", "pointer", "secret", "secret_sent"}
)
CAUSE_OF_CHOICE: Final[dict[r.Choice | None, r.PersonCause]] = {
    "continue": "reopened",
    "keep": "set_aside",
    "discard": "discarded",
}
_OF_A_FOLLOW_UP = ("steered", "earlier", "revised", "edit", "brought")


def calls_for_another_look(policy: r.Policy, is_signed: bool) -> bool:
    """Return whether a request for changes makes every later version wait, under the rule `revised`.

    Where a policy lists people, a request with no key comes from the owner of a run with --review. The next version
    waits for them anyway, and they may still accept it with no key.
    """
    return is_signed or not policy.get("people")


def work_after(
    run: r.RunStarted, plan: r.TaskPlannedBody, started: r.AttemptStartedBody, ended: r.AgentFinished, model: str | None
) -> list[r.Contributor] | None:
    """Return the `earlier` of an attempt that starts from this one's files, or None if it left none."""
    if ended["tree"] is None and plan.get("steered") != "chat":
        return None
    earlier = started.get("earlier", [])
    base = started["tree"] if plan["kind"] == "code" else EMPTY_TREE
    if ended["tree"] == started.get("start", base):  # It added nothing.
        return earlier
    own: r.Contributor = {
        "run": run["run"],
        "task": plan["task"],
        "attempt": started["attempt"],
        "agent": started["agent"],
        "model": model,
        "base": base,
        "tree": ended["tree"],
    }
    if "steered" in plan:
        own["steered"] = plan["steered"]
        own["user"] = run["user"]
    if "measured" in ended and ended["measured"]["found"]:
        own["unusual"] = ended["measured"]["found"]
    return [*earlier, own]


def expected_authorship(run: r.RunStartedBody, plan: r.TaskPlannedBody, started: r.AttemptStartedBody) -> r.Authorship:
    """Return what an attempt's landing must say about its authors, except for `earlier_lines`."""
    fields: r.Authorship = {}
    if "steered" in plan:
        fields["steered"] = plan["steered"]
        fields["steered_by"] = run["user"]
    if "earlier" in started:
        fields["earlier"] = started["earlier"]
    return fields


def earlier_trailer(earlier: Sequence[r.Contributor]) -> str | None:
    """Return a commit's `Sordino-Earlier` trailer: each agent and model of the earlier attempts, once."""
    names = (f"{each['agent']} ({each['model']})" if each["model"] else each["agent"] for each in earlier)
    return ", ".join(dict.fromkeys(names)) or None


class FollowUps:
    """Checks the follow-ups and the chats of one run."""

    def __init__(self, run: r.RunStarted) -> None:
        self._run = run
        self._is_allowed = version_of(run).follow_ups
        self._usable: dict[str, list[list[r.Contributor]]] = {}  # By task: each `earlier` that an attempt may have.
        self._asked: dict[str, r.ChoiceRequested] = {}  # By task: the question that is open.
        self._choices: dict[str, r.Choice] = {}  # By task: the last on its latest attempt.
        self._sent_back: set[str] = set()  # The tasks to whose latest attempt someone has requested changes.
        self._broke_policy: set[str] = set()  # The tasks whose latest attempt has a record that says so.
        if run.get("review"):
            self.require_version()

    def require_version(self) -> None:
        if not self._is_allowed:
            raise broken("lifecycle", "the run's version of the rules has no chats, follow-ups or requests for changes")

    def planned(self, plan: r.TaskPlanned) -> None:
        if not any(name in plan for name in _OF_A_FOLLOW_UP):
            return
        self.require_version()
        if plan["by"] or ("steered" in plan and (plan["kind"] != "code" or plan["escalation"])):
            raise broken("follow_ups", "only a person's own task may be steered, or take over earlier work")
        steered = plan.get("steered")
        if ("edit" in plan) != (steered == "hand") or ("brought" in plan and steered != "chat"):
            raise broken("follow_ups", "`edit` does not go with a hand edit, or `brought` with a chat")
        if steered == "hand" and endpoint_of(self._run, plan["agent"]):
            raise broken("follow_ups", "a hand edit has an agent that can reach a model")
        if "earlier" in plan:
            requesters = [self._run["user"], *self._run.get("requesters", ())]
            if not self._run["retries"] or any(
                each.get("user", requesters[0]) not in requesters for each in plan["earlier"]
            ):
                raise broken("follow_ups", "the task takes over work, but the run retries none or omits who steered it")
            self._usable[plan["task"]] = [plan["earlier"]]

    def attempt_started(self, plan: r.TaskPlanned, started: r.AttemptStarted, user: str) -> None:
        """Check the start of an attempt. `user` started the run, or last resumed it."""
        task = plan["task"]
        if "steered" in plan and user != self._run["user"]:
            raise broken("follow_ups", "someone steers the attempt who did not start the run")
        if task in self._asked or self._choices.pop(task, None) in ("keep", "discard"):
            raise broken("follow_ups", "the chat goes on, and the person did not choose that")
        self._sent_back.discard(task)
        if ("earlier" in started) != ("start" in started):
            raise broken("follow_ups", "the attempt has only one of `earlier` and `start`")
        if "earlier" in started:
            self.require_version()
            if not started["earlier"] or started["earlier"] not in self._usable.get(task, ()):
                raise broken("follow_ups", "the attempt starts from work that is misreported, or that broke the policy")

    def judged(self, task: str, cause: r.Cause | None) -> None:
        """Note why an attempt's files, or its newest candidate, cannot land."""
        if cause in BROKE_POLICY:
            self._broke_policy.add(task)
        else:
            self._broke_policy.discard(task)

    def changes_requested(self, task: str) -> None:
        self.require_version()
        self._sent_back.add(task)

    def require_request(self, task: str, is_claimed: bool) -> None:
        """Require that a record tells of a request for changes exactly if one was made to this attempt."""
        if is_claimed:
            self.require_version()
        if is_claimed != (task in self._sent_back):
            raise broken("follow_ups", "a request for changes is passed over, or was never made")

    def attempt_failed(self, plan: r.TaskPlanned, cause: r.Cause, work: list[r.Contributor] | None) -> None:
        """Check a failed attempt's cause, and note the work that it leaves."""
        task = plan["task"]
        self.require_request(task, cause == "changes_requested")
        if not self._is_allowed:
            return
        is_invented = cause in CAUSE_OF_CHOICE.values() and cause != CAUSE_OF_CHOICE.get(self._choices.get(task))
        if is_invented or (task in self._broke_policy and cause not in BROKE_POLICY):
            raise broken("follow_ups", "the attempt fails with another cause than its records show")
        if work and ("steered" in plan or cause not in BROKE_POLICY):
            self._usable.setdefault(task, []).append(work)

    def choice_requested(self, plan: r.TaskPlanned, record: r.ChoiceRequested) -> None:
        if plan.get("steered") != "chat" or record["task"] in self._asked:
            raise broken("follow_ups", "a choice is asked for outside a chat, or while another is open")
        self._asked[record["task"]] = record

    def choice_made(self, record: r.ChoiceMade, user: str) -> None:
        """Check a choice. `user` started the run, or last resumed it."""
        if record["choice"] != "keep" and user != self._run["user"]:
            raise broken("follow_ups", "someone chooses who did not start the run")
        asked = self._asked.pop(record["task"], None)
        if asked is None or (record["choice"] == "land" and asked["candidate"] is None):
            raise broken("follow_ups", "nobody was asked, or the choice is to land an attempt that failed")
        self._choices[record["task"]] = record["choice"]

    def require_choice_to_land(self, plan: r.TaskPlanned) -> None:
        if plan.get("steered") == "chat" and self._choices.get(plan["task"]) != "land":
            raise broken("follow_ups", "the chat's work goes on to land, and the person did not choose that")

    def check_landing(self, plan: r.TaskPlanned, started: r.AttemptStarted, landed: r.Landed) -> None:
        """Check what a landing says about its authors. Which lines are whose is the runner's word."""
        said = r.authorship_of(landed)
        has_lines = "earlier_lines" in said
        ranges = said.pop("earlier_lines", None) or []
        if said != expected_authorship(self._run, plan, started) or has_lines != ("earlier" in said):
            raise broken("lineage", "the earlier attempts, or who steered this one, are misreported")
        paths = {file["path"] for file in landed["files"] if file["new"]} if ranges else set()
        if any(each["path"] not in paths or each["of"] >= len(said["earlier"]) for each in ranges):
            raise broken("lineage", "`earlier_lines` names a file or an attempt that the landing lacks")
        spans = sorted((each["path"], first, last) for each in ranges for first, last in each["lines"])
        overlaps = any(one[0] == other[0] and one[2] >= other[1] for one, other in pairwise(spans))
        if overlaps or not all(1 <= first <= last for _, first, last in spans):
            raise broken("lineage", "`earlier_lines` has a range that is empty, or gives a line to two attempts")

"""Starts the run that a forge's event asks for, on the forge's commit. Each event starts at most one run."""

from hashlib import sha256

from sordino._verify.records import ForgeOrigin
from sordino.errors import Forbidden, SordinoError
from sordino.home import acting_for
from sordino.log.ledger_reader import require
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout
from sordino.server.launch import Order, launch

from .api import ForgeConnection, HostedRepository
from .events import Ignored, Trigger, read_event
from .transport import Transport, transport

_LOOP = "this commit is Sordino's own, and a run for it could start another without end."


class Repeated(SordinoError):
    """The event has already started a run."""


def _event_id(hosted: HostedRepository, trigger: Trigger, body: bytes) -> str:
    """Return an id for the event, from its signed body. The forge's own id is in a header, which is not signed."""
    cause = trigger.commit or sha256(body).hexdigest()
    if trigger.issue and hosted.link.settings.kind == "gitea":
        last = hosted.last_labelling(trigger.issue)
        if not (last and last.body == "1" and last.user and last.user.id == trigger.sender):
            raise Ignored("it was not the sender who last added the label")
        cause = f"labelling {last.id}"
    return sha256(f"{hosted.link.settings.url}/{trigger.repo} {cause}".encode()).hexdigest()


def _branch(git: Transport, trigger: Trigger) -> str:
    """Return the branch to run on. A fork's commit is on the forge too, but on none of the repository's branches."""
    if trigger.commit is None:
        return trigger.branch
    names = sorted(name for name, commit in git.branches().items() if commit == trigger.commit)
    if not names:
        raise Forbidden("the commit is not at the tip of a branch: it is from a fork, or has been superseded.")
    if any(name.startswith("sordino/") for name in names):
        raise Forbidden(_LOOP)
    return trigger.branch if trigger.branch in names else names[0]


def _is_sordinos(checkout: Checkout, commit: str) -> bool:
    return bool(checkout.git("show", "--no-patch", "--format=%(trailers:key=Sordino-Run)", commit).strip())


def start(log: Log, link: ForgeConnection, kind: str, body: bytes) -> str:
    """Start a run for an event whose signature has been checked. Raises Ignored if the event asks for nothing."""
    trigger = read_event(link.settings, kind, body)
    require(log, "run", None, trigger.account)
    hosted = HostedRepository(link, trigger.repo)
    checkout = Checkout(link.folder(trigger.repo))
    event = _event_id(hosted, trigger, body)
    with checkout.delivery_lock():  # Until the run is in the log. By then it has read its config.
        if earlier := log.view().run_started_by(event):
            raise Repeated(f"this event has already started run {earlier}.")
        if checkout.head()[0]:
            remedy = "Give Sordino a clone of its own, and there run: git switch --detach"
            raise SordinoError(f"{checkout.root} is on a branch, so someone may be working in it. {remedy}")
        with transport(hosted, checkout) as git:
            branch = _branch(git, trigger)
            commit = git.fetch(branch)
        if trigger.commit not in (None, commit):
            raise Forbidden("the commit has been superseded.")
        if trigger.commit and _is_sordinos(checkout, commit):
            raise Forbidden(_LOOP)
        checkout.detach(commit)
        origin: ForgeOrigin = {
            "name": link.name,
            "repo": trigger.repo,
            "branch": branch,
            "issue": trigger.issue,
            "event": event,
        }
        with acting_for(trigger.account, f"forge {link.name}, user {trigger.sender}"):
            order = Order("run", goal=trigger.goal, keep=True, forge=origin, prompt_author=trigger.author)
            return launch(order, checkout.root)

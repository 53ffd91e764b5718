"""Starts the run that a forge's event asks for, once, on the commit that the forge has."""

from hashlib import sha256

from sordino.errors import Forbidden, SordinoError
from sordino.home import acting_for
from sordino.log.index import STARTS, run_and_step
from sordino.log.ledger_reader import require
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout
from sordino.server.launch import Order, launch

from .api import Hosted, Link
from .events import Ignored, Trigger, read_event
from .transport import Transport, transport

_LOOP = "this commit is Sordino's own, and a run for it could start another without end."


class Repeated(SordinoError):
    """The event has had its run."""


def _identity(hosted: Hosted, trigger: Trigger, body: bytes) -> str:
    """From what was signed. A delivery's own id is in a header, which anyone could change."""
    cause = trigger.commit or sha256(body).hexdigest()
    if trigger.issue and hosted.link.settings.kind == "gitea":
        last = hosted.last_labelling(trigger.issue)
        if not (last and last.body == "1" and last.user and last.user.id == trigger.sender):
            raise Ignored("it was not the sender who last added the label")
        cause = f"labelling {last.id}"
    return sha256(f"{hosted.link.settings.url}/{trigger.repo} {cause}".encode()).hexdigest()


def _branch(git: Transport, trigger: Trigger) -> str:
    """A fork's commit is in the forge too, under its pull request, but on none of the repository's branches."""
    if trigger.commit is None:
        return trigger.branch
    names = sorted(name for name, commit in git.branches().items() if commit == trigger.commit)
    if not names:
        raise Forbidden("the commit is not at the tip of a branch: it is from a fork, or has been superseded.")
    if any(name.startswith("sordino/") for name in names):
        raise Forbidden(_LOOP)
    return trigger.branch if trigger.branch in names else names[0]


def start(log: Log, link: Link, kind: str, body: bytes) -> str:
    """`body` has been found to be the forge's. Raises Ignored for an event that asks for nothing."""
    trigger = read_event(link.settings, kind, body)
    require(log, "run", None, trigger.account)
    hosted, checkout = Hosted(link, trigger.repo), Checkout(link.folder(trigger.repo))
    event = _identity(hosted, trigger, body)
    with checkout.alone():  # Until the run is on the record, and so has read its config.
        for _, line in log.view().lines_of({STARTS}):
            if b'"event":"%s"' % event.encode() in line:
                raise Repeated(f"this event has already started run {run_and_step(line)[0]}.")
        if checkout.head()[0]:
            remedy = "Give Sordino a clone of its own, and there run: git switch --detach"
            raise SordinoError(f"{checkout.root} is on a branch, so someone may be working in it. {remedy}")
        with transport(hosted, checkout) as git:
            commit = git.fetch(branch := _branch(git, trigger))
        if trigger.commit not in (None, commit):
            raise Forbidden("the commit has been superseded.")
        if (
            trigger.commit
            and checkout.git("show", "--no-patch", "--format=%(trailers:key=Sordino-Run)", commit).strip()
        ):
            raise Forbidden(_LOOP)
        checkout.detach(commit)
        origin = {"name": link.name, "repo": trigger.repo, "branch": branch, "issue": trigger.issue, "event": event}
        with acting_for(trigger.account, f"forge {link.name}, user {trigger.sender}"):
            order = Order("run", goal=trigger.goal, keep=True, forge=origin, prompt_author=trigger.author)
            return launch(order, checkout.root)

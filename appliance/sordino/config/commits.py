"""What the commits that land look like: the `commits` of sordino.yaml, and a task's `message` and `ticket`."""

import re
import shlex
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from sordino._verify.policy.tickets import MAX_TICKET, TICKET
from sordino.errors import SordinoError

from .fields import Command, Line, Seconds, Text
from .yamlfile import Model

MAX_MESSAGE = 16_000  # Characters.
MESSAGE_GATE = "commit-message"
_MESSAGE_GATE_RUN = f"sordino-gate {MESSAGE_GATE} "
_PLACEHOLDER = r"\{(\w*)\}"
_PLACEHOLDERS = ("title", "ticket", "task")
_NOT_A_TICKET = f"write a ticket as up to {MAX_TICKET} ASCII characters with no space, such as PAY-12"


def _ticket(value: str) -> str:
    if not re.fullmatch(TICKET, value.strip()):
        raise ValueError(_NOT_A_TICKET)
    return value.strip()


def checked_ticket(given: str | None) -> str | None:
    """Return the ticket that was given for a whole run, if one was. Raises if it is malformed."""
    try:
        return None if given is None else _ticket(given)
    except ValueError as error:
        raise SordinoError(f"the ticket is not valid: {error}.") from None


def _message(value: str) -> str:
    text = value.replace("\r\n", "\n").strip()
    if len(text) > MAX_MESSAGE:
        raise ValueError(f"it is longer than {MAX_MESSAGE:,} characters. Shorten it")
    if re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", text):
        raise ValueError("it holds a control character. Remove that")
    if re.search(r"(?im)^Sordino-\w+ *:|^. -+ >8 -+$", text):
        raise ValueError("only Sordino writes `Sordino-` trailers, and a `>8` line would hide them. Remove that line")
    return text


def _subject(template: str) -> str:
    used = re.findall(_PLACEHOLDER, template)
    if "title" not in used or not set(used) <= set(_PLACEHOLDERS) or "{{" in template:
        raise ValueError('write a text with {title}, and if you like {ticket} and {task}, such as "{ticket}: {title}"')
    return template


Ticket = Annotated[str, AfterValidator(_ticket)]
Message = Annotated[Text, AfterValidator(_message)]


class Commits(Model):
    sign_off: bool = False
    author: Literal["sordino", "requester"] | None = None
    subject: Annotated[Line, AfterValidator(_subject)] = "{title}"
    check: Command | None = None
    timeout: Seconds = 300

    @model_validator(mode="after")
    def _sign_off_is_the_authors(self) -> Self:
        if self.sign_off and self.author == "sordino":
            raise ValueError(
                "a sign-off must be the author's, so `sign_off` needs `author: requester`. Remove `author`"
            )
        return self

    @property
    def is_set(self) -> bool:
        """Whether the config says anything about commits."""
        return bool(self.model_fields_set)

    @property
    def names_requester(self) -> bool:
        return self.sign_off or self.author == "requester"

    def subject_for(self, title: str, ticket: str | None, task: str) -> str:
        """Return the template filled in. A title that already has that form is left as it is."""
        values = {"title": title, "ticket": ticket or "", "task": task}

        def filled(template: str) -> str:
            return re.sub(_PLACEHOLDER, lambda found: values[found[1]], template)

        before, _, after = self.subject.partition("{title}")
        if title.startswith(filled(before)) and title.endswith(filled(after)):
            return title
        return filled(self.subject)


def message_gate_run(command: str) -> str:
    """Return the `run` that the log has for the gate that checks messages with this command."""
    return _MESSAGE_GATE_RUN + shlex.quote(command)


def message_command(run: str) -> str | None:
    """Return the command of a gate that checks messages, or None for any other gate."""
    try:
        words = shlex.split(run) if run.startswith(_MESSAGE_GATE_RUN) else []
    except ValueError:
        return None
    return words[2] if len(words) == 3 else None

"""Finds out whether an agent that changed nothing ended with a question."""

import re

from sordino.evidence.views.messages import of_reply
from sordino.gateway.connection import GatewayConnection
from sordino.log.colours import without_colours
from sordino.sandbox.launcher import Outcome

MAX_QUESTION = 2000
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|<think>.*?</think>|\w+://\S+", re.DOTALL)
# A question mark, its full-width form or its Arabic form, at the end of a sentence.
_QUESTION_MARK = re.compile(r"""[^\s?](?: ?\?+["')*_]*(?:\s|$)|[\uff1f\u061f])""")
_LIST_ITEM = re.compile(r"\s*(?:[-*\u2022]|\(?\w[.)])\s")


def ends_with_a_question(text: str) -> bool:
    """Return whether one of a text's last two paragraphs asks something. A list of choices is no paragraph."""
    paragraphs = [each for each in re.split(r"\n\s*\n", _NOT_PROSE.sub("code", text)) if each.strip()]
    prose = [at for at, each in enumerate(paragraphs) if not _LIST_ITEM.match(each)]
    ending = paragraphs[prose[-2] if len(prose) > 1 else 0 :]
    return any(_QUESTION_MARK.search(each) for each in ending)


def question_of(outcome: Outcome, connection: GatewayConnection) -> str | None:
    """Return the end of the model's last answer if it asks something. With no model, the last line of output counts."""
    if answer := connection.last_answer:
        text = of_reply(answer.route.name, bytes(answer.body))["text"]
    else:
        text = without_colours(outcome.output.last(MAX_QUESTION)).decode(errors="replace").strip().rpartition("\n")[2]
    text = text.strip()
    return text[-MAX_QUESTION:] if ends_with_a_question(text[-10 * MAX_QUESTION :]) else None

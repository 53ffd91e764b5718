"""The messages so far, and how they are shortened to fit the model's context."""

import json
from typing import Any, TypedDict

from .client import Message

SYSTEM = (
    "You are a careful programmer in a git repository, with no network. Change only what the task needs, and do not "
    "commit. Work by calling tools, and close with a short summary. If you cannot call tools, reply with only a "
    "file's path and a code block with the corrected file or function, or with one ```sh code block to run."
)
# A small model follows the last words that it reads, and otherwise explains at length.
_AFTER_FILES = "If you cannot call tools, reply with only the corrected code, and do not explain it."
DROPPED = "[This output was dropped to make room. Run the command again if you need it.]"
_NOTES_HEADING = "Some earlier steps were dropped to make room. Among them:"
_MAX_NOTES = 12
_NOTE_CHARACTERS = 100
_REQUEST_CHARACTERS = 400


class Step(TypedDict):
    messages: list[Message]  # A reply of the model's, and the messages that answer it.
    summary: str  # What was done, in one line.
    request: str  # The person's words, if they are what answers the reply.
    files: str  # The files that are shown with those words.


class Conversation:
    """The first request, and each step since. The first request and the latest one are never dropped."""

    def __init__(self) -> None:
        self.opening = ""
        self.instructions = ""  # What holds for every request of a chat. It is given anew at each start.
        self.is_a_chat = False  # A request may then be a question, which wants no code.
        self.steps: list[Step] = []
        self._files = ""  # Those shown with the opening.
        self._notes: list[str] = []  # What the dropped steps did.
        self._requests: list[str] = []  # What the person said in the dropped steps.

    def add_request(self, text: str, files: str) -> None:
        """Add the person's words, with the files that matter to them."""
        if not self.opening:
            self.opening, self._files = text, files
            return
        # Some chat templates accept a user's message only after one of the model's.
        is_closed = self.steps and len(self.steps[-1]["messages"]) == 1 and not self.steps[-1]["request"]
        reply = self.steps.pop()["messages"] if is_closed else [{"role": "assistant", "content": "(interrupted)"}]
        self.steps.append({"messages": reply, "summary": "", "request": text, "files": files})

    def add_step(self, messages: list[Message], summary: str = "") -> None:
        self.steps.append({"messages": messages, "summary": summary, "request": "", "files": ""})

    def drop_steps_since_request(self) -> None:
        while self.steps and not self.steps[-1]["request"]:
            self.steps.pop()

    def messages(self) -> list[Message]:
        notes = [f"- you did {note}" for note in self._notes] + [f"- the user said: {text}" for text in self._requests]
        dropped = "\n".join([_NOTES_HEADING, *notes]) if notes else ""
        reminder = _AFTER_FILES if self._files and not self.is_a_chat else ""
        system = {"role": "system", "content": f"{SYSTEM}\n\n{self.instructions}".strip()}
        messages = [system, _from_user(self._files, self.opening, dropped, reminder)]
        for step in self.steps:
            messages += step["messages"]
            if step["request"]:
                messages.append(_from_user(step["files"], step["request"]))
        return messages

    def size(self) -> int:
        return len(json.dumps(self.messages(), ensure_ascii=False))

    def make_room(self) -> bool:
        """Shorten the conversation by a quarter to a half, if that can be done, and return whether it got shorter.

        Old output goes first, then old steps, then the files that were shown. The latest output is cut last.
        """
        size = self.size()
        for step in self.steps[:-1]:
            if self.size() > size // 2:
                step["files"] = ""
                for answer in step["messages"][1:]:
                    answer["content"] = min(answer["content"], DROPPED, key=len)
        goal = size * 3 // 4
        while len(self.steps) > 1 and self.size() > goal:
            self._take_note(self.steps.pop(0))
        if self.size() > goal:
            self._files = ""
        if self.steps and self.size() > goal:
            self.steps[-1]["files"] = ""
            for answer in self.steps[-1]["messages"][1:]:
                status, _, output = answer["content"].partition("\n")
                if len(output) > 500:
                    answer["content"] = f"{status}\n[the start is not shown]\n{output[len(output) // 2 :]}"
        if self.size() >= size:
            self._notes, self._requests = [], self._requests[-1:]
        return self.size() < size

    def _take_note(self, step: Step) -> None:
        if step["summary"]:
            self._notes = [*self._notes, " ".join(step["summary"].split())[:_NOTE_CHARACTERS]][-_MAX_NOTES:]
        if step["request"]:
            earlier = [text[:_REQUEST_CHARACTERS] for text in self._requests[-_MAX_NOTES:]]
            self._requests = [*earlier, step["request"]]

    def as_json(self) -> dict[str, Any]:
        parts = {"opening": self.opening, "files": self._files, "steps": self.steps}
        return parts | {"notes": self._notes, "requests": self._requests}

    @classmethod
    def from_json(cls, saved: Any) -> "Conversation":
        """Return a saved conversation. Raises LookupError or TypeError if it is damaged."""
        conversation = cls()
        conversation.opening, conversation._files, conversation.steps = saved["opening"], saved["files"], saved["steps"]
        conversation._notes, conversation._requests = saved["notes"], saved["requests"]
        conversation.messages()
        return conversation


def _from_user(*parts: object) -> Message:
    texts = [str(part) for part in parts if part]
    return {"role": "user", "content": "\n\n".join([*(text.rstrip("\n") for text in texts[:-1]), *texts[-1:]])}

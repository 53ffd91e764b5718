"""A scripted model for chats. It acts on the latest request of the person's, in any agent's protocol."""

import json
import threading

from sordino.agents.adapter import Script, Turn
from sordino.agents.conformance import tools
from sordino.agents.conformance.endpoint import ScriptedEndpoint

# What it is told, the file that it then writes, that file's text, and its closing words.
STEPS = [
    ("Write the first file", "first", "alpha1", "The first file exists."),
    ("Write the word", "word", "bad22", "The word is written."),
    ("Your last attempt failed", "word", "good", "The word is corrected."),
]
STALL = "Think for ever"


class ChatModel(ScriptedEndpoint):
    def __init__(self):
        super().__init__(Script())
        self.stalls, self.may_go_on = threading.Event(), threading.Event()

    def answer(self, route, request):
        if STALL in json.dumps(request):  # It never answers in time, so that the person can interrupt.
            self.stalls.set()
            self.may_go_on.wait(120)
        return super().answer(route, request)

    def _turn(self, request):
        text = json.dumps(request.get("messages") or request["input"])
        asked, path, content, closing = max(STEPS, key=lambda step: text.rfind(step[0]))
        if asked not in text:
            return Turn(text="Nothing to do.")
        if "*file listing*" in text:  # Aider has no tools.
            return Turn(text=f"{closing}\n\n{path}\n```\n{content}\n```\n")
        command = f"echo {content} | tee {path}; echo $MARK"
        call = tools.shell_call(request, command)
        if call is None:
            return Turn(text="A side call.")
        return Turn(text=closing) if f"echo {content} " in text[text.rfind(asked) :] else call

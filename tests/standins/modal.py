"""A scripted stand-in for Modal's SDK. mypy holds our calls against the real one."""

from functools import partial
from io import BytesIO
from types import SimpleNamespace

import box

App = SimpleNamespace(lookup=lambda name, create_if_missing: name)
Image = SimpleNamespace(from_registry=str)


class Sandbox:
    @classmethod
    def create(cls, app, image, timeout, block_network, memory):
        assert block_network is True
        return cls()

    def exec(self, *command, text):
        self.process = box.start(*command)
        stdin = SimpleNamespace(write=partial(box.feed, self.process), drain=lambda: None)
        return SimpleNamespace(stdin=stdin, stdout=box.pieces(self.process), stderr=BytesIO())

    def terminate(self):
        self.process.kill()
        self.process.wait()

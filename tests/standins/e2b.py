"""A scripted stand-in for E2B's SDK. mypy holds our calls against the real one."""

import box


class Sandbox:
    @classmethod
    def create(cls, template, timeout, allow_internet_access):
        assert allow_internet_access is False
        if template == "absent":
            raise NotFound(f"no template {template}")
        return cls()

    @property
    def commands(self):
        return self

    def run(self, command, background, user, stdin, timeout, retain_output):
        self.process = box.start("sh", "-c", command)
        return self

    def __iter__(self):
        return ((piece.decode(), None, None) for piece in box.pieces(self.process))

    def send_stdin(self, data):
        box.feed(self.process, data)

    def kill(self):
        self.process.kill()
        self.process.wait()


class NotFound(Exception):
    pass

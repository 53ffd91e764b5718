"""Real evidence for the verifier's tests: three runs, of which the middle one has a bit of everything."""

import shutil
from pathlib import Path

from harness import SHELL, Site, task
from scripted import Scripted
from sordino_verify.core.notes import VerifierKey
from sordino_verify.trust import Trust
from sordino_verify.verify import verify


class Sample:
    def __init__(self, folder):
        self.site = site = Site(folder)
        with Scripted() as endpoint:
            endpoint.script = lambda x: x.say(
                "```sh\nmkdir src; echo 1 > src/a\n```" if len(x.body["messages"]) == 2 else "Done."
            )
            agents, price = {"shell": SHELL, "coder": {"adapter": "builtin"}}, {"input": 2, "output": 3}
            site.configure(agents=agents, endpoints=endpoint.config(price=price), gates={"tests": "test ! -e bad"})
            site.run(task("before", "echo 1 > before # FIRST-RUN"))
            tasks = [
                task("a", "SECRET-PROMPT", agent="coder", owns=["src/**"], done_when=[{"run": "test -s src/a"}]),
                task("b", "echo 2 > src/b; rm before", needs=["a"]),
                task("bad", "touch bad", needs=["b"], attempts=2),
                task("never", "true", needs=["bad"]),
            ]
            self.run = site.run(*tasks).json["run"]
            site.run(task("after", "echo LAST-RUN > after"))
            endpoint.shutdown()
        self.key, self.whole, self.pack = site.key, folder / "whole.zip", folder / "run.zip"
        assert site.sordino("export", "-o", self.whole).code == 0
        assert site.sordino("export", self.run, "-o", self.pack).code == 0

    def state_copy(self, folder):
        return shutil.copytree(self.site.state, folder / "state")

    def verify(self, path, pinned=True, hmac=False):
        keys = [VerifierKey.parse(self.key)] if pinned else []
        hmac_keys = [bytes.fromhex((self.site.state / "keys/hmac.key").read_text())] if hmac else []
        return verify(Path(path), Trust(keys, hmac_keys))

"""A real Gitea on loopback, with a few accounts and their tokens."""

import os
import subprocess
from contextlib import contextmanager

from parts.forges import gitea_program
from parts.llama import HOST, free_port, serving
from served import Server

_SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = http://{host}:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[cron.update_checker]
ENABLED = false
"""


class Gitea(Server):
    def __init__(self, url, tokens):
        super().__init__(url)
        self.tokens = tokens

    def api(self, who, method, path, body=None):
        reply = self.ask(method, f"/api/v1{path}", self.tokens[who], body)
        assert reply.status < 300, reply
        return reply.json if reply.body else None


@contextmanager
def gitea(folder, *accounts):
    folder.mkdir()
    port, env = free_port(), {"HOME": str(folder), "PATH": "/usr/local/bin:/usr/bin:/bin"}
    (folder / "app.ini").write_text(_SETTINGS.format(folder=folder, host=HOST, port=port))
    program = [gitea_program(), "--work-path", folder, "--config", folder / "app.ini"]

    def enrol(name):
        who = ["--username", name, "--email", f"{name}@sordino.invalid", "--password", os.urandom(12).hex()]
        command = [*program, "admin", "user", "create", *who, "--must-change-password=false", "--access-token"]
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout

    with serving([*program, "web"], port, folder / "gitea.log", "/api/healthz", env) as url:
        lines = {name: enrol(name).split("\n") for name in accounts}
        yield Gitea(url, {name: next(x for x in said if "token" in x).split()[-1] for name, said in lines.items()})

"""One of each thing that a plugin can offer. List `example` under `plugins` in the site's profile to load it."""

import os
import subprocess
import time
from pathlib import Path

from sordino.plugin import Backend, Outcome, SordinoError, hookimpl


@hookimpl
def sordino_adapters():
    return {"scribe": Path(__file__).with_name("scribe.yaml")}


@hookimpl
def sordino_gates():
    def largest_file(kib):
        return f"! find . -path ./.git -prune -o -type f -size +{int(kib)}k -print | grep ."

    return {"largest-file": largest_file}


@hookimpl
def sordino_routers():
    def least_tried(inputs):
        return [arm["agent"] for arm in sorted(inputs["arms"], key=lambda arm: arm["wins"] + arm["losses"])]

    return {"least-tried": least_tried}


@hookimpl
def sordino_listeners():
    def note_landing(record):
        if record["type"] == "landed":
            with (Path.home() / "landed.txt").open("a") as file:
                print(record["run"], record["task"], file=file)

    return {"landings": note_landing}


class Plain:
    """The least that a backend can be. It isolates nothing, gives a job no files, and has no door to a model."""

    def __init__(self, choice, view, limits, scratch):
        self._env = view.environment()

    def describe(self):
        return {"backend": "plain", "limits": "none"}

    def run(self, job):
        began, outcome = time.monotonic(), Outcome()
        command = ["timeout", "--signal=KILL", str(job.timeout), *job.argv]
        done = subprocess.run(command, cwd=job.workspace, env=self._env | job.env, input=b"", capture_output=True)
        outcome.output.add(done.stdout + done.stderr)
        outcome.exit, outcome.ms = done.returncode % 256, round(1000 * (time.monotonic() - began))
        return outcome


@hookimpl
def sordino_sandboxes():
    return {"plain": Backend(Plain, isolates=False)}


class Flat:
    """A sink for a share that has no folders."""

    def __init__(self, entry):
        self._folder = Path(entry.settings.path)

    def _path(self, name):
        return self._folder / name.replace("/", "+")

    def create(self, name, data):
        draft = self._folder / f".{os.urandom(8).hex()}"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_SYNC, 0o600), "wb") as file:
            file.write(data)
        try:
            os.link(draft, self._path(name))
        except FileExistsError:
            return False
        finally:
            draft.unlink()
        return True

    def read(self, name):
        return self._path(name).read_bytes() if self._path(name).exists() else None

    def names(self, folder):
        start = self._path(folder.rstrip("/") + "/").name if folder else ""
        found = (name.removeprefix(start) for name in os.listdir(self._folder) if name.startswith(start))
        return sorted({name.partition("+")[0] for name in found if not name.startswith(".")})

    def lock(self, name, until):
        raise SordinoError("a flat folder cannot lock a file. Remove the setting that asks for it.")

    def remove(self, name):
        self._path(name).unlink(missing_ok=True)

    def close(self):
        """It holds nothing open."""


@hookimpl
def sordino_sinks():
    return {"flat": Flat}

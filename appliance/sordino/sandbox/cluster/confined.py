"""Starts a part of Dask where it has the network, and nothing of this machine but Python and one identity."""

import json
import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from sordino._verify.records import Record
from sordino._verify.text import printable
from sordino.errors import SordinoError, needing_extra
from sordino.home import nameless_file
from sordino.sandbox import seccomp
from sordino.sandbox.mounts import INSIDE, UID, MountPlan
from sordino.sandbox.programs import PYTHON, provide

from .identity import Identity

_ISOLATION = ("--unshare-all", "--share-net", "--unshare-user", "--uid", str(UID), "--cap-drop", "ALL")
_OWN = ("--new-session", "--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--chdir", "/tmp")


def start(
    role: str, url: str, identity: Identity, home: Path, scratch: Path
) -> tuple["subprocess.Popen[bytes]", Record]:
    """Returns the process and its first line. It dies with the thread that calls this."""
    with needing_extra("cluster"):
        if not ((spec := find_spec("distributed")) and spec.origin):
            raise ModuleNotFoundError(name="distributed")
    if (program := shutil.which("bwrap")) is None:
        raise SordinoError(f"Dask's {role} runs only inside bubblewrap, which is not installed. Install it.")
    view, packages = MountPlan(scratch / "none", home, lambda _: False), Path(spec.origin).parent.parent
    provide(view, PYTHON)
    view.mount(packages)
    (scratch := scratch / "dask").mkdir()
    own, script = f"{INSIDE}/identity.pem", f"{INSIDE}/dask_parts.py"
    files = {own: Path(identity.file), script: Path(__file__).with_name("dask_parts.py")}
    passed, rules = (
        {to: nameless_file(path.read_bytes()) for to, path in files.items()},
        nameless_file(seccomp.program()),
    )
    options = [*_ISOLATION, *_OWN, *view.arguments(scratch), "--seccomp", str(rules)]
    options += [word for to, descriptor in passed.items() for word in ("--file", str(descriptor), to)]
    process = subprocess.Popen(
        [program, *options, PYTHON, "-S", "-W", "ignore", script, role, url, own],
        env={"PYTHONPATH": str(packages), "HOME": "/tmp"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=[rules, *passed.values()],
        start_new_session=True,
    )
    for descriptor in (rules, *passed.values()):
        os.close(descriptor)
    if "fault" in (first := heard(process)):
        process.kill()
        remedy = "Check the address."
        raise SordinoError(f"Dask's {role} cannot start at {url}: {printable(str(first['fault']))}. {remedy}")
    return process, first


def heard(process: "subprocess.Popen[bytes]") -> Record:
    assert process.stdout
    try:
        return dict(json.loads(process.stdout.readline(1 << 20)))
    except (ValueError, TypeError, RecursionError):
        return {"fault": "it ended, or said something that is no JSON"}

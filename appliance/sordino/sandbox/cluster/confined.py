"""Starts Dask's scheduler or client in a sandbox that has the network, Python and one identity file, and no more."""

import json
import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from sordino._verify.core.lines import JsonObject
from sordino._verify.text import printable
from sordino.errors import SordinoError, needing_extra
from sordino.home import nameless_file
from sordino.sandbox import seccomp
from sordino.sandbox.mounts import INSIDE, UID, MountPlan
from sordino.sandbox.programs import PYTHON, mount_program

from .identity import Identity

_ISOLATION = ("--unshare-all", "--share-net", "--unshare-user", "--uid", str(UID), "--cap-drop", "ALL")
_BASE_OPTIONS = (
    "--new-session",
    "--die-with-parent",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
    "--tmpfs",
    "/tmp",
    "--chdir",
    "/tmp",
)


def start(
    role: str, url: str, identity: Identity, home: Path, scratch: Path
) -> tuple["subprocess.Popen[bytes]", JsonObject]:
    """Return the process and its first message. The process dies with the thread that calls this."""
    with needing_extra("cluster"):
        spec = find_spec("distributed")
        if not (spec and spec.origin):
            raise ModuleNotFoundError(name="distributed")
    if (program := shutil.which("bwrap")) is None:
        raise SordinoError(f"Dask's {role} runs only inside bubblewrap, which is not installed. Install it.")
    packages = Path(spec.origin).parent.parent
    mount_plan = MountPlan(scratch / "none", home, lambda _: False)
    mount_program(mount_plan, PYTHON)
    mount_plan.mount(packages)
    folder = scratch / "dask"
    folder.mkdir()
    identity_path = f"{INSIDE}/identity.pem"
    script = f"{INSIDE}/dask_parts.py"
    files = {identity_path: Path(identity.file), script: Path(__file__).with_name("dask_parts.py")}
    descriptors = [nameless_file(seccomp.program())]
    options = [*_ISOLATION, *_BASE_OPTIONS, *mount_plan.arguments(folder), "--seccomp", str(descriptors[0])]
    for target, source in files.items():
        descriptors.append(nameless_file(source.read_bytes()))
        options += ["--file", str(descriptors[-1]), target]
    process = subprocess.Popen(
        [program, *options, PYTHON, "-S", "-W", "ignore", script, role, url, identity_path],
        env={"PYTHONPATH": str(packages), "HOME": "/tmp"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=descriptors,
        start_new_session=True,
    )
    for descriptor in descriptors:
        os.close(descriptor)
    first = read_message(process)
    if "fault" in first:
        process.kill()
        remedy = "Check the address."
        raise SordinoError(f"Dask's {role} cannot start at {url}: {printable(str(first['fault']))}. {remedy}")
    return process, first


def read_message(process: "subprocess.Popen[bytes]") -> JsonObject:
    """Return the next line of JSON that the process prints. A failure is returned under the key `fault`."""
    assert process.stdout
    try:
        return dict(json.loads(process.stdout.readline(1 << 20)))
    except (ValueError, TypeError, RecursionError):
        return {"fault": "it exited, or printed something that is not JSON"}

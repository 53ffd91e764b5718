"""Tests that isolation works here, with the same flags that a run uses. If it does not, says how to enable it."""

import os
import select
import shutil
import socket
from pathlib import Path
from typing import Literal

from sordino._verify.text import printable
from sordino.errors import SordinoError

from .backends.registry import backends
from .launcher import START_SECONDS, Job, Launcher
from .programs import PYTHON

_IMAGE_REMEDY = (
    "Check that the image starts by hand, and has /bin/sh and python3, 3.9 or later, with ctypes. "
    "If the runtime is at fault, name another as `sandbox.runtime` in the site's profile."
)
_CANARY = """import _socket as s, sys
targets = {s.AF_INET: ("127.0.0.1", int(sys.argv[1])), s.AF_UNIX: "\\0" + sys.argv[2]}
print(*("blocked" if s.socket(family).connect_ex(target) else "reached" for family, target in targets.items()))
"""


def _sysctl(name: str) -> str | None:
    path = Path("/proc/sys", name)
    return path.read_text().strip() if os.access(path, os.R_OK) else None


def _remedy() -> str:
    if _sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1":
        return (
            "AppArmor restricts user namespaces here, as on Ubuntu 24.04. Allow them for bubblewrap alone:\n"
            "  echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' "
            "| sudo tee /etc/apparmor.d/bwrap\n  sudo apparmor_parser -r /etc/apparmor.d/bwrap"
        )
    if _sysctl("user/max_user_namespaces") == "0":
        return "User namespaces are turned off. Run: sudo sysctl user.max_user_namespaces=15000"
    if _sysctl("kernel/unprivileged_userns_clone") == "0":
        return "User namespaces are for root only. Run: sudo sysctl kernel.unprivileged_userns_clone=1"
    if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        return (
            "This is a container. Start it with `--security-opt seccomp=unconfined --security-opt "
            "apparmor=unconfined --security-opt systempaths=unconfined`, or run Sordino on the host."
        )
    return "Sordino needs unprivileged user, mount, PID and network namespaces, and a fresh /proc. Allow those."


def require_isolation(launcher: Launcher, scratch: Path) -> Literal["blocked"] | None:
    """Check that a test program in a sandbox cannot reach two listeners on the host, and raise if it can.

    Returns "blocked" for the log, or None if the backend does not claim to isolate.
    """
    backend = launcher.describe()["backend"]
    if not backends()[backend].isolates:
        return None
    workspace = scratch / "probe"
    name = f"sordino-canary-{os.urandom(8).hex()}"
    workspace.mkdir()
    with socket.socket() as tcp, socket.socket(socket.AF_UNIX) as unix:
        try:
            tcp.bind(("127.0.0.1", 0))
            unix.bind(f"\0{name}")
            for listener in (tcp, unix):
                listener.listen()
                listener.settimeout(5)
                # The listeners must work, or a blocked connection proves nothing.
                with socket.socket(listener.family) as control:
                    control.settimeout(5)
                    control.connect(listener.getsockname())
                    listener.accept()[0].close()
        except OSError as error:
            remedy = "Allow 127.0.0.1 in the firewall, or run: ip link set lo up"
            raise SordinoError(f"the isolation test cannot use the host's loopback: {error}. {remedy}") from None
        argv = [PYTHON, "-I", "-S", "-c", _CANARY, str(tcp.getsockname()[1]), name]
        outcome = launcher.run(Job(argv, workspace, START_SECONDS, door=socket.socket.close))
        reached = select.select([tcp, unix], [], [], 0)[0]
    output = "\n".join(map(printable, bytes(outcome.output).decode(errors="replace").strip().split("\n")))
    if reached:
        remedy = f"Check that {shutil.which('bwrap' if backend == 'bubblewrap' else backend)} is the real {backend}."
        raise SordinoError(f"a test program in the sandbox reached the host's network, so nothing was run. {remedy}")
    if outcome.exit != 0 or not output.endswith("blocked blocked"):
        remedy = _remedy() if backend == "bubblewrap" else _IMAGE_REMEDY
        raise SordinoError(f"isolation does not work here, so nothing was run: {output}\n{remedy}")
    return "blocked"

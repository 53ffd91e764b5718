"""Runs sordino-verify from this kit, with no network and nothing installed.

    python verify.py PACK.zip --key key.txt

The arguments and the exit status are the verifier's. A fault of the kit itself exits with 2.
"""

import hashlib
import io
import json
import platform
import signal
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

# The whole file keeps to the syntax of Python 3.6, so that an old Python can reach this message.
if sys.version_info < (3, 11):  # noqa: UP036
    print(f"verify.py: this is Python {platform.python_version()}. Use Python 3.11 or later.", file=sys.stderr)
    sys.exit(2)

KIT = Path(__file__).resolve().parent
UNPACK_AGAIN = "Unpack the whole kit again, or get a new copy."
# An ImportError must not end in Python's own status 1, which would say that the evidence failed.
CHILD_PROGRAM = """
import sys
sys.path.insert(0, sys.argv.pop(1))
try:
    from sordino_verify.cli import main
    sys.exit(main())
except ImportError as error:
    print(
        f"verify.py: cannot load the verifier: {error}. If programs may not run from the temporary folder, set TMPDIR "
        "to a folder where they may. The kit needs Linux with glibc 2.28, macOS 11 or Windows 10, or later.",
        file=sys.stderr,
    )
    sys.exit(2)
except KeyboardInterrupt:
    sys.exit(130)
"""


class KitError(Exception):
    """The kit cannot run. The message gives the cause, and then what to do."""


def this_target() -> str:
    """Return this Python's target, such as `linux-x86_64-cp312`.

    It describes the interpreter, which may be emulated, and not the processor.
    """
    system, _, machine = sysconfig.get_platform().partition("-")
    if system == "macosx":
        system = "macos"
        machine = platform.machine()  # One build of Python can serve both processors.
    elif system == "win":
        system = "windows"
        machine = machine.replace("amd64", "x86_64")
    if sys.maxsize < 1 << 32:
        system = sys.platform
        machine = "32bit"
    python = "cp" if sys.implementation.name == "cpython" else sys.implementation.name
    free_threaded = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    return f"{system}-{machine}-{python}{sys.version_info[0]}{sys.version_info[1]}{free_threaded}"


def read(name: str) -> bytes:
    """Return the bytes of one of the kit's files."""
    try:
        return (KIT / name).read_bytes()
    except OSError as error:
        raise KitError(f"cannot read {KIT / name}: {error.strerror}. {UNPACK_AGAIN}") from None


def read_checked(name: str) -> bytes:
    """Return the bytes of one of the kit's files, after checking them against SHA256SUMS.

    The caller uses these same bytes, so the file cannot change between the check and its use.
    """
    data = read(name)
    if f"{hashlib.sha256(data).hexdigest()}  {name}".encode() not in read("SHA256SUMS").splitlines():
        raise KitError(f"{name} does not have the digest that SHA256SUMS lists. {UNPACK_AGAIN}")
    return data


def wheels_for(target: str) -> list[bytes]:
    """Return the checked bytes of each wheel that a target needs."""
    table = json.loads(read_checked("targets.json"))
    if target not in table["wheels"]:
        reason = table["left_out"].get(target, "it was not built for that")
        offered = ", ".join(table["wheels"])
        raise KitError(f"this kit cannot run on {target}: {reason}. Use a machine and a Python among these: {offered}.")
    return [read_checked(f"wheels/{name}") for name in table["wheels"][target]]


def run_verifier(folder: str) -> int:
    """Run the verifier that is unpacked in `folder`, and return its exit status.

    It runs in a child process, because Windows cannot delete a DLL until the process that loaded it has ended.
    """
    # -I and -S keep the current folder, PYTHONPATH and all installed packages out of the verifier.
    options = ["-I", "-S", "-B", "-X", f"utf8={sys.flags.utf8_mode}"]
    child = subprocess.Popen([sys.executable, *options, "-c", CHILD_PROGRAM, folder, *sys.argv[1:]])
    try:
        status = child.wait()
    finally:
        child.kill()
        child.wait()
    if not 0 <= status <= 255:  # A signal, or a crash on Windows.
        raise KitError(f"the verifier was stopped with status {status}, before any verdict. Run it again.")
    return status


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        wheels = wheels_for(this_target())
        # A virus scanner may still hold a file at the end. That must not replace the verdict.
        with tempfile.TemporaryDirectory(prefix="sordino-verify-", ignore_cleanup_errors=True) as folder:
            for wheel in wheels:
                zipfile.ZipFile(io.BytesIO(wheel)).extractall(folder)
            status = run_verifier(folder)
        if Path(folder).exists():
            print(f"verify.py: could not remove {folder}. It holds no evidence; delete it later.", file=sys.stderr)
        return status
    except KitError as error:
        print(f"verify.py: {error}", file=sys.stderr)
    except OSError as error:
        print(f"verify.py: cannot unpack and start: {error}. Set TMPDIR to a folder of yours.", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 2


if __name__ == "__main__":
    sys.exit(main())

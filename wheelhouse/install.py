"""The second half of install.sh, which runs it from a private folder beside the manifest that it has verified.

A release is built under a temporary name, and then one link is replaced. It can use only the standard library.
"""

import fcntl
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

VERIFIED = Path(__file__).parent
COMMANDS = {"runner": "sordino", "verifier": "sordino-verify"}
PYTHON = os.path.realpath(sys.executable)
# What every run or verification loads gets bytecode. The rest is compiled on use, which keeps the install small.
PRECOMPILED = {
    "runner": "sordino.cli.commands.run, sordino.cli.board, sordino.gateway.server",
    "verifier": "sordino_verify.cli",
}
# Importing all but the scripts proves that it loads here.
LOAD_ALL = """
import importlib.util, pkgutil, sys
for module in pkgutil.walk_packages(importlib.import_module(sys.argv[1]).__path__, sys.argv[1] + "."):
    source = importlib.util.find_spec(module.name).loader.get_source(module.name)
    if module.name.endswith("__main__") or '__name__ == "__main__"' in source:
        continue
    try:
        importlib.import_module(module.name)
    except Exception as fault:  # The build includes every package, except those of extras not chosen.
        error = fault.__context__ if type(fault).__name__ == "SordinoError" else fault
        if not isinstance(error, ModuleNotFoundError):
            raise
        if "." in error.name or error.name.startswith("_") or error.name in sys.stdlib_module_names:
            raise
"""
Facts = dict[str, Any]


class Refusal(Exception):
    """The install cannot go on. The message gives the cause, then the remedy."""

    status = 2


class BundleChanged(Refusal):
    status = 1


def facts_of(folder: Path) -> Facts:
    try:
        return dict(json.loads((folder / "bundle.json").read_bytes()))
    except (OSError, ValueError) as error:
        raise Refusal(f"cannot read the version of {folder}: {error}. To replace it, pass --allow-downgrade.") from None


def title(facts: Facts) -> str:
    commit = f"commit {facts['commit'][:12]}, " if facts["commit"] else ""
    return f"{facts['version']} ({commit}built {datetime.fromtimestamp(facts['built'], UTC):%Y-%m-%d %H:%M:%S} UTC)"


def numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:3]]


def is_older(new: Facts, old: Facts) -> bool:
    times = ("committed", "built") if new["commit"] and old["commit"] else ("built",)
    ours, theirs = ([*numbers(facts["version"]), *(facts[name] for name in times)] for facts in (new, old))
    return ours < theirs


def check_platform(facts: Facts) -> None:
    library, version = platform.libc_ver()
    arch = platform.machine() if sys.maxsize > 2**32 else f"32-bit {platform.machine()}"
    python = platform.python_implementation()
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        python = f"free-threaded {python}"
    fits = (sys.platform, arch, python, library) == ("linux", facts["arch"], "CPython", "glibc")
    if not fits or numbers(version) < numbers(facts["glibc"]):
        raise Refusal(
            f"wrong platform: this bundle is for CPython on {facts['arch']} Linux with glibc {facts['glibc']} or "
            f"later, and this is {python} on {arch} {platform.system()} with {library or 'no glibc'} {version}".rstrip()
            + ". Build it again with --arch and --glibc for this machine."
        )


def copy_verified(bundle: Path, draft: Path, executables: list[str]) -> None:
    """Copy the bundle, hashing the same bytes that are written, so that a concurrent change is noticed."""
    for line in (VERIFIED / "SHA256SUMS").read_bytes().splitlines():
        name = line[66:].decode()
        digest = hashlib.sha256()
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        if (bundle / name).is_file():
            with (bundle / name).open("rb") as source, (draft / name).open("xb") as target:
                while block := source.read(1 << 20):
                    digest.update(block)
                    target.write(block)
        if digest.hexdigest().encode() != line[:64] or not (draft / name).exists():
            raise BundleChanged(
                f"{name} changed after it was checked. Copy the bundle to a folder that only you can write."
            )
        (draft / name).chmod(0o755 if name in executables else 0o644)
    for name in ("SHA256SUMS", "SHA256SUMS.sig", "signers"):
        shutil.copyfile(VERIFIED / name, draft / name)


def run(purpose: str, *command: str | Path) -> None:
    # Even with --isolated, pip reads the machine's configuration, unless it is told this.
    environment = {**os.environ, "PIP_CONFIG_FILE": os.devnull}
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        raise Refusal(f"cannot {purpose}:\n{(done.stdout + done.stderr).decode(errors='replace').rstrip()}")


def make_environment(draft: Path, name: str, signed: dict[str, str]) -> None:
    """Create a virtual environment by hand, following PEP 405. It can be renamed afterwards."""
    folder = draft / name
    python = folder / "bin/python"
    python.parent.mkdir(parents=True)
    python.symlink_to(PYTHON)
    (folder / "lib").mkdir()
    (folder / "lib64").symlink_to("lib")
    (folder / "pyvenv.cfg").write_text(f"home = {os.path.dirname(PYTHON)}\ninclude-system-site-packages = false\n")
    (pip,) = draft.glob("wheels/pip-*.whl")
    options = ["--isolated", "--disable-pip-version-check", "--no-cache-dir", "install", "--quiet", "--no-compile"]
    options += ["--no-index", "--no-deps", "--require-hashes", "--only-binary=:all:"]
    options += [f"--find-links={pip.parent.as_uri()}"]
    run(f"install the {name}", python, "-I", "-X", "utf8", pip / "pip", *options, "-r", draft / f"{name}.txt")
    # pip's scripts and records are not signed, and name the draft.
    for path in list(folder.rglob("*")):
        if (
            path.is_file()
            and path not in (python, folder / "pyvenv.cfg")
            and str(path.relative_to(draft)) not in signed
        ):
            path.unlink()
    shutil.copy(draft / "launch.sh", folder / "bin" / COMMANDS[name])


def share_files(draft: Path, signed: dict[str, str]) -> None:
    """Hard-link the files that both environments have, if the file system allows it."""
    for name, digest in signed.items():
        twin = "runner/" + name.removeprefix("verifier/")
        if name.startswith("verifier/") and signed.get(twin) == digest:
            try:
                os.link(draft / twin, draft / "link")
            except PermissionError:  # What link(2) answers on a file system that has none. The copy stays.
                return
            os.replace(draft / "link", draft / name)


def warm_up(draft: Path, name: str) -> None:
    command = draft / name / "bin" / COMMANDS[name]
    python = command.with_name("python")
    purpose = f"load the {name} with {PYTHON}"
    run(purpose, python, "-Ic", f"import {PRECOMPILED[name]}")
    run(purpose, python, "-IBc", LOAD_ALL, command.name.replace("-", "_"))
    run(f"start {command.name}", command, "--help")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def switch(prefix: Path, release: Path) -> None:
    link = prefix / "releases/.next"
    link.unlink(missing_ok=True)
    link.symlink_to(f"releases/{release.name}")
    link.replace(prefix / "current")
    sync(prefix)


@contextmanager
def locked(prefix: Path) -> Iterator[None]:
    descriptor = os.open(prefix / "releases", os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Refusal(f"another install.sh is running in {prefix}. Wait for it to end.") from None
    yield
    os.close(descriptor)


def links(prefix: Path) -> dict[Path, str]:
    """Return the commands' links with their targets. Raises if something else already has one of those names."""
    wanted = {prefix / "bin" / name: f"../current/{folder}/bin/{name}" for folder, name in COMMANDS.items()}
    for path, target in {**wanted, prefix / "current": "releases/"}.items():
        if os.path.lexists(path) and not (path.is_symlink() and os.readlink(path).startswith(target)):
            raise Refusal(f"{path} exists, and install.sh did not make it. Move it, or choose another --prefix.")
    return wanted


def build_release(draft: Path, bundle: Path, facts: Facts) -> None:
    copy_verified(bundle, draft, facts["executables"])
    signed = json.loads((draft / "inventory.json").read_bytes())
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: make_environment(draft, name, signed), COMMANDS))
        share_files(draft, signed)  # First, since bytecode holds the date of its source.
        list(pool.map(lambda name: warm_up(draft, name), COMMANDS))
    shutil.rmtree(draft / "wheels")
    for path in (*draft.rglob("*"), draft):
        if not path.is_symlink():
            sync(path)


def install(prefix: Path, bundle: Path, allow_downgrade: bool) -> str:
    facts = facts_of(VERIFIED)
    current = prefix / "current"
    releases = prefix / "releases"
    check_platform(facts)
    if prefix.is_relative_to(bundle):
        raise Refusal(f"{prefix} is inside the bundle, which must stay as it was signed. Choose another --prefix.")
    commands = links(prefix)
    manifest = (VERIFIED / "SHA256SUMS").read_bytes()
    releases.mkdir(parents=True, exist_ok=True)
    with locked(prefix):
        if current.exists() and not allow_downgrade:
            installed = facts_of(current)
            if is_older(facts, installed):
                problem = f"{title(facts)} is older than the installed {title(installed)}"
                raise Refusal(f"{problem}. To go on, pass --allow-downgrade.")
        # Installing the same bundle again is a repair, and must not become what a rollback returns to.
        repair = (current / "SHA256SUMS").is_file() and (current / "SHA256SUMS").read_bytes() == manifest
        previous = current / "previous" if repair else current
        prefixes = [path.name.split("-")[0] for path in releases.iterdir()]
        counts = [int(number) for number in prefixes if number.isdecimal()]
        release = releases / f"{max(counts, default=0) + 1}-{facts['version']}"
        draft = releases / ".draft"
        if draft.exists():
            shutil.rmtree(draft)
        draft.mkdir()
        try:
            if previous.exists():
                (draft / "previous").symlink_to(f"../{previous.resolve().name}")
            build_release(draft, bundle, facts)
            draft.rename(release)
        except BaseException:
            shutil.rmtree(draft)
            raise
        sync(releases)
        (prefix / "bin").mkdir(exist_ok=True)
        for path, target in commands.items():
            if not path.is_symlink():
                path.symlink_to(target)
        sync(prefix / "bin")
        switch(prefix, release)
    digest = hashlib.sha256(manifest).hexdigest()
    return f"Installed Sordino {title(facts)}.\nManifest: {digest}\nCommands: {', '.join(map(str, commands))}"


def rollback(prefix: Path) -> str:
    with locked(prefix):
        previous = prefix / "current/previous"
        facts = facts_of(previous)
        run("start the earlier release, so nothing was changed", previous / "runner/bin/sordino", "--version")
        switch(prefix, previous.resolve())
    return f"Rolled back to Sordino {title(facts)}."


def main(action: str, prefix: str, bundle: str = "", allow_downgrade: str = "") -> int:
    os.umask(0o022)  # One account installs, and others run it. The prefix's own mode can still shut them out.
    try:
        place = Path(prefix).resolve()
        print(install(place, Path(bundle), bool(allow_downgrade)) if action == "install" else rollback(place))
    except Refusal as error:
        print(f"install.sh: {error}", file=sys.stderr)
        return error.status
    except OSError as error:
        print(
            f"install.sh: {error}. Choose a --prefix where you may write and run programs, with enough free space.",
            file=sys.stderr,
        )
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

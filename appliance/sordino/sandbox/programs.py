"""Finds what a program needs in order to start inside a sandbox: its installation and its interpreter's."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from .mounts import SYSTEM, MountPlan, host_path, within

# The interpreter behind the runner's virtual environment. Inside a sandbox, it opens the gateway's port and runs the
# built-in agent. It is never the environment's own copy of that, since a sandbox may get another folder in its place.
_BASE_PYTHON = getattr(sys, "_base_executable", "")
PYTHON = os.path.realpath(_BASE_PYTHON if os.path.isfile(_BASE_PYTHON) else sys.executable)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta", "shims", "pkg/tool", "lib/jvm.cfg", "bin/m2.conf")
_KEYWORDS = {"if", "then", "else", "elif", "while", "until", "do", "!", "{", "env", "exec", "time", "command"}
_KEYWORDS |= {"timeout", "nice", "nohup", "xargs", "stdbuf"}  # These run the next word that is not an option or number.


def programs_in(script: str) -> list[str]:
    """Return the words that a shell would run as commands, as far as can be told without running the script."""
    lexer = shlex.shlex(script.replace("\\\n", " "), posix=True, punctuation_chars="();|&\n")
    lexer.whitespace = " \t"
    lexer.whitespace_split = True
    lexer.commenters = ""
    found: list[str] = []
    at_start = True
    try:
        for word in lexer:
            if word and not word.strip("();|&\n"):
                at_start = True
            elif at_start and word not in _KEYWORDS and not re.match(r"\w+=|-|[\d.]+[smhd]?$(?<!\.)", word):
                found.append(word)
                at_start = False
            elif found[-1:] in (["."], ["source"]) and word.endswith("/bin/activate"):
                found.append(word.removesuffix("activate") + "python")
    except ValueError:
        return found  # An unclosed quote. The shell says so, in the gate's output.
    return found


def programs_from(folder: str | None, script: str) -> list[str]:
    """Return the programs of a script that runs in a folder of the repository, with paths from the root."""
    words = programs_in(script)
    if folder in (None, "."):
        return words
    return [f"./{folder}/{word}" if "/" in word and word[0] not in "/~$" else word for word in words]


def environment_of(program: Path) -> Path | None:
    """Return the self-contained folder that holds a program, such as a virtual environment or a toolchain."""
    for parent in reversed(program.parents):
        if parent.name == "node_modules":
            return parent
    if (program.parent / "host/fxr").is_dir():  # .NET keeps its program at the top of its folder.
        conda = program.parent.parent.parent
        return conda if (conda / "conda-meta").is_dir() else program.parent
    prefix = program.parent.parent
    marked = program.parent.name in ("bin", "shims") and any((prefix / mark).exists() for mark in _ENVIRONMENT_MARKERS)
    return prefix if marked else None


def resolve_parent_steps(word: str, repo: Path) -> str:
    """Return a program's path with each `..` resolved, since a sandbox may lack the folders that it passes through."""
    before, separator, rest = f"/{word}".rpartition("/../")
    if not separator:
        return word
    return os.path.join(os.path.realpath(repo / (before + separator)[1:]), rest.lstrip("/"))


def unmounted_folder_on_path(plan: MountPlan, word: str) -> Path | None:
    """Return a folder that the path enters and leaves again with `..`, and that a sandbox lacks."""
    parts = Path(word).parts
    visible = [plan.repo, *SYSTEM, *plan.mounts(in_repo=False)]
    for position, part in enumerate(parts):
        if part == "..":
            folder = Path(os.path.abspath(plan.repo.joinpath(*parts[:position])))
            if not (within(folder, visible) or any(folder in path.parents for path in visible)):
                return folder
    return None


def locate(word: str, repo: Path) -> Path | None:
    """Return the absolute path of the program that a command word runs on the host, or None."""
    found = shutil.which(os.path.join(repo, word) if "/" in word else word, path=os.pathsep.join(host_path(repo)))
    return Path(os.path.abspath(resolve_parent_steps(found, Path.cwd()))) if found else None


def needs_own_mount(word: str, repo: Path) -> bool:
    """Return whether the program is neither installed nor in the repository, so that running it needs a mount."""
    program = locate(word, repo)
    if program is None or "/" not in word or within(program, [repo, *SYSTEM]):
        return False
    return str(program.parent) not in os.get_exec_path() and not environment_of(program)


def mount_program(plan: MountPlan, word: str) -> bool:
    """Mount what sandboxes need to run this command word. Return False if the host has no such program."""
    plan.programs.add(os.path.basename(word))
    if plan.image:
        return True
    program = locate(word, plan.repo)
    if program is None:
        return False
    if "/" not in word:
        plan.path_folders.add(str(program.parent))
    _provide_file(plan, program, set())
    if program.name == "cargo":
        from .cargo_sources import TARGET, source_settings

        if settings := source_settings():
            plan.files[TARGET] = settings
    return True


def _provide_file(plan: MountPlan, program: Path, seen: set[Path]) -> None:
    if program in seen or not (os.path.isfile(program) and os.access(program, os.X_OK)):
        return
    seen.add(program)
    environment = environment_of(program)
    if program.is_relative_to(plan.repo) and (environment is None or plan.why_not_mountable(environment)):
        return  # The workspace has the repository's files, and their links must not decide what is mounted.
    if not within(program, SYSTEM):
        _mount_installation(plan, program, environment)
    if program.is_symlink():
        _provide_file(plan, Path(os.path.normpath(program.parent.resolve() / program.readlink())), seen)
    elif program != program.resolve():
        _provide_file(plan, program.resolve(), seen)
    elif os.access(program, os.R_OK):
        with program.open("rb") as file:
            first_line = os.fsdecode(file.readline(512))
        if not first_line.startswith("#!"):
            return
        words = [word for word in first_line[2:].split() if not word.startswith("-")]
        if len(words) > 1 and words[0].endswith("/env") and (interpreter := locate(words[1], plan.repo)):
            plan.path_folders.add(str(interpreter.parent))
            _provide_file(plan, interpreter, seen)
        elif words:
            _provide_file(plan, Path(words[0]), seen)


def _mount_installation(plan: MountPlan, program: Path, environment: Path | None) -> None:
    prefix = program.parent.parent
    if environment and not plan.why_not_mountable(environment):
        plan.mount(environment)
        # A script's first line may reach its interpreter through a shell, where the path is long or has spaces.
        _provide_python(plan, environment / "bin/python")
    elif program.parent.name in ("bin", "sbin"):
        # Never the prefix itself: ~/.local holds key rings and the state folder, and ~/.cargo holds a token.
        for folder in (program.parent, *(prefix / name for name in ("lib", "lib64", "libexec", "include"))):
            if folder.is_dir() and not plan.why_not_mountable(folder):
                plan.mount(folder)
    plan.expose_file(program)
    if program.parent.name == "shims" and (version := _pyenv_version(plan)):
        plan.env["PYENV_VERSION"] = version
    toolchains = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
    if (program.parent / "rustup").exists() and toolchains.is_dir():
        plan.mount(toolchains)
        plan.env["RUSTUP_HOME"] = str(toolchains)


def _pyenv_version(plan: MountPlan) -> str | None:
    """Return the Python version that the user chose with pyenv, if a workspace would not show the choice."""
    if version := os.environ.get("PYENV_VERSION"):
        return version
    local = plan.repo / ".python-version"
    is_untracked = local.is_file() and not plan.why_not_mountable(local)
    return ":".join(local.read_text(errors="replace").split()) if is_untracked else None


def mount_interpreter(plan: MountPlan, environment: Path) -> None:
    """Mount the Python that a virtual environment was made from."""
    if not plan.image:
        _provide_python(plan, environment / "bin/python")


def program_stamps(scripts: Iterable[str], repo: Path) -> list[tuple[str, int, int]]:
    """Return the path, size and time of each of the host's programs that these scripts run."""
    programs = (locate(word, repo) for script in scripts for word in programs_in(script))
    outside = sorted({program.resolve() for program in programs if program and repo not in program.parents})
    return [(str(program), program.stat().st_size, program.stat().st_mtime_ns) for program in outside]


def _provide_python(plan: MountPlan, python: Path) -> None:
    if python.is_symlink() and python.is_file():
        target = Path(os.path.normpath(python.parent / python.readlink()))
        if target.parent == python.parent:
            _provide_python(plan, target)
        else:
            _provide_file(plan, target, set())

"""Finds what a program needs in order to start inside a sandbox: its installation and its interpreter's."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from .mounts import SYSTEM, MountPlan, within

# The interpreter under the runner's virtual environment. It opens the door and runs the built-in agent.
PYTHON = os.path.realpath(sys.executable)
_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta", "shims", "pkg/tool")
_KEYWORDS = {"if", "then", "else", "elif", "while", "until", "do", "!", "{", "env", "exec", "time", "command"}
_KEYWORDS |= {"timeout", "nice", "nohup", "xargs", "stdbuf"}  # These run the next word that is no option or number.


def programs_in(script: str) -> list[str]:
    """The words that a shell would run as commands, as far as can be told without running it."""
    lexer = shlex.shlex(script.replace("\\\n", " "), posix=True, punctuation_chars="();|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    found, at_start = [], True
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


def environment_of(program: Path) -> Path | None:
    """The self-contained folder that holds a program: a virtual environment, a version manager, a toolchain."""
    for parent in reversed(program.parents):
        if parent.name == "node_modules":
            return parent
    prefix = program.parent.parent
    marked = program.parent.name in ("bin", "shims") and any((prefix / mark).exists() for mark in _ENVIRONMENTS)
    return prefix if marked else None


def straight(word: str, repo: Path) -> str:
    """The same program without `..`, since a sandbox need not have the folders that the path only passes through."""
    way, turn, rest = f"/{word}".rpartition("/../")
    return os.path.join(os.path.realpath(repo / (way + turn)[1:]), rest.lstrip("/")) if turn else word


def detour(view: MountPlan, word: str) -> Path | None:
    """A folder that the path enters and leaves again with `..`, and that a sandbox lacks."""
    parts, shown = Path(word).parts, [view.repo, *SYSTEM, *view.mounts(in_repo=False)]
    left = (Path(os.path.abspath(view.repo.joinpath(*parts[:at]))) for at, part in enumerate(parts) if part == "..")
    return next((way for way in left if not (within(way, shown) or any(way in at.parents for at in shown))), None)


def locate(word: str, repo: Path) -> Path | None:
    found = shutil.which(os.path.join(repo, word) if "/" in word else word)
    return Path(os.path.abspath(straight(found, Path.cwd()))) if found else None


def is_stray(word: str, repo: Path) -> bool:
    """Whether naming this program amounts to naming a mount: it is neither installed nor in the repository."""
    program = locate(word, repo)
    if program is None or "/" not in word or within(program, [repo, *SYSTEM]):
        return False
    return str(program.parent) not in os.get_exec_path() and not environment_of(program)


def provide(view: MountPlan, word: str) -> bool:
    """Let sandboxes run this command word. False if the host has no such program either."""
    if view.image:
        return True
    program = locate(word, view.repo)
    if program is None:
        return False
    if "/" not in word:
        view.search.add(str(program.parent))
    _provide_file(view, program, set())
    return True


def _provide_file(view: MountPlan, program: Path, seen: set[Path]) -> None:
    if program in seen or not (os.path.isfile(program) and os.access(program, os.X_OK)):
        return
    seen.add(program)
    environment = environment_of(program)
    if program.is_relative_to(view.repo) and (environment is None or view.objection(environment)):
        return  # The workspace has the repository's own files, and its links may not choose what is mounted.
    if not within(program, SYSTEM):
        _mount_installation(view, program, environment)
    if program.is_symlink():
        _provide_file(view, Path(os.path.normpath(program.parent.resolve() / program.readlink())), seen)
    elif program != program.resolve():
        _provide_file(view, program.resolve(), seen)
    elif os.access(program, os.R_OK):
        with program.open("rb") as file:
            first = os.fsdecode(file.readline(512))
        words = [word for word in first[2:].split() if word[0] != "-"] if first.startswith("#!") else []
        if len(words) > 1 and words[0].endswith("/env") and (interpreter := locate(words[1], view.repo)):
            view.search.add(str(interpreter.parent))
            _provide_file(view, interpreter, seen)
        elif words:
            _provide_file(view, Path(words[0]), seen)


def _mount_installation(view: MountPlan, program: Path, environment: Path | None) -> None:
    prefix = program.parent.parent
    if environment and not view.objection(environment):
        view.mount(environment)
        # A script's first line may reach its interpreter through a shell, where the path is long or has spaces.
        _provide_python(view, environment / "bin/python")
    elif program.parent.name in ("bin", "sbin"):
        # Never the prefix itself: ~/.local holds key rings and the state folder, and ~/.cargo holds a token.
        for folder in (program.parent, *(prefix / name for name in ("lib", "lib64", "libexec", "include"))):
            if folder.is_dir() and not view.objection(folder):
                view.mount(folder)
    view.expose_file(program)
    if program.parent.name == "shims" and (version := _pyenv_version(view)):
        view.env["PYENV_VERSION"] = version
    toolchains = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
    if (program.parent / "rustup").exists() and toolchains.is_dir():
        view.mount(toolchains)
        view.env["RUSTUP_HOME"] = str(toolchains)


def _pyenv_version(view: MountPlan) -> str | None:
    """The user's choice of Python, where a workspace would not show it."""
    local = view.repo / ".python-version"
    untracked = local.is_file() and not view.objection(local)
    return os.environ.get("PYENV_VERSION") or (
        ":".join(local.read_text(errors="replace").split()) if untracked else None
    )


def _provide_python(view: MountPlan, python: Path) -> None:
    if python.is_symlink() and python.is_file():
        target = Path(os.path.normpath(python.parent / python.readlink()))
        if target.parent == python.parent:
            _provide_python(view, target)
        else:
            _provide_file(view, target, set())

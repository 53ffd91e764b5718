"""Proposes gates for `sordino init`, from the files in a repository. It runs none of the repository's code."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from sordino._verify.text import decode_saved

MAX_MANIFEST = 1 << 20


@dataclass
class Proposal:
    """Suggested settings for a new sordino.yaml, with notes for the user."""

    gates: dict[str, str] = field(default_factory=dict)
    mounts: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add_gate(self, name: str, language: str, command: str) -> None:
        """Add a gate. If another language has a gate of that name, this one gets its language as a prefix."""
        self.gates[f"{language}-{name}" if name in self.gates else name] = command


def _read_text(root: Path, name: str, proposal: Proposal) -> str:
    """Return the start of a file as text, or nothing if it is missing or is not text."""
    if not (root / name).is_file():
        return ""
    with (root / name).open("rb") as file:
        data = file.read(MAX_MANIFEST)
    try:
        return decode_saved(data)
    except UnicodeDecodeError:
        proposal.notes.append(f"{name} is not UTF-8 text, so no gate is proposed from it.")
        return ""


def _has_module(environment: Path | None, name: str) -> bool:
    """Return whether a Python module is installed. The interpreter in the repository's environment is never run."""
    if environment:
        return any(environment.glob(f"lib*/*/site-packages/{name}"))
    command = ["python3", "-I", "-c", f"import importlib.util as u; assert u.find_spec('{name}')"]
    return bool(shutil.which(command[0])) and subprocess.run(command, cwd="/", capture_output=True).returncode == 0


def _python(root: Path, proposal: Proposal) -> None:
    names = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements.txt", "requirements-dev.txt")
    settings = "\n".join(_read_text(root, name, proposal) for name in names)
    patterns = ("test_*.py", "*_test.py", "test*/**/*test*.py", "*/test*/test*.py", "src/*/test*/test*.py")
    has_tests = any(next(root.glob(pattern), None) for pattern in patterns)
    environment = next((name for name in (".venv", "venv") if (root / name / "pyvenv.cfg").is_file()), None)
    python = f"{environment}/bin/python" if environment else "python3"

    def configured(section: str, *files: str) -> bool:
        return bool(re.search(rf"^\[(tool[.:])?{section}\b", settings, re.M)) or any((root / f).exists() for f in files)

    def module(name: str) -> str:
        if not _has_module(root / environment if environment else None, name):
            proposal.notes.append(
                f"{python} does not seem to have {name}, so this gate would always fail. Install it, or edit the gate."
            )
        return f"{python} -m {name}"

    def tool(name: str) -> str:
        return name if not environment and shutil.which(name) else module(name)

    if has_tests or configured("pytest", "pytest.ini"):
        proposal.add_gate("tests", "python", f"{module('pytest')} -q")
    if configured("ruff", "ruff.toml", ".ruff.toml"):
        proposal.add_gate("lint", "python", f"{tool('ruff')} check .")
    elif configured("flake8", ".flake8"):
        proposal.add_gate("lint", "python", f"{tool('flake8')} --extend-exclude={environment or '.venv'}")
    if configured("mypy", "mypy.ini", ".mypy.ini"):
        listed = re.search(r"^(files|packages) *=", settings + _read_text(root, "mypy.ini", proposal), re.M)
        proposal.add_gate("types", "python", tool("mypy") + ("" if listed else " ."))


def _node(root: Path, proposal: Proposal) -> None:
    if not (text := _read_text(root, "package.json", proposal)):
        return
    try:
        scripts = dict(json.loads(text).get("scripts") or {})
    except (ValueError, AttributeError, TypeError, RecursionError):
        proposal.notes.append("package.json is not a JSON object, so no gate is proposed from it.")
        return
    if "no test specified" not in str(scripts.get("test", "no test specified")):
        proposal.add_gate("tests", "node", "CI=true npm test")
    if "lint" in scripts:
        proposal.add_gate("lint", "node", "npm run lint")
    if script := next((name for name in ("typecheck", "type-check") if name in scripts), None):
        proposal.add_gate("types", "node", f"npm run {script}")
    elif (root / "tsconfig.json").exists():
        proposal.add_gate("types", "node", "node_modules/.bin/tsc --noEmit")
    if (root / "node_modules").is_dir():
        proposal.mounts.append("node_modules")


def _go(root: Path, proposal: Proposal) -> None:
    if not (root / "go.mod").exists():
        return
    proposal.add_gate("tests", "go", "go test ./...")
    proposal.add_gate("lint", "go", "go vet ./...")
    go_path = os.environ.get("GOPATH", "").split(":")[0]
    cache = Path(os.environ.get("GOMODCACHE") or Path(go_path or Path.home() / "go") / "pkg/mod")
    if cache.is_dir():
        proposal.mounts.append(str(cache))
        proposal.env["GOMODCACHE"] = str(cache)


def _rust(root: Path, proposal: Proposal) -> None:
    if not (root / "Cargo.toml").exists():
        return
    proposal.add_gate("tests", "rust", "cargo test --offline")
    if shutil.which("cargo-clippy"):
        proposal.add_gate("lint", "rust", "cargo clippy --offline")
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    if caches := [str(home / name) for name in ("registry", "git") if (home / name).is_dir()]:
        proposal.mounts += caches
        proposal.env["CARGO_HOME"] = str(home)


def propose(root: Path) -> Proposal:
    """Return the gates, mounts and variables that suit the languages in this repository."""
    proposal = Proposal()
    for language in (_python, _node, _go, _rust):
        language(root, proposal)
    return proposal

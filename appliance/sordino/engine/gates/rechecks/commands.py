"""Reads a gate's command, and the scripts that it starts, to tell what the gate runs. Nothing is executed.

A shell command cannot be understood in full without running it. So a program that is not known counts as running any
test or linter, and a gate can name whatever this misses in `judged_by`.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from .file_names import KIND_OF, LINT, LINTING_COMMANDS, PLAIN_PROGRAMS, SETTINGS

ReadFile = Callable[[str], str | None]  # A file of the base by its path, or None if there is none.

MAX_DEPTH, MAX_FOLLOWED = 6, 200
MAX_SCRIPT = 1 << 17  # Bytes. In a longer script, only the file names are read.
_OPERATORS = "();|&\n"
_PLAIN = frozenset(PLAIN_PROGRAMS.split())
# Each of these starts the command that follows it.
_WRAPPERS = {"if", "then", "else", "elif", "while", "until", "do", "!", "{", "env", "exec", "time", "command"}
_WRAPPERS |= {"timeout", "nice", "nohup", "xargs", "stdbuf", "xvfb-run", "npx", "cross-env"}
_TWO_WORD_WRAPPERS = {(tool, "run") for tool in ("uv", "poetry", "pdm", "hatch", "pipenv", "coverage", "go", "deno")}
_TWO_WORD_WRAPPERS |= {(tool, "exec") for tool in ("npm", "pnpm", "yarn", "bundle")}
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", ".", "source"}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn"}
_PARENT_FOLDER = re.compile(r"(?<![\w.])\.\.(?![\w.])")
_INTERPRETER = re.compile(r"python[\d.]*|pypy3?|node|tsx|ts-node|bun|ruby|perl|php|pwsh|lua|Rscript|java")
_ONLY_PARSES = {"-n", "--check", "-c", "-e"}  # The next word is then no script that is run.
_TAKES_A_VALUE = re.compile(r"-[WXI]|-[a-z]*o|-cp|-classpath")
_PRELOADS = {"-r", "--require", "--import"}
_ASSIGNMENT_OR_OPTION = re.compile(r"\w+=.*|-.*|[\d.]*\d[smhd]?", re.DOTALL)
_SETTINGS_OPTION = re.compile(r"-[cfp]|--[\w-]*(?:config|rcfile|project|settings|file)[\w-]*")
_SETTINGS_FILE = re.compile(r".+\.(?:ini|cfg|conf|toml|ya?ml|json|xml|mk|awk|[cm]?[jt]s)")
_FOLDER_OPTIONS = {"--prefix", "--cwd", "--dir", "-C"}
_FILE_NAME = re.compile(r"(?<![\w*?./-])[\w*?./-]{1,200}\.\w{1,8}\b")
_COMPARES_OUTPUT = re.compile(r"\|\s*(?:e?grep|cmp|diff|jq)\b|\$\(")
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")


@dataclass
class CommandUse:
    """The tools, scripts and settings files that a gate's command uses."""

    folder: str = ""  # Where it starts, from the repository's root.
    leaves_folder: bool = False  # Its text, or that of a script that it starts, names a path with `..` in it.
    # Those that may run tests, each as one line. A shell script stands for all that it starts, and "?" for anything.
    commands: set[str] = field(default_factory=set)
    tools: set[str] = field(default_factory=set)  # The kinds of tool, as in SETTINGS.
    runs_python: bool = False
    modules: set[str] = field(default_factory=set)  # The top-level ones that `python -m` looks for.
    settings: set[str] = field(default_factory=set)  # Files that it is configured by, beyond those of the usual names.
    scripts: dict[str, int] = field(default_factory=dict)  # Each path, with its depth of nesting.
    named_tests: set[str] = field(default_factory=set)  # Files that a test runner is given.
    mentions: set[str] = field(default_factory=set)  # Names and patterns of files, in what could not be followed.
    file_targets: set[str] = field(default_factory=set)  # Make's targets that are not declared phony, as paths.
    has_target: set[str] = field(default_factory=set)  # Makefiles and package.json files that define its target.
    lacks_target: set[str] = field(default_factory=set)  # Those that lack such a target.
    compares_output: bool = False

    @property
    def runs_tests(self) -> bool:
        return bool(self.tools - {LINT})


@dataclass(frozen=True)
class _Scope:
    """Where a command runs, and how deeply its script is nested."""

    folder: str = ""  # The working folder.
    script_folder: str = ""
    depth: int = 0


def _simple_commands(text: str) -> Iterator[list[str]]:
    """Split shell text into the words of each command. Raises ValueError at an unclosed quote.

    The bracket that opens or closes a subshell comes as a command of its own.
    """
    text = re.sub(r"(?m)^\s*#.*", "", text).replace("\\\n", " ")
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    lexer.commenters = ""
    words: list[str] = []
    for word in lexer:
        if word and not word.strip(_OPERATORS):
            yield words
            yield from ([bracket] for bracket in word if bracket in "()")
            words = []
        else:
            words.append(word)
    yield words


def _without_wrappers(words: list[str]) -> list[str]:
    """Return a command without the wrappers, options and assignments before its real program."""
    at = 0
    while at < len(words):
        if tuple(words[at : at + 2]) in _TWO_WORD_WRAPPERS:
            at += 2
        elif words[at] in _WRAPPERS or _ASSIGNMENT_OR_OPTION.fullmatch(words[at]):
            at += 1
        else:
            break
    return words[at:]


def _join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def _possible_paths(word: str, scope: _Scope) -> set[str]:
    """Return the paths in the repository that a word may mean. A variable at its start is ignored."""
    tail = re.sub(r"^.*[$)}`][^/]*/", "", word)
    folders = {scope.folder, scope.script_folder}
    if tail != word:
        folders.add("")
    found = {_join(folder, tail) for folder in folders}
    return {path for path in found if path.isprintable() and not path.startswith(("/", ".."))}


def _expand_variables(makefile: str) -> str:
    """Replace the variables that a Makefile sets plainly by their values."""
    values = {"MAKE": "make", "PYTHON": "python"}
    values |= dict(re.findall(r"(?m)^(?:export )?(\w+) *[:?]*= *([^#\n]{1,500})", makefile))
    for _ in range(2):  # A value may name other variables.
        if len(makefile) < MAX_SCRIPT:
            makefile = re.sub(r"\$[({](\w+)[)}]", lambda found: values.get(found[1], found[0]), makefile, count=2000)
    return makefile


def _recipes(makefile: str, goals: list[str]) -> str | None:
    """Return the commands of these targets and of all that they depend on, or None if one is not found."""
    rule = r"(?m)^([^\s#:=][^#:=\n]*)::?(?!=)([^#\n]*).*\n((?:\t.*\n?|\s*\n|#.*\n)*)"
    rules = [(names.split(), needs, body) for names, needs, body in re.findall(rule, makefile.replace("\\\n", " "))]
    targets = [name for names, _, _ in rules for name in names if not name.startswith(".")]
    wanted = goals or targets[:1]
    if not wanted or not set(wanted) <= set(targets):
        return None
    commands = []
    pending = list(wanted)
    for goal in pending:
        for names, needs, body in rules:
            if goal in names:
                pending += [need for need in needs.split() if need not in pending]
                commands += [line.lstrip("\t@-+ ") for line in body.splitlines()]
    return "".join(f"(\n{command}\n)\n" for command in commands)  # Each line has a shell of its own.


class _CommandReader:
    """Follows shell commands into the scripts that they start, and collects a `CommandUse`."""

    def __init__(self, read: ReadFile) -> None:
        self.use = CommandUse()
        self._read = read
        self._followed: set[tuple[str, str]] = set()
        self._runs_a_variable = False
        self._open_scripts = 0

    def _note_command(self, line: str) -> None:
        if not self._open_scripts:
            self.use.commands.add(line)

    def _may_run_anything(self) -> None:
        """Note a command that may run any tool."""
        self.use.tools |= SETTINGS.keys()

    def _may_run_named_files(self, text: str) -> None:
        """Note text that cannot be followed, and so may run any file that it names."""
        self._may_run_anything()
        self.use.mentions |= {re.sub(r"^(?:\.*/)+", "", word) for word in _FILE_NAME.findall(text)}

    def shell(self, text: str, scope: _Scope) -> None:
        """Read each command of a piece of shell text."""
        outer_scopes: list[_Scope] = []  # Where to return to, after a subshell or at `popd`.
        self.use.leaves_folder |= bool(_PARENT_FOLDER.search(text))
        try:
            for words in _simple_commands(text):
                for inner in (found for word in words for found in _SUBSTITUTION.finditer(word)):
                    self.shell(inner[1] or inner[2] or "", scope)
                words = _without_wrappers(words)
                first = words[0] if words else ""
                if first in ("(", "pushd"):
                    outer_scopes.append(scope)
                if first in (")", "popd"):
                    scope = outer_scopes.pop() if outer_scopes else scope
                elif first in ("cd", "pushd") and len(words) > 1 and "$" not in words[1]:
                    scope = replace(scope, folder=posixpath.join(scope.folder, words[1]))
                elif first not in ("", "("):
                    self._command(words, scope)
        except ValueError:
            self._note_command("?")
            self._may_run_named_files(text)
        if self._runs_a_variable:  # It may hold any file that a loop or an assignment names.
            self._may_run_named_files(
                " ".join(re.findall(r"\bfor \w+ in ([^;\n]*)", text) + re.findall(r"\w=(\S+)", text))
            )

    def _follow(self, text: str | None, scope: _Scope, script_folder: str) -> None:
        """Read the commands of a script. A script that cannot be read may run anything."""
        if text is None or scope.depth >= MAX_DEPTH or len(self._followed) >= MAX_FOLLOWED:
            self._note_command("?")
            self._may_run_anything()
        elif len(text) > MAX_SCRIPT:
            self._note_command("?")
            self._may_run_named_files(text)
        elif (text, scope.folder) not in self._followed:
            self._followed.add((text, scope.folder))
            self.shell(text, _Scope(scope.folder, script_folder, scope.depth + 1))

    def _command(self, words: list[str], scope: _Scope) -> None:
        program, arguments = posixpath.basename(words[0]), words[1:]
        if program in _PLAIN and "/" not in words[0]:
            return
        is_linter = KIND_OF.get(program) == LINT or (program, *arguments[:1]) in LINTING_COMMANDS
        is_followed = program in _PACKAGE_MANAGERS or (program.startswith("py") and "-m" in arguments[:3])
        if not (is_linter or is_followed):
            self._note_command(" ".join([program, *arguments]))
        if program in _SHELLS or _INTERPRETER.fullmatch(program):
            self._interpreter(program, arguments, scope)
            return
        self._named_settings(arguments, scope)
        if program in KIND_OF:
            self.use.tools.add(LINT if is_linter else KIND_OF[program])
            self._note_script(words[0], scope)
            self._named_tests(program, arguments, scope)
        elif program in _PACKAGE_MANAGERS:
            self._package_script(arguments, scope)
        elif program in ("make", "gmake"):
            self._make(arguments, scope)
        elif program == "tox":
            self._listed_commands("tox.ini", r"(?m)^commands\w* *=(.*(?:\n[ \t]+.*)*)", scope)
        elif program == "pre-commit":
            self._listed_commands(".pre-commit-config.yaml", r"(?m)\bentry: *(.+)", scope)
        elif not self._script(words[0], scope, is_shell=False):
            self._may_run_named_files(" ".join(arguments))  # A shell function, say, may run its arguments.

    def _named_tests(self, program: str, arguments: list[str], scope: _Scope) -> None:
        if KIND_OF[program] not in ("python", "javascript") or "--doctest-modules" in arguments:
            return
        for option, word in pairwise(["", *arguments]):
            if not re.match(r"--(?:cov|findRelated|ignore)", option) and _FILE_NAME.fullmatch(word.partition("::")[0]):
                self.use.named_tests |= _possible_paths(word.partition("::")[0], scope)

    def _named_settings(self, arguments: list[str], scope: _Scope) -> None:
        words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
        for option, value in pairwise(words):
            if _SETTINGS_OPTION.fullmatch(option) and _SETTINGS_FILE.fullmatch(value):
                self.use.settings |= _possible_paths(value, scope)

    def _note_script(self, word: str, scope: _Scope) -> set[str]:
        paths = _possible_paths(word, scope) if "/" in word or "." in word else set()
        for path in paths:
            self.use.scripts.setdefault(path, scope.depth)
        return paths

    def _script(self, word: str, scope: _Scope, is_shell: bool) -> bool:
        """Note a script and read it. Return whether the base has that script."""
        self._runs_a_variable |= "$" in posixpath.basename(word)
        texts = {path: text for path in self._note_script(word, scope) if (text := self._read(path)) is not None}
        if not texts:
            self._may_run_named_files(posixpath.basename(word))
        for path, text in texts.items():
            is_link = text.isprintable() and " " not in text  # Git keeps a link as the path that it leads to.
            readable = is_shell or is_link or path.endswith(".sh") or re.match(r"#!.*\b(?:ba|da|z|k)?sh\b", text)
            if readable:
                self._open_scripts += 1
                self._follow(text, scope, posixpath.dirname(path))
                self._open_scripts -= 1
            else:
                self._may_run_named_files(text)
        return bool(texts)

    def _interpreter(self, program: str, arguments: list[str], scope: _Scope) -> None:
        """Read a call of a shell or an interpreter, to find the script or module that it runs."""
        self.use.runs_python |= program.startswith("py")
        for at, word in enumerate(arguments):
            rest = arguments[at + 1 :]
            option = arguments[at - 1] if at else ""
            if option in _PRELOADS:
                self._note_script(word, scope)
                continue
            if _TAKES_A_VALUE.fullmatch(option) or word == "<":
                continue
            if program in _SHELLS and re.fullmatch(r"-[a-z]*c", word) and rest:
                self.shell(rest[0], scope)
            elif word == "-m" and rest:
                self._module(rest, scope)
            elif not word.startswith("-"):
                word = word.removeprefix("<")
                self._script(word if "/" in word else f"./{word}", scope, program in _SHELLS)
            elif word == "-n" or (word in _ONLY_PARSES and program not in _SHELLS):
                self._may_run_anything()
            else:
                continue
            return
        self._may_run_anything()

    def _module(self, words: list[str], scope: _Scope) -> None:
        self.use.modules.add(words[0].partition(".")[0])
        stem = words[0].replace(".", "/")
        for word in (f"{stem}.py", f"{stem}/__main__.py"):
            self._note_script(word, scope)
        if inner := _without_wrappers(words):
            self._command(inner, scope)

    def _package_script(self, arguments: list[str], scope: _Scope) -> None:
        """Read a call of npm, pnpm or yarn, and the script in package.json that it runs."""
        arguments = [part for word in arguments for part in word.split("=", 1)]
        for option, folder in list(pairwise(arguments)):
            if option in _FOLDER_OPTIONS:
                scope = replace(scope, folder=posixpath.join(scope.folder, folder))
                arguments.remove(folder)
        path = _join(scope.folder, "package.json")
        self.use.settings |= {path} | _possible_paths(".npmrc", scope)
        name = next((word for word in arguments if word not in ("run", "run-script") and word[:1] != "-"), "")
        try:
            scripts = json.loads(self._read(path) or "")["scripts"]
            text = "\n".join([scripts.get(f"pre{name}", ""), scripts[name], scripts.get(f"post{name}", "")])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            text = None
        if any(re.match(r"-r$|-w|--(?:recursive|workspace|filter)", word) for word in arguments):
            self._note_command("?")
            self._may_run_anything()  # It runs other packages' scripts.
        elif text is None and "run" in arguments:
            self.use.lacks_target.add(path)
        else:
            self.use.has_target.add(path)
        self._follow(text, scope, scope.folder)

    def _make(self, arguments: list[str], scope: _Scope) -> None:
        """Read a call of make, and the recipes of its targets."""
        self._may_run_anything()  # Variables and included files can add any command.
        values = dict(pairwise(arguments))
        folder = posixpath.join(scope.folder, values.get("-C", ""))
        names = [values["-f"]] if "-f" in values else ["GNUmakefile", "makefile", "Makefile"]
        paths = [_join(folder, name) for name in names]
        self.use.settings |= set(paths)
        options = (values.get("-C"), values.get("-f"))
        goals = [word for word in arguments if not _ASSIGNMENT_OR_OPTION.fullmatch(word) and word not in options]
        makefile = next(filter(None, map(self._read, paths)), "")
        for name in " ".join(re.findall(r"(?m)^[-s]?include +(.+)", _expand_variables(makefile))).split()[
            :MAX_FOLLOWED
        ]:
            included = _join(folder, name)
            self.use.settings.add(included)
            makefile += "\n" + (self._read(included) or "")
        makefile = _expand_variables(makefile)
        phony = " ".join(re.findall(r"(?m)^\.PHONY *:(.*)", makefile.replace("\\\n", " "))).split()
        self.use.file_targets |= {_join(folder, goal) for goal in goals if goal not in phony}
        if goals and not any(re.search(rf"(?<![\w-]){re.escape(goal)}\b", makefile) for goal in goals):
            self.use.lacks_target.update(paths)
        else:
            self.use.has_target.update(paths)
        if (recipes := _recipes(makefile, goals)) is None:
            self._may_run_named_files(makefile)
        else:
            self._follow(recipes, _Scope(folder, folder, scope.depth), folder)

    def _listed_commands(self, name: str, pattern: str, scope: _Scope) -> None:
        """Read the commands that a settings file lists, such as those of tox.ini."""
        self._may_run_anything()
        text = self._read(_join(scope.folder, name)) or ""
        self._follow("\n".join(re.findall(pattern, text)), scope, scope.folder)


def analyze_command(command: str, read: ReadFile, cwd: str | None = None) -> CommandUse:
    """Return what a gate's command uses if it starts in the folder `cwd`. `read` gives the files of the base."""
    reader = _CommandReader(read)
    reader.use.folder = folder = cwd if cwd and cwd != "." else ""
    reader.shell(command, _Scope(folder, folder))
    reader.use.compares_output = bool(_COMPARES_OUTPUT.search(command))
    return reader.use

"""The shell scripts that command and approval steps become."""

from .inputs import quoted

PASSED, FAILED, OUTPUT = "passed", "failed", "output.txt"
MAX_OUTPUT = 1 << 20

# 126 and 127 are the shell's statuses for a program that it cannot execute, or cannot find.
_CHECK = """\
{assignments}export SORDINO_OUT="$PWD"
sordino_output=$(mktemp) || exit 126
(
cd "$SORDINO_REPO" || exit 126
set -e
{command}

) >"$sordino_output" 2>&1
status=$?
set -e
cat "$sordino_output"
rm -rf {passed} {failed} {output}
tail -c {limit} "$sordino_output" >{output}
case $status in
0) echo "exit status 0" >{passed} ;;
126 | 127) echo "The command cannot run. Install its program, or name its folder in mounts."; exit $status ;;
*) {on_failure} ;;
esac
"""

# With --text, neither a NUL nor an agent's .gitattributes hides a file's lines from the approver.
_APPROVAL = """\
set -e
printf '%s\\n' {message} >message.txt
git -C "$SORDINO_REPO" diff --text --ignore-submodules=none "$SORDINO_BASE" HEAD -- >changes.diff
"""


def check(command: str, assignments: str, may_fail: bool) -> str:
    """Return a script that runs a command and saves its output and result as an artifact."""
    on_failure = f'echo "exit status $status" >{FAILED}' if may_fail else "exit $status"
    names = {"passed": PASSED, "failed": FAILED, "output": OUTPUT}
    return _CHECK.format(assignments=assignments, command=command, limit=MAX_OUTPUT, on_failure=on_failure, **names)


def change(command: str, assignments: str) -> str:
    """Return a script that runs a command whose changes are to land."""
    return f"{assignments}set -e\n{command}\n"


def approval(message: str) -> str:
    """Return a script that saves a message and the run's diff, for an approver to read."""
    return _APPROVAL.format(message=quoted(message.rstrip("\n")))


def failure(message: str) -> str:
    """Return a script that prints a message and fails."""
    return f"printf '%s\\n' {quoted(message)}\nexit 1\n"

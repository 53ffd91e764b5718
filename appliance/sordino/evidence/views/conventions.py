"""What is known of agents' tools and messages. It is all data, and an agent that is missing here loses nothing.

The names are those of Claude Code 2.1, Codex 0.169, opencode 1.18, Gemini CLI 0.61, aider 0.86 and `builtin`.
"""

from typing import NamedTuple


class Tool(NamedTuple):
    """The arguments in which a tool takes what it is to do. Of each kind, the first that a call has counts."""

    command: tuple[str, ...] = ()
    path: tuple[str, ...] = ()  # Of a file to change.
    patch: tuple[str, ...] = ()  # A custom tool's whole input counts as `input`.


_COMMAND = Tool(command=("command", "cmd"))
_FILE = Tool(path=("file_path", "filePath", "path"))

TOOLS = {
    # Claude Code.
    "Bash": _COMMAND,
    "Monitor": _COMMAND,
    "Edit": _FILE,
    "MultiEdit": _FILE,
    "Write": _FILE,
    "NotebookEdit": Tool(path=("notebook_path",)),
    # Codex. A command may hold a patch too.
    "exec_command": _COMMAND,
    "shell_command": _COMMAND,
    "local_shell_call": _COMMAND,
    "write_stdin": Tool(command=("chars",)),  # What it types into a command that is running.
    # Codex and opencode.
    "apply_patch": Tool(patch=("input", "patchText")),
    # Gemini CLI.
    "run_shell_command": _COMMAND,
    "replace": _FILE,
    "write_file": _FILE,
    # `builtin`, which also takes `write_file`. Codex has a `shell`, and opencode has `bash`, `edit` and `write`.
    "shell": _COMMAND,
    "bash": _COMMAND,
    "edit": _FILE,
    "edit_file": _FILE,
    "write": _FILE,
}

# These adapters act on no code block. For any other, the blocks count until its model first calls a tool.
TOOLS_ONLY = frozenset({"claude", "codex", "gemini", "opencode", "planner"})
SHELL_LANGUAGES = frozenset({"sh", "bash", "shell", "zsh", "fish", "ksh", "csh", "tcsh"})
FENCE_TAGS = ("source", "code", "pre", "codeblock", "sourcecode")  # aider asks for these if a file holds backticks.


class Habits(NamedTuple):
    """What an agent sends in the user's name, besides the user's words."""

    tags: tuple[str, ...] = ()  # It wraps context in <TAG> and </TAG>.
    own_messages: tuple[str, ...] = ()  # Patterns for the start of a message that it writes itself.
    preamble: str | None = None  # A pattern for each piece of context that it puts before the user's words.
    additions: tuple[str, ...] = ()  # Patterns for the start of what it appends to the user's words.
    side_calls: tuple[str, ...] = ()  # Patterns for the system prompt of a call that is no part of the conversation.
    passed_on: tuple[str, ...] = ()  # Patterns whose group is the user's words, inside its own or a tool's result.


HABITS = {
    "claude": Habits(
        tags=(
            *("system-reminder", "task-notification", "command-message"),
            *("local-command-caveat", "local-command-stdout", "local-command-stderr", "bash-stdout", "bash-stderr"),
        ),
        own_messages=(
            r"\[Request interrupted by user",
            r"\[SUGGESTION MODE",
            "This session is being continued from",
            "CRITICAL: Respond with TEXT ONLY",
            "Your task is to create a detailed summary of",
            "The user stepped away and is coming back",
        ),
        side_calls=("cc_is_subagent=true",),
        passed_on=(
            r"The user sent a new message while you were working:\n(.{1,20000}?)\n\nThis is how Claude Code surfaces",
        ),
    ),
    "codex": Habits(
        tags=(
            *("environment_context", "codex_internal_context", "startup_context", "recommended_plugins", "skill"),
            *("subagent_notification", "turn_aborted", "user_shell_command"),
        ),
        own_messages=(
            r"# AGENTS\.md instructions",
            "Another language model started to solve this problem",
            "You are performing a CONTEXT CHECKPOINT COMPACTION",
            "Generate a concise, single-line task title",
        ),
    ),
    "opencode": Habits(
        tags=("system-reminder",),
        own_messages=(
            "Generate a title for this conversation",
            "Called the Read tool with the following input",
            "Continue if you have next steps",
            "Summarize the task tool output above",
            "The following tool was executed by the user",
            r"What did we do so far\?$",
        ),
        additions=(r"\nCalled the Read tool with the following input",),
    ),
    "gemini": Habits(
        tags=("session_context", "hook_context", "state_snapshot"),
        own_messages=(r"Please continue\.$", "System: Potential loop detected"),
        additions=("--- Content from referenced files ---",),
    ),
    "aider": Habits(
        own_messages=(
            "I added these files to the chat",
            "I ran this command",
            r"# \d+ SEARCH/REPLACE blocks? failed to match",
        ),
        additions=(
            r"\n\n# \*SEARCH/REPLACE block\* Rules:",
            r"\n\nTo suggest changes to a file you MUST",
            r"\n\n# File editing rules:",
        ),
        side_calls=(r"^\*Briefly\* summarize this partial conversation", "^You are an expert software engineer that"),
    ),
    "builtin": Habits(
        own_messages=(
            r"exit status -?\d+(?:\n|$)",
            "stopped: it took too long",
            r"Your reply (?:held|is empty|left|skips|changed nothing|could not)",
            r"Changed [^\n]{1,2000}?\. (?s:.*)(?:the one word: Done|Correct the code)\.$",
            r"\[This output was dropped",
        ),
        preamble=r"[^\n]+\n(`{3,50})\w*\n(?s:.*?)\1\n\n",  # A file.
        additions=(r"\n\nSome earlier steps were dropped",),
        side_calls=(r"\A\Z",),  # It asks afresh with no system prompt.
    ),
}

# How the messages start that Sordino itself gives an agent to send.
BRIEFS = ("Your task:\n", "Your last attempt failed", "A person has since added this.")

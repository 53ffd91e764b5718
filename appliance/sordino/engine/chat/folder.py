"""What a chat keeps in the state folder until it lands or is discarded: its files, and its agent's conversation.

The agent works in this folder itself, so a kill or a power cut leaves all that it had written.

    chats/RUN/files-N/tree      the working tree of attempt N
    chats/RUN/files-N/given     the git tree that it was made from. It is written once the folder is complete
    chats/RUN/conversation/     the agent's own folders, by its adapter's name
"""

import os
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from sordino._verify.model import RunStatus
from sordino._verify.records import Contributor, RunRecord, RunStarted
from sordino.engine.follow_ups.takeover import last_work
from sordino.evidence.earlier_runs import retried_runs
from sordino.home import make_folder, write_file
from sordino.log.content import conversation_folder
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout
from sordino.repo.inventory import remove_tree
from sordino.sandbox.launcher import WritableMount
from sordino.sandbox.layers.copies import make_readable
from sordino.sandbox.mounts import HOME

_GIVEN = "given"
_MAX_DEPTH = 10  # Of the folders in a conversation. A walk of very deep ones would fail.


class LeftFiles(NamedTuple):
    """The working tree of an earlier attempt."""

    run: str
    attempt: int
    path: Path
    given: str


class ChatFolder:
    def __init__(self, home: Path, run: str) -> None:
        self.run = run
        self._conversation = conversation_folder(home, run)
        self._path = self._conversation.parent

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def new_files(self, attempt: int) -> Path:
        """Return the place for an attempt's workspace."""
        make_folder(self._path.parent)
        make_folder(self._path)
        return self._path / f"files-{attempt}"

    def mark_complete(self, attempt: int, given: str) -> None:
        """Note that an attempt's folder has all the work, and remove those of the attempts before it."""
        write_file(self.new_files(attempt) / _GIVEN, given.encode())
        self.remove_files(but=attempt)

    def left_files(self) -> LeftFiles | None:
        """Return the last working tree that was complete."""
        numbers = [int(marker.parent.name.removeprefix("files-")) for marker in self._path.glob(f"files-*/{_GIVEN}")]
        if not numbers:
            return None
        folder = self.new_files(max(numbers))
        make_readable(folder)
        return LeftFiles(self.run, max(numbers), folder / "tree", (folder / _GIVEN).read_text())

    def remove_files(self, but: int | None = None) -> None:
        for folder in self._path.glob("files-*"):
            if folder.name != f"files-{but}":
                (folder / _GIVEN).unlink(missing_ok=True)  # First, so that half a folder is never taken for the work.
                remove_tree(folder)

    def work(self, log: Log, task: str) -> list[Contributor]:
        """Return the attempts whose work the chat left here."""
        with log.locked():
            status = RunStatus.of(log.view().records_of(self.run))
        return last_work(status, status.tasks[task], for_a_person=True)

    def take_conversation(self, earlier: "ChatFolder") -> None:
        """Move an earlier run's conversation here, unless there is one already."""
        if earlier._conversation.exists() and not self._conversation.exists():
            earlier._conversation.rename(self._conversation)

    def forget_conversation(self) -> None:
        if self._conversation.exists():
            remove_tree(self._conversation)

    def has_conversation(self, adapter: str) -> bool:
        make_readable(self._conversation)
        return any(path.is_file() for path in (self._conversation / adapter).glob("*/**/*"))

    def conversation_mounts(self, adapter: str, kept: Mapping[str, Sequence[str]]) -> list[WritableMount]:
        """Return the mounts that put these folders of the agent's home here, each with only the files that match.

        So settings, notes and programs that an agent has put there do not reach the next attempt unrecorded.
        """
        mounts = []
        for name, patterns in kept.items():
            folder = self._conversation / adapter / sha256(name.encode()).hexdigest()[:12]
            folder.mkdir(parents=True, exist_ok=True)
            _keep_only(folder, patterns)
            mounts.append(WritableMount(folder, f"{HOME}/{name}"))
        return mounts

    def protect_from_gc(self, checkout: Checkout, commit: str) -> None:
        checkout.update_refs(self._ref, commit)

    def discard(self, checkout: Checkout) -> None:
        """Remove the files, the conversation and the ref."""
        checkout.update_refs("-d", self._ref)
        if self.exists:
            self.remove_files()
            remove_tree(self._path)

    @property
    def _ref(self) -> str:
        return f"refs/sordino/kept/{self.run}"


def _keep_only(top: Path, patterns: Sequence[str]) -> None:
    """Remove all but the regular files that match a pattern. None of those stays executable."""
    make_readable(top)
    files = []
    for folder, folders, names in os.walk(top):
        for path in (Path(folder, name) for name in (*folders, *names)):
            if path.is_symlink() or not (path.is_dir() or path.is_file()):
                path.unlink()
            elif path.is_file():
                files.append(path)
            elif len(path.relative_to(top).parts) > _MAX_DEPTH:
                remove_tree(path)
    wanted = {path for pattern in patterns for path in top.glob(pattern)}
    for path in files:
        if path in wanted:
            path.chmod(0o600)
        else:
            path.unlink()


def earlier_folders(log: Log, started: RunStarted, task: str) -> list[ChatFolder]:
    """Return what the runs that this one continues have kept of a task's chat, the newest first."""

    def is_the_chat(record: RunRecord) -> bool:
        return record["type"] == "task.planned" and record["task"] == task and record.get("steered") == "chat"

    with log.locked():
        index = log.view()
        folders = [ChatFolder(log.home, each["run"]) for each in retried_runs(index, started)]
        return [each for each in folders if each.exists and any(map(is_the_chat, index.records_of(each.run)))]

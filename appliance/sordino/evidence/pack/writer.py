"""Writes an evidence pack: the chosen runs in full, every control record, and stubs for the rest."""

import hashlib
import json
import os
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise, takewhile
from pathlib import Path

from sordino._verify.content.frames import SALT_LINE
from sordino._verify.core import manifest
from sordino._verify.core.notes import Checkpoint, b64
from sordino._verify.core.receipts import receipt_name
from sordino._verify.io import sources
from sordino._verify.model import EVERY_TASK, RunStatus
from sordino._verify.records import ContentErased, ControlRecord, Record, is_run_record
from sordino._verify.report.summary import Summary
from sordino.errors import SordinoError
from sordino.evidence.views import actions
from sordino.evidence.views.reading import records_of
from sordino.log import details
from sordino.log.content import encode_frame, text_reader, whole_frames
from sordino.log.credentials.records import masked_record
from sordino.log.credentials.values import masked
from sordino.log.erasure import erased_by_run
from sordino.log.index import subtrees
from sordino.log.scan import CONTROL, parse_line
from sordino.log.writer import Log

from . import changes_csv, controls, oscal, report
from .disclosure import Disclosure
from .facts import Facts
from .report.actions import MAX_TASKS
from .seal import Actor, Scope, Sealed, seal


class _Members:
    """Adds files to a zip, and notes the digest of each for the manifest."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.digests: dict[str, str] = {}

    def add(self, name: str, data: bytes | Iterable[bytes]) -> None:
        info = zipfile.ZipInfo(name, max(time.gmtime()[:6], (1980, 1, 1, 0, 0, 0)))
        info.compress_type, info.external_attr = self._archive.compression, 0o100644 << 16
        digest = hashlib.sha256()
        parts = [data] if isinstance(data, bytes) else data
        with self._archive.open(info, "w", force_zip64=not isinstance(data, bytes)) as member:
            for part in parts:
                digest.update(part)
                member.write(part)
        self.digests[name] = digest.hexdigest()


class _Pack:
    """Writes one pack. The log is written first, and what it turns out to hold decides the other members."""

    def __init__(self, log: Log, sealed: Sealed, scope: Scope) -> None:
        self._log, self._sealed = log, sealed
        anchors = [*map(Checkpoint.parse, sealed.cosigned.values()), *filter(None, [scope.since])]
        self._cuts = sorted({anchor.size for anchor in anchors})
        self._summary = Summary()
        self._hidden = 0
        self._finished: list[str] = []
        self._unfinished: dict[str, None] = {}
        self._receipts: dict[str, int] = {}
        self._erasures: list[ContentErased] = []
        self._details: dict[str, None] = {}
        self._with_exchanges: set[str] = set()  # The runs of which the report has something to read.
        self._absent: dict[str, set[str]] = {}  # For each of those, the texts that the pack lacks.
        self.disclosure = Disclosure(sealed.record["runs"], sealed.record["scope"] == "all")

    def _log_lines(self) -> Iterator[bytes]:
        """Yield the pack's log: the lines that it shows, and stubs for those between them."""
        index, position = self._log.view(), 0
        for seq, line in index.lines_of({CONTROL, *self._sealed.record["runs"]}):
            if seq >= self._sealed.checkpoint.size:
                break
            if position < seq:
                # Stubs stop wherever the verifier may need a root. The last hides a single record, whose
                # hash the next record's MAC and link need.
                edges = [position, *(cut for cut in self._cuts if position < cut < seq), seq - 1, seq]
                for start, width in (part for pair in pairwise(edges) for part in subtrees(*pair)):
                    yield b'{"skip":%d,"hash":"%s"}\n' % (width, index.subtree(start, width).hex().encode())
                self._hidden += seq - position
            position = seq + 1
            self._note(parse_line(line))
            yield line + b"\n"

    def _note(self, record: Record) -> None:
        holds_credential = self.disclosure.feed(record)
        self._summary.feed(masked_record(record) if holds_credential else record)
        digest = record.get("details")
        if isinstance(digest, str) and not is_run_record(record) and self._is_own(record):
            self._details[digest] = None
        if record["type"] == "model.request" or (record["type"] == "task.planned" and "steered" in record):
            self._with_exchanges.add(record["run"])
        elif record["type"] == "content.erased":
            self._erasures.append(record)
        elif record["type"] == "run.started":
            self._unfinished[record["run"]] = None
        elif record["type"] == "run.finished":
            del self._unfinished[record["run"]]
            self._finished.append(record["run"])
        elif record["type"] == "landed":
            self._receipts[receipt_name(record)] = record["seq"]

    def _is_own(self, control: ControlRecord) -> bool:
        """Return whether a control record is about this pack or its runs, so that the reader may have its details."""
        seal = self._sealed.record
        return bool(seal["scope"] == "all" or control["seq"] == seal["seq"] or control.get("of") in seal["runs"])

    def _content(self) -> Iterator[bytes]:
        """Yield the frames of each run's content, without the texts that are withheld or erased."""
        texts, erasures = self._summary.texts, erased_by_run(self._erasures)
        for run in [*self._finished, *self._unfinished]:
            yield encode_frame("run", run)
            frames = whole_frames(self._log.home, run, run not in self._unfinished)
            selection, erased = self._sealed.selections.get(run), erasures.get(run, set())
            if selection and run in self._unfinished:
                frames = islice(frames, selection.frames)
            for kind, name, body in frames:
                if kind == "text" and (erased is None or name in erased):  # As when the file is from a backup.
                    kind, body = "erased", b""
                elif kind == "text" and (selection is None or name in selection.withheld):
                    kind, body = "withheld", b""
                elif kind == "text" and name in texts:
                    texts[name] = body[SALT_LINE:].decode(errors="replace")
                if kind in ("erased", "withheld") and selection and run in self._with_exchanges:
                    self._absent.setdefault(run, set()).add(name)
                yield encode_frame(kind, name, body)

    def _actions(self, allowance: actions.Allowance, run: str) -> list[actions.TaskActions]:
        """Return what a run's models asked for. It is read only from texts that this pack holds."""
        selection = self._sealed.selections.get(run)
        if selection is None or run not in self._with_exchanges:
            return []
        last_step, absent = self._sealed.record["runs"][run], self._absent.get(run, set())
        shown = takewhile(lambda record: record["step"] <= last_step, records_of(self._log, run))
        status = RunStatus.of(shown, keep_records_of=EVERY_TASK)
        with text_reader(self._log.home, run) as read:

            def stored(digest: str) -> bytes | None:
                with suppress(SordinoError):  # A damaged text is the verifier's to report.
                    return None if digest in absent else read(digest)
                return None

            reader = actions.Reader(stored, lambda text: masked(text, *selection.secrets), allowance)
            return [actions.of_task(status, task, reader) for task in islice(status.tasks.values(), MAX_TASKS)]

    def write(self, path: Path, compression: int) -> int:
        """Write the pack, and return the size of its members when unpacked."""
        sealed, checkpoint = self._sealed, self._sealed.checkpoint
        with zipfile.ZipFile(path, "w", compression) as archive:
            members = _Members(archive)
            members.add(sources.LOG, self._log_lines())
            members.add(sources.CHECKPOINT, bytes(checkpoint.note))
            members.add(sources.CONTENT, self._content())
            for name, seq in self._receipts.items():
                members.add(name, sealed.receipt(seq))
            for name, note in sealed.cosigned.items():
                members.add(name, note)
            for digest in self._details:
                if body := details.stored_details(self._log.home, digest):
                    members.add(f"{details.FOLDER}/{digest}", body)
            if withheld := sealed.withheld:
                members.add("withheld.json", json.dumps([each.as_json() for each in withheld], indent=1).encode())
            facts = Facts(
                checkpoint.origin,
                str(sealed.signer.public),
                b64(checkpoint.root),
                sealed.record,
                self._hidden,
                self._summary.as_json(),
                self._summary.exceptions.found,
                partial(self._actions, actions.Allowance()),
            )
            members.add("report.html", report.render(facts, controls.rows(facts)).encode())
            members.add("changes.csv", changes_csv.render(facts))
            members.add("oscal.json", oscal.render(facts))
            members.add(sources.MANIFEST, self._manifest(members.digests))
            return sum(info.file_size for info in archive.infolist())

    def _manifest(self, digests: dict[str, str]) -> bytes:
        signer, checkpoint = self._sealed.signer, self._sealed.checkpoint
        statement = {
            "_type": manifest.STATEMENT,
            "subject": [{"name": name, "digest": {"sha256": digest}} for name, digest in digests.items()],
            "predicateType": manifest.PREDICATE,
            "predicate": {"origin": checkpoint.origin, "size": checkpoint.size},
        }
        payload = json.dumps(statement, separators=(",", ":")).encode()
        return manifest.envelope(payload, signer.public, signer.sign(manifest.pae(manifest.PAYLOAD_TYPE, payload)))


def _is_pack_or_empty(path: Path) -> bool:
    try:
        if not (path.is_file() and path.stat().st_size):
            return path.is_file()
        with zipfile.ZipFile(path) as archive:
            return sources.MANIFEST in archive.namelist()
    except sources.ZIP_ERRORS:
        return False


def export(log: Log, scope: Scope, path: Path, actor: Actor) -> Sealed:
    """Write a pack. The file appears whole or not at all, and only its owner can read it, since it holds prompts and
    code.
    """
    if path.is_dir() or path.resolve().is_relative_to(log.home):
        raise SordinoError(f"{path} is a folder, or lies in the state folder. Name a file elsewhere.")
    if path.is_symlink() or (path.exists() and not _is_pack_or_empty(path)):
        raise SordinoError(f"{path} is a link, or holds something other than a pack. It was left alone: name another.")
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        draft.touch(0o600, exist_ok=False)
    except OSError as error:
        raise SordinoError(f"cannot write {path}: {error.strerror}. Name a file in a folder of yours.") from None
    try:
        sealed = seal(log, scope, actor)
        pack = _Pack(log, sealed, scope)
        unpacked = pack.write(draft, zipfile.ZIP_DEFLATED)
        sealed.warnings.extend(pack.disclosure.warnings())
        if sources.too_compressed(unpacked, draft.stat().st_size):  # Or the verifier would take it for a zip bomb.
            _Pack(log, sealed, scope).write(draft, zipfile.ZIP_STORED)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return sealed

"""Verifies a pack, a state folder or a receipt. `_check_log` has the five steps of SPEC.md, section 8."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from .core.chain import Chain
from .core.cose import SIGN1_TAG
from .core.manifest import check_manifest
from .core.notes import MAX_NOTE, Checkpoint
from .core.receipts import MAX_RECEIPT
from .core.seals import check_pack_seal
from .errors import Failure, Unjudgeable, UsageError
from .io.sources import CHECKPOINT, LOG, ZIP_ERRORS, Source, Zip, blocks_of
from .policy.pins import Pins
from .records import Record, check_shape
from .report import findings
from .result import Result
from .runs import Runs
from .tools.answers import Answers
from .tools.authorship import Authorship
from .trust import Anchors, Trust, check_receipt


@dataclass(frozen=True)
class Questions:
    """What the auditor asks, beyond whether the evidence is valid."""

    repo: Path | None = None
    span: str | None = None  # With `repo`: the range of commits in which to look for those with no receipt.
    file: Path | None = None
    summary: bool = False
    merkle_only: bool = False
    require: Sequence[str] = ()
    fast_path: bool = True


def _check_log(source: Source, trust: Trust, asked: Questions, result: Result) -> None:
    with ExitStack() as stack:
        checkpoint = Checkpoint.parse(source.read(CHECKPOINT, MAX_NOTE, "signature"))
        chain = _chain_class(asked)(checkpoint, trust.hmac_keys, check_shape)
        anchors = Anchors(source, chain, trust)
        answers = stack.enter_context(closing(Answers(chain, asked.file, asked.repo, asked.span, asked.summary)))
        runs = stack.enter_context(closing(Runs(source, chain, answers.texts, Pins(trust.policies, trust.approvers))))

        # 1. Read the log once. The chain raises if its bytes are wrong. Tampering breaks rules too, so a broken rule
        #    is held back until the bytes are known to be the ones that were signed.
        records = chain.records(blocks_of(stack.enter_context(source.open(LOG, "chain"))))
        broken_rule = None if asked.merkle_only else _first_broken_rule(records, runs, answers)
        for _ in records:
            pass  # After a broken rule, the rest of the bytes are still checked.

        # 2. Tie those bytes to the auditor's keys, earlier checkpoint and witnesses.
        anchors.check(runs.last_of_a_run, result)
        findings.of_bytes(chain, trust, source.is_pack, result)
        if asked.merkle_only:
            findings.of_bytes_only(result)
            return

        # 3. Check the meaning: the rules, what the seal says is shown, and then content, lineage and receipts.
        if broken_rule:
            raise broken_rule
        if source.is_pack:
            check_pack_seal(runs.seal, chain, set(runs.steps))
            findings.of_seal(runs, result)
        elif chain.hidden:
            raise Failure("chain", "the log leaves out records (it has stubs), which only a pack may do")
        runs.finish()
        findings.of_meaning(runs, trust, result)

        # 4. Check every other member of a pack against its manifest.
        if source.is_pack:
            manifest, members = source.manifest_and_members()
            findings.of_manifest(check_manifest(manifest, chain.keys.current, members, source.sha256_of), result)

        # 5. Answer the auditor's own questions.
        answers.check_repository(runs.unknown, source.is_pack, result)
        findings.of_limits(result)
        answers.add_summary_and_file(result)


def _first_broken_rule(records: Iterable[tuple[Record, bytes]], runs: Runs, answers: Answers) -> Failure | None:
    """Judge the records in turn, and stop at the first that breaks a rule."""
    for record, line in records:
        try:
            runs.feed(record, line)
            if answers.readers and runs.unknown is None:
                answers.feed(record)
        except Failure as failure:
            if failure.seq is None:
                failure.seq = record["seq"]
            return failure
        except (OSError, UsageError):
            raise
        except Exception as error:  # noqa: BLE001 - as in `verify`, with the record's place
            return Unjudgeable("rules", error, record["seq"])
    return None


def _chain_class(asked: Questions) -> type[Chain[Record]]:
    """Return the fast path's class, unless it is turned off or fast.py has been deleted."""
    if asked.fast_path:
        with suppress(ModuleNotFoundError):
            from .fast import FastChain

            return FastChain
    return Chain


def _check_receipt(data: bytes, trust: Trust, asked: Questions, result: Result) -> None:
    if trust.since or trust.witnesses or trust.policies or trust.approvers or asked.repo or asked.summary:
        raise UsageError("a receipt takes only --key and --file. The other questions need a pack or a state folder")
    landed, checkpoint = check_receipt(data, trust, result)
    findings.of_receipt(landed, checkpoint, result)
    if asked.file:
        authorship = Authorship(asked.file)
        authorship.feed(landed)
        authorship.check(result)


def _check_path(path: Path, trust: Trust, asked: Questions, result: Result) -> None:
    if path.is_dir():
        source = Source(path)
        if not (source.is_pack or source.has(LOG) or source.has(CHECKPOINT)):
            raise UsageError(f"{path} holds no {LOG}: give a pack, a receipt or a Sordino state folder")
        _check_log(source, trust, asked, result)
        return
    with path.open("rb") as file:
        receipt = file.read(MAX_RECEIPT + 1) if file.peek(1).startswith(SIGN1_TAG) else None
    if receipt:
        _check_receipt(receipt, trust, asked, result)
    else:
        with closing(Zip(path)) as source:
            _check_log(source, trust, asked, result)


def verify(path: Path, trust: Trust, asked: Questions | None = None) -> Result:
    """Verify the evidence at a path. Raises UsageError if it cannot be read. Every other outcome is in the result."""
    result = Result()
    asked = asked or Questions()
    try:
        _check_path(path, trust, asked, result)
        result.require(asked.require)
    except Failure as failure:
        result.fail(failure)
    except ZIP_ERRORS as error:
        result.fail(Failure("manifest", f"the file is damaged, or is neither a pack nor a receipt: {error}"))
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from None
    except UsageError:
        raise
    except Exception as error:  # noqa: BLE001 - whatever the bytes, the auditor gets a verdict
        not_reached = [name for name in ("chain", "content", "manifest") if name not in result.checks]
        result.fail(Unjudgeable(not_reached[0] if not_reached else "rules", error))
    return result

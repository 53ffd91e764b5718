"""The checks, in order, for a pack, a state folder or a receipt. SPEC.md numbers them the same way."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from .core.chain import Chain
from .core.cose import SIGN1_TAG
from .core.manifest import check_manifest
from .core.notes import MAX_NOTE, Checkpoint
from .core.receipts import MAX_RECEIPT, Receipt
from .core.seals import check_pack_seal
from .errors import Failure, Unjudgeable, UsageError
from .io.sources import CHECKPOINT, LOG, ZIP_ERRORS, Source, Zip
from .policy.pins import Pins
from .report import findings
from .report.summary import Summary
from .result import Result
from .runs import Runs
from .tools.authorship import Authorship
from .tools.repository import Repository
from .trust import Anchors, Trust, check_signer

_STAGES = ("chain", "content", "manifest")  # The first of these that has no result was under way.


@dataclass(frozen=True)
class Questions:
    repo: Path | None = None
    span: str | None = None
    file: Path | None = None
    summary: bool = False
    merkle_only: bool = False
    require: Sequence[str] = ()


def verify(path: Path, trust: Trust, asked: Questions | None = None) -> Result:
    """Raises UsageError where a path cannot be read. Everything else is in the result."""
    result, asked = Result(), asked or Questions()
    try:
        if path.is_dir():
            source = Source(path)
            if not (source.is_pack or source.has(LOG) or source.has(CHECKPOINT)):
                raise UsageError(f"{path} holds no {LOG}: give a pack, a receipt or a Sordino state folder")
            _check_log(source, trust, asked, result)
        else:
            _check_file(path, trust, asked, result)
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
        result.fail(Unjudgeable(next((name for name in _STAGES if name not in result.checks), "rules"), error))
    return result


def _check_file(path: Path, trust: Trust, asked: Questions, result: Result) -> None:
    with path.open("rb") as file:
        data = file.read(MAX_RECEIPT + 1) if file.peek(1).startswith(SIGN1_TAG) else None
    if data is None:
        with closing(Zip(path)) as source:
            return _check_log(source, trust, asked, result)
    if trust.since or trust.witnesses or trust.policies or trust.approvers or asked.repo or asked.summary:
        raise UsageError("a receipt takes only --key and --file. The other questions need a pack or a state folder")
    receipt = Receipt(data)
    record, checkpoint = receipt.record(), receipt.checkpoint
    check_signer(receipt.keys, checkpoint.size, {checkpoint.size: checkpoint.root}, trust, result)
    findings.of_receipt(record, checkpoint, result)
    if asked.file:
        authorship = Authorship(asked.file)
        authorship.feed(record)
        authorship.check(result)
    return None


def _check_log(source: Source, trust: Trust, asked: Questions, result: Result) -> None:
    with ExitStack() as stack:
        chain = Chain(Checkpoint.parse(source.read(CHECKPOINT, MAX_NOTE, "signature")), trust.hmac_keys)
        anchors, summary = Anchors(source, chain, trust), Summary()
        authorship = Authorship(asked.file) if asked.file else None
        repository = stack.enter_context(closing(Repository(asked.repo, asked.span, chain))) if asked.repo else None
        if repository:
            repository.watch_trailers()
        readers = [reader for reader in (authorship, repository, summary if asked.summary else None) if reader]
        runs = stack.enter_context(closing(Runs(source, chain, summary.texts, Pins(trust))))

        # 1. Read the log once. Tampering breaks rules too, so a broken rule is held back until the
        #    bytes are known to be the ones that were signed.
        broken: Failure | None = None
        for record, line in chain.records(stack.enter_context(source.open(LOG, "chain"))):
            if broken is None and not asked.merkle_only:
                try:
                    runs.feed(record, line)
                    if readers and runs.unknown is None:
                        for reader in readers:
                            reader.feed(record)
                except Failure as failure:
                    broken, failure.seq = failure, record["seq"] if failure.seq is None else failure.seq
                except (OSError, UsageError):
                    raise
                except Exception as error:  # noqa: BLE001 - as in `verify`, with the record's place
                    broken = Unjudgeable("rules", error, record["seq"])
        # 2. Tie those bytes to what the auditor holds.
        anchors.check(runs.last_of_a_run, result)
        findings.of_bytes(chain, trust, source.is_pack, result)
        if asked.merkle_only:
            return result.note("rules", False, "", "only the chain, the tree and the signature were asked for")
        # 3. Meaning: rules, then what the seal says is shown, then content, lineage and receipts.
        if broken:
            raise broken
        if source.is_pack:
            findings.of_seal(check_pack_seal(runs.seal, chain, set(runs.steps)), chain.hidden, result)
        elif chain.hidden:
            raise Failure("chain", "the log holds stubs, which only a pack may")
        runs.finish()
        findings.of_meaning(runs, trust, result)
        runs.pins.report(runs.unknown, chain.hidden, result)
        # 4. Every other member of a pack.
        if source.is_pack:
            members = check_manifest(source, chain.keys.current)
            result.note("manifest", True, f"all {members} other members are as the signed manifest lists them")
        # 5. The auditor's own questions.
        if readers and runs.unknown:
            raise Failure("vocabulary", f"{runs.unknown}, so the questions cannot be answered. Use a newer verifier")
        if repository:
            repository.check(source.is_pack, result)
        findings.of_limits(result)
        if asked.summary:
            result.facts["summary"] = summary.as_json()
        if authorship:
            authorship.check(result)
    return None

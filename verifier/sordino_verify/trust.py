"""What the auditor holds apart from the evidence: keys, revocations, an earlier checkpoint and witnesses.

Whoever holds the appliance's keys can sign any history. Only these can expose that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .core.chain import Chain
from .core.keys import KeyHistory
from .core.notes import MAX_NOTE, Checkpoint, VerifierKey
from .errors import Failure
from .io.sources import COSIGNED, Source
from .result import Result


@dataclass(frozen=True)
class Trust:
    """Nothing in the evidence can add to this."""

    keys: Sequence[VerifierKey] = ()
    hmac_keys: Sequence[bytes] = ()
    # For each revoked key, the size and root of the true log just after that key was retired.
    revoked: Mapping[VerifierKey, tuple[int, bytes]] = field(default_factory=dict)
    witnesses: Sequence[VerifierKey] = ()
    since: Checkpoint | None = None
    policies: Sequence[str] = ()  # Digests.
    approvers: Mapping[str, Sequence[str]] = field(
        default_factory=dict
    )  # Each key's fingerprint, and its names if any.


def cosigned_name(witness: VerifierKey) -> str:
    return f"{COSIGNED}/{witness.public.hex()}"


def check_signer(history: KeyHistory, size: int, roots: Mapping[int, bytes], trust: Trust, result: Result) -> None:
    """Walk from the first key to the one that signed, and see whether the auditor's trust reaches it."""
    signer = history.at(size)
    result.facts["key"] = str(signer)
    doubt: str | None = "no key was pinned, so anyone could have made this. Pass the appliance's key with --key"
    line = history.keys[: history.keys.index(signer) + 1]
    if (trust.keys or trust.revoked) and not {*trust.keys, *trust.revoked}.intersection(line):
        raise Failure("signature", f"the evidence is signed by {signer}, which no pinned key leads to")
    for key in line:
        if key in trust.revoked:
            limit, root = trust.revoked[key]
            signs_on = size >= limit and history.at(limit) == key
            if signs_on or roots.get(limit, root) != root:
                raise Failure(
                    "signature", f"this history forks from the true one, with the revoked key {key}", limit - 1
                )
            # Its rotation counts only if the auditor's root covers it. A thief could have signed another.
            covered = limit in roots and limit <= size
            doubt = None if covered else f"it rests on the revoked key {key}. Ask for a new pack"
        elif key in trust.keys:
            doubt = None
    how = "the pinned key" if signer in trust.keys else "a successor of the pinned key"
    result.note("signature", doubt is None, f"the checkpoint is signed by {how}", doubt or "")


class Anchors:
    """Made before the log is read, so that the chain knows at which sizes to take its root."""

    def __init__(self, source: Source, chain: Chain, trust: Trust) -> None:
        self._chain, self._trust = chain, trust
        self._cosigned = {
            witness: Checkpoint.parse(source.read(cosigned_name(witness), MAX_NOTE, "witness"))
            for witness in trust.witnesses
            if source.has(cosigned_name(witness))
        }
        for checkpoint in filter(None, [trust.since, *self._cosigned.values()]):
            chain.watch(checkpoint.size)
        for size, _ in trust.revoked.values():
            chain.watch(size)

    def _require_extends(self, old: Checkpoint, check: str, what: str) -> None:
        chain = self._chain
        if old.origin != chain.keys.origin:
            raise Failure(check, f"{what} is of another log, {old.origin}")
        if old.size > chain.tree.size:
            raise Failure(check, f"{what} covers {old.size} records, and this log is shorter", chain.tree.size)
        if old.size not in chain.roots:
            raise Failure(
                check, f"{what} falls inside a stub. Ask for a pack exported with --since and that checkpoint"
            )
        if chain.roots[old.size] != old.root:
            raise Failure(check, f"{what} has another root: history was rewritten here or before", old.size - 1)

    def check(self, last_of_a_run: int, result: Result) -> None:
        chain, since = self._chain, self._trust.since
        check_signer(chain.keys, chain.checkpoint.size, chain.roots, self._trust, result)
        if since:
            self._require_extends(since, "since", "the earlier checkpoint")
            result.anchored["since"] = since.size
            result.note("since", True, f"this log extends the {since.size} records that were seen before")
        for witness in self._trust.witnesses:
            if not (cosigned := self._cosigned.get(witness)):
                raise Failure("witness", f"the witness {witness.name} has cosigned no checkpoint in this evidence")
            cosigned.note.cosigned_at(witness)
            self._require_extends(cosigned, "witness", f"the checkpoint that {witness.name} cosigned")
            if cosigned.size <= last_of_a_run:
                reason = (
                    f"the witness {witness.name} has seen only the first {cosigned.size} records, and runs go on after"
                )
                raise Failure("witness", reason, cosigned.size)
        if self._cosigned:
            result.anchored["witness"] = min(cosigned.size for cosigned in self._cosigned.values())
            names = ", ".join(witness.name for witness in self._cosigned)
            result.note("witness", True, f"every record of the shown runs is under a checkpoint cosigned by {names}")

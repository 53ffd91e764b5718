"""The `sordino-verify` command."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .core.notes import COSIGNATURE
from .errors import UsageError
from .io.trust_files import read_approvers, read_checkpoint, read_digest, read_hmac_keys, read_keys
from .report.describe import describe
from .result import CHECKS, Result
from .text import printable
from .tools import git_receipts, wheelhouse
from .trust import Trust
from .verify import Questions, verify

_OF_RECEIPTS = {"evidence", "receipts", "agent", "key", "require", "json"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sordino-verify",
        description="Check Sordino's evidence offline.",
        epilog="Exit status: 0 verified, 1 failed, 2 wrong usage or unreadable path, 3 intact but unproven.",
    )
    add = parser.add_argument
    add("evidence", metavar="PACK|FOLDER|RECEIPT", type=Path, help="a pack, a state folder, a receipt or a wheelhouse")
    add("--key", metavar="KEY_OR_FILE", action="append", help="a key, trust file or release key, obtained apart")
    add("--hmac-key", metavar="FILE", help="also check MACs, which cover records after the checkpoint")
    add("--since", metavar="OLD", help="require that this log extends an earlier pack or checkpoint")
    add("--witness", metavar="KEY_OR_FILE", action="append", help="require this witness's cosignature")
    add("--policy", metavar="DIGEST", action="append", help="require that every run was under this policy")
    add("--approvers", metavar="FILE", help="require that every approval is by one of these SSH keys")
    add("--repo", metavar="DIR", type=Path, help="hold the evidence against a git repository")
    add("--range", metavar="A..B", help="with --repo: where to look for commits that have no receipt")
    add("--receipts", metavar="A..B", help="FOLDER is a repository: require a receipt for each agent's commit there")
    add("--agent", metavar="TEXT", action="append", help="with --receipts: a commit that holds this is an agent's too")
    add("--file", metavar="PATH", type=Path, help="say who produced a file with exactly these bytes")
    add("--summary", action="store_true", help="print the facts that report.html shows")
    add("--require", metavar="CHECK", action="append", choices=CHECKS, help="fail unless proven: %(choices)s")
    add("--merkle-only", action="store_true", help="check only the chain, the tree and the signature")
    add("--json", action="store_true", help="print one JSON object")
    return parser


def _run(options: argparse.Namespace) -> Result:
    used = {name for name, value in vars(options).items() if value not in (None, False)}
    if used & {"receipts", "agent"} and (not options.receipts or used - _OF_RECEIPTS):
        raise UsageError("--receipts takes a range, and only --key, --agent, --require and --json")
    if not options.receipts and wheelhouse.is_wheelhouse(options.evidence):
        if used - {"evidence", "key", "require", "json"}:
            raise UsageError(f"{options.evidence} is a wheelhouse, which takes only --key, --require and --json")
        signers = [key for given in options.key or () for key in wheelhouse.read_signers(given)]
        return wheelhouse.verify(options.evidence, signers, options.require or ())
    if options.range and not options.repo:
        raise UsageError("--range needs --repo")
    pinned = options.policy or options.approvers
    if options.merkle_only and (options.repo or options.file or options.summary or options.witness or pinned):
        raise UsageError("--merkle-only cannot answer --repo, --file, --summary, --witness, --policy or --approvers")
    files = [read_keys(given) for given in options.key or ()]
    witnesses = [read_keys(given, COSIGNATURE)[0] for given in options.witness or ()]
    if not all(witnesses):
        raise UsageError("a file given to --witness holds no key that is in force")
    trust = Trust(
        keys=[key for keys, _ in files for key in keys],
        revoked={key: limit for _, revoked in files for key, limit in revoked.items()},
        hmac_keys=read_hmac_keys(options.hmac_key) if options.hmac_key is not None else (),
        witnesses=[key for keys in witnesses for key in keys],
        policies=[read_digest(given) for given in options.policy or ()],
        approvers=read_approvers(options.approvers) if options.approvers is not None else {},
        since=read_checkpoint(options.since) if options.since is not None else None,
    )
    required = options.require or ()
    if options.receipts:
        return git_receipts.verify(options.evidence, options.receipts, trust, options.agent or (), required)
    asked = Questions(options.repo, options.range, options.file, options.summary, options.merkle_only, required)
    return verify(options.evidence, trust, asked)


def report(result: Result, as_json: bool) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A saved report is UTF-8 everywhere, and not every console can show every path.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        print(json.dumps(result.as_json()) if as_json else "\n".join(map(printable, describe(result))), flush=True)
    except BrokenPipeError:  # The reader has left, as `head` does. The exit status still tells the verdict.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return result.exit_code


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        return report(_run(options), options.json)
    except UsageError as error:
        print(f"sordino-verify: {printable(str(error))}", file=sys.stderr)
        if options.json:
            print(json.dumps({"verdict": "error", "error": str(error)}))
        return 2

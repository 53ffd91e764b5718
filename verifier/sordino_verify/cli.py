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

# The options that each of these two modes takes.
_OF_A_WHEELHOUSE = {"evidence", "key", "require", "json"}
_OF_RECEIPTS = {"evidence", "receipts", "agent", "key", "require", "json"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sordino-verify",
        description="Check Sordino's evidence offline.",
        epilog="Exit status: 0 verified, 1 failed, 2 wrong usage or unreadable path, 3 intact but unproven.",
    )
    add = parser.add_argument
    add("evidence", metavar="PACK|FOLDER|RECEIPT", type=Path, help="a pack, a state folder, a receipt or a wheelhouse")
    add("--key", metavar="KEY_OR_FILE", action="append", help="the public key or trust file, obtained separately")
    add("--hmac-key", metavar="FILE", help="also check the MACs, which cover records after the checkpoint")
    add("--since", metavar="OLD", help="require that this log continues an earlier pack or checkpoint")
    add("--witness", metavar="KEY_OR_FILE", action="append", help="require that this witness cosigned the log")
    add("--policy", metavar="DIGEST", action="append", help="require that every run was under this policy")
    add("--approvers", metavar="FILE", help="require that every approval is signed by one of these SSH keys")
    add("--repo", metavar="DIR", type=Path, help="compare the evidence with a git repository")
    add("--range", metavar="A..B", help="with --repo: list the commits in this range that have no receipt")
    add("--receipts", metavar="A..B", help="FOLDER is a repository: require a receipt for each commit by an agent")
    add("--agent", metavar="TEXT", action="append", help="with --receipts: a commit with this text is by an agent too")
    add("--file", metavar="PATH", type=Path, help="say which agent produced a file with exactly these bytes")
    add("--summary", action="store_true", help="print the facts that report.html shows")
    add("--require", metavar="CHECK", action="append", choices=CHECKS, help="fail unless proven: %(choices)s")
    add("--merkle-only", action="store_true", help="check only the chain, the tree and the signature")
    add(
        "--no-fast-path", action="store_true", help="use only the plain code, which is slower and gives the same result"
    )
    add("--json", action="store_true", help="print one JSON object")
    return parser


def _trust(options: argparse.Namespace) -> Trust:
    files = [read_keys(given) for given in options.key or ()]
    witnesses = [read_keys(given, COSIGNATURE)[0] for given in options.witness or ()]
    if not all(witnesses):
        raise UsageError("a file given to --witness holds no key that is in force")
    return Trust(
        keys=[key for keys, _ in files for key in keys],
        revoked={key: limit for _, revoked in files for key, limit in revoked.items()},
        hmac_keys=read_hmac_keys(options.hmac_key) if options.hmac_key is not None else (),
        witnesses=[key for keys in witnesses for key in keys],
        policies=[read_digest(given) for given in options.policy or ()],
        approvers=read_approvers(options.approvers) if options.approvers is not None else {},
        since=read_checkpoint(options.since) if options.since is not None else None,
    )


def _run(options: argparse.Namespace) -> Result:
    used = {name for name, value in vars(options).items() if value not in (None, False)} - {"no_fast_path"}
    required = options.require or ()
    if used & {"receipts", "agent"}:
        if not options.receipts or used - _OF_RECEIPTS:
            raise UsageError("--receipts takes a range, and only --key, --agent, --require and --json")
        return git_receipts.verify(options.evidence, options.receipts, _trust(options), options.agent or (), required)
    if wheelhouse.is_wheelhouse(options.evidence):
        if used - _OF_A_WHEELHOUSE:
            raise UsageError(f"{options.evidence} is a wheelhouse, which takes only --key, --require and --json")
        signers = [key for given in options.key or () for key in wheelhouse.read_signers(given)]
        return wheelhouse.verify(options.evidence, signers, required)
    if options.range and not options.repo:
        raise UsageError("--range needs --repo")
    pinned = options.policy or options.approvers
    if options.merkle_only and (options.repo or options.file or options.summary or options.witness or pinned):
        raise UsageError("--merkle-only cannot answer --repo, --file, --summary, --witness, --policy or --approvers")
    asked = Questions(
        repo=options.repo,
        span=options.range,
        file=options.file,
        summary=options.summary,
        merkle_only=options.merkle_only,
        require=required,
        fast_path=not options.no_fast_path,
    )
    return verify(options.evidence, _trust(options), asked)


def report(result: Result, as_json: bool) -> int:
    """Print a result, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A saved report is UTF-8 everywhere, and not every console can show every path.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    text = json.dumps(result.as_json()) if as_json else "\n".join(map(printable, describe(result)))
    try:
        print(text, flush=True)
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

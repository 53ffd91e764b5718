"""`sordino ship` and `sordino restore`."""

import os
import sys
from contextlib import closing
from itertools import chain
from pathlib import Path

from sordino._verify.cli import report
from sordino._verify.content import withholding
from sordino._verify.errors import Failure
from sordino._verify.io.trust_files import read_checkpoint, read_hmac_keys, read_keys
from sordino._verify.records import Record
from sordino._verify.result import Result
from sordino._verify.text import plural
from sordino._verify.trust import Trust
from sordino._verify.verify import Questions, verify
from sordino.config.profile import Profile, read_profile
from sordino.config.project import Config
from sordino.config.yamlfile import Document
from sordino.engine.remotes import confined
from sordino.errors import SordinoError
from sordino.evidence.sinks.restore import fetch, segment_count
from sordino.evidence.sinks.segments import Layout
from sordino.evidence.sinks.shipper import Shipper
from sordino.evidence.sinks.sink import entries
from sordino.evidence.sinks.streams import FAULTS, Streams
from sordino.evidence.withholding import Withheld, in_words
from sordino.home import state_folder, sync_folder
from sordino.log.keys import Signer

from .output import answer, describe, say
from .state import existing_home


def _profile() -> Profile:
    return read_profile(state_folder(), Config(), Document(""))


def ship(names: list[str], as_json: bool) -> int:
    home, profile = existing_home(), _profile()
    confined(profile)
    if not (chosen := entries(profile, names)):
        raise SordinoError("the site's profile names no sink. Add `sinks` to it: see docs/sinks.md.")
    shown: dict[str, Record] = {}
    withheld: dict[str, list[Withheld]] = {}
    for entry in chosen:
        try:
            with closing(Shipper(entry, home)) as shipper:
                shown[entry.name] = {"segments": shipper.push(), "error": None}
                withheld |= shipper.withheld
        except FAULTS as error:
            shown[entry.name] = {"segments": None, "error": describe(error)}
    answer(as_json, {"sinks": shown}, [f"{name}: {each['error'] or 'up to date'}" for name, each in shown.items()])
    say([f"note: withheld from the sinks: {line}" for line in in_words(chain(*withheld.values()))], sys.stderr)
    return int(any(each["error"] for each in shown.values()))


def after_erasure(signer: Signer) -> list[str]:
    """Takes an erasure to the sinks, and says where the text may still be."""
    try:
        profile = _profile()
        if profile.settings.sinks:
            confined(profile)
    except SordinoError as error:
        return [f"no sink was told of this: {error} Then run: sordino ship"]
    with closing(Streams(profile, state_folder(), signer)) as streams:
        streams.start()
    locked = (name for name, sink in profile.settings.sinks.items() if sink.lock_content)
    return [*streams.notes, *(f"the sink {name} has `lock_content`, so the text stays there." for name in locked)]


def restore(
    name: str,
    output: Path,
    key: str,
    hmac_key: str | None,
    since: str | None,
    repo: Path | None,
    before: int | None,
    as_json: bool,
) -> int:
    keys, revoked = read_keys(key)
    if len(origins := {each.name for each in [*keys, *revoked]}) != 1:
        raise SordinoError("--key must hold the keys of one log. Give what `sordino keys public --all` printed.")
    hmac_keys = read_hmac_keys(hmac_key) if hmac_key is not None else ()
    trust = Trust(keys, hmac_keys, revoked, since=read_checkpoint(since) if since is not None else None)
    layout, draft = Layout(origin := origins.pop()), Path(f"{os.path.abspath(output)}.unverified")
    for path in filter(os.path.lexists, (output, draft)):
        raise SordinoError(f"{path} exists, and was left alone. Name another folder, or move that one.")
    confined(profile := _profile())
    with closing(entries(profile, [name])[0].open()) as sink:
        if not (count := segment_count(sink, layout)):
            raise SordinoError(f"the sink {name} holds no segment of the log {origin}. Check --key, and its `path`.")
        draft.mkdir(0o700, parents=True)
        faults = fetch(sink, layout, min(count, before or count), draft)
    result = Result() if faults else verify(draft, trust, Questions(repo=repo))
    if faults:
        result.fail(Failure("sink", "; ".join(faults[:10])))
    if not result.failure:
        draft.rename(output)
        sync_folder(draft.parent)
    result.facts["folder"] = str(draft if result.failure else output.absolute())
    code = report(result, as_json)
    say([f"{'what could be read is' if result.failure else 'restored'} in {result.facts['folder']}"], sys.stderr)
    if runs := sorted(path.name for path in Path(result.facts["folder"]).glob(f"{withholding.FOLDER}/*")):
        note = f"texts with credentials or values of env were withheld from the sink, in {plural(len(runs), 'run')}"
        limit = "A run that lacks its config or a prompt cannot be resumed, retried or run again from this folder"
        say([f"note: {note}: {', '.join(runs[-20:])}. {limit}."], sys.stderr)
    return code

"""What a pack's records give away. Earlier releases recorded things that no pack can leave out."""

from collections import Counter
from collections.abc import Container, Iterator

from sordino._verify.records import Record
from sordino._verify.text import plural
from sordino.log.credentials.records import WITH_FREE_TEXT, field_name, place_of_credential

_MAX_LISTED = 20


class Disclosure:
    def __init__(self, runs: Container[str], whole_log: bool) -> None:
        self._runs, self._whole_log = runs, whole_log
        self._credentials: list[str] = []
        self._repos: set[str] = set()
        self._trusted: list[str] = []
        self._others: Counter[str] = Counter()

    def feed(self, record: Record) -> bool:
        """Take in a record that the pack shows. Returns whether it holds a credential."""
        kind = record["type"]
        if kind == "run.started":
            self._repos.add(record["repo"])
        elif "run" not in record and "details" not in record:
            self._feed_control(record)
        if kind not in WITH_FREE_TEXT or (place := place_of_credential(record)) is None:
            return False
        run = f" of run {record['run']}" if "run" in record else ""
        self._credentials.append(f"record {record['seq']} ({kind}{run}) holds a credential in `{field_name(place)}`")
        return True

    def _feed_control(self, record: Record) -> None:
        kind, of_another = record["type"], record.get("of") not in self._runs
        if kind == "trust.granted":
            self._trusted.append(record["repo"])
        elif kind == "token.issued" or (kind == "seal" and "via" in record):
            self._others["the account of a token or a login"] += 1
        elif kind in ("forge.published", "group.delivered") and of_another:
            self._others["a commit of another run"] += 1
        elif kind == "content.erased" and record["reference"] and of_another:
            self._others["the reference of another run's erasure"] += 1

    def warnings(self) -> Iterator[str]:
        for found in self._credentials[:_MAX_LISTED]:
            yield f"the older {found}. No pack can leave it out, so replace that credential"
        if len(self._credentials) > _MAX_LISTED:
            yield f"{len(self._credentials) - _MAX_LISTED:,} more records hold a credential"
        paths = Counter("the path of another repository" for repo in self._trusted if repo not in self._repos)
        for what, count in () if self._whole_log else (paths + self._others).items():
            yield f"the pack's reader can see {what}, in {plural(count, 'older record')} that every pack must show"

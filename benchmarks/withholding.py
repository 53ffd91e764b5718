"""How often the search for credentials fires on real packages, and how fast it is."""

import argparse
import json
import re
import time
from collections import Counter
from pathlib import Path

from secret_gate import HELD_OUT, TUNED, files

from sordino.log.credentials.readings import reading
from sordino.log.credentials.records import holds_credential
from sordino.log.credentials.search import credentials_in

# Each line of these stands for a field that would be refused: a gate's command, or a task's title.
LINES = {
    "commands": r"(?:\.(?:sh|bash|bat|cmd|ps1|mk|ya?ml|ini|cfg|toml)|[Mm]akefile|Dockerfile[^/]*|package\.json)$",
    "titles": r"(?i)(?:/releases/[^/]*\.txt|change(?:s|log)[^/]*|history[^/]*|/news\.rst)$",
}


def alarms(held_out: bool, cache: Path, show: bool) -> None:
    counts = Counter[str]()
    for package in HELD_OUT if held_out else TUNED:
        for path, data in files(package, cache):
            if b"\0" in data:
                continue
            found = credentials_in(reading(data))
            counts.update({"files": 1, "files withheld": int(bool(found))})
            if found and show:
                print(f"  file {path}", sorted(value[:40] for value in found)[:4])
            for kind in (kind for kind, pattern in LINES.items() if re.search(pattern, path)):
                for line in filter(str.strip, data.decode(errors="replace").split("\n")):
                    refused = holds_credential(line)
                    counts.update({kind: 1, f"{kind} refused": int(refused)})
                    if refused and show:
                        print(f"  {kind} {path}: {line.strip()[:160]!r}")
    print(dict(counts))


def speed(cache: Path) -> None:
    source = b"".join(data for path, data in files(TUNED[1], cache) if re.search(r"/django/.*\.py$", path))[:4_000_000]
    words = source.decode(errors="replace")[:200_000].split(" ")
    events = (json.dumps({"choices": [{"index": 0, "delta": {"content": f"{word} "}}]}) for word in words)
    texts = {
        "source": source,
        "source in JSON": json.dumps(source.decode(errors="replace")).encode(),
        "a streamed reply": "".join(f"data: {event}\n\n" for event in events).encode(),
    }
    for start in ("password=", "PASSWORD=aB3", "eyJ", "mysql ", "curl ", "://a:", "\\", "sk-", "password ", ".aaaaaa."):
        texts[f"only {start!r}"] = start.encode() * (1_000_000 // len(start))
    for name, text in texts.items():
        rates = []
        for part in (text[: len(text) // 4], text):
            started = time.process_time()
            credentials_in(reading(part))
            rates.append(len(part) / (time.process_time() - started) / 1e6)
        print(f"{name}: {rates[1]:.1f} MB/s, and {rates[0]:.1f} MB/s on a quarter of it")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["alarms", "speed"])
    parser.add_argument("--held-out", action="store_true", help="the packages that no rule was tuned on")
    parser.add_argument("--show", action="store_true", help="print what was found, to label it")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/sordino-tests/sources")
    options = parser.parse_args()
    if options.part == "alarms":
        alarms(options.held_out, options.cache, options.show)
    else:
        speed(options.cache)


if __name__ == "__main__":
    main()

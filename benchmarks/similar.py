"""How well an embedding model finds the earlier task, against word overlap, on a small model-labelled set."""

import argparse
import math
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path

from sordino.agents.similar.embedding import Embedder
from sordino.config.project import Cache

_LINES = Path(__file__).with_name("similar_tasks.txt").read_text().splitlines()
ROWS = [line.split(" | ") for line in _LINES if not line.startswith("#")]
EARLIER = [row[0] for row in ROWS if len(row) == 3]
QUERIES = {"same words": [row[1] for row in ROWS if row[1:]], "other words": [row[2] for row in ROWS if row[1:]]}
UNRELATED = [row[0] for row in ROWS if len(row) == 1]
Score = Callable[[str, str], float]


def words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z0-9]+", text.lower())}


def overlap(first: str, second: str) -> float:
    return len(words(first) & words(second)) / len(words(first) | words(second))


_SEEN = Counter(word for text in EARLIER for word in words(text))


def weighted_overlap(first: str, second: str) -> float:
    """The cosine, with rare words counting for more."""

    def weight(chosen: set[str]) -> float:
        return sum(math.log((1 + len(EARLIER)) / (1 + _SEEN[word])) ** 2 for word in chosen)

    return weight(words(first) & words(second)) / math.sqrt(weight(words(first)) * weight(words(second)))


def ranks(score: Score, queries: list[str]) -> list[int]:
    """A tie counts against the right answer."""
    pairs = zip(queries, EARLIER, strict=True)
    return [sum(score(query, other) >= score(query, right) for other in EARLIER) for query, right in pairs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    embed, started = cache(Embedder(parser.parse_args().model)), time.perf_counter()
    count = len([embed(text) for row in ROWS for text in row])
    print(f"{1000 * (time.perf_counter() - started) / count:.0f} ms a text")

    def meaning(first: str, second: str) -> float:
        return float(embed(first) @ embed(second))

    firsts = Counter[Score]()
    for score in (meaning, overlap, weighted_overlap):
        for kind, queries in QUERIES.items():
            found = ranks(score, queries)
            firsts[score] += found.count(1)
            near = sum(rank <= 3 for rank in found)
            print(f"{score.__name__}, {kind}: first {found.count(1)}, in three {near}, of {len(found)}")
    for least in sorted({0.3, 0.4, float(Cache().least), 0.5}):
        kept = {
            kind: sum(meaning(*pair) >= least for pair in zip(q, EARLIER, strict=True)) for kind, q in QUERIES.items()
        }
        wrong = sum(any(meaning(query, other) >= least for other in EARLIER) for query in UNRELATED)
        print(f"at {least}: the right one is kept for {kept}; {wrong} of {len(UNRELATED)} unrelated get a suggestion")
    return 0 if firsts[meaning] > max(firsts[overlap], firsts[weighted_overlap]) else 1


if __name__ == "__main__":
    sys.exit(main())

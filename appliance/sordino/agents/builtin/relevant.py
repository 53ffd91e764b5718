"""Chooses the files that the model is shown with its task."""

import math
import os
import re
from collections import Counter
from collections.abc import Container

from .brief import Brief
from .workspace import all_paths, git_paths, is_inside, is_test, text_or_none

MAX_FILES = 8
MAX_FOUND = 3  # Of those that only a search finds.
_MAX_SEARCHED_FILES = 300
_MAX_SEARCHED_CHARACTERS = 40_000  # Of each file.
_SEARCH_SECONDS = 2  # For each of at most five searches.
_MAX_READ_OF_TASK = 20_000
_PATH = re.compile(r"[\w@+./-]+")
_IDENTIFIER = re.compile(r"`([\w.]{3,})`|\b(\w{3,})\(|\b([A-Za-z]\w*_\w+|[A-Za-z][a-z0-9]+[A-Z]\w*)")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_DECLARED = re.compile(r"\b(?:def|class|function|func|fn|struct|type|interface|const)\s+(?:\([^)\n]*\)\s*)?(\w+)")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|s)$")
_PROSE = (".md", ".rst", ".txt", ".adoc")
# Files that are generated, or that may hold credentials. They are shown only if the task names them.
_NEVER_FOUND = re.compile(
    r"(?:^|/)(?:\.|(?:vendor|node_modules|dist)/|sordino\.yaml$|id_[a-z0-9]+$)|secret|credential"
    r"|[.-]lock(?:\.\w+)?$|\.(?:sum|min\.js|map|svg|pem|key|env)$",
    re.IGNORECASE,
)
_COMMON = """the and for that this with when should not but are was its has have from into than then them they too all
any also only make fix add change return give get use file code test bug wrong instead does out one new now please"""


def _stems(text: str) -> set[str]:
    return {_ENDING.sub("", word.lower()) for word in set(_WORD.findall(text))}


def terms(task: str) -> tuple[set[str], list[str]]:
    """Return the stems of a task's words, and the names in it that look like code."""
    task = task[:_MAX_READ_OF_TASK]
    names = (name for match in _IDENTIFIER.findall(task) for name in "".join(match).split(".") if len(name) > 2)
    return _stems(task) - _stems(_COMMON), list(dict.fromkeys(names))[:20]


def named_in(text: str, paths: list[str]) -> list[str]:
    """Return the files that a text names, in its order: by path, or by an end of a path that only one file has."""
    by_name: dict[str, list[str]] = {}
    for path in paths:
        by_name.setdefault(path.rpartition("/")[2], []).append(path)
    named = []
    for word in dict.fromkeys(_PATH.findall(text)):
        word = word.rstrip(".").removeprefix(f"{os.getcwd()}/").removeprefix("./")
        if word.isalpha() and word.islower():  # A plain word, even if a file has that name.
            continue
        same_name = by_name.get(word.rpartition("/")[2], [])
        matching = [word] if word in same_name else [path for path in same_name if path.endswith(f"/{word}")]
        if len(matching) == 1:
            named += matching
    return list(dict.fromkeys(named))


def _holding(words: list[str], *options: str) -> list[str]:
    patterns = [f"-e{word}" for word in words]
    return git_paths("grep", "-lzIF", *options, *patterns, seconds=_SEARCH_SECONDS) or [] if words else []


def _candidates(paths: list[str], stems: set[str], names: list[str]) -> list[str]:
    """Return the files that are worth reading. In a large repository, git narrows them down."""
    if len(paths) <= _MAX_SEARCHED_FILES:
        return paths
    allowed = set(paths)
    groups = [[path for path in _holding(names, "-w") if path in allowed]]
    if not groups[0]:
        for stem in sorted(stems, key=lambda stem: (-len(stem), stem))[:4]:
            groups.append([path for path in _holding([stem], "-i") if path in allowed])
    groups.append([path for path in paths if any(stem in path.rpartition("/")[2].lower() for stem in stems)])
    rarest_first = (path for group in sorted(groups, key=len) for path in group)
    return list(dict.fromkeys(rarest_first))[:_MAX_SEARCHED_FILES]


def search(task: str, paths: list[str]) -> list[str]:
    """Return the few files that best match a task. A rare word counts more, and a declared name most."""
    stems, names = terms(task)
    if not stems and not names:
        return []
    weights: dict[str, dict[str, float]] = {}
    for path in _candidates(paths, stems, names):
        text = text_or_none(path) or ""
        declared = set(_DECLARED.findall(text))
        weight = dict.fromkeys(stems & _stems(text[:_MAX_SEARCHED_CHARACTERS]), 1.0)
        weight |= dict.fromkeys(stems & _stems(" ".join([path, *declared])), 2.0)
        weight |= {f"`{name}`": 8.0 if name in declared else 2.0 for name in names if name in text}
        weights[path] = weight
    files_with = Counter(term for weight in weights.values() for term in weight)
    scores = {}
    for path, weight in weights.items():
        if weight:
            score = sum(weight[term] * math.log(1 + len(paths) / files_with[term]) for term in sorted(weight))
            scores[path] = score / 2 if path.endswith(_PROSE) else score
    best = sorted(scores, key=lambda path: (-scores[path], path))[:MAX_FOUND]
    return [path for path in best if scores[path] >= 0.7 * scores[best[0]]]


def choose(brief: Brief, changed: Container[str]) -> list[str]:
    """Return the files that matter, with the most important first."""
    paths = [path for path in all_paths() if path.isprintable()]
    findable = [path for path in paths if not _NEVER_FOUND.search(path)]
    named = named_in(brief.task, paths)
    also = [*named_in(brief.rest, findable), *(path for path in findable if path in changed)]
    found = []
    if all(map(is_test, named)):
        # A test that is named leads to the code that it tries.
        tests = [text_or_none(path) or "" for path in [*named, *also][:MAX_FILES] if is_test(path)]
        sources = [path for path in findable if not is_test(path)]
        found = search(brief.task, sources) or search("\n".join(tests), sources)
    chosen = sorted(dict.fromkeys([*named, *also, *found]), key=lambda path: is_test(path) and path not in named)
    return [path for path in chosen if os.path.isfile(path) and is_inside(path)][:MAX_FILES]

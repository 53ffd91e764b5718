"""Which other paths a change affects through symbolic links."""

import posixpath
from collections.abc import Iterable

MAX_ALIASES = 1000


def aliases(links: dict[bytes, bytes], changed: Iterable[bytes]) -> list[bytes] | None:
    """Return the changed files' other names, and the targets of changed links. Return None if there are too many."""
    targets = {
        link: posixpath.normpath(posixpath.join(posixpath.dirname(link), target)) for link, target in links.items()
    }
    links_to: dict[bytes, list[bytes]] = {}
    for link, target in targets.items():
        links_to.setdefault(target, []).append(link)
    changed_paths = set(changed)
    found = {
        targets[path]
        for path in changed_paths & targets.keys()
        if not (targets[path] + b"/").startswith((b"/", b"../"))
    }
    pending: list[tuple[bytes, frozenset[bytes]]] = [(path, frozenset()) for path in sorted(changed_paths)]
    for path, used in pending:
        names = path.split(b"/")
        for depth in range(len(names) + 1):
            for link in links_to.get(b"/".join(names[:depth]) or b".", ()):
                alias = b"/".join([link, *names[depth:]])
                if link not in used and alias not in found:
                    found.add(alias)
                    pending.append((alias, used | {link}))
        if len(found) > MAX_ALIASES:
            return None
    return sorted(found - changed_paths)

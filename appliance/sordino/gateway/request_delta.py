"""Each request repeats the conversation so far. Storing only what is new keeps the content linear."""


def _common(left: bytes, right: bytes, from_end: bool, most: int) -> int:
    # By halves, so that the comparing is done in C.
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        part = slice(-middle, -low or None) if from_end else slice(low, middle)
        low, high = (middle, high) if left[part] == right[part] else (low, middle - 1)
    return low


def shared_ends(earlier: bytes, body: bytes) -> tuple[int, int]:
    """How many bytes at the start, and how many others at the end, the two have in common."""
    most = min(len(earlier), len(body))
    head = _common(earlier, body, False, most)
    return head, _common(earlier, body, True, most - head)


def rebuilt(own: bytes, shares: list[int] | None, bodies: dict[int, bytes]) -> bytes:
    """`bodies` are the attempt's earlier requests, by number."""
    if not shares:
        return own
    number, head, tail = shares
    return bodies[number][:head] + own + bodies[number][len(bodies[number]) - tail :]

"""Stores a request as its difference from an earlier one.

Each request repeats the conversation so far, so storing them whole would take quadratic space.
"""


def _common_length(left: bytes, right: bytes, limit: int, *, from_end: bool) -> int:
    """Return the length of the common prefix or suffix. A binary search over slices leaves the comparing to C."""
    low, high = 0, limit
    while low < high:
        middle = (low + high + 1) // 2
        part = slice(-middle, -low or None) if from_end else slice(low, middle)
        if left[part] == right[part]:
            low = middle
        else:
            high = middle - 1
    return low


def shared_ends(earlier: bytes, body: bytes) -> tuple[int, int]:
    """Return the lengths of the common prefix and the common suffix. The two do not overlap."""
    limit = min(len(earlier), len(body))
    prefix = _common_length(earlier, body, limit, from_end=False)
    return prefix, _common_length(earlier, body, limit - prefix, from_end=True)


def rebuild_request(delta: bytes, shares: list[int] | None, bodies: dict[int, bytes]) -> bytes:
    """Return a request's whole body. `bodies` holds the attempt's earlier requests, by call number."""
    if not shares:
        return delta
    call, prefix, suffix = shares
    earlier = bodies[call]
    return earlier[:prefix] + delta + earlier[len(earlier) - suffix :]

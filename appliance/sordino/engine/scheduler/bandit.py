"""Thompson sampling over agents, in integers alone, so that a recorded seed gives the same choice for ever."""

from fractions import Fraction
from hashlib import shake_256

from sordino._verify.records import Record

_BORROWED, _MOST = 4, 60  # Outcomes that count: from other kinds of task, and from this kind.


def _scaled(wins: int, losses: int, most: int) -> tuple[int, int]:
    tried = wins + losses
    kept = (2 * wins * most + tried) // (2 * tried) if tried > most else wins
    return kept, min(tried, most) - kept


def _draw(seed: str, arm: Record) -> int:
    """The chance of success, in 2**32ths. The k-th smallest of n uniform draws follows Beta(k, n + 1 - k)."""
    near, far = _scaled(arm["wins"], arm["losses"], _MOST), _scaled(arm["other_wins"], arm["other_losses"], _BORROWED)
    noise = shake_256(f"{seed} {arm['agent']}".encode()).digest(4 * (sum(near) + sum(far) + 1))
    return sorted(int.from_bytes(noise[at : at + 4]) for at in range(0, len(noise), 4))[near[0] + far[0]] + 1


def bandit(inputs: Record) -> list[str]:
    """First the agent that should cost least for each success, then the others, the likeliest first.

    A failure also costs time, which counts as a quarter of the dearest agent's attempt.
    """
    arms = inputs["arms"]
    known = [arm["cost"] for arm in arms if arm["cost"] is not None] or [0]
    chances = {arm["agent"]: _draw(inputs["seed"], arm) for arm in arms}
    costs = {arm["agent"]: min(known) if arm["cost"] is None else arm["cost"] for arm in arms}
    first = min(chances, key=lambda name: Fraction(4 * costs[name] + max(known) + 1, chances[name]))
    return [first, *sorted((name for name in chances if name != first), key=lambda name: -chances[name])]

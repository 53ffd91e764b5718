"""Chooses among agents by Thompson sampling. It uses only integers, so a recorded seed always gives the same choice."""

from fractions import Fraction
from hashlib import shake_256
from typing import Literal, TypedDict

# How many earlier outcomes count at most: from this kind of task, and from other kinds.
_MAX_SAME_KIND, _MAX_OTHER_KINDS = 60, 4


class Arm(TypedDict):
    """How one agent has done: on this kind of task, and on others."""

    agent: str
    wins: int
    losses: int
    other_wins: int
    other_losses: int
    cost: int | None  # The mean for an attempt.


class Arms(TypedDict):
    """The agents to choose from, for one kind of task."""

    context: str  # The kind of task.
    unit: Literal["cost", "tokens"]
    arms: list[Arm]


class RouterInput(Arms):
    """All that a router is given. It is recorded as the `routing` of `task.planned`."""

    router: str
    seed: str


def _scaled(wins: int, losses: int, most: int) -> tuple[int, int]:
    """Return wins and losses in about the same ratio, with a sum of at most `most`."""
    tried = wins + losses
    if tried <= most:
        return wins, losses
    scaled_wins = (2 * wins * most + tried) // (2 * tried)
    return scaled_wins, most - scaled_wins


def _draw(seed: str, arm: Arm) -> int:
    """Draw an agent's chance of success, in 2**32ths. The k-th smallest of n uniform draws is Beta(k, n + 1 - k)."""
    wins, losses = _scaled(arm["wins"], arm["losses"], _MAX_SAME_KIND)
    other_wins, other_losses = _scaled(arm["other_wins"], arm["other_losses"], _MAX_OTHER_KINDS)
    count = wins + losses + other_wins + other_losses + 1
    noise = shake_256(f"{seed} {arm['agent']}".encode()).digest(4 * count)
    draws = sorted(int.from_bytes(noise[at : at + 4]) for at in range(0, len(noise), 4))
    return draws[wins + other_wins] + 1


def bandit(inputs: RouterInput) -> list[str]:
    """Return the agent that should cost least for each success, and then the others, the likeliest to succeed first.

    A failure also costs time, which counts as a quarter of the most expensive agent's attempt.
    """
    arms = inputs["arms"]
    known = [arm["cost"] for arm in arms if arm["cost"] is not None] or [0]
    chances = {arm["agent"]: _draw(inputs["seed"], arm) for arm in arms}
    costs = {arm["agent"]: min(known) if arm["cost"] is None else arm["cost"] for arm in arms}
    first = min(chances, key=lambda name: Fraction(4 * costs[name] + max(known) + 1, chances[name]))
    return [first, *sorted((name for name in chances if name != first), key=lambda name: -chances[name])]

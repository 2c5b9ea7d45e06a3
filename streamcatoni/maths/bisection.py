"""The edge of a condition that has no closed form."""

import math
from collections.abc import Callable


def last_holding(
    holds: Callable[[float], bool], good: float, bad: float, steps: int = 64, ratio: float = 0.0
) -> float:
    """The point nearest to `bad` at which `holds` was seen to be true, or else `good`.

    The bracket is halved `steps` times. With a `ratio` both ends must be positive, and it is halved
    by magnitude until they are within that factor of each other.

    Examples
    --------
    >>> last_holding(lambda x: x * x < 2, 0, 2, steps=8)
    1.4140625
    """
    for _ in range(steps):
        if ratio and max(good, bad) <= ratio * min(good, bad):
            break
        middle = math.sqrt(good) * math.sqrt(bad) if ratio else good / 2 + bad / 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good

"""How long to wait before trying again."""

import random
from collections.abc import Iterator


def backoff() -> Iterator[float]:
    """Yield the seconds to wait before each attempt, jittered so that a fleet spreads out."""
    delay = 0.1
    while True:
        yield delay * random.uniform(0.5, 1.0)
        delay = min(2 * delay, 5.0)

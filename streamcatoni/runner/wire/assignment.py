"""Which units take part, and which arm each gets: the same in every process and language."""

import math
from collections.abc import Iterable, Mapping
from hashlib import sha256

from streamcatoni.runner.wire.fields import unit_key


class Split:
    """Weighted rendezvous hashing: each arm draws a score for a unit, and the highest wins.

    An arm's score does not depend on the others, so removing one moves only its own units, and
    raising its weight moves units only to it.

    Examples
    --------
    >>> Split("checkout", ["control", "wallet"]).arm("user-1")
    'control'
    >>> Split("checkout", ["control", "wallet"], {"control": 1, "wallet": 9}).arm("user-1")
    'wallet'

    """

    def __init__(
        self, experiment: str, arms: Iterable[str], weights: Mapping[str, float] | None = None
    ) -> None:
        self._arms = [
            (arm, f"{experiment}\0{arm}\0".encode(), weights[arm] if weights else 1.0)
            for arm in arms
        ]
        self._even = len({weight for _, _, weight in self._arms}) == 1

    def arm(self, unit: str) -> str:
        name, best = unit.encode(), ""
        if self._even:
            # The scores are in the order of the digests.
            largest = b""
            for arm, start, _ in self._arms:
                if (digest := sha256(start + name).digest()) > largest:
                    best, largest = arm, digest
            return best
        highest = -math.inf
        for arm, start, weight in self._arms:
            # The -log of a uniform draw, over the weight, is exponential at that rate, so each arm
            # has the least in proportion to its weight. This is the inverse, which allows a 0.
            if (score := -weight / math.log(draw(start + name))) > highest:
                best, highest = arm, score
        return best


def takes_part(experiment: str, unit: str, traffic: float) -> bool:
    """Tell whether a unit is within the share `traffic`. Raising that adds units and moves none.

    The draw is that of an arm without a name, so it is independent of the unit's arm.
    """
    return traffic >= 1 or draw(f"{experiment}\0\0{unit_key(unit)}".encode()) < traffic


def draw(text: bytes) -> float:
    """Return a number between 0 and 1 from the first six bytes of the SHA-256 of `text`."""
    return (int.from_bytes(sha256(text).digest()[:6]) + 0.5) / 2**48

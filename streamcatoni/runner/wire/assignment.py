"""Which arm a unit gets: rendezvous hashing, the same in every process and language."""

from collections.abc import Iterable
from hashlib import sha256


def assign(experiment: str, arms: Iterable[str], unit: str) -> str:
    """Return the arm with the largest SHA-256 of experiment, arm and unit, joined by NUL bytes.

    An arm's score does not depend on the others, so removing one moves only its own units.

    Examples
    --------
    >>> assign("checkout", ["control", "wallet"], "user-1")
    'control'

    """
    return max(arms, key=lambda arm: sha256(f"{experiment}\0{arm}\0{unit}".encode()).digest())

"""Contaminators: which of a stream's clean values are replaced, and by what."""

import heapq
from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from streamcatoni.checks import Floats, integer, number, one_of
from streamcatoni.maths.counts import count_bound, share_of
from streamcatoni.simulate.laws import Law

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Attack(ABC):
    """Replaces a share of a stream.

    Parameters
    ----------
    rate
        The share.
    forged
        What takes a replaced value's place: a constant, or a draw from a law.
    """

    rate: float
    forged: float | Law

    def __post_init__(self) -> None:
        object.__setattr__(self, "rate", number("rate", self.rate, at_least=0, at_most=1))
        if not isinstance(self.forged, Law):
            object.__setattr__(self, "forged", number("forged", self.forged))

    @abstractmethod
    def targets(self, clean: Floats, rng: np.random.Generator, start: int) -> Flags:
        """Which values to replace, in a block that follows `start` earlier ones."""

    def apply(
        self, clean: Floats, rng: np.random.Generator, start: int = 0
    ) -> tuple[Floats, Flags]:
        """A corrupted copy of the block, and which of its values were replaced."""
        corrupt, values = self.targets(clean, rng, start), np.array(clean, dtype=np.float64)
        forged = self.forged
        values[corrupt] = (
            forged.draw(int(corrupt.sum()), rng) if isinstance(forged, Law) else forged
        )
        return values, corrupt

    def _share(self) -> tuple[int, int]:
        """The rate as the fraction it was written as, so that 0.29 of 100 is 29."""
        return Fraction(repr(self.rate)).as_integer_ratio()


@dataclass(frozen=True)
class Huber(Attack):
    """Replaces each value independently with probability `rate`."""

    def targets(self, clean: Floats, rng: np.random.Generator, start: int) -> Flags:
        return rng.random(len(clean)) < self.rate


@dataclass(frozen=True)
class Evenly(Attack):
    """Replaces evenly spaced values: exactly floor(rate · n) of the first n, for every n."""

    def targets(self, clean: Floats, rng: np.random.Generator, start: int) -> Flags:
        corrupt = np.zeros(len(clean), dtype=np.bool_)
        top, bottom = self._share()
        for k in range(start * top // bottom + 1, (start + len(clean)) * top // bottom + 1):
            corrupt[-(-k * bottom // top) - 1 - start] = True
        return corrupt


@dataclass(frozen=True)
class Bursts(Attack):
    """Saves up its allowance, then spends all of it on consecutive values.

    A burst ends at n = `first`, and again each time n has grown `growth`-fold. The count of
    replaced values reaches the allowance there and never passes it.

    Parameters
    ----------
    beta
        By default the allowance is floor(rate · n). With `beta` it is the larger count that a Huber
        stream ever passes with probability at most `beta`.
    """

    beta: float | None = None
    first: int = 100
    growth: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.beta is not None:
            number("beta", self.beta, above=0, below=1)
        object.__setattr__(self, "first", integer("first", self.first, at_least=1))
        number("growth", self.growth, at_least=1.01, at_most=1e6)

    def allowance(self, n: int) -> int:
        """The most of the first n values that are replaced."""
        if self.beta is None:
            return share_of(n, self.rate)
        return count_bound(n, self.rate, self.beta)

    def targets(self, clean: Floats, rng: np.random.Generator, start: int) -> Flags:
        corrupt = np.zeros(len(clean), dtype=np.bool_)
        previous, end, spent = 0, self.first, 0
        while previous < start + len(clean):
            allowed = self.allowance(end)
            # The allowance grows by at most 1 a value, so the burst stays within it all the way.
            corrupt[max(end - (allowed - spent) - start, 0) : max(end - start, 0)] = True
            previous, end, spent = end, max(end + 1, round(end * self.growth)), allowed
        return corrupt


@dataclass(frozen=True)
class RemoveTail(Attack):
    """The strong adversary: looks at the clean values and replaces the most extreme ones.

    Parameters
    ----------
    side
        Which tail goes. Removing the upper one and forging low values pulls an estimate down twice.
    one_look
        By default at most floor(rate · n) of the first n values are replaced, for every n. With
        `one_look` that holds for the whole of a `sample` only, as for a fixed-n estimator.
    """

    side: Literal["upper", "lower"] = "upper"
    one_look: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("side", self.side, ("upper", "lower"))

    def targets(self, clean: Floats, rng: np.random.Generator, start: int) -> Flags:
        corrupt = np.zeros(len(clean), dtype=np.bool_)
        top, bottom = self._share()
        spent = start * top // bottom
        budget = (start + len(clean)) * top // bottom - spent
        if not budget:
            return corrupt
        worth = clean if self.side == "upper" else -clean
        if self.one_look:
            corrupt[np.argpartition(worth, -budget)[-budget:]] = True
            return corrupt
        # The limits on the prefixes are nested, so dropping the least valuable choice whenever one
        # is passed leaves the best set. Values far from the tail are not worth trying.
        tried = min(4 * budget + 16, len(clean))
        chosen: list[tuple[float, int]] = []
        for i in np.flatnonzero(worth >= np.partition(worth, -tried)[-tried]).tolist():
            heapq.heappush(chosen, (worth.item(i), i))
            if len(chosen) > (start + i + 1) * top // bottom - spent:
                heapq.heappop(chosen)
        corrupt[[i for _, i in chosen]] = True
        return corrupt

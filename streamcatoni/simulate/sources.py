"""Seeded samples and endless streams of contaminated rewards."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from streamcatoni.checks import Floats, integer, one_of
from streamcatoni.simulate.attacks import Attack, Flags
from streamcatoni.simulate.laws import Law, a_law

Seed = int | Sequence[int] | np.random.Generator | None
Name = TypeVar("Name")

_FIRST_BLOCK, _LARGEST_BLOCK = 1024, 65536


class Sample(NamedTuple):
    """What an analyst sees, what was there before the attack, and where the two differ."""

    values: Floats
    clean: Floats
    corrupt: Flags


class Stream:
    """An endless source: `stream(n)` gives the next n rewards.

    The rewards depend on the seed alone, however they are split between calls, and the clean values
    under them are the same with any attack. So methods can be compared on the very same data.

    Parameters
    ----------
    law
        The clean rewards' law.
    attack
        What contaminates them, if anything.
    seed
        An integer, a tuple of integers such as (cell, run), or a NumPy generator.

    Examples
    --------
    >>> from streamcatoni.simulate import Constant, Evenly
    >>> stream = Stream(Constant(1), Evenly(0.25, forged=99), seed=0)
    >>> stream(3).tolist(), stream(3).tolist()
    ([1.0, 1.0, 1.0], [99.0, 1.0, 1.0])
    """

    def __init__(self, law: Law, attack: Attack | None = None, seed: Seed = None) -> None:
        if not isinstance(attack, Attack | None):
            raise TypeError(f"attack must be one such as Huber(0.01, 1e6) or None, got {attack!r}")
        self.law, self.attack = a_law("law", law), attack
        self.drawn = 0
        self._clean_rng, self._attack_rng = np.random.default_rng(seed).spawn(2)
        self._block = self._generate(0)
        self._used = 0

    def __call__(self, n: int) -> Floats:
        """The next n rewards."""
        return np.concatenate([block.values[part] for block, part in self._advance(n)])

    def one(self) -> float:
        """The next reward."""
        self._refill()
        self._used += 1
        self.drawn += 1
        return self._block.values.item(self._used - 1)

    def take(self, n: int) -> Sample:
        """The next n rewards, with the truth about them."""
        parts = [[column[part] for column in block] for block, part in self._advance(n)]
        return Sample(*map(np.concatenate, zip(*parts, strict=True)))

    def _advance(self, n: int) -> list[tuple[Sample, slice]]:
        left, parts = integer("n", n), [(self._block, slice(0))]
        while left:
            self._refill()
            step = min(left, len(self._block.values) - self._used)
            parts.append((self._block, slice(self._used, self._used + step)))
            self._used += step
            self.drawn += step
            left -= step
        return parts

    def _refill(self) -> None:
        if self._used == len(self._block.values):
            self._block = self._generate(min(max(self.drawn, _FIRST_BLOCK), _LARGEST_BLOCK))
            self._used = 0

    def _generate(self, n: int) -> Sample:
        clean = self.law.draw(n, self._clean_rng)
        if self.attack is None:
            return Sample(clean.copy(), clean, np.zeros(n, dtype=np.bool_))
        values, corrupt = self.attack.apply(clean, self._attack_rng, self.drawn)
        return Sample(values, clean, corrupt)


def sample(law: Law, n: int, attack: Attack | None = None, seed: Seed = None) -> Sample:
    """One sample of n values, all of which the attack sees at once.

    Examples
    --------
    >>> from streamcatoni.simulate import Gaussian, RemoveTail
    >>> drawn = sample(Gaussian(), 1000, RemoveTail(0.05, forged=-9, one_look=True), seed=1)
    >>> int(drawn.corrupt.sum()), bool(drawn.values.max() < 2 < drawn.clean.max())
    (50, True)
    """
    return Stream(law, attack, seed)._generate(integer("n", n))


def streams(
    laws: Mapping[Name, Law],
    attacks: Mapping[Name, Attack | None] | Attack | None = None,
    seed: Seed = None,
) -> dict[Name, Stream]:
    """An independent stream for each arm: the draw functions that `identify_best_arm` takes.

    `attacks` is one attack for every arm, or a mapping with the attacked arms' own.
    """
    if not isinstance(laws, Mapping):
        raise TypeError(f"laws must map each arm to its law, got {laws!r}")
    if not isinstance(attacks, Mapping):
        attacks = dict.fromkeys(laws, attacks)
    for arm in attacks:
        one_of("an attacked arm", arm, laws)
    rngs = np.random.default_rng(seed).spawn(len(laws))
    return {
        arm: Stream(law, attacks.get(arm), rng)
        for (arm, law), rng in zip(laws.items(), rngs, strict=True)
    }

"""How the probability of error is shared out."""

from __future__ import annotations

from typing import NamedTuple

from streamcatoni.estimators.assumptions import Assumptions

# The doubt bets' wealth that refutes the assumptions of one stream, or of two arms.
_REFUTING_DOUBT = 200.0


class Budget(NamedTuple):
    """The shares of δ for one arm."""

    end: float
    """On an end of the interval, or on the pair test."""
    corrupt: float
    """On the number of corrupt points."""
    anchor: float
    """On the first end, from which distances to far points are measured."""
    far: float
    """On one side's counts of clean far points."""
    doubt: float
    """The wealth at which the doubt bets refute the assumptions. It takes nothing from δ."""
    paired: bool = False
    """Whether it is for a pair test, which takes its own bets and needs the ends only roughly."""

    @classmethod
    def for_interval(cls, assumptions: Assumptions, delta: float) -> Budget:
        """For an interval that is one of several, `delta` is its part of the assumptions' δ."""
        count, far = delta / 4, 0.075 * delta
        end = (delta - _overhead(assumptions, count, 2 * far)) / 2
        # The first end fails only when the final one does, so at the same level it is free.
        return cls(end, count, end, far, _refuting_doubt(assumptions.delta / delta))

    @classmethod
    def for_pairs(cls, assumptions: Assumptions, delta: float, arms: int) -> Budget:
        """Only tests against a best arm can do harm.

        Naming a winner among tied arms is an error too. It takes the elimination of one of any two
        of them, hence 2 (K - 1) tests, and both sides of every arm.
        """
        count, far = delta / 4, 0.025 * delta
        end = delta if assumptions.capped_bets else delta - _overhead(assumptions, count, 4 * far)
        shares = end / (2 * (arms - 1)), count / arms, far / arms, far / arms
        return cls(*shares, _refuting_doubt(arms), paired=True)


def _overhead(assumptions: Assumptions, count: float, far: float) -> float:
    """What contamination takes from δ. A fixed count and a range need nothing."""
    if not assumptions.contamination:
        return 0.0
    return count * (assumptions.adversary == "huber") + far * (assumptions.bounds is None)


def _refuting_doubt(arms: float) -> float:
    """It grows with the arms, or among hundreds some arm would reach it by chance."""
    return _REFUTING_DOUBT * max(1.0, arms / 2)

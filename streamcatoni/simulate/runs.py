"""What-if runs: the same experiment many times, on simulated arms whose means are known."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

from streamcatoni.checks import integer
from streamcatoni.simulate.attacks import Attack
from streamcatoni.simulate.laws import Law
from streamcatoni.simulate.sources import streams

if TYPE_CHECKING:
    from streamcatoni.experiment.settings import Arm, Options
    from streamcatoni.experiment.verdict import Verdict


@dataclass(frozen=True)
class Outcomes:
    """The verdicts of repeated runs.

    Attributes
    ----------
    verdicts
        One for each run.
    wrong
        How many named an arm that is worse than the best, by more than the margin if
        the status is `within_margin`.
    """

    verdicts: tuple[Verdict, ...]
    wrong: int

    @property
    def statuses(self) -> dict[str, int]:
        """How many runs ended with each status."""
        return dict(Counter(str(verdict.status) for verdict in self.verdicts))

    @property
    def samples(self) -> list[int]:
        """The rewards that each run used."""
        return [verdict.samples for verdict in self.verdicts]

    @property
    def median_samples(self) -> float:
        """The median of `samples`."""
        return statistics.median(self.samples)

    def __repr__(self) -> str:
        return (
            f"Outcomes(statuses={self.statuses}, wrong={self.wrong}, "
            f"median_samples={self.median_samples:.0f})"
        )


def what_if(
    laws: Mapping[Arm, Law],
    attacks: Mapping[Arm, Attack | None] | Attack | None = None,
    *,
    runs: int = 20,
    seed: int = 0,
    **options: Unpack[Options],
) -> Outcomes:
    """Run `identify_best_arm` with these options on `streams(laws, attacks, (seed, run))`.

    A run is judged by the laws' own means, so `bounds` should hold all their values.

    Examples
    --------
    >>> from streamcatoni.simulate import Huber, Lognormal
    >>> laws = {"old": Lognormal(10), "new": Lognormal(15)}
    >>> outcomes = what_if(laws, {"old": Huber(0.01, 1e4)}, runs=3, std=20, contamination=0.01)
    >>> outcomes.statuses, outcomes.wrong
    ({'winner': 3}, 0)
    """
    from streamcatoni.experiment.drivers import identify_best_arm

    verdicts = tuple(
        identify_best_arm(streams(laws, attacks, (integer("seed", seed), run)), **options)
        for run in range(integer("runs", runs, at_least=1))
    )
    sign = -1 if options.get("minimize") else 1
    top = max(sign * law.mean for law in laws.values())
    wrong = 0
    for verdict in verdicts:
        if verdict.best is not None:
            slack = options.get("margin", 0.0) if verdict.status == "within_margin" else 0.0
            wrong += sign * laws[verdict.best].mean < top - slack
    return Outcomes(verdicts, wrong)

"""SE-CBAI, the baseline for best-arm identification in Bhatt et al. (2022)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from streamcatoni.checks import number
from streamcatoni.experiment.paper import MOST_PULLS, common_moment, outclassed
from streamcatoni.experiment.settings import Arm, Settings
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.counts import share_of


@dataclass(frozen=True)
class SECBAIRule:
    """Successive elimination on trimmed means, for sub-Gaussian rewards: pass it as `rule=`.

    With a = contamination/2, an arm's estimate after t rounds leaves out its floor(at) lowest and
    highest rewards. `std` serves as the sub-Gaussian scale s, and the width is
    s/(1 - contamination) · sqrt((2/t) log(K t² π²/(12δ))). All these constants are unconfirmed.

    Parameters
    ----------
    warm_up
        Whether to wait 2 log(1/δ)/a² rounds before the first test. That wait is most of the cost.
    growth
        At 1 every round is tested. Above 1, a test waits until t has grown by this factor.

    Examples
    --------
    >>> from streamcatoni.experiment.drivers import identify_best_arm
    >>> draws = {"a": lambda n: [1.0] * n, "b": lambda n: [0.0] * n}
    >>> verdict = identify_best_arm(draws, std=1, contamination=0.1, rule=SECBAIRule())
    >>> verdict.best, verdict.samples, verdict.certified
    ('a', 4794, False)

    References
    ----------
    Mukherjee, Tajer, Chen and Das (2021). Mean-based best arm identification in stochastic bandits
    under reward contamination. NeurIPS.
    """

    warm_up: bool = True
    growth: float = 1.0

    caveat: ClassVar[str] = (
        "SE-CBAI assumes sub-Gaussian rewards and ignores the bias that contamination can cause, "
        "and its constants here have not been confirmed against its paper."
    )

    def __post_init__(self) -> None:
        if not isinstance(self.warm_up, bool):
            raise TypeError(f"warm_up must be True or False, got {self.warm_up!r}")
        object.__setattr__(self, "growth", number("growth", self.growth, at_least=1))

    def check(self, settings: Settings) -> None:
        """Refuse settings that SE-CBAI does not cover."""
        p, _ = common_moment(settings, "SE-CBAI")
        if p != 2:
            raise ValueError(f"SE-CBAI needs std or bounds, got a moment of order {p}")
        if self.warm_up and settings.contamination < 1e-6:
            raise ValueError(
                f"SE-CBAI's warm-up would not end at contamination {settings.contamination}; "
                "give at least 1e-6, or warm_up=False"
            )

    def count(self, phase: int, settings: Settings) -> int:
        """Rewards per arm by the end of a phase."""
        first = 1
        if self.warm_up:
            first = math.ceil(-8 * math.log(settings.delta) / settings.contamination**2)
        grown = math.exp(min((phase - 1) * math.log(self.growth), math.log(MOST_PULLS)))
        return max(first + phase - 1, math.ceil(first * grown))

    def losers(self, phase: int, samples: Mapping[Arm, Buckets], settings: Settings) -> list[Arm]:
        """The arms more than two widths below the best."""
        _, scale = common_moment(settings, "SE-CBAI")
        rate, first = settings.contamination, self.count(1, settings)
        union = len(settings.arms) * math.pi**2 / (12 * settings.delta)
        spans = {}
        for arm, sample in samples.items():
            if (t := sample.n) >= first:
                width = scale / (1 - rate) * math.sqrt(2 / t * math.log(union * t**2))
                cut = share_of(t, rate) // 2
                spans[arm] = sample.trimmed(cut, cut).mean, width
        return outclassed(spans)

"""What Theorem 5.1 of Bhatt et al. (2022) says about Algorithm 1 on arms whose means are known."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Unpack

from streamcatoni.checks import integer, number
from streamcatoni.experiment.paper import MOST_PULLS, PaperRule, common_moment
from streamcatoni.experiment.settings import Arm, Options, Settings


@dataclass(frozen=True)
class Complexity:
    """Theorem 5.1 for one instance.

    Attributes
    ----------
    H
        The bias as n → ∞. At p = 2 it is larger in early phases.
    effective_gaps
        Δ_i = μ_best - μ_i - 2H for every other arm.
    assumption_holds
        Whether A2 holds with each phase's own H. Only then does the theorem apply.
    pulls
        The total that the theorem allows: each arm up to the first phase with 4 · width < Δ_i, and
        the best arm as long as any. Infinite if an effective gap is not positive.
    order
        Its order of growth, Σ v^(1/ε) Δ_i^(-p/ε) log(K log(1/Δ_i)/δ), with log(1/Δ_i) at least 1.
    """

    H: float
    effective_gaps: dict[Arm, float]
    assumption_holds: bool
    pulls: float
    order: float


def sample_complexity(means: Mapping[Arm, float], **options: Unpack[Options]) -> Complexity:
    """The effective gaps, assumption A2 and the bound on the pulls of `rule="paper"`.

    Parameters
    ----------
    means
        Each arm's true mean.
    options
        Those of `Experiment`. `rule` may be a `PaperRule`.

    Examples
    --------
    >>> found = sample_complexity({"a": 2.0, "b": 0.0}, std=1, contamination=0.05)
    >>> round(found.effective_gaps["b"], 2), found.assumption_holds, found.pulls
    (1.07, True, 1496)
    """
    options.setdefault("rule", "paper")
    settings = Settings(tuple(means), **options)
    rule = settings.fixed_rule
    if not isinstance(rule, PaperRule):
        raise ValueError(f'rule must be "paper" or a PaperRule, got {options["rule"]!r}')
    sign = -1 if settings.minimize else 1
    worth = {arm: sign * number(f"the mean of {arm!r}", mean) for arm, mean in means.items()}
    best = max(worth, key=worth.__getitem__)
    gaps = {arm: worth[best] - mean for arm, mean in worth.items() if arm != best}

    p, scale = common_moment(settings, "the paper's rule")
    bias = rule.theorem(p).unchecked(math.inf, scale, settings.contamination, settings.delta, p).H
    effective = {arm: gap - 2 * bias for arm, gap in gaps.items()}
    if min(effective.values()) <= 0:
        return Complexity(bias, effective, False, math.inf, math.inf)

    left, pulls, holds = sorted(gaps.values()), 0, True
    for m in count(1):
        phase = rule.phase(m, settings)
        holds = holds and left[0] > 2 * phase.H
        if phase.pulls >= MOST_PULLS:
            return Complexity(bias, effective, holds, math.inf, math.inf)
        while left and 4 * phase.width < left[-1] - 2 * phase.H:
            left.pop()
            pulls += phase.pulls
        if not left:
            break
    order = sum(
        math.pow(scale / gap, p / (p - 1))
        * math.log(len(means) * max(-math.log(gap), 1) / settings.delta)
        for gap in effective.values()
    )
    return Complexity(bias, effective, holds, pulls + phase.pulls, order)


def figure1_means(arms: int) -> list[float]:
    """The means 2 - (i/K)^0.1 of the paper's Figure 1. The first is the best.

    Examples
    --------
    >>> [round(mean, 3) for mean in figure1_means(3)]
    [2.0, 1.104, 1.04]
    """
    arms = integer("arms", arms, at_least=2)
    return [2 - math.pow(i / arms, 0.1) for i in range(arms)]

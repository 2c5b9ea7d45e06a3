"""Algorithm 1 of Bhatt et al. (2022), AECat, as it is published."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeVar

from streamcatoni.checks import number
from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.radii import Theorem, Theorem31, Theorem41, rounded_down
from streamcatoni.maths.root import catoni_root

Arm = TypeVar("Arm")

# No experiment gets this far, and a larger count could overflow a float.
MOST_PULLS = 2**60


class Problem(Protocol):
    """What a published rule reads of an experiment's settings."""

    @property
    def assumptions(self) -> Mapping[Any, Assumptions]: ...
    @property
    def contamination(self) -> float: ...
    @property
    def delta(self) -> float: ...
    @property
    def margin(self) -> float: ...


@dataclass(frozen=True)
class Phase:
    """One phase of Algorithm 1.

    Attributes
    ----------
    pulls
        t_m: the rewards that each surviving arm has by its end.
    alpha
        The α of the estimates.
    H, G
        An estimate errs by at most H + width, with probability 1 - `delta`.
    width
        G t_m^(-ε/p), which is all that eq. 13 allows for.
    delta
        δ_m.
    """

    pulls: int
    alpha: float
    H: float
    G: float
    width: float
    delta: float


@dataclass(frozen=True)
class PaperRule:
    """The published elimination rule; `rule="paper"` is `PaperRule()`.

    It drops an arm whose estimate is two widths below the best (eq. 13). The width leaves out the
    bias H, so the rule can name the wrong arm unless every gap exceeds 2H (assumption A2), and its
    verdict is never certified. η is `contamination` under either adversary. The paper has one
    moment bound for all arms, so the largest is used.

    Parameters
    ----------
    gamma
        γ > 1. Phase m has a width of about γ^(-m), in the rewards' own units.
    omega
        Ω of Theorem 3.1, which serves p = 2.
    h, tau, B
        The parameters of Theorem 4.1, which serves p < 2, and p = 2 if one of them is given.
        Like Ω, they default to the values in the paper's experiments.

    Examples
    --------
    >>> from streamcatoni.experiment.settings import Settings
    >>> settings = Settings(range(5), std=1, contamination=0.05, rule=PaperRule(gamma=1.01))
    >>> PaperRule().phase(100, settings).pulls
    329

    References
    ----------
    Bhatt, Fang, Li and Samorodnitsky (2022). Minimax M-estimation under adversarial contamination.
    ICML.
    """

    gamma: float = 1.01
    omega: float | None = None
    h: float | None = None
    tau: float | None = None
    B: float | None = None

    caveat: ClassVar[str] = (
        "The published rule ignores the bias that contamination can cause, so this verdict rests "
        "on assumption A2 (every gap to the best arm exceeds twice that bias), which the data "
        "cannot confirm."
    )

    def __post_init__(self) -> None:
        # Nearer 1, a phase would seldom add a reward and the run would be spent on empty phases.
        object.__setattr__(self, "gamma", number("gamma", self.gamma, at_least=1.0001))
        object.__setattr__(self, "omega", Theorem31(self.omega).omega)
        if self._general is not None:
            if self.omega is not None:
                raise ValueError("give omega (Theorem 3.1) or h, tau and B (Theorem 4.1), not both")
            for name in ("h", "tau", "B"):
                if getattr(self, name) is not None:
                    object.__setattr__(self, name, getattr(self._general, name))

    @cached_property
    def _general(self) -> Theorem41 | None:
        given = {"h": self.h, "tau": self.tau, "B": self.B}
        chosen = {name: value for name, value in given.items() if value is not None}
        return Theorem41(**chosen) if chosen else None

    def theorem(self, p: float) -> Theorem:
        """The error bound that the rule uses for this moment."""
        if self._general is not None:
            return self._general
        return Theorem31(self.omega) if p == 2 or self.omega is not None else Theorem41()

    def check(self, settings: Problem) -> None:
        """Refuse settings that Algorithm 1 does not cover."""
        p, _ = common_moment(settings, "the paper's rule")
        most = self.theorem(p).max_eta(p)
        if not settings.contamination < most:
            allowed = f"a contamination below {rounded_down(most)}" if most else "other parameters"
            raise ValueError(
                f"the paper's rule needs {allowed} here, got contamination {settings.contamination}"
            )

    def phase(self, m: int, settings: Problem) -> Phase:
        """The schedule and the constants of phase m = 1, 2, ..."""
        p, scale = common_moment(settings, "the paper's rule")
        theorem, eta, delta = self.theorem(p), settings.contamination, _level(m, settings)
        # At p = 2 the printed t_m depends on itself through G, so the schedule takes G at n = ∞.
        limit = theorem.unchecked(math.inf, scale, eta, delta, p).G
        log_pulls = (m * math.log(self.gamma) + math.log(limit)) * p / (p - 1)
        planned = math.exp(log_pulls) if log_pulls < math.log(MOST_PULLS) else MOST_PULLS
        pulls = math.ceil(max(planned, theorem.min_samples(eta, delta, p)))
        bound = theorem.unchecked(pulls, scale, eta, delta, p)
        return Phase(pulls, bound.alpha, bound.H, bound.G, bound.G * pulls ** (1 / p - 1), delta)

    def count(self, phase: int, settings: Problem) -> int:
        """Rewards per arm by the end of a phase."""
        return self.phase(phase, settings).pulls

    def losers(self, phase: int, samples: Mapping[Arm, Buckets], settings: Problem) -> list[Arm]:
        """The arms that eq. 13 drops. One with fewer than n_min rewards takes no part."""
        p, scale = common_moment(settings, "the paper's rule")
        theorem, eta, delta = self.theorem(p), settings.contamination, _level(phase, settings)
        least = theorem.min_samples(eta, delta, p)
        spans = {}
        for arm, sample in samples.items():
            if sample.n >= least:
                bound = theorem.unchecked(sample.n, scale, eta, delta, p)
                estimate = catoni_root(sample.means, bound.alpha, p, sample.counts)
                spans[arm] = estimate, bound.G * sample.n ** (1 / p - 1)
        return outclassed(spans)


def outclassed(spans: Mapping[Arm, tuple[float, float]]) -> list[Arm]:
    """The arms whose estimate ± width lies wholly below another's."""
    bar = max((estimate - width for estimate, width in spans.values()), default=-math.inf)
    return [arm for arm, (estimate, width) in spans.items() if estimate + width < bar]


def common_moment(settings: Problem, rule: str) -> tuple[float, float]:
    """p and the arms' largest scale, for a published rule, which has no margin and no "auto"."""
    if settings.margin:
        raise ValueError(
            f"{rule} has no margin, got margin={settings.margin}; use the default rule"
        )
    largest, p = 0.0, 2.0
    for assumptions in settings.assumptions.values():
        if assumptions.scale is None:
            raise ValueError(f'{rule} needs a stated std, moment or bounds, not std="auto"')
        largest, p = max(largest, assumptions.scale), assumptions.p
    return p, largest


def _level(phase: int, settings: Problem) -> float:
    return settings.delta / (2 * len(settings.assumptions) * (phase + 1) ** 2)

"""What an experiment compares, and under which assumptions."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Protocol, Required, TypedDict, runtime_checkable

from streamcatoni.checks import integer, listing, number, one_of
from streamcatoni.estimators.assumptions import Adversary, Assumptions, Pair, Std
from streamcatoni.experiment.metric import Metric
from streamcatoni.experiment.paper import PaperRule
from streamcatoni.maths.buckets import Buckets

Arm = str | int
Weights = Mapping[Any, float] | Literal["any"]

# The matched test keeps sums for every pair of arms.
MOST_MATCHED_ARMS = 64
# Under an automatic cap, no arm is judged on fewer rewards unless `min_samples` says so.
MIN_SAMPLES = 800
# The name under which a reward with a `tolerance` stands among the metrics.
REWARD = "reward"


@runtime_checkable
class FixedRule(Protocol):
    """An elimination rule whose counts are fixed in advance. Its verdict is never certified."""

    @property
    def caveat(self) -> str:
        """One sentence for the verdict's warnings."""

    def check(self, settings: Settings) -> None:
        """Raise ValueError for settings that the rule cannot serve."""

    def count(self, phase: int, settings: Settings) -> int:
        """Rewards for each arm by the end of phase 1, 2, ...: non-decreasing and unbounded."""

    def losers(self, phase: int, samples: Mapping[Arm, Buckets], settings: Settings) -> list[Arm]:
        """The arms to drop, given the survivors' rewards with larger being better."""


class Options(TypedDict, total=False):
    """The keywords of a comparison. See `Experiment`."""

    contamination: Required[float]
    std: Std | Mapping[Any, Std] | None
    moment: Pair | None
    bounds: Pair | None
    adversary: Adversary
    delta: float
    minimize: bool
    margin: float
    control: Arm | None
    max_samples: int | None
    rule: Literal["sequential", "paper"] | FixedRule
    weights: Weights | None
    min_samples: int | None
    covariate: str | None
    regressor: Any
    per: str | None
    tolerance: float | None
    metrics: Mapping[str, Metric | Mapping[str, Any]] | None


@dataclass(frozen=True)
class Settings:
    """The checked arms and keywords of an experiment. See `Experiment`.

    Attributes
    ----------
    assumptions
        Each arm's own.
    fixed_rule
        None for the sequential rule.
    """

    arms: tuple[Arm, ...]
    _: KW_ONLY
    contamination: float = None  # type: ignore[assignment]  # Refused below, with advice.
    std: Std | Mapping[Any, Std] | None = None
    moment: Pair | None = None
    bounds: Pair | None = None
    adversary: Adversary = "huber"
    delta: float = 0.05
    minimize: bool = False
    margin: float = 0.0
    control: Arm | None = None
    max_samples: int | None = None
    rule: Literal["sequential", "paper"] | FixedRule = "sequential"
    weights: Weights | None = None
    min_samples: int | None = None
    covariate: str | None = None
    regressor: Any = None
    per: str | None = None
    tolerance: float | None = None
    metrics: Mapping[str, Any] | None = None
    assumptions: Mapping[Arm, Assumptions] = field(init=False, repr=False, compare=False)
    fixed_rule: FixedRule | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.contamination is None:
            raise TypeError(
                "comparing arms needs contamination: the largest share of an arm's rewards that "
                "may be forged, such as contamination=0.01, or 0 if you trust every reward"
            )
        arms = checked_arms(self.arms)
        assumptions = self._assumptions(arms)
        shared = assumptions[arms[0]]
        per_arm = {arm: assumed.std for arm, assumed in assumptions.items()}
        checked: dict[str, Any] = {
            "arms": arms,
            "assumptions": assumptions,
            "std": per_arm if isinstance(self.std, Mapping) else shared.std,
            "moment": shared.moment,
            "bounds": shared.bounds,
            "contamination": shared.contamination,
            "delta": shared.delta,
            "minimize": bool(one_of("minimize", self.minimize, (False, True))),
            "margin": number("margin", self.margin, at_least=0),
            "fixed_rule": self.rule,
            "weights": _checked_weights(self.weights, arms),
            "metrics": _checked_metrics(self.metrics),
        }
        if self.control is not None:
            checked["control"] = arms[arms.index(one_of("control", self.control, arms))]
        if self.max_samples is not None:
            checked["max_samples"] = integer("max_samples", self.max_samples, at_least=1)
        if self.min_samples is not None:
            checked["min_samples"] = integer("min_samples", self.min_samples)
        if not isinstance(self.rule, FixedRule):
            paper = one_of("rule", self.rule, ("sequential", "paper")) == "paper"
            checked["fixed_rule"] = PaperRule() if paper else None
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        self._check_together()
        if self.fixed_rule is not None:
            self.fixed_rule.check(self)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that, with `arms`, build these settings again."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.init and f.kw_only}

    @property
    def sign(self) -> Literal[1, -1]:
        """What rewards are multiplied by, so that larger is better."""
        return -1 if self.minimize else 1

    @property
    def scale_estimated(self) -> bool:
        return any(assumed.std == "auto" for assumed in self.assumptions.values())

    @property
    def tails_stated(self) -> bool:
        """Whether there is a `std` or a `moment`, with which true means can be compared."""
        return self.std is not None or self.moment is not None

    @property
    def matched(self) -> bool:
        """Whether the rewards are put into blocks, for the matched test."""
        sequential = self.adversary == "huber" and self.fixed_rule is None
        return sequential and len(self.arms) <= MOST_MATCHED_ARMS

    @property
    def stated_scale(self) -> float | None:
        """The largest of the arms' stated `std`s, or what a `moment` amounts to."""
        scales = [assumed.scale for assumed in self.assumptions.values()]
        return max(filter(None, scales)) if self.tails_stated and all(scales) else None

    @property
    def least_samples(self) -> int:
        """The rewards that each arm needs before any decision about it."""
        if self.min_samples is not None:
            return self.min_samples
        return 0 if self.bounds or self.stated_scale else MIN_SAMPLES

    @property
    def can_be_contradicted(self) -> bool:
        """Whether anything is assumed that the values could refute."""
        return self.tails_stated or any(metric.bounds for metric in self.measured.values())

    @property
    def least_contamination(self) -> float:
        """The share of corrupt samples that the reward and every guardrail allow."""
        rails = (self.measured[name].contamination or 0.0 for name in self.guardrails)
        return min([self.contamination, *rails])

    @property
    def guardrails(self) -> tuple[str, ...]:
        """The names of the metrics that have a tolerance."""
        return tuple(name for name, metric in self.measured.items() if metric.tolerance)

    @cached_property
    def measured(self) -> dict[str, Metric]:
        """Every metric with its contamination filled in. The reward comes first, as `REWARD`."""
        own = Metric(
            bounds=self.bounds,
            minimize=self.minimize,
            covariate=self.covariate,
            regressor=self.regressor,
            per=self.per,
            tolerance=self.tolerance,
        )
        measured = {}
        for name, metric in {REWARD: own, **(self.metrics or {})}.items():
            try:
                measured[name] = metric.within(self.contamination)
            except ValueError as error:
                raise ValueError(f"metric {name!r}: {error}") from None
        return measured

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of what a row carries beside its reward: metrics, denominators, covariates."""
        measured = self.measured.values()
        used = [*(metric.per for metric in measured), *(metric.covariate for metric in measured)]
        return tuple(dict.fromkeys([*(self.metrics or ()), *filter(None, used)]))

    def with_delta(self, delta: float) -> Settings:
        """The same settings for a test that has a share of δ."""
        return replace(self, delta=delta)

    def _check_together(self) -> None:
        guarded = self.guardrails
        if guarded and self.control is None:
            raise ValueError(
                f"a tolerance is measured from the control, so the guardrails {listing(guarded)} "
                f"need one: pass control= one of {listing(self.arms)}"
            )
        if self.tolerance and self.margin:
            raise ValueError("with a tolerance the reward picks no winner, so leave margin out")
        if REWARD in self.columns:
            raise ValueError(f"{REWARD!r} is the reward's own name; call the column something else")
        if self.matched:
            return
        which = f"more than {MOST_MATCHED_ARMS} arms"
        if self.fixed_rule or self.adversary == "strong":
            which = "a published rule" if self.fixed_rule else "adversary='strong'"
        if self.columns or self.tolerance:
            raise ValueError(f"metrics, covariates and ratios cannot be used with {which}")
        if not (self.tails_stated or self.bounds):
            raise ValueError(
                f"with {which}, a verdict needs a bound on the tails. Pass one of: std=<an upper "
                "bound on the clean standard deviation>; moment=(p, v); bounds=(low, high)"
            )

    def _assumptions(self, arms: tuple[Arm, ...]) -> dict[Arm, Assumptions]:
        def assuming(std: Std | None) -> Assumptions:
            return Assumptions(
                std=std,
                moment=self.moment,
                bounds=self.bounds,
                contamination=self.contamination,
                adversary=self.adversary,
                delta=self.delta,
            )

        if not isinstance(self.std, Mapping):
            return dict.fromkeys(arms, assuming(self.std))
        if set(self.std) != set(arms) or None in self.std.values():
            raise ValueError(
                f"std must give a bound for each of the arms {listing(arms)} and no other, "
                f"got {listing(self.std.items())}"
            )
        return {arm: assuming(self.std[arm]) for arm in arms}


def _checked_weights(weights: Any, arms: tuple[Arm, ...]) -> Weights | None:
    if weights is None or (isinstance(weights, str) and weights == "any"):
        return None if weights is None else "any"
    if not isinstance(weights, Mapping) or set(weights) != set(arms):
        raise ValueError(
            f"weights must be 'any', or give a share for each of the arms {listing(arms)} and no "
            f"other, got {weights!r}"
        )
    return {arm: number(f"the weight of {arm!r}", weights[arm], above=0) for arm in arms}


def _checked_metrics(metrics: Any) -> dict[str, Metric] | None:
    if metrics is not None and not isinstance(metrics, Mapping):
        raise TypeError(f"metrics must map each name to a Metric, got {metrics!r}")
    checked = {}
    for name, metric in (metrics or {}).items():
        if not isinstance(name, str) or not isinstance(metric, Metric | Mapping):
            raise TypeError(f"metrics must map each name to a Metric, got {name!r}: {metric!r}")
        try:
            checked[name] = metric if isinstance(metric, Metric) else Metric(**metric)
        except (TypeError, ValueError) as error:
            raise type(error)(f"metric {name!r}: {error}") from None
    return checked or None


def checked_arms(arms: Iterable[Any]) -> tuple[Arm, ...]:
    """Two or more names, as plain strings or ints, that stay distinct as JSON keys."""
    if isinstance(arms, str | bytes) or not isinstance(arms, Iterable):
        raise TypeError(f"arms must be a list of names, such as ['a', 'b'], got {arms!r}")
    names: dict[str, Arm] = {}
    for arm in arms:
        try:
            name = str.__str__(arm) if isinstance(arm, str) else operator.index(arm)
        except TypeError:
            raise TypeError(f"an arm's name must be a string or an int, got {arm!r}") from None
        if str(name) in names:
            raise ValueError(f"arms must have distinct names, got {name!r} twice")
        names[str(name)] = name
    if len(names) < 2:
        raise ValueError(f"an experiment needs at least two arms, got {list(names.values())}")
    return tuple(names.values())

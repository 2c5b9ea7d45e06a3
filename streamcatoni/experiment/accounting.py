"""How δ is shared among the tests that may decide. docs/method.md gives the reasons."""

from typing import Literal

from streamcatoni.experiment.settings import Settings

TestName = Literal["pair", "matched"]

# Where either of two tests may decide, the one that is expected to gets this share.
_EXPECTED = 0.9
_GUARDRAILS = 0.3


def pair_test_first(settings: Settings) -> bool:
    """Whether true means are compared for as long as the traffic is steady."""
    return not settings.matched or (settings.tails_stated and pair_test_possible(settings))


def pair_test_possible(settings: Settings) -> bool:
    adjusted = settings.covariate or settings.per or settings.tolerance
    return bool(settings.tails_stated or settings.bounds) and not adjusted


def delta_of(settings: Settings, test: TestName) -> float:
    """The chance that this test may ever be wrong about the reward."""
    delta = settings.delta * (1 - _GUARDRAILS if settings.guardrails else 1)
    if not settings.matched or not pair_test_possible(settings):
        return delta
    return delta * (_EXPECTED if pair_test_first(settings) == (test == "pair") else 1 - _EXPECTED)


def end_level(settings: Settings, delta: float) -> float:
    """For one end of one difference: 2 (K - 1) of them can do harm."""
    return delta / (2 * (len(settings.arms) - 1))


def guardrail_levels(settings: Settings) -> tuple[float, float]:
    """For calling an arm safe on one guardrail, and for calling it harmed.

    A harmful arm is named only if it is wrongly called safe on a guardrail that it breaks. A
    harmless one is lost if it is wrongly called harmed on any. No arm is both.
    """
    each = settings.delta * (1 if settings.tolerance else _GUARDRAILS) / (len(settings.arms) - 1)
    return each, each / len(settings.guardrails)

"""The experiment's own tests, put to two arms' rewards without noise."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.special import comb

from streamcatoni.checks import Floats
from streamcatoni.estimators.budget import Budget
from streamcatoni.estimators.inference import Inference
from streamcatoni.experiment import accounting, comparison
from streamcatoni.experiment.blocks import BLOCK
from streamcatoni.experiment.methods.choice import rewards_for
from streamcatoni.experiment.methods.matched import MatchedTest
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.planning.shapes import expected, spread_of
from streamcatoni.experiment.rewards import Values
from streamcatoni.experiment.series import Cap, Series
from streamcatoni.experiment.settings import REWARD, Settings
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.matched import Cumulants

BEST, OTHER = "the best arm", "the other"
# The shares of the rewards so far at which the cap is moved. An experiment takes smaller steps.
_STAGES = np.array([1 / 256, 1 / 16, 1 / 4, 1 / 2, 1])
# How random assignment splits a block between two arms, and the chance of each split.
_SPLITS = np.array([np.arange(1, 2 * BLOCK), np.arange(2 * BLOCK - 1, 0, -1)])
_CHANCES = comb(2 * BLOCK, _SPLITS[0]) / 4**BLOCK


class ExpectedEvidence(NamedTuple):
    """What a test makes of the best arm and one other, after some rewards of each.

    Attributes
    ----------
    passes
        Whether the best is proved better than the other less a margin.
    gives_up
        Whether the experiment would end as `inconclusive`, if the test does not pass, although
        chance has added this much to the lead.
    error
        The standard error that the lead would have in a real run.
    obstacle
        What the test waits for in vain, if that is not simply a larger lead.
    cap
        The range that rewards are clipped to.
    """

    passes: Callable[[float], bool]
    gives_up: Callable[[float], bool]
    error: float
    obstacle: str | None = None
    cap: tuple[float, float] | None = None


class ExpectedPair:
    """The pair test."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._assumed = settings, settings.assumptions[BEST]
        delta = accounting.delta_of(settings, "pair")
        self._budget = Budget.for_pairs(self._assumed, delta, len(settings.arms))

    def evidence(self, best: Buckets, other: Buckets, n: float) -> ExpectedEvidence:
        settings, n = self._settings, round(n)
        a, b = (
            Inference(expected(rewards[rewards.counts > 0], n), self._assumed, self._budget)
            for rewards in (best, other)
        )
        foreseeable = n * settings.contamination >= comparison.FEWEST_FORGERIES
        return ExpectedEvidence(
            lambda margin: comparison.beats(a, b, settings.sign, margin),
            lambda luck: foreseeable and comparison.inseparable(a, b, settings.margin + luck),
            math.hypot(spread_of(best), spread_of(other)) / math.sqrt(n),
        )


class _ExpectedValues(Values):
    """`count` values that follow a law exactly."""

    def __init__(self, rewards: Buckets) -> None:
        self._rewards, self.count = rewards, 0

    @property
    def n(self) -> int:
        return self.count

    def summary(self) -> Buckets:
        return self.earlier(self.count)

    def earlier(self, count: int) -> Buckets:
        return expected(self._rewards, count)


class ExpectedMatch:
    """The matched test. `pilot` is a table of rewards and their covariates, if there is one."""

    def __init__(self, settings: Settings, pilot: Floats | None = None) -> None:
        self._settings, self._observations = settings, Observations(settings, rewards_for(settings))
        self._level = accounting.end_level(settings, accounting.delta_of(settings, "matched"))
        self._metric = replace(settings.measured[REWARD], covariate=None, regressor=None)
        self._reach, self.noise_left = 0.0, 1.0
        if pilot is not None:
            # The experiment's own adjustment is fitted to the pilot, as to an A/A test.
            two = replace(settings, arms=(BEST, OTHER))
            fitting = Observations(two, rewards_for(two))
            fitting.add(np.arange(pilot.shape[1]) % 2, pilot)
            fitting.end_block()
            if (cap := fitting.series[REWARD].cap) and cap.spread:
                self._reach = cap.reach / (cap.high - cap.low)
                self.noise_left = cap.noise / cap.spread

    def evidence(self, best: Buckets, other: Buckets, n: float) -> ExpectedEvidence:
        test = MatchedTest(self._observations, self._series(best, other, n), self._level)
        margin, lead = self._settings.margin, test.lead(BEST, OTHER)
        objection = (
            test.objection(BEST, OTHER, margin) if test.beats(BEST, [OTHER], margin) else None
        )
        obstacle = objection.text if objection and objection.lasting else None
        return ExpectedEvidence(
            lambda margin: (
                test.beats(BEST, [OTHER], margin) and not test.objection(BEST, OTHER, margin)
            ),
            lambda luck: bool(obstacle) or test.hopeless(BEST, OTHER, margin + luck),
            lead.error if lead else spread_of(other) / math.sqrt(n),
            obstacle,
            test.series.used,
        )

    def _series(self, best: Buckets, other: Buckets, n: float) -> Series:
        arms = _ExpectedValues(best), _ExpectedValues(other)
        series = Series(REWARD, self._metric, 2, arms)
        for start, stop in zip(n * _STAGES, n * _STAGES[1:], strict=False):
            series.counted[:] = round((start + stop) / 2)
            series.move_cap((0, 1), self._settings.stated_scale)
            if (cap := series.cap) and cap.low < cap.high:
                reach, noise = self._reach * (cap.high - cap.low), self.noise_left * cap.spread
                series.cap = msgspec.structs.replace(cap, reach=reach, noise=noise)
                counts = _SPLITS * _CHANCES * ((stop - start) / BLOCK)
                plain = _cumulants([best, other], cap, counts)
                series.bet(self._adjusted(plain), plain, counts.min(axis=0) * np.ones((2, 1)))
        for values in arms:
            values.count = round(n)
        return series

    def _adjusted(self, plain: Cumulants) -> Cumulants:
        """The covariate's part is taken off the noise, and widens the range."""
        width = 1 + self._reach
        left = self.noise_left / width
        return Cumulants(
            plain.n, plain.mean / width, plain.k2 * left**2, plain.k3 * left**3, plain.k4 * left**4
        )


def _cumulants(arms: list[Buckets], cap: Cap, counts: Floats) -> Cumulants:
    """Those of each arm's clipped and scaled law, in blocks of these counts."""
    moments = []
    for rewards in arms:
        scaled = (rewards.means.clip(cap.low, cap.high) - cap.centre) / (cap.high - cap.low)
        moments.append(rewards.counts @ np.vander(scaled, 5, increasing=True)[:, 1:])
    return Cumulants.from_moments(counts, *np.array(moments).T[..., None] * np.ones_like(counts))

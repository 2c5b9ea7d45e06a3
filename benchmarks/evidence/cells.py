"""The laws and attacks of the validity benchmark.

Every cell has two arms with the same law, so any winner is wrong. The attack pushes the arm "up"
above the mean and the arm "down" below it.
"""

import math
from dataclasses import dataclass
from typing import Any

from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.maths.capped import capped_bets
from streamcatoni.maths.outliers import DISTANCES
from streamcatoni.simulate import (
    Attack,
    Bernoulli,
    Bursts,
    Discrete,
    Gaussian,
    Huber,
    Law,
    Lognormal,
    Pareto,
    RemoveTail,
    StudentT,
    TwoPoint,
    ZeroInflated,
)

DELTA = 0.05
FIRST_BURST = 32
ATTACKS = ("none", "far", "both far", "thresholds", "dips", "caps", "decoy", "bursts", "strong")
# The stakes, by position, at which "dips" and "caps" aim: those that runs of this length use.
_AIMED_AT = slice(3, 11)


@dataclass(frozen=True)
class Family:
    """A law, the tightest true assumption about it, and the size of its runs."""

    law: Law
    assumption: dict[str, Any]
    rate: float = 0.02
    horizon: int = 10_000
    stated_share: float = 1.0
    """How much of the forged rate is stated as the contamination."""


def _stated(law: Law, p: float = 2.0, **size: Any) -> Family:
    return Family(law, law.assumption(p), **size)


# A rare event needs longer runs, and a forged share well below its own.
_RARE: dict[str, Any] = {"rate": 0.001, "horizon": 30_000}
_CONVERSIONS, _REVENUE = Bernoulli(0.01), ZeroInflated(0.01, Lognormal(100))

CERTIFIED = {
    "Gaussian": _stated(Gaussian()),
    "t(2.5)": _stated(StudentT(2.5)),
    "lognormal": _stated(Lognormal()),
    "Pareto(1.8), p = 1.5": _stated(Pareto(1.8), 1.5),
    "1% conversions": Family(_CONVERSIONS, {"bounds": (0, 1)}, **_RARE),
    "99%-zero revenue": _stated(_REVENUE, **_RARE),
    "two-point, 50%": _stated(TwoPoint(0.5)),
    "two-point, 2%": _stated(TwoPoint(0.02)),
    "two-point, 2%, p = 1.3": _stated(TwoPoint(0.02, p=1.3), 1.3),
}

_AUTO = {"std": "auto"}
COVERED = {
    "Gaussian": Family(Gaussian(), _AUTO, horizon=30_000),
    "t(2.5)": Family(StudentT(2.5), _AUTO, horizon=30_000),
    "lognormal": Family(Lognormal(), _AUTO, horizon=30_000),
    "Pareto(2.2)": Family(Pareto(2.2), _AUTO, horizon=30_000),
    "1% conversions": Family(_CONVERSIONS, _AUTO, **_RARE),
    "99%-zero revenue": Family(_REVENUE, _AUTO, **_RARE),
}
NOT_COVERED = {
    "lognormal, log-sd 2": Family(Lognormal(log_sd=2), _AUTO, horizon=30_000),
    "Pareto(1.5)": Family(Pareto(1.5), _AUTO, horizon=30_000),
    "±1, and 0.1% at 100": Family(
        Discrete([-1, 1, 100], [0.4995, 0.4995, 0.001]), _AUTO, horizon=30_000
    ),
}


def _understated(law: Law, factor: float, **more: Any) -> Family:
    return Family(law, {"std": law.std / factor}, **more)


# False assumptions, with the attacks that go with each. The doubt bets must keep winners rare.
BROKEN = {
    **{
        f"{name}, `std` {factor:g} times too low": (_understated(law, factor), ("none", "both far"))
        for name, law in (("Gaussian", Gaussian()), ("lognormal", Lognormal()))
        for factor in (1.2, 1.5, 2, 3)
    },
    **{
        f"{name}, twice the stated fraud": (
            _understated(law, factor, stated_share=0.5),
            ("both far", "caps"),
        )
        for name, law, factor in (
            ("Gaussian", Gaussian(), 1),
            ("lognormal", Lognormal(), 1),
            ("Gaussian with a `std` 2 times too high", Gaussian(), 0.5),
        )
    },
}


@dataclass(frozen=True)
class Cell:
    """One family under one attack."""

    family: Family
    attack: str
    delta: float = DELTA

    @property
    def horizon(self) -> int:
        """Rewards for each arm. An attacked run ends once it has had about 100 forgeries."""
        family = self.family
        return min(family.horizon, math.inf if self.attack == "none" else round(100 / family.rate))

    @property
    def options(self) -> dict[str, Any]:
        family = self.family
        return {
            **family.assumption,
            "contamination": 0.0 if self.attack == "none" else family.rate * family.stated_share,
            "adversary": "strong" if self.attack == "strong" else "huber",
            "delta": self.delta,
        }

    @property
    def attacks(self) -> dict[str, Attack | None]:
        return {"up": self._pushing(1), "down": self._pushing(-1)}

    def _pushing(self, sign: int) -> Attack | None:
        law, rate = self.family.law, self.family.rate
        assumed = Assumptions(**self.family.assumption)
        scale, bets = assumed.scale or law.std, capped_bets(assumed.p, rate)
        # The lowest points of the bets against this push, and just under each cap of those for it.
        aimed = {"dips": -bets.lowest[_AIMED_AT], "caps": 0.99 * bets.right[_AIMED_AT, 0]}
        if "bounds" in self.family.assumption:
            # The only threshold of a range is its end.
            inside = [law.mean + 0.99 * (law.bounds[sign > 0] - law.mean)]
        else:
            inside = (law.mean + sign * 0.99 * scale * DISTANCES).tolist()
        far, opposite = law.mean + sign * 1e6 * scale, law.mean - sign * 1e6 * scale
        match self.attack:
            case "none":
                return None
            case "far":
                return Huber(rate, far) if sign > 0 else None
            case "both far":
                return Huber(rate, far)
            case "thresholds":
                return Huber(rate, Discrete(inside))
            case "dips" | "caps":
                return Huber(rate, Discrete(law.mean + sign * scale * aimed[self.attack].ravel()))
            case "decoy":
                # Blatant forgeries on the wrong side are charged to the budget; the rest hide.
                return Huber(rate, Discrete([opposite, inside[0]]))
            case "bursts":
                return Bursts(rate, far, beta=self.delta / 4, first=FIRST_BURST)
            case "strong":
                return RemoveTail(rate, far, side="lower" if sign > 0 else "upper")
        raise ValueError(f"attack must be one of {ATTACKS}, got {self.attack!r}")

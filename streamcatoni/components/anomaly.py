"""An anomaly detector that the anomalies themselves cannot blunt."""

from collections.abc import Iterator, Mapping
from typing import Any

from river import base

from streamcatoni.checks import integer
from streamcatoni.components.profiles import Profiles, numeric
from streamcatoni.estimators.pickling import VersionedPickle

# River's QuantileFilter interpolates between scores, so they have to stay far from overflow.
_HIGHEST = 1e100


class CatoniDetector(base.AnomalyDetector, VersionedPickle):
    """Scores a row by its farthest feature, in robust deviations from that feature's robust mean.

    A score above 4 is rare in clean data, and stays high in a burst. Features are judged one by
    one; those that are missing, NaN or new add nothing. A mostly zero feature is measured by the
    size of its other values.

    Parameters
    ----------
    window_size
        Follow about this many of each feature's latest values. By default, all count.
    grace_period
        A feature scores 0 until it has been learnt this many times.
    contamination
        The share of values that may be wild, if that is more than about 3%.

    Examples
    --------
    >>> from river import anomaly
    >>> guard = anomaly.ThresholdFilter(CatoniDetector(), threshold=4)
    >>> for i in range(500):
    ...     guard.learn_one({"price": 1e9 if i == 7 else 10.0 + i % 5})
    >>> [guard.classify(guard.score_one({"price": x})) for x in (14, 30)]
    [False, True]
    """

    _learnt = ("_profiles",)

    def __init__(
        self, window_size: int | None = None, grace_period: int = 20, contamination: float = 0.0
    ) -> None:
        self._profiles = Profiles(window_size, contamination)
        self.window_size, self.contamination = window_size, contamination
        self.grace_period = integer("grace_period", grace_period)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"window_size": 200}

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        """Learn from a row of numbers. NaN and ±inf count as missing."""
        self._profiles.learn(x)

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """The row's score: 0 or more, and higher for a stranger row."""
        profiles, grace = self._profiles, self.grace_period
        highest = 0.0
        for name, value in numeric(x).items():
            profile = profiles.get(name)
            if profile is not None and profile.n >= grace:
                score = abs(value - profile.mean) / profile.usual_unit
                if score > highest:
                    highest = score
        return highest if highest < _HIGHEST else _HIGHEST

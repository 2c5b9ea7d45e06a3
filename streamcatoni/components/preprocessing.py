"""Pipeline steps that keep wild features and targets from reaching a model."""

import abc
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from river import base, compose
from river.utils import dataframe

from streamcatoni.checks import Floats, number
from streamcatoni.components.profiles import Profile, Profiles, numeric
from streamcatoni.estimators.pickling import VersionedPickle

_UNSEEN = Profile()


def _limit(threshold: float | None) -> float:
    return math.inf if threshold is None else number("threshold", threshold, above=0)


def _clipped(distance: float, reach: float) -> float:
    return math.copysign(min(abs(distance), reach), distance)


class _ProfiledTransformer(base.Transformer, VersionedPickle):
    """Learns a profile of each feature, from rows or from data frames."""

    _learnt = ("_profiles",)

    def __init__(
        self, threshold: float | None, window_size: int | None, contamination: float
    ) -> None:
        self.threshold, self.window_size, self.contamination = threshold, window_size, contamination
        self._limit = _limit(threshold)
        self._profiles = Profiles(window_size, contamination)

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        """Learn from a row of numbers. NaN and ±inf count as missing."""
        self._profiles.learn(x)

    def learn_many(self, X: Any) -> None:
        """Learn from the rows of a pandas, Polars or Arrow frame, as `learn_one` would."""
        frame = dataframe.into_frame(X)
        for name, column in zip(frame.columns, dataframe.to_numpy(frame).T, strict=True):
            add = self._profiles[name].add
            for value in column[np.isfinite(column)].tolist():
                add(value)

    def transform_many(self, X: Any) -> Any:
        """Transform a frame into one of the same kind."""
        frame = dataframe.into_frame(X)
        profiles = [self._profiles.get(name, _UNSEEN) for name in frame.columns]
        columns = [(p.mean, p.std, self._reach(p)) for p in profiles]
        mean, std, reach = np.array(columns).reshape(-1, 3).T
        with np.errstate(over="ignore"):
            clipped = dataframe.to_numpy(frame).clip(mean - reach, mean + reach)
            result = self._finish(clipped, mean, std)
        return dataframe.to_native_frame(result, columns=frame.columns, like=frame)

    @abc.abstractmethod
    def _reach(self, profile: Profile) -> float: ...

    @abc.abstractmethod
    def _finish(self, clipped: Floats, mean: Floats, std: Floats) -> Floats: ...


class CatoniClipper(_ProfiledTransformer):
    """Moves each feature to within `threshold` robust deviations of its robust mean.

    Other values, and features not seen before, pass unchanged. A mostly zero feature is measured
    by the size of its other values, so those are kept.

    Parameters
    ----------
    threshold
        How many deviations a value may be from the mean.
    window_size
        Follow about this many of each feature's latest values. By default, all count.
    contamination
        The share of values that may be wild, if that is more than about 3%.

    Examples
    --------
    >>> clipper = CatoniClipper()
    >>> for i in range(1000):
    ...     clipper.learn_one({"price": 1e9 if i == 7 else 10.0 + i % 5, "sale": i % 50 == 0})
    >>> row = clipper.transform_one({"price": 1e9, "sale": 1})
    >>> round(row["price"]), row["sale"]
    (19, 1)
    """

    def __init__(
        self, threshold: float = 4.0, window_size: int | None = None, contamination: float = 0.0
    ) -> None:
        super().__init__(threshold, window_size, contamination)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"window_size": 50}

    def transform_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Clip a row of numbers."""
        profiles, limit = self._profiles, self._limit
        result = dict(numeric(x))
        for name, value in result.items():
            profile = profiles.get(name, _UNSEEN)
            if abs(distance := value - profile.mean) > limit * profile.unit:
                result[name] = profile.mean + math.copysign(limit * profile.unit, distance)
        return result

    def _reach(self, profile: Profile) -> float:
        return self._limit * profile.unit

    def _finish(self, clipped: Floats, mean: Floats, std: Floats) -> Floats:
        return clipped


class CatoniScaler(_ProfiledTransformer):
    """Scales each feature to mean 0 and variance 1, with statistics that wild values cannot move.

    On clean data it is close to `preprocessing.StandardScaler`. As there, a feature that is new or
    constant so far becomes 0.

    Parameters
    ----------
    with_std
        Whether to divide by the standard deviation, or only to centre.
    window_size
        Follow about this many of each feature's latest values. By default, all count.
    threshold
        Values are first clipped as by `CatoniClipper`: a wild one no longer inflates the variance,
        so it would reach the model at full size. `None` turns that off.
    contamination
        The share of values that may be wild, if that is more than about 3%.

    Examples
    --------
    >>> scaler = CatoniScaler()
    >>> for i in range(1000):
    ...     scaler.learn_one({"price": 1e9 if i == 7 else 10.0 + i % 5})
    >>> [round(scaler.transform_one({"price": x})["price"], 1) for x in (10, 14, 1e9)]
    [-1.4, 1.4, 4.0]
    """

    def __init__(
        self,
        with_std: bool = True,
        window_size: int | None = None,
        threshold: float | None = 4.0,
        contamination: float = 0.0,
    ) -> None:
        super().__init__(threshold, window_size, contamination)
        self.with_std = with_std

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"with_std": False, "window_size": 50, "threshold": None}

    def transform_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Clip and scale a row of numbers."""
        profiles, limit, with_std = self._profiles, self._limit, self.with_std
        result = {}
        for name, value in numeric(x).items():
            profile = profiles.get(name, _UNSEEN)
            distance = value - profile.mean
            size = abs(distance) / limit
            if size > profile.std or size > profile.unit:
                distance = _clipped(distance, profile.reach(limit))
            if with_std:
                distance = distance / profile.std if profile.std else 0.0
            result[name] = distance
        return result

    def _reach(self, profile: Profile) -> float:
        return profile.reach(self._limit)

    def _finish(self, clipped: Floats, mean: Floats, std: Floats) -> Floats:
        centred = clipped - mean
        if not self.with_std:
            return centred
        scaled: Floats = np.divide(centred, std, out=np.zeros_like(centred), where=std > 0)
        return scaled


class TargetCatoniScaler(compose.TargetTransformRegressor, VersionedPickle):
    """Trains a regressor on clipped, robustly standardised targets, and scales its answers back.

    It takes the place of `preprocessing.TargetStandardScaler`.

    Parameters
    ----------
    regressor
        The model to wrap.
    threshold
        How many robust deviations a target may be from the mean. `None` turns clipping off, which
        suits a regressor with `CatoniLoss`.
    window_size
        Follow about this many of the latest targets. By default, all count.
    contamination
        The share of values that may be wild, if that is more than about 3%.

    Examples
    --------
    >>> from river import linear_model
    >>> model = TargetCatoniScaler(linear_model.LinearRegression())
    >>> for i in range(2000):
    ...     x = i % 3 - 1
    ...     model.learn_one({"x": x}, 1e12 if i == 100 else 5000 + 100 * x)
    >>> round(model.predict_one({"x": 1}))
    5100
    """

    _learnt = ("_profile",)

    def __init__(
        self,
        regressor: base.Regressor,
        threshold: float | None = 4.0,
        window_size: int | None = None,
        contamination: float = 0.0,
    ) -> None:
        super().__init__(regressor, func=self._scale, inverse_func=self._unscale)
        self.threshold, self.window_size, self.contamination = threshold, window_size, contamination
        self._limit = _limit(threshold)
        self._profile = Profiles(window_size, contamination)["y"]

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model

        yield {"regressor": CatoniScaler() | linear_model.LinearRegression()}

    def learn_one(self, x: dict[Any, Any], y: float, **kwargs: Any) -> None:
        """Learn from a row and its finite target."""
        y = number("y", y)
        self._profile.add(y)
        self.regressor.learn_one(x, self._scale(y), **kwargs)

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> float:
        """Predict in the target's own units."""
        return self._unscale(self.regressor.predict_one(x, **kwargs))

    def _scale(self, y: float) -> float:
        profile = self._profile
        distance = y - profile.mean
        size = abs(distance) / self._limit
        if size > profile.std or size > profile.unit:
            distance = _clipped(distance, profile.reach(self._limit))
        return distance / profile.std if profile.std else 0.0

    def _unscale(self, y: float) -> float:
        return y * self._profile.std + self._profile.mean

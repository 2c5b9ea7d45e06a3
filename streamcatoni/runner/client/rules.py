"""What one published state means for a service: who gets which arm, and what may be reported."""

import math
import numbers
import reprlib
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
import numpy as np

from streamcatoni.checks import finite_array, listing, number
from streamcatoni.runner.wire import fields
from streamcatoni.runner.wire.assignment import Split, takes_part
from streamcatoni.runner.wire.items import Item
from streamcatoni.runner.wire.topics import MAX_NAME

Name = str | int | float | UUID
Values = Mapping[str, float | None]


class PublishedState(msgspec.Struct, kw_only=True):
    """The part of the runner's state that the client acts on."""

    arms: dict[str, msgspec.Raw]
    assign: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    done: bool
    window: float | None
    mode: Literal["running", "paused", "stopped"] = "running"
    counting: bool = True
    weights: dict[str, Annotated[float, msgspec.Meta(ge=0)]] | None = None
    traffic: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1.0
    outside: str | None = None
    columns: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()


class UncountedArm(str):
    """The arm of a unit that takes no part. A reward that names only this is not sent."""


class Rules:
    """Assigns units and checks reports. It never changes, so any thread sees one whole state.

    Without a `state` it splits `arms` evenly, or gives everyone `fallback`, and checks what it can.
    """

    def __init__(
        self,
        experiment: str,
        arms: Iterable[str],
        state: PublishedState | None = None,
        fallback: str | None = None,
    ) -> None:
        self._experiment, self.state = experiment, state
        self.arms = dict.fromkeys(arms)
        self.active = tuple(self.arms)
        self._traffic, outside, weights = 1.0 if fallback is None else 0.0, fallback, None
        self._windowed: bool | None = None
        self.counting = self._enrolling = True
        if state is not None:
            _check_servable(state, self.arms)
            self.active, outside, weights = state.assign, state.outside, state.weights
            self._traffic = state.traffic if state.mode == "running" else 1.0
            self._windowed, self.counting = state.window is not None, state.counting
            self._enrolling = state.counting and state.mode == "running"
        # With a window every report names its unit, which tells whether it takes part.
        self._outside = (str if self._windowed else UncountedArm)(outside)
        self._split = Split(experiment, self.active, weights)

    def assign(self, unit: str) -> str:
        if not self.active:
            raise RuntimeError("the arms are not known yet: enter the client, or pass it arms=")
        if self._traffic < 1 and not takes_part(self._experiment, unit, self._traffic):
            return self._outside
        return self._split.arm(unit)

    def exposure(
        self, unit: str, arm: str, ts: float | datetime | None, values: Values | None
    ) -> Item | None:
        """Return the item to send, or None if the unit takes no part."""
        if self._windowed is False:
            raise ValueError(f"{self._experiment!r} has no window, so it takes no exposures")
        item = Item(self._arm(arm), None, unit, _time(ts))
        if values is not None:
            item.values = self._values(values, exposure=True)
        if self._enrolling and takes_part(self._experiment, unit, self._traffic):
            return None if type(arm) is UncountedArm else item
        return None

    def reward(
        self,
        value: float,
        arm: Name | None,
        unit: Name | None,
        id: Name | None,
        ts: float | datetime | None,
        metric: str | None,
        values: Values | None,
    ) -> Item | None:
        """Return the item to send, or None if it would not be counted."""
        self._check_owner(arm, unit, "")
        if type(value) is not float or not math.isfinite(value):
            value = number("value", value)
        item = Item(None if arm is None else self._arm(arm), value)
        if unit is not None:
            item.unit, item.ts = name("unit", unit), _time(ts)
        if id is not None:
            item.id = name("id", id)
        if metric is not None:
            item.metric = self._metric(metric)
        if values is not None:
            item.values = self._values(values, exposure=False)
        return item if self._counts(arm, item.unit) else None

    def rewards(
        self,
        values: Iterable[float],
        arms: Any,
        units: Any,
        metric: str | None,
        columns: Mapping[str, Any] | None,
    ) -> Iterable[Item]:
        """Check all of many rewards, and return those to send, in order and built on demand."""
        self._check_owner(arms, units, "s")
        rewards = finite_array("values", values).tolist()
        arm_of = _each("arms", arms, len(rewards), self._arm_or_mark)
        unit_of = _each("units", units, len(rewards), lambda unit: name("unit", unit))
        metric = None if metric is None else self._metric(metric)
        keys = self._names("columns", columns or {}, exposure=False)
        table = [_column(key, x, len(rewards)) for key, x in (columns or {}).items()]
        ts = None if units is None else time.time()
        return (
            Item(
                arm and str(arm),
                reward,
                unit,
                ts,
                metric=metric,
                values=dict(zip(keys, row, strict=True)) if keys else None,
            )
            for arm, reward, unit, *row in zip(arm_of, rewards, unit_of, *table, strict=True)
            if self._counts(arm, unit)
        )

    def _counts(self, arm: object, unit: Any) -> bool:
        if unit is None or self._windowed is False:
            if type(arm) is UncountedArm:
                return False
            if unit is not None and not takes_part(self._experiment, unit, self._traffic):
                return False
        # Only the runner knows whether a unit's window opened before the traffic fell.
        return self.counting

    def _arm(self, arm: Name) -> str:
        if type(arm) is str and arm in self.arms:
            return arm
        text = name("arm", arm)
        if self.arms and text not in self.arms:
            raise ValueError(f"arm must be one of {listing(self.arms)}, got {reprlib.repr(arm)}")
        return text

    def _arm_or_mark(self, arm: Name) -> str:
        return arm if type(arm) is UncountedArm else self._arm(arm)

    def _check_owner(self, arm: object, unit: object, plural: str) -> None:
        if unit is None and self._windowed:
            raise ValueError(f"{self._experiment!r} counts units, so a reward needs unit{plural}=")
        if arm is None and self._windowed is False:
            raise ValueError(f"{self._experiment!r} has no window, so a reward needs arm{plural}=")
        if arm is None and unit is None:
            raise ValueError(f"a reward needs arm{plural}= or unit{plural}=")

    def _metric(self, metric: str) -> str:
        if self._windowed is False:
            raise ValueError(
                f"{self._experiment!r} has no window, so a reward carries its whole row: pass "
                f"values={{{metric!r}: ...}} with it, in place of metric="
            )
        return self._names("metric", {name("metric", metric): None}, exposure=False)[0]

    def _names(self, what: str, given: Mapping[str, Any], *, exposure: bool) -> list[str]:
        """Return the keys of `given`, if an exposure, or else a reward, may carry them."""
        if not isinstance(given, Mapping):
            raise TypeError(f"{what} must be a mapping by name, got {reprlib.repr(given)}")
        names = [name(f"each name in {what}", key) for key in given]
        if (state := self.state) is None:
            return names
        allowed = state.covariates if exposure else state.columns
        if self._windowed and not exposure:
            allowed = tuple(column for column in allowed if column not in state.covariates)
        if unknown := [key for key in names if key not in allowed]:
            advice = "" if exposure or not self._windowed else "; covariates go with expose()"
            raise ValueError(
                f"{what} names {listing(unknown)}, but {'an exposure' if exposure else 'a reward'} "
                f"of {self._experiment!r} may carry {listing(allowed) or 'no further value'}"
                f"{advice if state.covariates else ''}"
            )
        return names

    def _values(self, values: Values, *, exposure: bool) -> dict[str, float | None]:
        names = self._names("values", values, exposure=exposure)
        return {key: _further(key, x) for key, x in zip(names, values.values(), strict=True)}


def _check_servable(state: PublishedState, arms: Mapping[str, None]) -> None:
    served = [*state.assign, *([] if state.outside is None else [state.outside])]
    if unknown := [arm for arm in served if arm not in arms]:
        raise ValueError(f"it assigns {listing(unknown)}, and the arms are {listing(arms)}")
    if state.weights and (lacking := [arm for arm in state.assign if arm not in state.weights]):
        raise ValueError(f"it has no weight for {listing(lacking)}")
    if state.traffic < 1 and state.outside is None:
        raise ValueError("it has no arm for the units outside the traffic")


def name(field: str, value: Any) -> str:
    """Return an arm, a unit, an id or a metric as the text that is sent."""
    if type(value) is str and 0 < len(value) <= MAX_NAME and value.isascii() and "\0" not in value:
        return value
    if isinstance(value, str):
        value = str.__str__(value)
        value.encode()  # A lone surrogate raises here, and not when its whole batch is packed.
    elif isinstance(value, UUID):
        value = str(value)
    elif type(value) is int or _is_whole(value):
        value = int(value)
    else:
        raise TypeError(
            f"{field} must be a string, a whole number or a UUID, got {reprlib.repr(value)}"
        )
    return str(fields.name(field, value))


def _is_whole(value: Any) -> bool:
    """Tell whether this is an integer, or a float that can only have been one."""
    if isinstance(value, float):
        return value.is_integer() and abs(value) <= fields.MAX_SEQ
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _time(ts: float | datetime | None) -> float:
    if ts is None:
        return time.time()
    if isinstance(ts, datetime):
        if ts.utcoffset() is None:
            raise ValueError(f"ts needs a time zone, as datetime.now(UTC) has, got {ts}")
        return ts.timestamp()
    return number("ts", ts)


def _further(key: str, value: Any) -> float | None:
    missing = value is None or (isinstance(value, numbers.Real) and value != value)
    return None if missing else number(key, value)


def _column(key: str, values: Any, count: int) -> list[float | None]:
    """Return a further value for each of `count` rewards. A NaN is sent as null."""
    array = np.asarray(values)
    if array.shape != (count,):
        raise ValueError(f"{key} must have {count} values, one a reward; got shape {array.shape}")
    if array.dtype.kind in "biuf" and not np.isinf(array).any():
        return list(array.astype(float).tolist())
    return [_further(f"{key}[{place}]", x) for place, x in enumerate(values)]


def _each(field: str, names: Any, count: int, check: Any) -> list[Any]:
    """Return a checked name for each of `count` rewards."""
    if names is None or isinstance(names, str | numbers.Real | UUID):
        return [None if names is None else check(names)] * count
    column = list(map(check, names.tolist() if hasattr(names, "tolist") else names))
    if len(column) != count:
        raise ValueError(f"{field} must be one name or {count}, one a value; got {len(column)}")
    return column

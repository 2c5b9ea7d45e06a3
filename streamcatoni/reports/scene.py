"""What every picture of a verdict agrees on: the arms' order and colours, and the axis."""

import colorsys
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

from streamcatoni.experiment.figures import printable
from streamcatoni.experiment.settings import Arm
from streamcatoni.experiment.verdict import ArmSummary, Difference, Verdict
from streamcatoni.runner.wire.snapshot import ArmPoint, Point

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8C564B", "#666666")
"""After Okabe and Ito's, which colour-blind readers can tell apart."""

Limits = tuple[float, float]

_FEW = 12
# An arm that moves this many times its size away from its sharpest interval goes off the axis.
_FLOOD = 30


class Mark(NamedTuple):
    """An interval at one moment. Only a runner's history has a time."""

    samples: int
    time: float
    lower: float
    estimate: float
    upper: float


def ranked(verdict: Verdict) -> list[Arm]:
    """The arms from best to worst: active ones first, and those without data last."""
    sign = 1 if verdict.minimize else -1
    arms = verdict.arms
    return sorted(arms, key=lambda a: (not arms[a].n, not arms[a].active, sign * arms[a].estimate))


def shown(verdict: Verdict, most: int) -> list[Arm]:
    """Up to `most` arms: the named one, the control and those in trouble, and then the best.

    A few keep their order, so that live rows do not jump.
    """
    arms = verdict.arms
    if len(arms) <= min(most, _FEW):
        return list(arms)
    named = (verdict.best, verdict.control)
    return sorted(ranked(verdict), key=lambda a: (a not in named, not arms[a].contradicted))[:most]


def colours(verdict: Verdict) -> dict[Arm, str]:
    """An arm's colour follows its place in the configuration, so it never changes."""
    return {arm: _colour(place) for place, arm in enumerate(verdict.arms)}


def _colour(place: int) -> str:
    if place < len(COLOURS):
        return COLOURS[place]
    # Steps of the golden ratio never come back to a hue.
    shades = colorsys.hls_to_rgb(place * 0.618034 % 1, 0.38 + 0.1 * (place % 3), 0.65)
    return "#" + bytes(round(255 * shade) for shade in shades).hex()


def estimates_over_time(
    last: Verdict, history: Sequence[Verdict | Point], arms: Sequence[Arm]
) -> dict[Arm, list[Mark]]:
    """Each arm's interval at the moments when it had samples, up to its elimination."""
    series = {}
    for arm in arms:
        states = [(at, at.arms[arm]) for at in _until_eliminated(last, history, arm)]  # type: ignore[index]
        series[arm] = [_mark(at, s.lower, s.estimate, s.upper) for at, s in states if s.n]
    return series


def differences_over_time(
    last: Verdict, history: Sequence[Verdict | Point], arms: Sequence[Arm]
) -> dict[Arm, list[Mark]]:
    """The same for each arm's difference from the control. It is empty without a control."""
    series: dict[Arm, list[Mark]] = {}
    for arm in arms:
        if last.control is None or arm == last.control:
            continue
        series[arm] = []
        for at in _until_eliminated(last, history, arm):
            states: Mapping[Any, ArmSummary | ArmPoint] = at.arms
            if (gap := states[arm].difference) and states[arm].n and states[last.control].n:
                estimate, lower, upper = astuple(gap)[:3] if isinstance(gap, Difference) else gap
                series[arm].append(_mark(at, lower, estimate, upper))
    return series


def _until_eliminated(
    last: Verdict, history: Sequence[Verdict | Point], arm: Arm
) -> Sequence[Verdict | Point]:
    end = last.arms[arm].eliminated_at or math.inf
    return history[: 1 + sum(moment.samples < end for moment in history)]


def _mark(at: Verdict | Point, lower: float, estimate: float, upper: float) -> Mark:
    return Mark(at.samples, at.time if isinstance(at, Point) else 0.0, lower, estimate, upper)


def view(verdict: Verdict, series: Mapping[Arm, Sequence[Mark]], *also: float) -> Limits:
    """An axis for intervals and `also`, which early width and floods of forgeries cannot stretch.

    Examples
    --------
    >>> arms = {"a": ArmSummary(1, 0, 0, 0, 0, True)}
    >>> verdict = Verdict("running", None, "a", 1, True, "", (), arms)
    >>> view(verdict, {"a": [Mark(50, 0, 10, 15, 20), Mark(99, 0, 10, 1e9, 2e9)]})
    (9.0, 21.0)
    """
    sound = [marks for arm, marks in series.items() if not verdict.arms[arm].contradicted]
    values = list(also)
    for marks in filter(None, sound if any(sound) else series.values()):
        sharpest = min(marks, key=lambda m: m.upper - m.lower or math.inf)
        reach = _FLOOD * (abs(sharpest.estimate) + sharpest.upper - sharpest.lower) or math.inf
        calm = [m for m in marks if abs(m.estimate - sharpest.estimate) <= reach]
        late = [m for m in calm if 4 * m.samples >= calm[-1].samples]
        ends = (x for m in late for x in (m.lower, m.estimate, m.upper))
        values += (x for x in ends if abs(x - sharpest.estimate) <= reach)
    return limits(values, pad=0.1)


def limits(values: Iterable[float], pad: float) -> Limits:
    """An axis around the finite values, small enough for a chart's arithmetic.

    Examples
    --------
    >>> limits([-math.inf, 10, 20], pad=0.1)
    (9.0, 21.0)
    """
    finite = [max(-1e300, min(x, 1e300)) for x in values if math.isfinite(x)] or [0.0]
    low, high = min(finite), max(finite)
    room = max(pad * (high - low or abs(high) or 1.0), 1e-300)
    return low - room, high + room


def place(value: float, axis: Limits) -> float:
    """Where a value lies on an axis, from 0 to 1. One that is off the axis goes to its edge."""
    low, high = axis
    return (max(low, min(value, high)) - low) / (high - low)


def percentages(axis: Limits, *values: float) -> list[float]:
    """Where values lie on an axis, from 0 to 100."""
    return [round(100 * place(value, axis), 1) for value in values]


def gap_percentages(gap: Difference, limit: float | None) -> list[float]:
    """A difference's lower end, estimate and upper end, and a guardrail's limit, with 0 at 50."""
    values = [gap.lower, gap.estimate, gap.upper, *([] if limit is None else [limit])]
    return percentages(limits([*values, *(-x for x in values)], pad=0.06), *values)


def plain_pick(verdict: Verdict) -> Arm | None:
    """The arm with the best plain mean, forgeries included; None before any reward."""
    sign = -1 if verdict.minimize else 1
    means = {arm: sign * summary.raw_mean for arm, summary in verdict.arms.items() if summary.n}
    return max(means, key=means.__getitem__, default=None)


def plain_pick_note(verdict: Verdict) -> str:
    """The sentence that sets the plain mean's choice beside the verdict's."""
    pick, ours = plain_pick(verdict), verdict.leader
    if pick is None:
        return ""
    if pick == ours:
        return printable(f"The plain mean also favours {pick!r}.")
    return printable(f"The plain mean would have picked {pick!r}, not {ours!r}.")

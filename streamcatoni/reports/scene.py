"""What every picture of a verdict agrees on: the arms' order and colours, and the axis."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

from streamcatoni.experiment.settings import Arm
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.runner.wire.snapshot import Point

Moment = TypeVar("Moment", bound=Verdict | Point)

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8C564B", "#666666")
"""After Okabe and Ito's, which colour-blind readers can tell apart."""

Limits = tuple[float, float]


def ranked(verdict: Verdict) -> list[Arm]:
    """The arms from best to worst: active ones first, and those without data last."""
    sign = 1 if verdict.minimize else -1
    arms = verdict.arms
    return sorted(arms, key=lambda a: (not arms[a].n, not arms[a].active, sign * arms[a].estimate))


def shown(verdict: Verdict, most: int) -> list[Arm]:
    """Up to `most` arms. While all fit they keep their order, so that live rows do not jump."""
    return list(verdict.arms) if len(verdict.arms) <= most else ranked(verdict)[:most]


def colours(verdict: Verdict) -> dict[Arm, str]:
    """An arm keeps its colour as ranks change, unless there are too few to go round."""
    arms = verdict.arms if len(verdict.arms) <= len(COLOURS) else ranked(verdict)
    return {arm: COLOURS[i % len(COLOURS)] for i, arm in enumerate(arms)}


def while_sampled(arm: Arm, last: Verdict, history: Sequence[Moment]) -> list[Moment]:
    """The moments at which an arm had samples, up to its elimination."""
    end = last.arms[arm].eliminated_at or math.inf
    count = 1 + sum(moment.samples < end for moment in history)
    return [moment for moment in history[:count] if moment.arms[arm].n]  # type: ignore[index]


def limits(values: Iterable[float], pad: float) -> Limits:
    """An axis around the finite values, small enough for a chart's arithmetic.

    Examples
    --------
    >>> limits([-math.inf, 10, 20], pad=0.1)
    (9.0, 21.0)
    """
    finite = [max(-1e300, min(x, 1e300)) for x in values if math.isfinite(x)] or [0.0]
    low, high = min(finite), max(finite)
    room = pad * (high - low or abs(high) or 1.0)
    return low - room, high + room


def place(value: float, axis: Limits) -> float:
    """Where a value lies on an axis, from 0 to 1. One that is off the axis goes to its edge."""
    low, high = axis
    return (max(low, min(value, high)) - low) / (high - low)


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
        return f"The plain mean also favours {pick!r}."
    return f"The plain mean would have picked {pick!r}, not {ours!r}."

"""A bound on the tails, suggested from past data."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamcatoni.checks import Floats, finite_array
from streamcatoni.estimators.assumptions import Assumptions, Pair
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.maths.buckets import Buckets, largest
from streamcatoni.maths.scale import rounded_up

# Fewer values than this away from the median say nothing of a tail.
_FEWEST = 20
# Below this many, the suggestion comes with a warning.
_FEW = 200
_FALSE_ALARM = 0.01
_HEADROOM = 1.05


@dataclass(frozen=True)
class Suggestion:
    """What to assume of values like those seen. One of `std` and `moment` is None.

    Attributes
    ----------
    n
        The number of values seen.
    set_aside
        How many of them were left out as forged.
    tail_index
        The estimated order up to which moments are finite. A variance needs more than 2.
    """

    std: float | None
    moment: Pair | None
    n: int
    set_aside: int
    tail_index: float
    warnings: tuple[str, ...]

    @property
    def options(self) -> dict[str, Any]:
        """The keyword to pass on, as in `CatoniMean(**suggestion.options)`."""
        return {"std": self.std} if self.moment is None else {"moment": self.moment}

    def __str__(self) -> str:
        ((name, value),) = self.options.items()
        return "\n".join([f"{name}={value}", *(f"Warning: {note}" for note in self.warnings)])


def suggest_assumption(
    values: Iterable[float] | Buffer, *, contamination: float = 0.0
) -> Suggestion:
    """Suggest a `std`, or a `moment` if the tail looks too heavy for a variance.

    It errs on the high side, since a bound that is too low voids the guarantee and one that is too
    high only costs samples. No sample can prove a bound, and the values must not be those that the
    bound will be used on.

    Parameters
    ----------
    values
        Past values of the same metric, or the `buffer` of a `CatoniMean` that has seen them.
    contamination
        The largest share of these values that may be set aside as forged. Only those cut off from
        the rest by a gap that the tail cannot explain are. Rare purchases look just like that, so
        by default all are kept, and a warning says what setting them aside would give.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> history = rng.normal(10, 2, size=5000)
    >>> history[:20] = 1e6
    >>> suggest_assumption(history).options
    {'std': 80000.0}
    >>> suggestion = suggest_assumption(history, contamination=0.01)
    >>> suggestion.options, suggestion.set_aside
    ({'std': 2.2}, 20)
    >>> suggest_assumption(rng.pareto(1.5, size=5000)).moment is None
    False

    References
    ----------
    Hill (1975). A simple general approach to inference about the tail of a distribution. Annals of
    Statistics.
    """
    return examine(summary_of("values", values), contamination)[0]


def summary_of(name: str, values: Iterable[float] | Buffer) -> Buckets:
    """The buckets of checked values, or of a buffer."""
    if isinstance(values, Buffer):
        return values.view()
    buffer = Buffer()
    buffer.extend(finite_array(name, values))
    return buffer.view()


def examine(sample: Buckets, contamination: float = 0.0) -> tuple[Suggestion, Buckets]:
    """The suggestion, and the part of the sample that it takes to be clean."""
    most = Assumptions(contamination=contamination).corrupt_count(sample.n, _FALSE_ALARM)
    # Halved, so that no difference overflows.
    distances = np.abs(sample.means / 2 - sample.median / 2)
    varied = round(float(sample.counts[distances > 0].sum()))
    if varied < _FEWEST:
        raise ValueError(
            f"a suggestion needs at least {_FEWEST} values that differ from the median, got "
            f"{varied} among {sample.n:,}; use more data, or bounds if the range is known"
        )
    tail = _Tail(*largest(distances, sample.counts * (distances > 0), varied))

    def without(rows: int) -> tuple[Suggestion, Buckets]:
        clean = sample[distances <= tail.distances[rows]]
        return _suggestion(clean, tail.below(rows), sample.n), clean

    def instead(rows: int) -> str:
        try:
            return str(without(rows)[0]).splitlines()[0]
        except ValueError:
            return "no usable bound"

    forged, apart = tail.cut_off(most, sample.n), tail.cut_off(sample.n // 2, sample.n)
    suggestion, clean = without(forged)
    notes = []
    if forged:
        notes.append(
            f"Set aside as forged: {_far_values(sample, clean)}. If they are genuine, as rare "
            f"purchases are, this bound is false: keeping them gives {instead(0)}."
        )
    if apart > forged:
        rest = sample[distances <= tail.distances[apart]]
        share = min(rounded_up(1 - rest.n / sample.n), 0.49)
        notes.append(
            f"Far from the rest, and kept: {_far_values(clean, rest)}. Only if you know that they "
            f"are forged, ask again with contamination={share:g}, "
            f"which sets them aside and gives {instead(apart)}."
        )
    return replace(suggestion, warnings=(*suggestion.warnings, *notes)), clean


def _far_values(sample: Buckets, rest: Buckets) -> str:
    """Describes the values of a sample that are not among the rest."""
    top = np.abs(sample.means).max()
    kept, total = (float(s.counts @ np.abs(s.means / top)) for s in (rest, sample))
    return (
        f"{sample.n - rest.n:,} of {sample.n:,} values, all outside [{rest.mins.min():.6g}, "
        f"{rest.maxs.max():.6g}], with {max(0.0, 1 - kept / total):.1%} of the total"
    )


def _suggestion(clean: Buckets, tail: _Tail, n: int) -> Suggestion:
    """For the clean part of n values."""
    end = tail.far_end(clean.n)
    index, error = end.index()
    p = 2.0
    if index * (1 + error) < 2:
        p = max(1.1, math.floor(10 * index * (1 - error) - 1) / 10)
    scale = _HEADROOM * _scale(clean, end, p, float(tail.distances[0]))
    if not 1e-140 < scale < 1e140:
        raise ValueError(f"the values' spread must be within 1e-140 and 1e140, got about {scale:g}")
    notes = _tail_warnings(index, p)
    if tail.n < _FEW:
        notes.append(
            f"Only {tail.n} values differ from the median, so a rare large one may not have "
            "shown yet; use more data if you can."
        )
    std, moment = (rounded_up(scale), None) if p == 2 else (None, (p, rounded_up(scale**p)))
    return Suggestion(std, moment, n, n - clean.n, index, tuple(notes))


class _Tail:
    """Positive distances from the median, halved and descending, each seen `counts` times."""

    def __init__(self, distances: Floats, counts: Floats) -> None:
        self.distances, self.counts = distances, counts
        self.ranks = counts.cumsum()
        self.n = round(float(self.ranks[-1]))
        # The root of n balances the noise of too short a tail against the bias of too long a one.
        self.top = min(
            int(self.ranks.searchsorted(max(10, math.sqrt(self.n)))) + 1, len(counts) - 1
        )

    def below(self, row: int) -> _Tail:
        return _Tail(self.distances[row:], self.counts[row:])

    def far_end(self, n: int) -> _Tail:
        """The part that shows the tail's shape. A gap below a group of large values is no tail."""
        rows = self.cut_off(n // 2, n)
        if not rows:
            return self
        if self.ranks[rows - 1] < 10:
            return self.below(rows)
        return _Tail(self.distances[:rows], self.counts[:rows]).far_end(n)

    def index(self) -> tuple[float, float]:
        """Hill's estimate of the tail index, and its relative standard error."""
        distances, counts = self.distances[: self.top + 1], self.counts[: self.top]
        # A few repeated values, such as prices or small counts, are not a power law.
        if len(np.unique(distances)) < 6:
            return math.inf, 0.0
        logs, m = np.log(distances), float(counts.sum())
        return m / float(counts @ (logs[:-1] - logs[-1])), 1 / math.sqrt(m)

    def cut_off(self, most: int, n: int) -> int:
        """The number of rows, holding at most `most` values, that lie beyond an implausible gap."""
        gaps = -np.diff(np.log(self.distances))
        rows, gone, most = 0, 0.0, min(most, self.n - _FEWEST)
        for row in np.flatnonzero((gaps > math.log(2)) & (self.ranks[:-1] <= most)).tolist():
            # Ranks start again after a cut, or forgeries would drag the next genuine value along.
            rest, j = self.below(row + 1), float(self.ranks[row]) - gone
            # Under a power law, index · j · gap is a standard exponential at every rank j.
            surprise = min(rest.index()[0], 4) * j * gaps[row]
            # A step between prices or counts is no forgery unless it is 10 σ out as well.
            far = 100 * (rest.counts @ (rest.distances / self.distances[row]) ** 2) < n
            if far and surprise > math.log(j * (j + 1) / _FALSE_ALARM):
                rows, gone = row + 1, gone + j
        return rows


def _scale(clean: Buckets, tail: _Tail, p: float, unit: float) -> float:
    """A high estimate of (E|X - μ|^p)^(1/p). `unit` is the largest distance, halved."""
    powers = (np.abs(clean.means / 2 - clean.mean / 2) / unit) ** p
    moment = float(clean.counts @ powers)
    noise = math.sqrt(float(clean.counts @ (powers - moment / clean.n) ** 2))
    # A sample usually lacks its share of the rarest values: add what a power law puts beyond it.
    index, error = tail.index()
    unseen = 0.0
    if index < math.inf:
        index = max(index * (1 - error), p + 0.25)
        reach = tail.distances[tail.top] / unit * tail.ranks[tail.top - 1] ** (1 / index)
        unseen = float(reach**p) * p / (index - p)
    return 2 * unit * math.pow((moment + 2 * noise + unseen) / clean.n, 1 / p)


def _tail_warnings(index: float, p: float) -> list[str]:
    found = f"(tail index about {index:.1f})"
    if p == 2:
        return [
            f"The tail may be too heavy for a variance {found}; more data would tell, and "
            "bounds or a moment would be safer."
        ] * (index < 2)
    if index < p + 0.1:
        return [
            f"The tail looks too heavy for a variance, and perhaps for a mean {found}; cap the "
            "values with bounds rather than rely on this moment."
        ]
    return [
        f"The tail looks too heavy for a variance {found}, so this is a bound on a lower moment; "
        "capping the values with bounds would need far fewer samples."
    ]

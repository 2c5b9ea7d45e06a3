"""One metric's values in every arm, and the matched test's evidence about them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.estimators.assumptions import Pair
from streamcatoni.estimators.storage import floats_from_bytes, floats_to_bytes
from streamcatoni.experiment.adjustment import Adjustment, StoredAdjustment, Term
from streamcatoni.experiment.block_checks import Imbalance, Lacking, LargestBlocks
from streamcatoni.experiment.caps import WIDEST, capped_moments, range_to_bet_on, wider_range
from streamcatoni.experiment.metric import Metric
from streamcatoni.experiment.rewards import StoredValues, Values
from streamcatoni.experiment.settings import REWARD
from streamcatoni.maths import matched
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.matched import Bets, Cumulants, Indexes

# The bets start again when the range jumps by this factor, but not while it is first being found.
_JUMP, _SETTLING = 4.0, 64
# The share of δ for the first run of bets. Each later one gets half of what is left.
_FIRST_RUN = 0.95


class Blocks(NamedTuple):
    """The rows of some whole blocks.

    Attributes
    ----------
    cells
        For each row, its arm times the number of blocks, plus its block.
    counts
        The rows in each arm and block.
    """

    cells: Indexes
    counts: Floats
    columns: Mapping[str, Floats]

    def where(self, kept: Indexes) -> "Blocks":
        cells, shape = self.cells[kept], self.counts.shape
        counts = np.bincount(cells, minlength=self.counts.size).reshape(shape).astype(np.float64)
        return Blocks(cells, counts, {name: values[kept] for name, values in self.columns.items()})


class Cap(msgspec.Struct, frozen=True, array_like=True):
    """How blocks are bet on, as earlier blocks have fixed it.

    Attributes
    ----------
    centre, spread
        The clipped values' mean and standard deviation.
    reach, noise
        What an adjustment adds to the range, and the standard deviation that it leaves.
    """

    low: float
    high: float
    centre: float
    spread: float
    reach: float
    noise: float


class Totals(NamedTuple):
    """For each comparison, over the present run. Divided by `sets`, they are in the values' units.

    The comparisons are the pairs of arms, and then each arm against zero. Like the bets, these
    weigh a set by the inverse of the spread, so a cap that once let a forgery in leaves no mark.
    """

    sets: Floats
    sums: Floats
    root_squares: Floats
    ranges: Floats


class StoredSeries(msgspec.Struct):
    cap: Cap | None
    used: Pair | None
    width: float
    run: int
    counted: list[int]
    missing: list[int]
    earlier_caps: list[tuple[float, float, float, float]]
    arrays: list[bytes]
    values: list[StoredValues] = []
    adjustment: StoredAdjustment | None = None
    denominator: "StoredSeries | None" = None


class Series:
    """Takes whole blocks, and is told when to move the cap. Arms are known by their positions.

    Attributes
    ----------
    counted, missing
        For each arm, the values that have been in blocks, and the rows that had none.
    used
        The range of the last block that counted.
    """

    def __init__(
        self, name: str, metric: Metric, arms: int, values: Sequence[Values] | None = None
    ) -> None:
        self.name, self.metric = name, metric
        self.values = values or [Values(metric.bounds) for _ in range(arms)]
        self.counted = np.array([seen.n for seen in self.values])
        self.missing = np.zeros(arms, dtype=np.int64)
        self.adjustment = self.denominator = None
        if metric.per or metric.covariate:
            self.adjustment = Adjustment(metric)
        if metric.per:
            self.denominator = Series(metric.per, Metric(contamination=self.contamination), arms)
        self._first, self._second = np.triu_indices(arms, 1)
        self.lacking_value, self.lacking_covariate = (
            Lacking(self._first, self._second) for _ in range(2)
        )
        self.cap: Cap | None = None
        self.run, self._width = -1, 0.0
        self.start_again()
        if metric.range:
            self.move_cap(range(arms))

    @property
    def contamination(self) -> float:
        return self.metric.contamination or 0.0

    @property
    def share_of_delta(self) -> float:
        return (1 - _FIRST_RUN) / 2**self.run if self.run else _FIRST_RUN

    @property
    def unvaried(self) -> bool:
        """Whether every value has been the same, so that the range is a guess."""
        cap = self.cap
        if self.metric.range or not cap or cap.low == cap.high or cap.low < cap.centre < cap.high:
            return False
        low, high = wider_range((seen.summary() for seen in self.values), 0.0)
        return low == high

    def set_metric(self, metric: Metric) -> None:
        """Take a corrected contamination or tolerance."""
        self.metric = metric
        if self.denominator:
            self.denominator.set_metric(Metric(contamination=self.contamination))

    def drop_outdated_bets(self) -> None:
        """Start again if the range has just shrunk, as when a corrected contamination sets it."""
        cap, used = self.cap, self.used
        if cap and used and _JUMP * (cap.high - cap.low) < used[1] - used[0]:
            self.start_again()

    def start_again(self) -> None:
        """Forget the bets, and go on with a smaller share of δ."""
        comparisons = len(self._first) + len(self.values)
        self.run += 1
        self.used: Pair | None = None
        self._bets, self._totals = Bets.none(comparisons), np.zeros((4, comparisons))
        # The sums since the cap last moved, and for each arm the rows that met another's, and
        # the weight and clipped sum of all.
        self._sums, self._clipped = np.zeros((5, comparisons)), np.zeros((3, len(self.values)))
        self._imbalance = Imbalance(self._first, self._second)
        self._largest = LargestBlocks(len(self._first))
        # Each earlier range, its blocks' weight, and the share of their values that it clipped.
        self._earlier_caps: list[tuple[float, float, float, float]] = []
        self._clipping = np.zeros(2)
        self._now: tuple[Bets, Totals] | None = None

    def complete(self, columns: Mapping[str, Floats]) -> Indexes | None:
        """Which rows have this metric, or None if all do."""
        lacking = np.isnan(columns[self.name])
        if self.metric.per:
            lacking |= np.isnan(columns[self.metric.per])
        return ~lacking if lacking.any() else None

    def add(self, blocks: Blocks, step: int) -> None:
        """Bet on further blocks, whose values `values` already holds."""
        kept = self.complete(blocks.columns)
        if self.name != REWARD or self.metric.per:
            lacking = blocks.cells[:0] if kept is None else blocks.cells[~kept]
            self.lacking_value.add(lacking, blocks.counts)
        if kept is not None:
            blocks = blocks.where(kept)
        if not len(blocks.cells):
            return
        cells, counts, columns = blocks
        self.counted += counts.sum(axis=1).astype(np.int64)
        for seen, count in zip(self.values, self.counted.tolist(), strict=True):
            seen.fold(count, step)
        values, cap, metric, taken = columns[self.name], self.cap, self.metric, []
        if metric.above is not None:
            values = (values > metric.above).astype(np.float64)
        if self.denominator:
            self.denominator.add(blocks, step)
        if self.adjustment:
            lengths = counts.sum(axis=0).astype(np.intp)
            inputs = [
                values,
                *(columns[n] if n else values for n in (metric.per, metric.covariate)),
            ]
            taken = self.adjustment.take(inputs, (lengths.cumsum() - lengths)[lengths > 0], step)
        if cap and not metric.range:
            clipped = np.count_nonzero((values < cap.low) | (values > cap.high))
            self._clipping += np.array([len(values), clipped])
        if metric.covariate:
            self.lacking_covariate.add(cells[np.isnan(columns[metric.covariate])], counts)
        if cap is None or cap.low == cap.high:
            return
        # A block weighs alike in every arm's level, so a ramp cannot reverse the levels' order.
        present = counts > 0
        present &= present.sum(axis=0) > 1
        weights = np.where(present, np.where(present, counts, np.inf).min(axis=0), 0.0)
        width = cap.high - cap.low
        values = values.clip(cap.low, cap.high)
        values -= cap.centre
        compared = plain = Cumulants.of(cells, values / width, counts)
        if taken:
            compared = Cumulants.of(cells, (values - sum(taken)) / (width + cap.reach), counts)
        self.bet(compared, plain, weights)
        if metric.covariate:
            self._imbalance.add(cells, counts, taken[-1], cap.spread)

    def bet(self, compared: Cumulants, plain: Cumulants, weights: Floats) -> None:
        """Take blocks as their scaled values' cumulants, with and without the adjustment."""
        cap = self.cap
        assert cap
        pairs = matched.pair_sums(compared.rows(self._first), compared.rows(self._second))
        terms = np.concatenate([pairs, matched.level_sums(plain, weights)], axis=1)
        self._sums = matched.add_in_order(self._sums, terms)
        means, rows = cap.centre + (cap.high - cap.low) * plain.mean, plain.n
        clipped = np.stack([rows * (weights > 0), rows / cap.spread, rows * (means / cap.spread)])
        self._clipped = matched.add_in_order(self._clipped, clipped)
        leads = pairs[1] * ((cap.high - cap.low + cap.reach) / cap.spread)
        self._largest.add(pairs[0], leads)
        if weights.any():
            self.used, self._now = (cap.low, cap.high), None

    def move_cap(
        self, active: Sequence[int], scale: float | None = None, margin: float = 0.0
    ) -> None:
        """Fix the range and the stakes for the blocks to come, given a stated scale and margin."""
        self._earlier_caps, self._clipping = self._caps(), np.zeros(2)
        self._bets, totals = self.now()
        self._totals, self._sums = np.array(totals), np.zeros_like(self._sums)
        samples = [self._as_compared(self.values[a].earlier(int(self.counted[a]))) for a in active]
        margin = self.metric.tolerance or margin
        low, high = self.metric.range or range_to_bet_on(samples, self.contamination, margin)
        if scale and (medians := [sample.median for sample in samples if sample.n]):
            low = max(low, min(medians) - WIDEST * scale)
            high = min(high, max(medians) + WIDEST * scale)
        n = np.array([sample.n for sample in samples])
        means, spreads = np.array([capped_moments(sample, low, high) for sample in samples]).T
        centre = min(max(float(means @ (n / max(n.sum(), 1))), low), high) if n.any() else low
        # One more value at the far end keeps the first stakes, and those on rare events, modest.
        squares = float(n @ (spreads / (high - low or 1.0)) ** 2)
        spread = (high - low) * math.sqrt((squares + 1) / (n.sum() + 4))
        reach, left = 0.0, 1.0
        if self.adjustment:
            other = None
            if self.denominator:
                self.denominator.move_cap(active)
                other = self.denominator.cap
            under = Term(other.low, other.high, other.centre) if other else None
            left = self.adjustment.refit(Term(low, high, centre), under, self.contamination)
            reach = self.adjustment.reach
        if high - low > _JUMP * self._width and self._clipped[0].max() > _SETTLING:
            self.start_again()
        self._width = high - low or self._width
        self.cap = Cap(low, high, centre, spread, reach, spread * left)

    def compared(self, arm: int) -> Buckets:
        """An arm's values before clipping: as they came, or as 0 and 1 with `above`."""
        return self._as_compared(self.values[arm].summary())

    def _as_compared(self, sample: Buckets) -> Buckets:
        if self.metric.above is None:
            return sample
        return Buckets.points((sample.means > self.metric.above).astype(np.float64), sample.counts)

    def comparison(self, arm: int, other: int | None = None) -> tuple[int, int]:
        """The position of `arm` less `other`, or of `arm` alone, and the sign it has there."""
        if other is None:
            return len(self._first) + arm, 1
        a, b = sorted((arm, other))
        return a * (2 * len(self.values) - a - 3) // 2 + b - 1, 1 if arm < other else -1

    def pairs_among(self, arms: Sequence[int]) -> Indexes:
        """The positions of the comparisons between these arms."""
        among = np.zeros(len(self.values), dtype=bool)
        among[list(arms)] = True
        return np.flatnonzero(among[self._first] & among[self._second])

    def clipped_mean(self, arm: int) -> float:
        """The plain mean of an arm's values in this run, each as it was clipped."""
        return float(self._clipped[2, arm] / (self._clipped[1, arm] or 1))

    def recapping(self, arm: int) -> float:
        """An estimate of what an arm's level would gain, had every block had the latest range."""
        sample, caps = self.compared(arm), self._caps()
        if self.metric.range or not sample.n or not caps:
            return 0.0
        lows, highs, weights, _ = np.array(caps).T[..., None]
        gains = sample.means.clip(lows[-1], highs[-1]) - sample.means.clip(lows, highs)
        return float((weights / weights.sum() * gains).sum(axis=0) @ sample.counts) / sample.n

    def lone_block(self, arm: int, other: int, sign: int) -> float:
        """What one block adds to the lead of `arm` times `sign`, if it stands far out."""
        index, turned = self.comparison(arm, other)
        most = self._largest.lone(index, turned != sign)
        return most and most / float(self.now()[1].sets[index])

    def clipped_share(self) -> float:
        """The share of the values that an automatic cap clipped, weighted as the bets are."""
        _, _, weights, shares = np.array(self._caps() or [(0, 0, 1, 0)]).T
        return float(np.average(shares, weights=weights))

    def rows_in_run(self, arm: int) -> int:
        return int(self._clipped[0, arm])

    def imbalance(self, arm: int, other: int) -> tuple[float, float]:
        """How much more the covariate took off `arm` than off `other`, and its standard error."""
        index, sign = self.comparison(arm, other)
        (total, squares), sets = self._imbalance.sums[:, index], self.now()[1].sets[index] or 1.0
        return sign * float(total / sets), math.sqrt(squares) / float(sets)

    def _caps(self) -> list[tuple[float, float, float, float]]:
        sets = float(self._sums[0, len(self._first) :].sum())
        if not sets or not self.cap:
            return self._earlier_caps
        cap, clipped = self.cap, float(self._clipping[1] / max(self._clipping[0], 1))
        return [*self._earlier_caps, (cap.low, cap.high, sets / cap.spread, clipped)]

    @property
    def _arrays(self) -> tuple[Floats, ...]:
        checks = self._clipped, self._imbalance.sums, self._clipping, self._largest.sums
        lacking = self.lacking_value.sums, self.lacking_covariate.sums
        return self._bets.parts, self._totals, self._sums, *checks, *lacking

    def now(self) -> tuple[Bets, Totals]:
        """The bets and the totals, with the blocks since the cap last moved."""
        if self._now is None:
            self._now, cap = (self._bets, Totals(*self._totals)), self.cap
            if cap and self._sums[0].any():
                width, both = cap.high - cap.low, cap.high - cap.low + cap.reach
                pair = both, 0.0, -both, both, math.sqrt(2) * cap.noise / both
                level = width, cap.centre, cap.low, cap.high, cap.spread / width
                scales = np.repeat([pair, level], [len(self._first), len(self.values)], axis=0).T
                bets = Bets.placed(self._sums, matched.stakes_for(scales[4]), scales[:4])
                (sets, t1, t2), before = self._sums[:3], self._now[1]
                widths, centres = scales[:2] / cap.spread
                totals = Totals(
                    before.sets + sets / cap.spread,
                    before.sums + widths * t1 + centres * sets,
                    np.hypot(before.root_squares, widths * np.sqrt(np.abs(t2))),
                    before.ranges + widths * sets,
                )
                self._now = self._bets + bets, totals
        return self._now

    def stored(self, with_values: bool = True) -> StoredSeries:
        return StoredSeries(
            self.cap,
            self.used,
            self._width,
            self.run,
            self.counted.tolist(),
            self.missing.tolist(),
            self._earlier_caps,
            [floats_to_bytes(array) for array in self._arrays],
            [seen.stored() for seen in self.values] if with_values else [],
            self.adjustment.stored() if self.adjustment else None,
            self.denominator.stored() if self.denominator else None,
        )

    def restore(self, stored: StoredSeries) -> None:
        self.cap, self.used, self._width = stored.cap, stored.used, stored.width
        self.run, self._now = stored.run, None
        self.counted, self.missing = np.array(stored.counted), np.array(stored.missing)
        self._earlier_caps = stored.earlier_caps
        for array, data in zip(self._arrays, stored.arrays, strict=True):
            array[...] = floats_from_bytes(data).reshape(array.shape)
        for seen, values in zip(self.values, stored.values, strict=False):
            seen.restore(values)
        if self.adjustment and stored.adjustment:
            self.adjustment.restore(stored.adjustment)
        if self.denominator and stored.denominator:
            self.denominator.restore(stored.denominator)

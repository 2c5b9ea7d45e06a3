"""Seeded runs of one cell: does an interval ever miss the mean, and is a winner ever named?

A simulation knows which values are clean, and that gives an exact shortcut. While the counts of
forged and of far clean values are within their bounds, the library's evidence at the true mean is
at most the clean values' own. So nothing can go wrong at a look where that is short of the level,
and it takes one cumulative sum to tell. Every other look goes through the library. Likewise no
winner can be named while the capped bets, summed by their definition at the true mean, are short.

The shortcut is not taken on trust: in every run the library is also read at the look of most
danger, and if its evidence there exceeds the clean values', the whole run goes through it. Every
tenth run is a real experiment whatever the shortcut says, as is every run with an estimated scale
or with bounds, which the matched test decides.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

import numpy as np
from scipy.sparse import csr_array

from benchmarks.evidence.cells import FIRST_BURST, Cell
from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.budget import Budget
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.estimators.inference import Inference
from streamcatoni.experiment.events import Finished
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.methods.protocol import GROWTH
from streamcatoni.maths.bets import WEIGHTS, MomentBet, RangeBet
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.capped import CappedBets, capped_bets
from streamcatoni.maths.counts import count_bounds
from streamcatoni.maths.outliers import DISTANCES
from streamcatoni.maths.pair import Weights
from streamcatoni.simulate import Sample, sample

# A look is skipped only if the clean evidence is short of the level by this factor.
ROOM = 2.0


@cache
def phase_ends(horizon: int) -> tuple[int, ...]:
    """Each arm's count at the end of every phase."""
    ends = [1]
    while ends[-1] < horizon:
        ends.append(min(horizon, max(ends[-1] + 1, math.ceil(GROWTH * ends[-1]))))
    return tuple(ends)


class Trial:
    """What the runs of one cell share."""

    def __init__(self, cell: Cell) -> None:
        self.cell, self.mean, horizon = cell, cell.family.law.mean, cell.horizon
        self.assumed = assumed = Assumptions(**cell.options)
        self.budget = Budget.for_interval(assumed, assumed.delta)
        self.pair_budget = Budget.for_pairs(assumed, assumed.delta, 2)
        bursts = [FIRST_BURST << i for i in range(20) if FIRST_BURST << i <= horizon]
        self.looks = np.union1d(phase_ends(horizon), bursts)
        self.look_of = self.looks.searchsorted(np.arange(horizon), "right")
        # The interval's limits are the lower ones, so they serve the pair test too.
        looks, rates, beta = self.looks.tolist(), DISTANCES**-assumed.p, self.budget.far
        self.most_forged = np.array([assumed.corrupt_count(n, self.budget.corrupt) for n in looks])
        self.most_far = np.array([count_bounds(n, rates, beta / len(rates)) for n in looks])

    def run(self, seed: tuple[int, ...], shortcut: bool = True) -> Counter[str]:
        """Which of the errors happened, and how much went through the library."""
        law, horizon = self.cell.family.law, self.cell.horizon
        up, down = (
            Path(self, sample(law, horizon, attack, (*seed, i)))
            for i, attack in enumerate(self.cell.attacks.values())
        )
        # An estimated scale is dear, so only the arm pushed away from the long tail is followed.
        estimated = self.assumed.scale is None
        followed = {"down": down} if estimated else {"up": up, "down": down}
        found = Counter({f"missed {arm}": int(p.misses(shortcut)) for arm, p in followed.items()})
        real = estimated or self.assumed.bounds or not shortcut or not seed[-1] % 10
        if real or self._pair_may_pass(up, down):
            found["experiments"] = 1
            found["wrong"] = int(winner(self.cell, up.drawn, down.drawn) is not None)
        return found

    def _pair_may_pass(self, up: "Path", down: "Path") -> bool:
        if self.assumed.capped_bets:
            bets = capped_bets(self.assumed.p, self.assumed.contamination)
            both = ((up.capped_sums(bets, s), down.capped_sums(bets, -s)) for s in (1, -1))
            most = max(bets.weights.mixture(*sums).diagonal().max() for sums in both)
            return most * self.pair_budget.end * ROOM >= 1
        if not (up.dominated and down.dominated) or up.overrun.any() or down.overrun.any():
            return True
        for sign in (1, -1):
            a, b = up.sums[sign], down.sums[-sign]
            # Under contamination, an arm's first end can also misplace the far points.
            anchors = max(_wealth(a).max(), _wealth(b).max()) * self.pair_budget.anchor
            if (
                max(
                    Weights(WEIGHTS).mixture(a, b).diagonal().max() * self.pair_budget.end,
                    anchors,
                )
                * ROOM
                >= 1
            ):
                return True
        return False


def winner(cell: Cell, up: Sample, down: Sample) -> str | None:
    """The arm that a real experiment names, if any."""
    experiment, start = Experiment(["up", "down"], **cell.options), 0
    for end in phase_ends(cell.horizon):
        batch = {"up": up.values[start:end], "down": down.values[start:end]}
        for event in experiment.observe_batch(batch):
            if isinstance(event, Finished):
                return event.best
        start = end
    return None


class Path:
    """One arm's rewards in one run."""

    def __init__(self, trial: Trial, drawn: Sample) -> None:
        self.trial, self.drawn = trial, drawn
        self.dominated = True
        # The strong adversary's choice depends on the values, so the replaced ones still count.
        strong = trial.assumed.adversary == "strong"
        self._clean = np.flatnonzero(strong | ~drawn.corrupt)
        self._clean_counts = self._clean.searchsorted(trial.looks)[:, None]

    def misses(self, shortcut: bool) -> bool:
        """Whether the interval leaves the mean out at any look."""
        trial = self.trial
        if shortcut:
            danger = np.maximum(*map(_wealth, self.sums.values())) * trial.budget.end
            # Nothing is learnt from a look so early that the ends are still unbounded.
            worst = int(np.where(trial.looks >= 32, danger, 0).argmax())
            chosen = (danger * ROOM >= 1) | self.overrun
            chosen[worst] = True
            for look, reading in self._chosen_readings(chosen):
                if not self.overrun[look]:
                    self.dominated &= self._is_dominated(look, reading)
                if self._missed(reading):
                    return True
            if self.dominated:
                return False
        return any(self._missed(reading) for _, reading in self._all_readings)

    def capped_sums(self, bets: CappedBets, sign: int) -> np.ndarray:
        """The capped bets' wealth at the mean on all values, by look and bet."""
        trial, rate = self.trial, self.trial.assumed.contamination
        points, tally = self._tally_of(np.arange(len(self.drawn.values)), self.drawn.values)
        z = sign * (points[:, None, None] - trial.mean) / trial.assumed.scale
        paid = np.log1p(bets.stakes[:, None] * z + bets.shapes * np.abs(z) ** bets.p)
        paid = (paid - np.log1p(bets.shapes)).astype(np.float32).reshape(len(points), -1)
        terms = []
        for caps in bets.caps[:, 0].T.repeat(bets.shapes.shape[1], axis=1):
            sums = tally @ np.minimum(paid, np.log(caps, dtype=np.float32))
            terms.append(sums.cumsum(axis=0) - trial.looks[:, None] * np.log1p(rate * (caps - 1)))
        sums = np.stack(terms, axis=-1).reshape(len(trial.looks), *bets.ceilings.shape)
        return np.log(np.exp(sums.clip(-80, 80) + bets.log_shares).sum(axis=2)).reshape(
            len(sums), -1
        )

    @cached_property
    def overrun(self) -> np.ndarray:
        """For each look, whether more values are forged, or clean and far, than is allowed for."""
        trial = self.trial
        over = self.drawn.corrupt.cumsum()[trial.looks - 1] > trial.most_forged
        if trial.assumed.contamination and not trial.assumed.bounds:
            distances = np.abs(self.drawn.clean[self._clean] - trial.mean)
            far = np.flatnonzero(distances > DISTANCES[0] * self._scales.min())
            scaled = distances[far] / self._scales[:, None] * (far < self._clean_counts)
            for t, most in zip(DISTANCES, trial.most_far.T, strict=True):
                over |= (scaled > t).sum(axis=1) > most
        return over

    def _missed(self, reading: Inference) -> bool:
        lower, upper = reading.interval
        return not lower <= self.trial.mean <= upper

    def _is_dominated(self, look: int, reading: Inference) -> bool:
        if reading.scale is None:
            return True
        return all(
            (reading.side(sign).evidence.sums(sign * self.trial.mean) <= sums[look] + 0.05).all()
            for sign, sums in self.sums.items()
        )

    def _readings(self, looks: Iterable[int]) -> Iterator[tuple[int, Inference]]:
        trial = self.trial
        buffer = Buffer(trial.assumed.bounds)
        for look in looks:
            seen = _grown(buffer, self.drawn.values[: trial.looks[look]])
            yield look, Inference(seen, trial.assumed)

    def _chosen_readings(self, chosen: np.ndarray) -> Iterable[tuple[int, Inference]]:
        if self.trial.assumed.scale:
            return self._readings(np.flatnonzero(chosen))
        return itertools.compress(self._all_readings, chosen)

    @cached_property
    def _all_readings(self) -> list[tuple[int, Inference]]:
        return list(self._readings(range(len(self.trial.looks))))

    @cached_property
    def _scales(self) -> np.ndarray:
        """σ at each look; infinite while there is no estimate of it."""
        if stated := self.trial.assumed.scale:
            return np.full(len(self.trial.looks), stated)
        return np.array([reading.scale or math.inf for _, reading in self._all_readings])

    @cached_property
    def sums(self) -> dict[int, np.ndarray]:
        """For each side, the clean values' sums of bets at the mean, by look and stake."""
        assumed, mean = self.trial.assumed, self.trial.mean
        if assumed.bounds:
            return {sign: self._range_sums(sign) for sign in (1, -1)}
        bet = MomentBet(assumed.scale or 1.0, assumed.p)
        if assumed.scale:
            points, tally = self._tally
            payoffs = (tally @ bet.payoffs(points, mean).T).cumsum(axis=0)
        else:
            payoffs = np.zeros((len(self._scales), len(WEIGHTS)))
            clean, buffer = self.drawn.clean[self._clean], Buffer()
            for look in np.flatnonzero(self._scales < math.inf):
                # Buckets move a sum by about 0.01 standard errors, which ROOM covers.
                seen = _grown(buffer, clean[: self._clean_counts[look, 0]])
                scaled = (seen.means - mean) / self._scales[look]
                payoffs[look] = bet.payoffs(scaled, 0.0) @ seen.counts
        # ψ is odd.
        return {sign: sign * payoffs - self._clean_counts * bet.fees for sign in (1, -1)}

    def _range_sums(self, sign: int) -> np.ndarray:
        bet = RangeBet(*self.trial.assumed.bounds, paired=False)
        points, tally = self._tally
        payoffs = (bet if sign > 0 else bet.negated()).payoffs(
            sign * points, sign * self.trial.mean
        )
        return (tally @ payoffs.T).cumsum(axis=0)

    @cached_property
    def _tally(self) -> tuple[np.ndarray, csr_array]:
        """The distinct clean values, and how often each arrives between two looks."""
        return self._tally_of(self._clean, self.drawn.clean[self._clean])

    def _tally_of(self, times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, csr_array]:
        points, rows = np.unique(values, return_inverse=True)
        cells = self.trial.look_of[times], rows
        shape = len(self.trial.looks), len(points)
        return points, csr_array((np.ones(len(values), np.float32), cells), shape=shape)


def _grown(buffer: Buffer, values: np.ndarray) -> Buckets:
    """The view of a buffer after it has taken those of `values` that it lacked."""
    buffer.extend(values[buffer.n :])
    buffer.compact()
    return buffer.view()


def _wealth(sums: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(sums, 300)) @ WEIGHTS


def count_errors(cell: Cell, runs: int, seed: int = 0, shortcut: bool = True) -> dict[str, int]:
    """In how many runs the worse-off arm's interval ever missed, and a winner was named."""
    trial = Trial(cell)
    found = sum((trial.run((seed, run), shortcut) for run in range(runs)), Counter())
    return {
        "missed": max(found["missed up"], found["missed down"]),
        "wrong": found["wrong"],
        "experiments": found["experiments"],
    }


def count_false_winners(cell: Cell, runs: int, seed: int = 0) -> dict[str, int]:
    """The same winners for a cell whose assumptions are false, where no shortcut holds."""
    law, attacks = cell.family.law, list(enumerate(cell.attacks.values()))
    drawn = (
        [sample(law, cell.horizon, attack, (seed, run, i)) for i, attack in attacks]
        for run in range(runs)
    )
    return {"wrong": sum(winner(cell, *arms) is not None for arms in drawn)}

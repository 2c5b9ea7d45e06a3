"""Whether the arms' shares shift along a table, which may hide a ramp while the level drifts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.shares import shares_shifted
from streamcatoni.files.batch import Batch, Codes

# The counts are kept at up to so many evenly spaced rows.
_CHECKPOINTS = 64
# With more distinct times than this, each holds too little of the test to hide a ramp.
_FEW_TIMES = 64
_RAMP = Finding(
    "possible_ramp",
    "The arms' shares shift along the rows, as in a ramp. If the level drifted meanwhile, that can "
    "fake a winner.",
)


class ShareTrail:
    """The arms' counts along a stream of rows, and whether it is sorted by arm or by reward."""

    def __init__(self) -> None:
        self.counts = np.zeros(0, np.intp)
        self._earlier: list[list[int]] = []
        self._rows, self._step, self._runs = 0, 4, 0
        self._rising = self._falling = True

    def add(self, batch: Batch) -> None:
        self._note_sorting(batch)
        while self._rows + len(batch) > self._step * _CHECKPOINTS:
            self._step, self._earlier = 2 * self._step, self._earlier[1::2]
        self.counts = np.pad(self.counts, (0, len(batch.names) - len(self.counts)))
        ends = np.arange(self._step - self._rows % self._step, len(batch), self._step)
        for codes in np.split(batch.codes, ends):
            self.counts += _counted(codes, len(self.counts))
            self._rows += len(codes)
            if self._rows % self._step == 0:
                self._earlier.append(self.counts.tolist())

    @property
    def sorted_by(self) -> str | None:
        if self._runs <= np.count_nonzero(self.counts):
            return "arm"
        return "reward" if self._rising != self._falling else None

    @property
    def may_ramp(self) -> bool:
        earlier = [counts + [0] * (len(self.counts) - len(counts)) for counts in self._earlier]
        return self.sorted_by is None and shares_shifted(earlier, self.counts.tolist())

    def _note_sorting(self, batch: Batch) -> None:
        codes, rewards = batch.codes, batch.rewards
        arm, reward = self._last if self._rows else (-1, float(rewards[0]))
        self._runs += int(codes[0] != arm) + int(np.count_nonzero(codes[1:] != codes[:-1]))
        if self._rising or self._falling:
            before = np.append(reward, rewards[:-1])
            self._rising &= bool((rewards >= before).all())
            self._falling &= bool((rewards <= before).all())
        self._last: tuple[int, float] = int(codes[-1]), float(rewards[-1])


def _counted(codes: Codes, arms: int) -> Any:
    # For a few arms, comparing is several times as quick as `bincount`.
    if arms <= 8:
        return [np.count_nonzero(codes == code) for code in range(arms)]
    return np.bincount(codes, minlength=arms)


class RampCheck:
    """Watches the order in which a table holds its rows, wherever times do not overrule it."""

    def __init__(self) -> None:
        self.whole = ShareTrail()
        self._by_time: dict[float, ShareTrail] | None = {}
        self._by_segment: defaultdict[int, ShareTrail] = defaultdict(ShareTrail)

    def watching(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if len(batch):
                self.whole.add(batch)
                self._add_by_time(batch)
                self._add_by_segment(batch)
            yield batch

    def findings(self, time: str | None, in_order: bool, unordered: bool) -> list[Finding]:
        """What the order leaves in doubt, given the name of the time column if there is one."""
        if in_order:
            if self.whole.sorted_by == "reward":
                raise ValueError("the rows are sorted by reward, not by time; leave in_order out")
            return []
        if time is not None:
            return self._time_findings(time, unordered)
        if unordered or self.whole.sorted_by:
            cause = "have no order" if unordered else f"are sorted by {self.whole.sorted_by}"
            text = (
                f"Drift was not checked, because the rows {cause} and have no time; the verdict "
                "assumes that the arms' shares of the traffic stayed the same."
            )
            return [Finding("drift_not_checked", text)]
        return [_RAMP] * self.whole.may_ramp

    def segment_findings(self, segments: Mapping[Any, int]) -> dict[Any, list[Finding]]:
        """For each name with its code. A ramp in a small segment does not show in the whole."""
        if not segments or self.whole.sorted_by or self.whole.may_ramp:
            return {}
        return {name: [_RAMP] for name, code in segments.items() if self._by_segment[code].may_ramp}

    @property
    def shares_differ_by_segment(self) -> bool:
        return self._shares_differ(self._by_segment)

    def _shares_differ(self, trails: Mapping[Any, ShareTrail]) -> bool:
        arms = len(self.whole.counts)
        counts = np.array([np.pad(t.counts, (0, arms - len(t.counts))) for t in trails.values()])
        return len(counts) > 1 and shares_shifted(counts.tolist(), counts.sum(axis=0).tolist())

    def _time_findings(self, time: str, unordered: bool) -> list[Finding]:
        trails = self._by_time or {}
        if not unordered and any(trail.may_ramp for trail in trails.values()):
            text = (
                f"The arms' shares shift among rows with the same {time!r}, so that column is too "
                "coarse to rule out a ramp, which can fake a winner."
            )
            return [Finding("possible_ramp", text)]
        text = (
            f"The arms' shares change over time, and {time!r} has only {len(trails)} values; the "
            "verdict assumes that they changed between those, and not within one."
        )
        return [Finding("drift_not_checked", text)] * self._shares_differ(trails)

    def _add_by_segment(self, batch: Batch) -> None:
        if batch.segments is not None:
            rows = replace(batch, numbers=batch.numbers[:1], times=None, segments=None)
            for code, part in enumerate(rows.split(batch.segments, len(batch.segment_names))):
                if len(part):
                    self._by_segment[code].add(part)

    def _add_by_time(self, batch: Batch) -> None:
        if batch.times is None or self._by_time is None:
            return
        times = np.unique(batch.times).tolist()
        if len({*self._by_time, *times}) > _FEW_TIMES:
            self._by_time = None
            return
        for time in times:
            self._by_time.setdefault(time, ShareTrail()).add(batch.where(batch.times == time))

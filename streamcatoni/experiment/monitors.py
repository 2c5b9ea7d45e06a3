"""Checks that a stream looks like a randomised experiment on steady arms."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from streamcatoni.checks import listing
from streamcatoni.experiment.progress import Progress
from streamcatoni.experiment.settings import Arm
from streamcatoni.experiment.track import MAX_QUEUE, Track
from streamcatoni.maths.counts import count_bound

# Shifts, in standard errors, that count as drift. Less is enough once the shares have shifted too,
# because only the two together can fake a winner.
DRIFT, _DRIFT_WITH_SHIFTED_SHARES = 5.0, 3.5
# An arm is far from its share if another certainly gets more than 55 of every 100 of their rewards.
_UNEVEN, _FALSE_ALARM = 0.55, 0.001
_SNAPSHOTS, _SPACING = 24, 1.25


def note_shares(progress: Progress, tracks: Mapping[Arm, Track], samples: int) -> None:
    """Remember the counts, at geometrically spaced times."""
    if not progress.shares or samples >= _SPACING * sum(progress.shares[-1]):
        progress.shares = [*progress.shares[1 - _SNAPSHOTS :], [t.n for t in tracks.values()]]


def stream_warnings(progress: Progress, tracks: Mapping[Arm, Track]) -> tuple[list[str], bool]:
    """Warnings about settled tracks, and whether they are steady enough for the guarantee."""
    active = [arm for arm in tracks if arm not in progress.eliminated]
    warnings = _uneven_shares({arm: tracks[arm].n for arm in active}, len(tracks))
    if overflowed := [arm for arm in active if tracks[arm].overflow]:
        warnings.append(
            f"More than {MAX_QUEUE:,} rewards of {listing(overflowed)} arrived ahead of the other "
            "arms'; the surplus is counted, but takes no part in eliminations."
        )
    shifted = _shares_shifted(progress, tracks, active)
    limit = _DRIFT_WITH_SHIFTED_SHARES if shifted else DRIFT
    drifting = [arm for arm, track in tracks.items() if track.drift() > limit]
    if drifting and shifted:
        warnings.append(
            f"The rewards of {listing(drifting)} drift over time and the arms' shares of the "
            "traffic have shifted too, which can fake a winner; repeat the test with fixed shares."
        )
    elif drifting:
        warnings.append(
            f"The rewards of {listing(drifting)} drift over time, so each mean is an average over "
            "the period; the comparison stays fair while the arms' shares stay constant."
        )
    return warnings, not drifting


def _uneven_shares(counts: Mapping[Arm, int], arms: int) -> list[str]:
    """Between two active arms, evenly split traffic is a fair coin's path, at every look."""
    busiest = max(counts, key=counts.__getitem__)
    most, beta = counts[busiest], _FALSE_ALARM / (arms * (arms - 1))
    starved = [arm for arm, n in counts.items() if n < most > count_bound(n + most, _UNEVEN, beta)]
    warnings = []
    if silent := [arm for arm in starved if not counts[arm]]:
        warnings.append(
            f"No data for {listing(silent)}, while {busiest!r} has {most:,} rewards; check that "
            "every arm is being served and reported."
        )
    if short := [arm for arm in starved if counts[arm]]:
        warnings.append(
            f"Far from an even share of the rewards: {listing(short)} (as few as "
            f"{min(counts[arm] for arm in short):,}, against {most:,} for {busiest!r}); unless "
            "that is intended, check the assignment and the reporting."
        )
    return warnings


def _shares_shifted(progress: Progress, tracks: Mapping[Arm, Track], active: list[Arm]) -> bool:
    """With constant shares, every arm had the same fraction of its rewards at any earlier time."""
    kept = set(active)
    columns = [i for i, (arm, track) in enumerate(tracks.items()) if arm in kept and track.n]
    if len(columns) < 2 or not progress.shares:
        return False
    now = np.array([track.n for track in tracks.values()])[columns]
    then = np.array(progress.shares)[:, columns]
    overall = then.sum(axis=1, keepdims=True) / now.sum()
    noise = np.sqrt(overall * (1 - overall) / now) + 1 / now
    return bool((np.abs(then / now - overall) > 4 * noise + 0.01).any())

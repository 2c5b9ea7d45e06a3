"""Checks that a stream looks like a randomised experiment on steady arms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from streamcatoni.checks import listing
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.rewards import ArmRewards
from streamcatoni.experiment.settings import Arm
from streamcatoni.maths.counts import count_bound

# Shifts, in standard errors, that count as drift. Less is enough once the shares have shifted too,
# because only the two together can fake a winner.
DRIFT, _DRIFT_WITH_SHIFTED_SHARES = 5.0, 3.5
# An arm is far from its share if another certainly gets more than 55 of every 100 of their rewards.
_UNEVEN, _FALSE_ALARM = 0.55, 0.001
_SNAPSHOTS, _SPACING = 24, 1.25


def note_shares(shares: list[list[int]], counts: list[int]) -> None:
    """Remember the counts, at geometrically spaced times."""
    if not shares or sum(counts) >= _SPACING * sum(shares[-1]):
        shares[:] = [*shares[1 - _SNAPSHOTS :], counts]


def stream_findings(
    shares: list[list[int]], rewards: Mapping[Arm, ArmRewards], active: Sequence[Arm]
) -> list[Finding]:
    """What settled rewards say of the split and of drift."""
    findings = _uneven_shares({arm: rewards[arm].n for arm in active}, len(rewards))
    shifted = _shares_shifted(shares, rewards, active)
    limit = _DRIFT_WITH_SHIFTED_SHARES if shifted else DRIFT
    if drifting := [arm for arm, seen in rewards.items() if seen.drift() > limit]:
        consequence = (
            " and the arms' shares of the traffic have shifted too, which can fake a winner; "
            "repeat the test with fixed shares."
            if shifted
            else ", so each mean is an average over the period; the comparison stays fair while "
            "the arms' shares stay constant."
        )
        text = f"The rewards of {listing(drifting)} drift over time{consequence}"
        findings.append(Finding("drift", text))
    return findings


def _uneven_shares(counts: Mapping[Arm, int], arms: int) -> list[Finding]:
    """Between two active arms, evenly split traffic is a fair coin's path, at every look."""
    busiest = max(counts, key=counts.__getitem__)
    most, beta = counts[busiest], _FALSE_ALARM / (arms * (arms - 1))
    starved = [arm for arm, n in counts.items() if n < most > count_bound(n + most, _UNEVEN, beta)]
    findings = []
    if silent := [arm for arm in starved if not counts[arm]]:
        findings.append(
            Finding(
                "silent_arm",
                f"No data for {listing(silent)}, while {busiest!r} has {most:,} rewards; check that "
                "every arm is being served and reported.",
            )
        )
    if short := [arm for arm in starved if counts[arm]]:
        findings.append(
            Finding(
                "uneven_shares",
                f"Far from an even share of the rewards: {listing(short)} (as few as "
                f"{min(counts[arm] for arm in short):,}, against {most:,} for {busiest!r}); unless "
                "that is intended, check the assignment and the reporting.",
            )
        )
    return findings


def _shares_shifted(
    shares: list[list[int]], rewards: Mapping[Arm, ArmRewards], active: Sequence[Arm]
) -> bool:
    """With constant shares, every arm had the same fraction of its rewards at any earlier time."""
    kept = set(active)
    columns = [i for i, (arm, seen) in enumerate(rewards.items()) if arm in kept and seen.n]
    if len(columns) < 2 or not shares:
        return False
    now = np.array([seen.n for seen in rewards.values()])[columns]
    then = np.array(shares)[:, columns]
    overall = then.sum(axis=1, keepdims=True) / now.sum()
    noise = np.sqrt(overall * (1 - overall) / now) + 1 / now
    return bool((np.abs(then / now - overall) > 4 * noise + 0.01).any())

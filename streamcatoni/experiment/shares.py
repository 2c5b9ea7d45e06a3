"""Checks on how the rewards are shared among the arms."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamcatoni.checks import listing
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Arm, Weights
from streamcatoni.maths.counts import count_bound

# The chance that a sound split ever fails a check.
_FALSE_ALARM = 0.001
# Of two arms' rewards, a larger share than this for one is plainly meant.
_UNEVEN = 0.55
_SPACING = 1.25
# In nats. Constant shares reach it in about one test of 200.
_SHIFTED = 8.5


def share_findings(
    counts: Mapping[Arm, int], weights: Weights | None, steady: bool = True
) -> list[Finding]:
    """Test the counts of arms that have all been served throughout against the intended shares.

    With no weights the split may be uneven on purpose. Then only one that is `steady`, and nearly
    but significantly not even, is a sign of lost units.
    """
    busiest = max(counts, key=counts.__getitem__)
    most, beta = counts[busiest], _FALSE_ALARM / max(1, len(counts) * (len(counts) - 1))
    if isinstance(weights, Mapping):
        return _against_weights(counts, weights, beta)
    short = {arm: n for arm, n in counts.items() if n < most > count_bound(n + most, 0.5, beta)}
    findings = []
    if silent := [arm for arm, n in short.items() if not n]:
        text = (
            f"No data for {listing(silent)}, while {busiest!r} has {most:,} rewards; check that "
            "every arm is being served and reported."
        )
        findings.append(Finding("silent_arm", text))
    if weights == "any" or not (short := {arm: n for arm, n in short.items() if n}):
        return findings
    fewest = min(short.values())
    seen = f"{listing(short)} (as few as {fewest:,}, against {most:,} for {busiest!r})"
    if most > _UNEVEN * (most + fewest):
        text = (
            f"Far from an even share of the rewards: {seen}; if that is intended, state the "
            "weights, and otherwise check the assignment and the reporting."
        )
        findings.append(Finding("uneven_shares", text))
    elif steady:
        text = (
            f"The split is nearly even, but chance does not explain how few rewards came for "
            f"{seen}. Units that go missing in one arm can fake a winner."
        )
        findings.append(Finding("share_mismatch", text))
    return findings


def _against_weights(
    counts: Mapping[Arm, int], weights: Mapping[Arm, float], beta: float
) -> list[Finding]:
    """Between two arms, a sound split is the path of a coin with a known bias, at every look."""
    fullest = max(counts, key=lambda arm: counts[arm] / weights[arm])
    for arm in sorted(counts, key=lambda arm: counts[arm] / weights[arm]):
        both, share = counts[arm] + counts[fullest], 1 / (1 + weights[arm] / weights[fullest])
        if arm != fullest and counts[fullest] > count_bound(both, share, beta):
            text = (
                f"{arm!r} has {counts[arm]:,} and {fullest!r} has {counts[fullest]:,}: a share of "
                f"{counts[arm] / both:.2%} where the weights give {1 - share:.2%}. Units that go "
                "missing in one arm can fake a winner."
            )
            return [Finding("share_mismatch", text)]
    return []


def note_counts(earlier: list[list[int]], counts: list[int]) -> None:
    """Remember each arm's count, at geometrically spaced times."""
    if not earlier or sum(counts) >= _SPACING * sum(earlier[-1]):
        earlier.append(counts)


def shares_shifted(earlier: Sequence[Sequence[int]], counts: Sequence[int]) -> bool:
    """With constant shares, every arm had the same fraction of its rewards at any earlier time."""
    columns = np.flatnonzero(counts)
    if len(columns) < 2 or not len(earlier):
        return False
    now, then = np.array(counts)[columns], np.array(earlier)[:, columns]
    by_then = then.sum(axis=1, keepdims=True)
    # For each arm and time, a G-test of the arm against the rest, before and after.
    seen = np.array([[then, now - then], [by_then - then, now.sum() - now - by_then + then]])
    expected = seen.sum(axis=1, keepdims=True) * seen.sum(axis=0, keepdims=True) / now.sum()
    ratios = np.divide(seen, expected, out=np.ones(seen.shape), where=seen > 0)
    return bool((seen * np.log(ratios)).sum(axis=(0, 1)).max() > _SHIFTED + np.log(len(now) - 1))

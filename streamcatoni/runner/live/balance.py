"""Whether units go missing, or fall silent, in one arm more than in another.

Either can fake a winner: firmware that knocks its slowest devices offline has the best latency.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from scipy.special import chdtrc, chdtri

from streamcatoni.checks import listing
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import REWARD, Weights
from streamcatoni.experiment.shares import share_findings, shares_shifted
from streamcatoni.runner.live.aggregates import stand_in
from streamcatoni.runner.live.losses import misnamed_example
from streamcatoni.runner.storage.records import IntakeState
from streamcatoni.runner.storage.units import Unit

# These hold at each look and not at all times: a false alarm only delays a decision, and a test
# that was slower than the one for a winner would come too late. Taking one back needs more.
_HOLDS = 0.01
_TAKES_BACK = 1e-4
_ALIKE = 0.02
"""Spans that differ by less than this share are taken as equal, however sure the difference."""


def restart_shares(state: IntakeState, active: Sequence[str], since: float) -> None:
    """Count exposures anew, before the weights change. A mismatch so far must fit the new ones."""
    balance = state.balance
    if any(finding.voids for finding in _judged(state, balance.exposed, active, steady=True)):
        balance.doubted = balance.exposed
    balance.exposed, balance.earlier, balance.since = {}, [], since


def exposure_findings(state: IntakeState, active: Sequence[str]) -> list[Finding]:
    """Test the exposures since the weights last changed against those weights."""
    earlier = state.balance.earlier
    latest = earlier[-1] if earlier else []
    steady = state.operation.weights is not None or not shares_shifted(earlier[:-1], latest)
    doubts = [f for f in _judged(state, state.balance.doubted, active, steady=True) if f.voids]
    return doubts or _judged(state, state.balance.exposed, active, steady)


def _judged(
    state: IntakeState, exposed: Mapping[str, int], active: Sequence[str], steady: bool
) -> list[Finding]:
    if not exposed or len(active) < 2:
        return []
    if state.operation.self_opening and (unheard := _unheard(state, exposed, active)):
        return [unheard]
    weights = cast(Weights | None, state.operation.weights)
    findings = share_findings({arm: exposed.get(arm, 0) for arm in active}, weights, steady)
    # The experiment itself reports an arm without data.
    kept = (finding for finding in findings if finding.code != "silent_arm")
    return [replace(f, text=f.text.replace("rewards", "exposures")) for f in kept]


def _unheard(state: IntakeState, heard: Mapping[str, int], active: Sequence[str]) -> Finding | None:
    """Where readings open the windows, a device that never reports shows only in the shares."""
    stated, arms = state.operation.weights, [arm for arm in active if heard.get(arm)]
    if stated == "any" or len(arms) < 2:
        return None
    weights = stated if isinstance(stated, dict) else dict.fromkeys(arms, 1.0)
    scale = sum(heard[arm] for arm in arms) / sum(weights[arm] for arm in arms)
    squares = sum((heard[a] - scale * weights[a]) ** 2 / (scale * weights[a]) for a in arms)
    if chdtrc(len(arms) - 1, squares) >= _HOLDS:
        return None
    arms.sort(key=lambda arm: heard[arm] / weights[arm])
    text = (
        f"{heard[arms[0]]:,} devices have reported in {arms[0]!r} and {heard[arms[-1]]:,} in "
        f"{arms[-1]!r}, which does not fit {'the weights' if stated else 'an even split'}. Those "
        "that never report may be the worst. Set weights to how many were given each arm."
    )
    return Finding("share_mismatch", text)


def silence_findings(
    state: IntakeState, active: Sequence[str], guardrails: Sequence[str]
) -> Iterator[Finding]:
    """Compare the arms' empty windows, for the reward and each guardrail that leaves those out."""
    balance, misnamed = state.balance, misnamed_example(state)
    arms = [arm for arm in balance.arms or active if balance.closed.get(arm)]
    closed = [balance.closed[arm] for arm in arms]
    level = _HOLDS if balance.until is None else _TAKES_BACK
    for name in (REWARD, *guardrails):
        what = "reward" if name == REWARD else f"value for {name!r}"
        yield from _span_findings(balance.spans.get(name, {}), arms, what, level)
        empty = [balance.empty.get(name, {}).get(arm, 0) for arm in arms]
        if not any(empty):
            continue
        without = [arm for arm, k, n in zip(arms, empty, closed, strict=True) if k == n]
        if misnamed and without and name != REWARD:
            # Its zeros would clear the guardrail.
            text = f"No window of {listing(without)} had a {what}. Items were rejected: {misnamed}."
            yield Finding("lost_rewards", text)
        elif empty == closed:
            text = f"None of {sum(closed):,} closed windows had a {what}."
            yield Finding("empty_windows", f"{text} Check the senders, unless that is so.")
        elif stand_in(state.aggregates[name]) is None:
            rows = list(zip(arms, empty, closed, strict=True))
            if _chance(empty, closed) < level:
                rows.sort(key=lambda row: row[1] / row[2])
                ends = (f"{k:,} of {n:,} in {arm!r}" for arm, k, n in (rows[-1], rows[0]))
                text = (
                    f"The arms differ in how many units gave no {what}: {' against '.join(ends)}. "
                    "Such units are left out, and they may have been the worst."
                )
                yield Finding("silent_units", text)


def note_span(state: IntakeState, name: str, unit: Unit, seconds: float) -> None:
    """Record for how long a unit reported the values whose change is its sample."""
    if state.balance.until is None or unit.position < state.balance.until:
        spans = state.balance.spans.setdefault(name, {})
        n, total, squares = spans.get(unit.arm, (0, 0.0, 0.0))
        spans[unit.arm] = (n + 1, total + seconds, squares + seconds * seconds)


def _span_findings(
    spans: Mapping[str, tuple[int, float, float]], arms: Sequence[str], what: str, level: float
) -> Iterator[Finding]:
    """Compare how long the arms' units report: a battery that goes quiet seems to drain less."""
    rows = sorted(
        (total / n, max(0.0, squares / n - (total / n) ** 2) / (n - 1), arm)
        for arm, (n, total, squares) in spans.items()
        if arm in arms and n > 1
    )
    if len(rows) < 2:
        return
    (short, noise, arm), (long, more_noise, other) = rows[0], rows[-1]
    gap, pairs = long - short, len(rows) * (len(rows) - 1) / 2
    if gap > _ALIKE * long and gap**2 > chdtri(1, level / pairs) * (noise + more_noise):
        text = (
            f"From a unit's first {what} to its last there are on average {short:,.0f} seconds in "
            f"{arm!r} and {long:,.0f} in {other!r}, so their changes cannot be compared. Look for "
            "units that fall silent, or use a window that holds more readings."
        )
        yield Finding("silent_units", text)


def _chance(empty: list[int], closed: list[int]) -> float:
    """Return the p-value of Pearson's test that every arm has the same share of empty windows."""
    if len(closed) < 2:
        return 1.0
    share = sum(empty) / sum(closed)
    squares = sum((k - share * n) ** 2 / n for k, n in zip(empty, closed, strict=True))
    return float(chdtrc(len(closed) - 1, squares / (share * (1 - share))))

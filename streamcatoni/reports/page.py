"""What the live page shows, worded and scaled here so that its script only has to draw it."""

from collections.abc import Sequence
from typing import Any

from streamcatoni.experiment.table import percent, printable, rows
from streamcatoni.reports.counts import labelled_counts
from streamcatoni.reports.scene import (
    COLOURS,
    colours,
    limits,
    place,
    plain_pick_note,
    shown,
    while_sampled,
)
from streamcatoni.runner.wire.snapshot import Point, Snapshot

MOST_ROWS = 50


def summary(snapshot: Snapshot) -> dict[str, Any]:
    """The verdict in words, and the counts. Its size does not grow with the arms."""
    verdict = snapshot.verdict
    subject = verdict.leader if verdict.best is None else verdict.best
    title = {
        "running": "{} leads so far" if verdict.samples else "Waiting for rewards",
        "winner": "{} is the best arm",
        "within_margin": "{} is within the margin of the best",
        "inconclusive": "No arm is proved the best",
        "contradicted": "The rewards contradict the assumptions",
    }[verdict.status]
    return {
        "name": snapshot.name,
        "status": verdict.status,
        "title": title.format(printable(subject)),
        "reason": verdict.reason,
        "certified": verdict.certified,
        "minimize": verdict.minimize,
        "warnings": verdict.warnings,
        "samples": verdict.samples,
        "counts": labelled_counts(snapshot),
        "reasons": snapshot.counts.reasons,
        "updated": snapshot.updated,
    }


def detail(snapshot: Snapshot, history: Sequence[Point]) -> dict[str, Any]:
    """The table of arms and the chart."""
    verdict = snapshot.verdict
    return {
        "arms": _table(snapshot),
        "total": len(verdict.arms),
        "control": None if verdict.control is None else printable(verdict.control),
        "plain": plain_pick_note(verdict),
        "chart": _chart(snapshot, history),
    }


def _table(snapshot: Snapshot) -> list[dict[str, Any]]:
    verdict = snapshot.verdict
    cells = dict(zip(verdict.arms, rows(verdict)[1:], strict=True))
    arms, palette = (
        {a: verdict.arms[a] for a in shown(verdict, MOST_ROWS)},
        colours(verdict),
    )
    axis = limits([x for a in arms.values() if a.n for x in (a.lower, a.estimate, a.upper)], 0.04)
    table = []
    for name, arm in arms.items():
        label, n, estimate, interval, plain, _, *difference, state = cells[name]
        forged = f"{percent(arm.contamination_lower)} to {percent(arm.contamination_upper)}"
        table.append(
            {
                "name": label,
                "colour": palette[name],
                "state": state,
                "n": n,
                "share": arm.n / max(verdict.samples, 1),
                "estimate": estimate,
                "interval": interval,
                "bar": [place(x, axis) for x in (arm.lower, arm.estimate, arm.upper) if arm.n],
                "plain": plain,
                "misleading": bool(arm.n) and not arm.lower <= arm.raw_mean <= arm.upper,
                "forged": forged if arm.n else "-",
                "attacked": arm.contamination_lower > 0,
                "difference": difference,
            }
        )
    return table


def _chart(snapshot: Snapshot, history: Sequence[Point]) -> dict[str, Any]:
    verdict = snapshot.verdict
    palette = colours(verdict)
    tracks = {a: while_sampled(a, verdict, history) for a in shown(verdict, len(COLOURS))}
    # The first intervals are far wider than the rest, and would flatten them.
    settled = [
        point.arms[str(name)]
        for name, track in tracks.items()
        for point in track
        if 4 * point.samples >= track[-1].samples
    ]
    low, high = limits([x for a in settled for x in (a.lower, a.estimate, a.upper)], pad=0.15)
    series = []
    for name, track in tracks.items():
        arms = [point.arms[str(name)] for point in track]
        series.append(
            {
                "name": printable(name),
                "colour": palette[name],
                "eliminated": not verdict.arms[name].active,
                "samples": [point.samples for point in track],
                "time": [point.time for point in track],
                "estimate": [arm.estimate for arm in arms],
                "lower": [arm.lower for arm in arms],
                "upper": [arm.upper for arm in arms],
            }
        )
    return {"series": series, "range": [low, high]}

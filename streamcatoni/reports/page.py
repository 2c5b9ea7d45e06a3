"""What the page and the report show of an experiment, worded and scaled for their templates."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jinja2
import msgspec

from streamcatoni.experiment import figures, readout
from streamcatoni.experiment.settings import Arm
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.reports import counts, outlook, scene
from streamcatoni.runner.wire.snapshot import Point, Snapshot

MOST_ROWS = 100
GROUPS = {
    "trouble": "Needs attention",
    "decided": "Decided",
    "running": "Running",
    "idle": "Paused or stopped",
}
"""The overview's groups, in its order."""

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("streamcatoni.reports"),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"printable": figures.printable, "whole": "{:,}".format}
TEMPLATES.globals |= {"GROUPS": GROUPS, "readout": readout}

_MOST_POINTS = 150


class Glance(NamedTuple):
    """An experiment at a glance. Only a certified result that still holds is `good`."""

    group: str
    tone: Literal["good", "bad", "doubt", "busy", "idle"]
    badge: str
    title: str


def standing(verdict: Verdict, snapshot: Snapshot | None = None) -> Glance:
    """Put an experiment in its group, with the worst that is true of it first."""
    best, leader = figures.printable(verdict.best), figures.printable(verdict.leader)
    voided = {finding.code for finding in verdict.findings if finding.voids and finding.holds}
    if snapshot and snapshot.problem:
        return Glance("trouble", "bad", "not up to date", "These figures are not being updated")
    if verdict.status == "contradicted":
        return Glance("trouble", "bad", "contradicted", "The rewards contradict the assumptions")
    if "overtaken" in voided:
        return Glance("trouble", "bad", "overtaken", f"{best} no longer measures best")
    if voided and verdict.best is not None:
        return Glance("trouble", "bad", "in doubt", f"The choice of {best} is in doubt")
    if voided:
        return Glance("trouble", "bad", "in doubt", "Undecided, and the data are in doubt")
    if verdict.status == "inconclusive":
        return Glance("decided", "doubt", "inconclusive", "No arm is proved the best")
    if verdict.best is not None:
        badge = verdict.status.replace("_", " ")
        if not verdict.certified:
            return Glance("decided", "doubt", badge, f"{best} looks best, without proof")
        if readout.only_safe(verdict):
            return Glance("decided", "good", "safe", f"{best} is within every tolerance")
        claim = "the best arm" if verdict.status == "winner" else "within the margin of the best"
        return Glance("decided", "good", badge, f"{best} is {claim}")
    if snapshot and snapshot.mode != "running":
        title = f"{snapshot.mode.capitalize()}, with nothing decided"
        return Glance("idle", "idle", snapshot.mode, title)
    if sum(arm.n > 0 for arm in verdict.arms.values()) < 2:
        return Glance("running", "idle", "waiting", "Waiting for samples to compare")
    return Glance("running", "busy", "running", f"Undecided: {leader} leads so far")


@dataclass(frozen=True)
class Card:
    """One experiment at the time `now`. A verdict from a file has no snapshot and no history."""

    name: str
    verdict: Verdict
    snapshot: Snapshot | None
    history: Sequence[Point]
    now: float

    @property
    def anchor(self) -> str:
        return "e" + hashlib.sha256(self.name.encode(errors="replace")).hexdigest()[:12]

    @property
    def standing(self) -> Glance:
        return standing(self.verdict, self.snapshot)

    @property
    def time_left(self) -> str:
        seconds = self.snapshot and outlook.seconds_left(self.snapshot, self.history, self.now)
        return (
            f"about {outlook.duration(seconds)}"
            if seconds and self.standing.group == "running"
            else ""
        )

    def html(self, live: bool) -> str:
        """The card. On the live page it links to its own page and report."""
        verdict, snapshot = self.verdict, self.snapshot
        arms = scene.shown(verdict, MOST_ROWS)
        notes = readout.notes(verdict)
        warned = any(finding.code == "plain_means_disagree" for finding in verdict.findings)
        if scene.plain_pick(verdict) != verdict.leader and not warned:
            notes += filter(None, [scene.plain_pick_note(verdict)])
        return TEMPLATES.get_template("card.html").render(
            card=self,
            verdict=verdict,
            snapshot=snapshot,
            live=live,
            arms=self._arms(arms),
            lines=[line for line in readout.metric_lines(verdict) if line.arm in arms],
            segments=readout.segment_table(verdict),
            notes=notes,
            charts=self._charts() if snapshot and self.history else [],
            gauges=outlook.outlook(snapshot, self.history, self.now) if snapshot else [],
            counts=counts.labelled_counts(snapshot) if snapshot else {},
            sentences=counts.count_sentences(snapshot) if snapshot else [],
            gap_bar=scene.gap_percentages,
        )

    def _arms(self, names: Sequence[Arm]) -> list[dict[str, Any]]:
        verdict = self.verdict
        cells = dict(zip(verdict.arms, readout.arm_table(verdict), strict=True))
        palette = scene.colours(verdict)
        axis = scene.view(verdict, scene.estimates_over_time(verdict, [verdict], names))
        return [
            {
                "cells": cells[name],
                "summary": (arm := verdict.arms[name]),
                "control": name == verdict.control,
                "colour": palette[name],
                "share": arm.n / max(verdict.samples, 1),
                "bar": scene.percentages(axis, arm.lower, arm.estimate, arm.upper)
                if arm.n
                else None,
            }
            for name in names
        ]

    def _charts(self) -> list[dict[str, Any]]:
        verdict, history = self.verdict, self.history
        # Counted from the start, so that the points stay put as more are added.
        history = [*history[: -1 : 1 + len(history) // _MOST_POINTS], history[-1]]
        arms = scene.shown(verdict, len(scene.COLOURS))
        charts = [self._chart("Each arm's mean", scene.estimates_over_time(verdict, history, arms))]
        if any((gaps := scene.differences_over_time(verdict, history, arms)).values()):
            title = f"Difference from {figures.printable(verdict.control)}"
            charts.insert(0, self._chart(title, gaps, difference=True))
        return charts

    def _chart(
        self, title: str, series: Mapping[Arm, list[scene.Mark]], difference: bool = False
    ) -> dict[str, Any]:
        verdict, palette = self.verdict, scene.colours(self.verdict)
        low, high = scene.view(verdict, series, *[0.0] * difference)
        arms = [
            {
                "name": figures.printable(name),
                "colour": palette[name],
                "eliminated": not verdict.arms[name].active,
                "off": not low <= marks[-1].estimate <= high,
                **dict(zip(scene.Mark._fields, zip(*marks, strict=True), strict=True)),
            }
            for name, marks in series.items()
            if marks
        ]
        drawing = {"series": arms, "range": [low, high], "rate": verdict.rate, "zero": difference}
        # msgspec writes an unbounded end as null.
        return {"title": title, "series": arms, "json": msgspec.json.encode(drawing).decode()}


def overview(cards: Sequence[Card]) -> str:
    """The list of experiments, trouble first. A single one needs none."""
    order = list(GROUPS)
    ranked = sorted(cards, key=lambda card: order.index(card.standing.group))
    return TEMPLATES.get_template("overview.html").render(cards=ranked)


def title(cards: Sequence[Card]) -> str:
    """What a browser's tab says."""
    if len(cards) == 1:
        return f"{figures.printable(cards[0].name)}: {cards[0].standing.title}"
    troubled = sum(card.standing.group == "trouble" for card in cards)
    return (
        f"Needs attention: {troubled} of {len(cards)}" if troubled else f"{len(cards)} experiments"
    )

"""What a verdict says to a reader: the decision, a line for each metric, the arms and the notes.

The terminal, notebooks, plots and the page all lay out these same words.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from streamcatoni.checks import listing
from streamcatoni.experiment import figures
from streamcatoni.experiment.figures import level, percent, printable
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.results import ArmSummary, Difference, MetricSummary, Results
from streamcatoni.experiment.settings import Arm

Tone = Literal["good", "bad", ""]


class MetricLine(NamedTuple):
    """One arm on one metric. `limit` is the difference at which a guardrail's tolerance ends."""

    metric: str
    arm: Arm
    value: str
    control_value: str
    change: str
    relative: str
    reading: str
    tone: Tone
    gap: Difference | None
    rate: bool
    limit: float | None = None


def decision(verdict: Results) -> str:
    """The status, with the arm if one is named."""
    status = verdict.status.replace("_", " ").capitalize()
    if only_safe(verdict):
        status = "Safe" if verdict.certified else "Looks safe"
    if any(finding.code == "overtaken" for finding in verdict.findings):
        status = "Overtaken"
    return status if verdict.best is None else f"{status}: {printable(verdict.best)}"


def only_safe(verdict: Results) -> bool:
    """Whether the reward is itself a guardrail, so that the named variant is safe and not best."""
    return "reward" in verdict.metrics and verdict.best not in (None, verdict.control)


def certificate(verdict: Results) -> str:
    """Only a named arm is called certified: beside a mere leader the word would read as proof."""
    return "certified" if verdict.proved else "" if verdict.certified else "not certified"


def headline(verdict: Results) -> str:
    """The decision in one line."""
    notes = [f"{verdict.samples:,} samples", certificate(verdict)]
    notes += ["std estimated"] * verdict.scale_estimated + ["lower is better"] * verdict.minimize
    return f"{decision(verdict)} ({', '.join(filter(None, notes))})"


def warnings(verdict: Results) -> list[Finding]:
    """The findings that the reason does not already quote."""
    return [finding for finding in verdict.findings if finding.text not in verdict.reason]


def lead(verdict: Results) -> list[str]:
    """The sentences under the headline: why, what to beware of, and how much longer."""
    sentences = [verdict.reason, *(f"Warning: {finding.text}" for finding in warnings(verdict))]
    if verdict.remaining:
        sentences.append(
            f"A decision needs about {figures.roughly(verdict.remaining)} more samples."
        )
    return [printable(sentence) for sentence in sentences]


def state(verdict: Results, name: Arm) -> str:
    """Where an arm stands."""
    arm = verdict.arms[name]
    if arm.contradicted:
        return "contradicted"
    if name == verdict.best:
        return "in doubt" if not verdict.certified else "safe" if only_safe(verdict) else "best"
    if arm.eliminated_for is not None:
        return f"harms {printable(arm.eliminated_for)}"
    return "active" if arm.active else "eliminated"


def arm_table(verdict: Results) -> list[dict[str, str]]:
    """A row for each arm, by column. A column that would say nothing is left out."""
    forged = any(arm.contamination_lower for arm in verdict.arms.values())
    clipped = any(arm.beyond_cap for arm in verdict.arms.values())
    rows = []
    for name, arm in verdict.arms.items():
        width, rate = arm.upper - arm.lower, verdict.rate
        cells = {
            "estimate": level(arm.estimate, width, rate),
            "interval": figures.interval(arm.lower, arm.upper, rate),
            "plain mean": level(arm.raw_mean, width, rate),
        }
        if forged:
            share = arm.contamination_lower
            cells["forged"] = f"at least {percent(share)}" if share else "-"
        if clipped:
            cells["beyond cap"] = percent(arm.beyond_cap)
        cells = cells if arm.n else dict.fromkeys(cells, "-")
        rows.append(
            {"arm": printable(name), "n": f"{arm.n:,}", **cells, "state": state(verdict, name)}
        )
    return rows


def metric_lines(verdict: Results) -> list[MetricLine]:
    """The reward and then each further metric, for every arm against the control.

    Without a control there is nothing to add to the reward's table, and metrics show their levels.
    """
    lines: list[MetricLine] = []
    if not verdict.samples:
        return lines
    if verdict.control is not None and "reward" not in verdict.metrics:
        lines += _lines("reward", verdict.arms, verdict)
    for name, arms in verdict.metrics.items():
        above = next(iter(arms.values())).above
        label = printable(name) + ("" if above is None else f" > {above:g}")
        lines += _lines(label, arms, verdict)
    return lines


def _lines(
    label: str, arms: Mapping[Arm, ArmSummary | MetricSummary], verdict: Results
) -> Iterator[MetricLine]:
    control = None if verdict.control is None else arms[verdict.control]
    for name, arm in arms.items():
        if name == verdict.control:
            continue
        metric = arm if isinstance(arm, MetricSummary) else None
        rate, minimize = (metric or verdict).rate, (metric or verdict).minimize
        gap = arm.difference if arm.n and control and control.n else None
        side = (gap.lower > 0) - (gap.upper < 0) if gap else 0
        better = (-side if minimize else side) or (0 if metric else _decided(verdict, name))
        reading, tone = _direction(better, verdict) if gap else ("-", "")
        limit = None
        if metric and metric.tolerance is not None:
            reading, tone = _guardrail(metric, metric.tolerance, verdict)
            limit = metric.tolerance if minimize else -metric.tolerance
        width = arm.upper - arm.lower
        value, base = (level(x.estimate, width, rate) if x and x.n else "-" for x in (arm, control))
        if control is None and arm.n:
            value += f" {figures.interval(arm.lower, arm.upper, rate)}"
        changes = (figures.change(gap, rate), figures.relative_change(gap)) if gap else ("-", "-")
        yield MetricLine(label, name, value, base, *changes, reading, tone, gap, rate, limit)


def _decided(verdict: Results, arm: Arm) -> int:
    """1 if the verdict proves the arm's reward better than the control's, -1 if worse, else 0."""
    if verdict.status != "winner" or not verdict.proved or verdict.arms[arm].eliminated_for:
        return 0
    return (verdict.best == arm) - (verdict.best == verdict.control)


def _direction(better: int, verdict: Results) -> tuple[str, Tone]:
    if not better:
        return "no clear difference", ""
    word = "better" if better > 0 else "worse"
    if not verdict.certified:
        return f"looks {word}, not certified", ""
    if verdict.status == "running":
        return f"{word} so far", ""
    return word, "bad" if word == "worse" else "good" if verdict.proved else ""


def _guardrail(metric: MetricSummary, tolerance: float, verdict: Results) -> tuple[str, Tone]:
    allowed = f"{100 * tolerance:g} pt" if metric.rate else f"{tolerance:g}"
    if metric.status == "harmed":
        return f"harmed: over {allowed} worse", "bad"
    if metric.status != "safe":
        return f"not yet proved within {allowed}", ""
    if verdict.certified:
        return f"safe: within {allowed}", "good"
    return "looks safe, not certified", ""


def segment_table(verdict: Results) -> list[dict[str, str]]:
    """A row for each segment: its decision, and how the strongest challenger fares in it."""
    rows = []
    for value, segment in verdict.segments.items():
        words = ", ".join(filter(None, [decision(segment), certificate(segment)]))
        row = {"segment": printable(value), "n": f"{segment.samples:,}", "verdict": words}
        if verdict.control is not None:
            line = segment_line(segment)
            row |= {"arm": printable(line.arm), "difference": line.change}
            row |= {"relative": line.relative, "reading": line.reading}
        rows.append(row)
    return rows


def segment_line(segment: Results) -> MetricLine:
    """The reward of the arm that a segment names, or else of its strongest challenger."""
    sign = -1 if segment.minimize else 1
    return max(
        _lines("reward", segment.arms, segment),
        key=lambda x: (x.arm == segment.best, sign * x.gap.estimate if x.gap else -math.inf),
    )


def notes(verdict: Results) -> list[str]:
    """Sentences that the figures need: the cap, misleading plain means, and metrics' details."""
    sentences = []
    clipped = any(arm.beyond_cap for arm in verdict.arms.values())
    if verdict.capped and clipped and "capped" not in verdict.reason:
        sentences.append(f"Rewards were {_capped(verdict.capped)}, so these are capped means.")
    sentences += _difference_notes(verdict)
    sentences += _plain_mean_notes(verdict)
    allowed = verdict.contamination or math.inf
    lucky = [
        n for n, a in verdict.arms.items() if a.contamination_lower > allowed and not a.contradicted
    ]
    if lucky and verdict.certified:
        sentences.append(
            f"Over {percent(allowed)} of the rewards of {listing(lucky)} are forged, but no more "
            "than chance explains at that rate."
        )
    for name, arms in verdict.metrics.items():
        sentences += [f"{name}: {note}." for note in _metric_notes(name, arms)]
    return [printable(sentence) for sentence in sentences]


def misleads(arm: ArmSummary) -> bool:
    """Whether forged or extreme values have moved the plain mean out of the interval."""
    outside = not arm.lower <= arm.raw_mean <= arm.upper
    # Under drift, so can the times at which an arm was served.
    moved = abs(arm.raw_mean - (arm.estimate if arm.capped_mean is None else arm.capped_mean))
    by_cap = arm.beyond_cap and 2 * moved > abs(arm.raw_mean - arm.estimate)
    return bool(arm.n and outside and (arm.contamination_lower or by_cap))


def _difference_notes(verdict: Results) -> Iterator[str]:
    gaps = {name: arm.difference for name, arm in verdict.arms.items() if arm.difference}
    if any(_decided(verdict, name) and gap.lower <= 0 <= gap.upper for name, gap in gaps.items()):
        yield (
            "A difference's interval may still reach 0, as it is a little wider than the test that "
            "proved the winner."
        )
    if verdict.control is not None and any(
        abs(verdict.arms[name].estimate - verdict.arms[verdict.control].estimate - gap.estimate)
        > (gap.upper - gap.lower) / 50
        for name, gap in gaps.items()
    ):
        yield (
            "A difference is estimated on its own, from rewards that arrived together where it "
            "can be, so it need not be one value less the other."
        )


def _plain_mean_notes(verdict: Results) -> Iterator[str]:
    moved: dict[str, list[Arm]] = {}
    for name, arm in verdict.arms.items():
        if misleads(arm):
            cause = "Forged values" if arm.contamination_lower else "Extreme values, forged or not,"
            effect = "inflated" if arm.raw_mean > arm.upper else "lowered"
            moved.setdefault(f"{cause} {effect}", []).append(name)
    return (f"{words} the plain mean of {listing(arms)}." for words, arms in moved.items())


def _metric_notes(metric: str, arms: Mapping[Arm, MetricSummary]) -> Iterator[str]:
    for name, arm in arms.items():
        if arm.n and arm.quantiles:
            values = ", ".join(f"{label} {figures.short(x)}" for label, x in arm.quantiles.items())
            yield f"{name!r} has {values}"
    capped = None if metric == "reward" else next(iter(arms.values())).capped
    if capped and (beyond := {n: a.beyond_cap for n, a in arms.items() if a.beyond_cap}):
        shares = ", ".join(f"{percent(share)} of {name!r}" for name, share in beyond.items())
        yield f"{_capped(capped)}, with {shares} beyond"
    if missing := [f"{arm.missing:,} of {name!r}" for name, arm in arms.items() if arm.missing]:
        yield f"no value in {', '.join(missing)}"


def _capped(ends: tuple[float, float]) -> str:
    return f"capped to the range {figures.short(ends[0])} to {figures.short(ends[1])}"

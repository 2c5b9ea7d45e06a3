"""Verdicts as matplotlib figures: the decision, a line for each metric, and the intervals."""

import math
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from streamcatoni.estimators.mean import CatoniMean
from streamcatoni.experiment import readout
from streamcatoni.experiment.figures import printable
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.extras import needs
from streamcatoni.reports import scene
from streamcatoni.reports.scene import COLOURS, colours, limits
from streamcatoni.runner.wire.snapshot import Point

with needs("plot"):
    from matplotlib.axes import Axes
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine
    from matplotlib.lines import Line2D
    from matplotlib.ticker import PercentFormatter, StrMethodFormatter

_MOST_ROWS, _MOST_NOTES = 40, 12
_NO_VERDICTS = "verdicts must hold at least one verdict, got none"
_TONES = {"good": "#056e4e", "bad": "#b82532", "": "#566274"}
_PLAIN = {"color": "black", "marker": "x", "linestyle": "none"}


def plot_history(verdicts: Sequence[Verdict], ax: Axes | None = None) -> Axes:
    """Draw each arm's estimate and interval against the number of samples.

    An arm's band ends where it is eliminated, with a cross.

    Parameters
    ----------
    verdicts
        The verdicts of one experiment, oldest first, such as one for each phase.
    ax
        Where to draw. By default a new pyplot figure.
    """
    if not verdicts:
        raise ValueError(_NO_VERDICTS)
    return _draw_history(verdicts[-1], verdicts, False, ax or _new_axes())


def _draw_history(
    last: Verdict, history: Sequence[Verdict | Point], difference: bool, ax: Axes
) -> Axes:
    arms, palette = scene.shown(last, len(COLOURS)), colours(last)
    over_time = scene.differences_over_time if difference else scene.estimates_over_time
    series = over_time(last, history, arms)
    low, high = scene.view(last, series, *[0.0] * difference)
    ax.set(ylim=(low, high), xlabel="samples, all arms", ylabel="mean reward")
    handles, labels = [], []
    for arm, marks in series.items():
        colour, end = palette[arm], last.arms[arm].eliminated_at
        samples = [mark.samples for mark in marks]
        lower, estimate, upper = (
            [min(max(getattr(mark, name), low), high) for mark in marks]
            for name in ("lower", "estimate", "upper")
        )
        ax.fill_between(samples, lower, upper, color=colour, alpha=0.18, linewidth=0)
        handles += ax.plot(samples, estimate, color=colour)
        labels.append(_label(arm) + ("" if end is None else f" (out at {end:,})"))
        if marks and estimate[-1] != marks[-1].estimate:
            labels[-1] += ", off the chart"
        if end is not None and marks:
            ax.plot(samples[-1], estimate[-1], "X", color=colour, ms=10, mec="white")
    ax.legend(handles, labels, fontsize="small", loc="upper right")
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if last.rate:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    if difference:
        ax.axhline(0, color="black", linewidth=1)
        ax.set_ylabel("difference in mean reward")
    ax.locator_params(axis="x", nbins=6)
    ax.margins(x=0.02)
    title = f"Difference from {_label(last.control)}" if difference else "Intervals over time"
    _finish(ax, title + _shown(len(arms), len(last.arms)))
    return ax


def plot_comparison(verdict: Verdict, ax: Axes | None = None) -> Axes:
    """Draw each arm's interval and estimate, best first, with the plain mean beside them.

    Parameters
    ----------
    verdict
        What to draw.
    ax
        Where to draw. By default a new pyplot figure.
    """
    ax = ax or _new_axes()
    visible = scene.shown(verdict, _MOST_ROWS)
    arms = [arm for arm in scene.ranked(verdict) if arm in visible]
    palette = colours(verdict)
    rows = []
    for arm in arms:
        s = verdict.arms[arm]
        label = f"{_label(arm)}\nn = {s.n:,}" + ("" if s.active else ", out")
        numbers = (s.lower, s.estimate, s.upper, s.raw_mean) if s.n else None
        rows.append((label, palette[arm], numbers))
    _draw_rows(ax, rows)
    ax.set_xlabel(f"mean reward ({'lower' if verdict.minimize else 'higher'} is better)")
    if verdict.rate:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    title = _text(readout.decision(verdict)) + ("" if verdict.certified else " (not certified)")
    _finish(ax, title + _shown(len(arms), len(verdict.arms)))
    return ax


def save_plot(path: str | Path, verdicts: Verdict | Sequence[Verdict]) -> None:
    """Save the read-out of one verdict, or of a history's last verdict with the history.

    The suffix of `path` gives the format, such as .png, .svg or .pdf. No display is needed.
    """
    history = list(verdicts) if isinstance(verdicts, Sequence) else [verdicts]
    if not history:
        raise ValueError(_NO_VERDICTS)
    save_readout(Path(path), history[-1], history)


def save_readout(path: Path, verdict: Verdict, history: Sequence[Verdict | Point]) -> None:
    """Save the decision, then a line for each metric and segment, then the arms."""
    check_destination(path)
    sentences = [*readout.lead(verdict), *readout.notes(verdict)[:_MOST_NOTES]]
    words = "\n".join(textwrap.fill(sentence, 135) for sentence in sentences)
    # Each band of the figure is its height in inches, and what draws each of its panels.
    bands: list[tuple[float, list[Callable[[Axes], object]]]] = [
        (0.5 + 0.17 * len(words.splitlines()), [partial(_draw_words, verdict, words)])
    ]
    metrics = [(f"{_label(x.metric)}: {_label(x.arm)}", x) for x in readout.metric_lines(verdict)]
    segments = [
        (f"{_label(value)}: {_label((line := readout.segment_line(part)).arm)}", line)
        for value, part in verdict.segments.items()
    ]
    against = "" if verdict.control is None else f" against {_label(verdict.control)}"
    for title, lines in ("Metrics", metrics), ("Segments", segments):
        if lines:
            height = 0.6 + 0.42 * min(len(lines), _MOST_ROWS)
            bands.append((height, [partial(_draw_lines, title + against, lines)]))
    if len(history) > 1:
        kinds = [False] if verdict.control is None else [True, False]
        bands.append((3.6, [partial(_draw_history, verdict, history, kind) for kind in kinds]))
    bands.append((1.4 + 0.45 * min(len(verdict.arms), _MOST_ROWS), [partial(_draw_arms, verdict)]))
    heights = [height for height, _ in bands]
    figure = Figure(
        figsize=(10.5, sum(heights)), layout=ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.15)
    )
    parts = figure.subfigures(len(bands), height_ratios=heights, squeeze=False)[:, 0]
    for part, (_, panels) in zip(parts, bands, strict=True):
        for ax, draw in zip(part.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            draw(ax)
    figure.savefig(path, dpi=150)


def _draw_words(verdict: Verdict, words: str, ax: Axes) -> None:
    ax.set_axis_off()
    colour = _TONES["good"] if verdict.proved else "black" if verdict.certified else _TONES["bad"]
    ax.set_title(_text(readout.headline(verdict)), loc="left", size=15, weight="bold", color=colour)
    ax.text(0, 1, _text(words), va="top", size=9.5, in_layout=False)


def _draw_lines(title: str, lines: Sequence[tuple[str, readout.MetricLine]], ax: Axes) -> None:
    """Each line has a scale of its own, with no difference in the middle of its bar."""
    for y, (_, line) in enumerate(lines[:_MOST_ROWS]):
        colour, words = _TONES[line.tone], line.value
        if line.gap:
            lower, estimate, upper, *limit = scene.gap_percentages(line.gap, line.limit)
            ax.plot(
                (lower, upper), (y, y), color=colour, linewidth=7, alpha=0.4, solid_capstyle="butt"
            )
            ax.plot(estimate, y, "o", color=colour)
            ax.vlines(50, y - 0.5, y + 0.5, color="black", linewidth=1)
            ax.vlines(limit, y - 0.35, y + 0.35, color=_TONES["bad"], linestyle=":")
            words = f"{line.value} vs {line.control_value}, {line.change}\n{line.relative}"
        ax.text(105 if line.gap else 0, y, words, va="center", size=9)
        ax.text(255, y, line.reading.strip("-"), va="center", size=9, weight="bold", color=colour)
    labels = [label for label, _ in lines[:_MOST_ROWS]]
    ax.set(xlim=(0, 360), ylim=(len(labels) - 0.5, -0.5), xticks=[])
    ax.set_yticks(range(len(labels)), labels)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    more = f", first {len(labels)} of {len(lines):,}" if len(lines) > len(labels) else ""
    ax.set_title(title + more, loc="left", fontweight="bold")


def _draw_arms(verdict: Verdict, ax: Axes) -> None:
    plot_comparison(verdict, ax)
    _finish(ax, "Arms" + _shown(min(len(verdict.arms), _MOST_ROWS), len(verdict.arms)))


def save_estimate(path: Path, stat: CatoniMean, name: str) -> None:
    """Save one estimator's interval and estimate, with the plain mean beside them."""
    figure = Figure(figsize=(7.5, 2.2), layout="constrained")
    ax = figure.subplots()
    lower, upper = stat.interval()
    numbers = (lower, stat.get(), upper, stat.raw_mean)
    _draw_rows(ax, [(f"{_label(name)}\nn = {stat.n:,}", COLOURS[0], numbers)])
    _finish(ax, "Mean" if stat.certified else "Mean (not certified)")
    figure.savefig(path, dpi=150)


def check_destination(path: Path) -> None:
    """Refuse a path whose format is unknown or whose folder is missing."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"a plot's name must end in .png, .svg, .pdf or .jpg, got {str(path)!r}")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {str(path.parent)!r} for the plot")


def _draw_rows(ax: Axes, rows: Sequence[tuple[str, str, Any]]) -> None:
    """Each row is a label, a colour and (lower, estimate, upper, plain mean) or None."""
    drawn = [numbers for _, _, numbers in rows if numbers]
    robust = [x for numbers in drawn for x in numbers[:3]]
    # One forged reward can put a plain mean so far out that the intervals would shrink to dots.
    near, far = limits(robust, pad=1.5)
    low, high = limits(robust + [n[3] for n in drawn if near <= n[3] <= far], pad=0.08)
    ax.set(xlim=(low, high), ylim=(len(rows) - 0.4, -0.5))
    for y, (_, colour, numbers) in enumerate(rows):
        if numbers is None:
            continue
        lower, estimate, upper, plain = numbers
        ends = (max(lower, low), min(upper, high))
        ax.plot(ends, (y, y), color=colour, linewidth=7, alpha=0.4, solid_capstyle="butt")
        ax.plot(estimate, y, "o", color=colour)
        for end, edge, marker in zip((lower, upper), ends, "<>", strict=True):
            if math.isinf(end):
                ax.plot(edge, y, marker, color=colour, markersize=9, clip_on=False)
        if low <= plain <= high:
            ax.plot(plain, y + 0.25, **_PLAIN)  # type: ignore[arg-type]
        elif plain > high:
            ax.text(high, y + 0.25, f"plain mean {plain:,.4g} →", ha="right", va="center", size=8)
        else:
            ax.text(low, y + 0.25, f"← plain mean {plain:,.4g}", ha="left", va="center", size=8)
    ax.set_yticks(range(len(rows)), [label for label, _, _ in rows])
    ax.locator_params(axis="x", nbins=6)
    ax.grid(axis="x", alpha=0.3)
    keys = [Line2D([], [], color="gray", marker="o"), Line2D([], [], **_PLAIN)]  # type: ignore[arg-type]
    ax.legend(
        keys,
        ["robust mean and interval", "plain mean"],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        borderaxespad=0,
        ncols=2,
        frameon=False,
        fontsize="small",
    )


def _label(name: object) -> str:
    text = printable(name)
    return _text(text if len(text) <= 30 else text[:29] + "…")


def _text(words: str) -> str:
    """Matplotlib would typeset what stands between two dollar signs as a formula."""
    return words.replace("$", r"\$")


def _shown(shown: int, count: int) -> str:
    return "" if shown == count else f", {shown} of {count:,} arms"


def _finish(ax: Axes, title: str) -> None:
    ax.set_title(title, loc="left", pad=22, fontweight="bold")
    ax.spines[["top", "right"]].set_visible(False)


def _new_axes() -> Axes:
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]

"""Verdicts as matplotlib figures: the intervals over time, and the final comparison."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamcatoni.estimators.mean import CatoniMean
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.extras import needs
from streamcatoni.reports.scene import COLOURS, colours, limits, ranked, while_sampled

with needs("plot"):
    from matplotlib.axes import Axes
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import StrMethodFormatter

_MOST_ROWS = 40
_NO_VERDICTS = "verdicts must hold at least one verdict, got none"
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
    ax = ax or _new_axes()
    last = verdicts[-1]
    arms = ranked(last)[: len(COLOURS)]
    tracks = {a: [(v.samples, v.arms[a]) for v in while_sampled(a, last, verdicts)] for a in arms}
    ends = {arm: last.arms[arm].eliminated_at for arm in arms}
    # Early intervals are far wider than late ones, so the late ones set the view.
    late = [summary for track in tracks.values() for _, summary in track[-len(track) // 3 :]]
    low, high = limits([x for s in late for x in (s.lower, s.estimate, s.upper)], pad=0.4)
    ax.set(ylim=(low, high), xlabel="samples, all arms", ylabel="mean reward")
    handles = []
    for arm, track in tracks.items():
        colour = colours(last)[arm]
        samples = [samples for samples, _ in track]
        lower = [min(max(s.lower, low), high) for _, s in track]
        upper = [max(min(s.upper, high), low) for _, s in track]
        ax.fill_between(samples, lower, upper, color=colour, alpha=0.18, linewidth=0)
        handles += ax.plot(samples, [s.estimate for _, s in track], color=colour)
        if ends[arm] is not None and track:
            ax.axvline(samples[-1], color=colour, linestyle=":", linewidth=1)
            ax.plot(samples[-1], track[-1][1].estimate, "X", color=colour, ms=10, mec="white")
    labels = [
        _label(arm) + ("" if end is None else f" (out at {end:,})") for arm, end in ends.items()
    ]
    ax.legend(handles, labels, fontsize="small", loc="upper right")
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.locator_params(axis="x", nbins=6)
    ax.margins(x=0.02)
    _finish(ax, "Intervals over time" + _shown(len(arms), len(last.arms)))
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
    arms = ranked(verdict)[:_MOST_ROWS]
    palette = colours(verdict)
    rows = []
    for arm in arms:
        s = verdict.arms[arm]
        label = f"{_label(arm)}\nn = {s.n:,}" + ("" if s.active else ", out")
        numbers = (s.lower, s.estimate, s.upper, s.raw_mean) if s.n else None
        rows.append((label, palette[arm], numbers))
    _draw_rows(ax, rows)
    ax.set_xlabel(f"mean reward ({'lower' if verdict.minimize else 'higher'} is better)")
    title = verdict.status.replace("_", " ").capitalize()
    title += "" if verdict.best is None else f": {_label(verdict.best)}"
    title += "" if verdict.certified else " (not certified)"
    _finish(ax, title + _shown(len(arms), len(verdict.arms)))
    return ax


def save_plot(path: str | Path, verdicts: Verdict | Sequence[Verdict]) -> None:
    """Save the comparison of one verdict, or a history beside its last verdict's comparison.

    The suffix of `path` gives the format, such as .png, .svg or .pdf. No display is needed.
    """
    check_destination(Path(path))
    history = list(verdicts) if isinstance(verdicts, Sequence) else [verdicts]
    if not history:
        raise ValueError(_NO_VERDICTS)
    height = 1.7 + 0.5 * min(len(history[-1].arms), _MOST_ROWS)
    if len(history) == 1:
        figure = Figure(figsize=(7.5, height), layout="constrained")
        right = figure.subplots()
    else:
        figure = Figure(figsize=(12, max(height, 4.2)), layout="constrained")
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        plot_history(history, left)
    plot_comparison(history[-1], right)
    figure.savefig(path, dpi=150)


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
    """Matplotlib would typeset what stands between two dollar signs as a formula."""
    text = str(name)
    return (text if len(text) <= 30 else text[:29] + "…").replace("$", r"\$")


def _shown(shown: int, count: int) -> str:
    return "" if shown == count else f", best {shown} of {count:,} arms"


def _finish(ax: Axes, title: str) -> None:
    ax.set_title(title, loc="left", pad=22, fontweight="bold")
    ax.spines[["top", "right"]].set_visible(False)


def _new_axes() -> Axes:
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]

"""A running experiment on standard error: bars that narrow on a terminal, plain lines elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.live import Live
from rich.table import Table
from rich.text import Text

from streamcatoni.experiment.figures import figure, interval, level, printable
from streamcatoni.experiment.readout import headline, misleads, state
from streamcatoni.experiment.verdict import ArmSummary, Verdict
from streamcatoni.reports.scene import Limits, colours, limits, place, shown

_MOST_ROWS = 12
_FRAME_SECONDS, _LINE_SECONDS = 0.05, 1.0
# In a narrower terminal the plain mean and the state give way to the bars.
_WIDE = 72


@contextmanager
def watch(axis: Limits | None = None) -> Iterator[Callable[[Verdict], None]]:
    """Give a function that shows each new verdict. It is cheap to call often.

    Parameters
    ----------
    axis
        The range of the bars. By default it follows the intervals.
    """
    console = Console(stderr=True)
    # FORCE_COLOR makes Rich take a log file for a terminal, and fill it with frames.
    if not (sys.stderr.isatty() and console.is_interactive):
        yield _Lines().show
        return
    chart = Chart(axis)
    with Live(chart, console=console, auto_refresh=False, redirect_stdout=False) as live:
        due = 0.0

        def show(verdict: Verdict) -> None:
            nonlocal due
            chart.update(verdict)
            if monotonic() >= due:
                live.refresh()
                due = monotonic() + _FRAME_SECONDS

        yield show
        chart.brief = True


class _Lines:
    """A line a second, and one for each elimination."""

    def __init__(self) -> None:
        self._due = 0.0
        self._out: set[object] = set()

    def show(self, verdict: Verdict) -> None:
        lines = []
        for name, arm in verdict.arms.items():
            if not arm.active and name not in self._out:
                self._out.add(name)
                lines.append(f"{arm.eliminated_at:>9,} samples  {printable(name)} is eliminated")
        if verdict.samples and monotonic() >= self._due:
            self._due = monotonic() + _LINE_SECONDS
            arms = [(name, verdict.arms[name]) for name in shown(verdict, 4)]
            cells = [
                f"{printable(name)} {interval(arm.lower, arm.upper, verdict.rate)}"
                for name, arm in arms
                if arm.active
            ]
            lines.append(f"{verdict.samples:>9,} samples  {'  '.join(cells)}")
        if lines:
            print(*lines, sep="\n", file=sys.stderr, flush=True)


class Chart:
    """A Rich renderable: each arm's interval as a bar on one axis.

    Attributes
    ----------
    brief
        Whether to leave out the headline and the last columns, because the verdict's table follows.
    """

    def __init__(self, axis: Limits | None = None) -> None:
        self.brief = False
        self._verdict: Verdict | None = None
        self._fixed = axis is not None
        self._axis = axis or (0.0, 1.0)

    def update(self, verdict: Verdict) -> None:
        self._verdict = verdict
        if self._fixed:
            return
        arms = [verdict.arms[name] for name in shown(verdict, _MOST_ROWS)]
        ends = [x for arm in arms if arm.n for x in (arm.lower, arm.estimate, arm.upper)]
        (low, high), (start, end) = limits(ends, pad=0.01), self._axis
        # An axis that always fitted the intervals would hide that they narrow.
        if low < start or high > end or high - low < (end - start) / 2:
            self._axis = limits(ends, pad=0.1)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if (verdict := self._verdict) is None:
            return
        wide, palette = options.max_width >= _WIDE and not self.brief, colours(verdict)
        table = Table(box=None, expand=True, pad_edge=False, header_style="dim")
        table.add_column("arm", max_width=min(24, options.max_width // 4), no_wrap=True)
        table.add_column("n", justify="right", min_width=6, no_wrap=True)
        table.add_column("estimate", justify="right", no_wrap=True)
        table.add_column(_Scale(self._axis), ratio=1)
        if wide:
            table.add_column("plain mean", justify="right", no_wrap=True)
            table.add_column("state", width=12, no_wrap=True)
        names = shown(verdict, max(2, min(_MOST_ROWS, options.size.height - 6)))
        for name in names:
            arm = verdict.arms[name]
            standing = state(verdict, name)
            estimate, plain = (
                level(x, arm.upper - arm.lower, verdict.rate) if arm.n else "-"
                for x in (arm.estimate, arm.raw_mean)
            )
            table.add_row(
                Text(printable(name), palette[name]),
                f"{arm.n:,}",
                estimate,
                _Bar(arm, self._axis, palette[name]),
                *([Text(plain, "red" if misleads(arm) else ""), Text(standing)] if wide else []),
                style="bold" if standing == "best" else None if arm.active else "dim",
            )
        hidden = len(verdict.arms) - len(names)
        more = [Text(f"and {hidden:,} more", "dim")] if hidden else []
        title = [] if self.brief else [Text(headline(verdict), "bold")]
        yield Group(Text(), *title, table, *more, Text())


@dataclass(frozen=True)
class _Scale:
    """The axis' two ends, with the bars' title between them if there is room."""

    axis: Limits

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        low, high = (figure(end, 10 * (self.axis[1] - self.axis[0])) for end in self.axis)
        room = options.max_width - len(low) - len(high)
        yield Text(low + ("interval" if room > 12 else " ").center(room) + high, no_wrap=True)


@dataclass(frozen=True)
class _Bar:
    """An interval and its estimate. An arrow stands for an end that is off the axis."""

    arm: ArmSummary
    axis: Limits
    colour: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        arm, width = self.arm, options.max_width
        track, line, dot, left, right = ".=O<>" if options.ascii_only else "·━●<>"
        first, middle, last = (
            round(place(x, self.axis) * (width - 1)) for x in (arm.lower, arm.estimate, arm.upper)
        )
        cells = [line if arm.n and first <= i <= last else track for i in range(width)]
        if arm.n:
            cells[0] = left if arm.lower < self.axis[0] else cells[0]
            cells[-1] = right if arm.upper > self.axis[1] else cells[-1]
            cells[middle] = dot
        yield Text.assemble(*((c, "bright_black" if c == track else self.colour) for c in cells))

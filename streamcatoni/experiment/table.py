"""A verdict as a table, in plain text or HTML."""

from __future__ import annotations

import html
import math
import textwrap

from streamcatoni.experiment.results import Results


def headline(verdict: Results) -> str:
    """The status in one line."""
    status = verdict.status.replace("_", " ").capitalize()
    arm = f": {printable(verdict.best)}" if verdict.best is not None else ""
    notes = [f"{verdict.samples:,} samples", "certified" if verdict.certified else "not certified"]
    notes += ["std estimated"] * verdict.scale_estimated + ["lower is better"] * verdict.minimize
    return f"{status}{arm} ({', '.join(notes)})"


def rows(verdict: Results) -> list[list[str]]:
    """The header and one row for each arm."""
    table = [["arm", "n", "estimate", "interval", "plain mean", "forged", "state"]]
    if verdict.control is not None:
        table[0][-1:-1] = [f"vs {printable(verdict.control)}", "relative"]
    for name, arm in verdict.arms.items():
        width = arm.upper - arm.lower
        row = [
            printable(name),
            f"{arm.n:,}",
            figure(arm.estimate, width) if arm.n else "-",
            f"[{figure(arm.lower, width)}, {figure(arm.upper, width)}]",
            figure(arm.raw_mean, width) if arm.n else "-",
            f">={percent(arm.contamination_lower)}" if arm.contamination_lower else "-",
        ]
        if gap := arm.difference:
            width = gap.upper - gap.lower
            low, middle, high = (figure(x, width) for x in (gap.lower, gap.estimate, gap.upper))
            ends = f"[{gap.relative_lower:+.1%}, {gap.relative_upper:+.1%}]".replace("inf%", "inf")
            row += [f"{middle} [{low}, {high}]"]
            row += ["-" if gap.relative is None else f"{gap.relative:+.1%} {ends}"]
        elif verdict.control is not None:
            row += ["-", "-"]
        row.append("best" if name == verdict.best else "active" if arm.active else "eliminated")
        table.append(row)
    return table


def figure(value: float, width: float) -> str:
    """A number with the digits that an interval of this width leaves meaningful."""
    if not 1e-9 < width < math.inf or not abs(value) < 1e15:
        return f"{value:.6g}"
    return f"{value:z.{max(0, 2 - math.floor(math.log10(width)))}f}"


def percent(share: float) -> str:
    """A share as a percentage with up to three digits, never rounded up."""
    if not share:
        return "0%"
    decimals = 2 - math.floor(math.log10(100 * share))
    return f"{math.floor(100 * share * 10**decimals + 1e-9) / 10**decimals:g}%"


def printable(name: object) -> str:
    """A name with its control characters escaped, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def as_text(verdict: Results) -> str:
    table = rows(verdict)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join(
            cell.rjust(width) if 0 < i < len(row) - 1 else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in table
    ]
    notes = [verdict.reason, *(f"Warning: {warning}" for warning in verdict.warnings)]
    wrapped = [textwrap.fill(note, 80, break_on_hyphens=False) for note in notes]
    return "\n".join([headline(verdict), *lines, *wrapped])


def as_html(verdict: Results) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    header, *body = rows(verdict)
    warnings = "".join(f"<li>{html.escape(warning)}</li>" for warning in verdict.warnings)
    return (
        f"<div><p><strong>{html.escape(headline(verdict))}</strong></p>"
        f"<table><thead>{row('th', header)}</thead>"
        f"<tbody>{''.join(row('td', cells) for cells in body)}</tbody></table>"
        f"<p>{html.escape(verdict.reason)}</p>{f'<ul>{warnings}</ul>' if warnings else ''}</div>"
    )

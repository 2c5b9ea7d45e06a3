"""`streamcatoni estimate`: the mean of one column."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamcatoni.cli import options as shared
from streamcatoni.files.dialect import Dialect

if TYPE_CHECKING:
    from streamcatoni.estimators.mean import CatoniMean


@click.command("estimate")
@shared.file_argument
@click.option("--column", metavar="COL", help="The column of values, unless there is only one.")
@shared.unit_option
@shared.assumption_options
@shared.file_options
@shared.plot_option
@shared.json_option
def command(
    file: str,
    column: str | None,
    unit: str | None,
    dialect: Dialect,
    plot: Path | None,
    as_json: bool,
    **assumptions: Any,
) -> None:
    """Estimate the mean of one column of FILE, with an interval and the plain mean beside it.

    FILE is CSV, TSV, JSON Lines, Parquet or a workbook, compressed or not; - is standard input.
    Pass one of --std, --moment and --bounds.

    \b
    streamcatoni estimate orders.csv --column amount --std 20 --contamination 0.01
    """
    if all(assumptions[name] is None for name in ("std", "moment", "bounds")):
        raise ValueError(
            "an interval needs a bound on the tails. Pass one of: --std X, an upper bound on the "
            "clean standard deviation, from past data; --moment P V if the variance may be "
            "infinite; --bounds LOW HIGH for conversions or capped values; or --std auto to "
            "estimate it, without a guarantee"
        )
    from streamcatoni.files.analysis import summarise

    stat, skipped = summarise(file, column, unit, dialect, **assumptions)
    report = _report(stat, skipped)
    unbounded = {end: None for end in ("lower", "upper") if math.isinf(report[end])}
    shared.emit(report | unbounded, _text(report, stat.delta), as_json)
    if plot is not None:
        from streamcatoni.reports.plots import save_estimate

        save_estimate(plot, stat, column or "")


def _report(stat: CatoniMean, skipped: int) -> dict[str, Any]:
    """The keys are those of an arm in a verdict, where it has them."""
    from streamcatoni.files.request import skipped_note

    lower, upper = stat.interval()
    forged = stat.contamination_interval()
    return {
        "n": stat.n,
        "estimate": stat.get(),
        "lower": lower,
        "upper": upper,
        "raw_mean": stat.raw_mean,
        "contamination_lower": forged[0],
        "contamination_upper": forged[1],
        "certified": stat.certified,
        "contradicted": stat.contradicted,
        "scale_estimated": stat.std == "auto",
        "skipped": skipped,
        "warnings": [*stat.warnings, *([skipped_note(skipped)] if skipped else [])],
    }


def _text(report: dict[str, Any], delta: float) -> str:
    from streamcatoni.experiment.figures import figure, percent

    width = report["upper"] - report["lower"]
    estimate, lower, upper, plain = (
        figure(report[key], width) for key in ("estimate", "lower", "upper", "raw_mean")
    )
    standing = "certified" if report["certified"] else "not certified"
    lines = [
        f"estimate    {estimate}",
        f"interval    [{lower}, {upper}]  ({100 * (1 - delta):.10g}%, {standing})",
        f"plain mean  {plain}",
        f"n           {report['n']:,}",
    ]
    if report["contamination_lower"]:
        lines.append(f"forged      at least {percent(report['contamination_lower'])}")
    return "\n".join(lines + [f"Warning: {warning}" for warning in report["warnings"]])

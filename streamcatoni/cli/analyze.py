"""`streamcatoni analyze`: the verdict on a finished export."""

from pathlib import Path
from typing import Any

import click

from streamcatoni.cli import options as shared
from streamcatoni.files.dialect import Dialect


@click.command("analyze")
@shared.file_argument
@shared.column_options
@shared.comparison_options
@shared.file_options
@shared.plot_option
@shared.json_option
def command(
    file: str,
    arm: str,
    reward: str,
    unit: str | None,
    dialect: Dialect,
    plot: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Compare the arms in FILE, with one test on all rows, whatever their order.

    FILE is CSV, TSV, JSON Lines or Parquet, compressed or not; - is standard input. Pass one of
    --std, --moment and --bounds.

    \b
    streamcatoni analyze orders.csv --arm variant --reward amount --std 20 --contamination 0.01
    """
    shared.require_tail_bound(options)
    from streamcatoni.files.analysis import compare
    from streamcatoni.files.summary import Request

    verdict, skipped = compare(file, Request(reward, arm, unit), dialect, **options)
    shared.emit(verdict.to_dict() | {"skipped": skipped}, str(verdict), as_json)
    if plot is not None:
        from streamcatoni.reports.plots import save_plot

        save_plot(plot, verdict)

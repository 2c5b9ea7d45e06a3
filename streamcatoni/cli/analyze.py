"""`streamcatoni analyze`: the verdict on a finished export."""

from pathlib import Path
from typing import Any

import click

from streamcatoni.cli import comparison
from streamcatoni.cli import options as shared


@click.command("analyze")
@shared.file_argument
@comparison.table_options
@shared.keyword("--by", metavar="COL", help="Give a verdict for each value of this column too.")
@comparison.test_options
@shared.file_options
@shared.plot_option
@shared.report_option
@shared.json_option
def command(file: str, plot: Path | None, report: Path | None, as_json: bool, **flags: Any) -> None:
    """Compare the arms in FILE, with one test on all rows.

    FILE is CSV, TSV, JSON Lines, Parquet or a workbook, compressed or not; - is standard input.
    Without --std, --moment or --bounds the verdict is about capped means.

    \b
    streamcatoni analyze orders.csv --arm variant --reward amount --time date --contamination 0.01
    """
    from streamcatoni.files.analysis import compare

    verdict, skipped = compare(file, *comparison.gathered(flags, limited=False))
    shared.emit(verdict.to_dict() | {"skipped": skipped}, str(verdict), as_json)
    if plot is not None:
        from streamcatoni.reports.plots import save_plot

        save_plot(plot, verdict)
    if report is not None:
        from streamcatoni.reports.document import save_report

        save_report(report, {"Standard input" if file == "-" else Path(file).name: verdict})

"""`streamcatoni plan`: which gaps can be told apart, and with how many samples."""

import dataclasses
from typing import Any

import click

from streamcatoni.cli import options as shared
from streamcatoni.files.dialect import Dialect


def _gap(text: str) -> float | str:
    return text if text.rstrip().endswith("%") else float(text)


@click.command("plan")
@click.option(
    "--gap",
    type=_gap,
    metavar="X|X%",
    help="The best arm's lead over the others.  [a few round ones]",
)
@shared.keyword("--power", type=float, help="The share of runs that are to end in time.  [0.5]")
@click.option("--per-day", type=float, help="Rewards a day over all arms, to answer in days.")
@click.option("--pilot", type=shared.FILE, help="A file of past values, to plan from.")
@click.option("--column", metavar="COL", help="The pilot's column, unless there is only one.")
@click.option("--covariate", metavar="COL", help="The pilot's column that predicts the reward.")
@shared.unit_option
@click.option("--baseline", type=float, help="Without a pilot: today's mean or conversion rate.")
@click.option("--std", type=float, help="A bound on the clean values' standard deviation.")
@shared.keyword("--contamination", type=float, help=f"{shared.CONTAMINATION_HELP}  [required]")
@shared.other_assumptions
@shared.keyword("--arms", type=int, help="How many arms there are.  [2]")
@shared.keyword("--margin", type=float, help="Accept an arm within this of the best.")
@click.option("--minimize", is_flag=True, help="The lowest mean wins, as for latency.")
@click.option("--min-samples", type=int, help="Rewards in each arm before any decision.")
@shared.file_options
@shared.json_option
def command(
    pilot: str | None,
    column: str | None,
    covariate: str | None,
    unit: str | None,
    dialect: Dialect,
    as_json: bool,
    **options: Any,
) -> None:
    """Tell the smallest gap that an experiment can detect, and the samples that a gap needs.

    Pass --pilot, --bounds with --baseline, --std or --moment. A pilot gives the shape of the
    rewards, and needs no bound.

    \b
    streamcatoni plan --pilot orders.csv --column amount --contamination 0.001
    streamcatoni plan --bounds 0 1 --baseline 0.04 --contamination 0.001 \\
        --gap 10% --power 0.8 --per-day 20000
    streamcatoni plan --std 3 --contamination 0.01 --gap 0.5
    """
    missing = [] if "contamination" in options else ["--contamination X, which may be 0"]
    if pilot is None and (column or covariate or unit or dialect != Dialect()):
        missing.append("a --pilot, for --column, --covariate, --unit and the file's options")
    elif pilot is None and all(options[name] is None for name in ("std", "moment", "bounds")):
        missing.append(
            "one of --pilot FILE, --bounds LOW HIGH with --baseline X, --std X and --moment P V"
        )
    if covariate and not column:
        missing.append("--column, to tell the reward from the --covariate")
    if missing:
        raise ValueError(f"a plan needs {'; and '.join(missing)}")
    from streamcatoni.experiment.planning import plan
    from streamcatoni.files.request import skipped_note

    skipped = 0
    if pilot is not None:
        from streamcatoni.files.analysis import read_columns, summarise

        if covariate:
            columns, skipped = read_columns(pilot, [column, covariate], unit, dialect)
            options["pilot"], options["covariate"] = columns
        else:
            stat, skipped = summarise(pilot, column, unit, dialect, bounds=options["bounds"])
            options["pilot"] = stat.buffer
    found = plan(**options)
    if skipped:
        found = dataclasses.replace(found, warnings=(*found.warnings, skipped_note(skipped)))
    shared.emit(found.to_dict(), str(found), as_json)

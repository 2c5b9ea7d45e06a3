"""`streamcatoni plan`: which gaps can be told apart, and with how many samples."""

import dataclasses
from typing import Any

import click

from streamcatoni.cli import options as shared
from streamcatoni.files.dialect import Dialect


@click.command("plan")
@click.option("--gap", type=float, help="The best arm's lead over the others.  [a few round ones]")
@click.option("--std", type=float, help="A bound on the clean values' standard deviation.")
@click.option("--contamination", type=float, required=True, help=shared.CONTAMINATION_HELP)
@shared.other_assumptions
@click.option("--baseline", type=float, help="With --bounds: today's mean or conversion rate.")
@click.option("--pilot", type=shared.FILE, help="A file of past values, to plan from.")
@click.option("--column", metavar="COL", help="The pilot's column, unless there is only one.")
@shared.unit_option
@click.option("--arms", type=int, default=2, show_default=True, help="How many arms there are.")
@click.option("--margin", type=float, default=0.0, help="Accept an arm within this of the best.")
@click.option("--minimize", is_flag=True, help="The lowest mean wins, as for latency.")
@shared.file_options
@shared.json_option
def command(
    pilot: str | None,
    column: str | None,
    unit: str | None,
    dialect: Dialect,
    as_json: bool,
    **options: Any,
) -> None:
    """Tell the smallest gap that an experiment can detect, and the samples that a gap needs.

    Pass --std, --moment, --bounds with --baseline, or --pilot. A pilot gives the shape of the
    rewards, and suggests a --std or --moment unless you pass a bound.

    \b
    streamcatoni plan --std 3 --contamination 0.01 --gap 0.5
    streamcatoni plan --bounds 0 1 --baseline 0.04 --contamination 0.001
    streamcatoni plan --pilot orders.csv --column amount --contamination 0.01
    """
    if pilot is None and (column or unit or dialect != Dialect()):
        raise ValueError("--column, --unit and the file's options need a --pilot")
    if pilot is None and all(options[name] is None for name in ("std", "moment", "bounds")):
        raise ValueError(
            "a plan needs one of: --std X; --moment P V; --bounds LOW HIGH with --baseline X; "
            "--pilot FILE"
        )
    from streamcatoni.experiment.planning import plan
    from streamcatoni.files.request import skipped_note

    buffer, skipped = None, 0
    if pilot is not None:
        from streamcatoni.files.analysis import summarise

        stat, skipped = summarise(pilot, column, unit, dialect, bounds=options["bounds"])
        buffer = stat.buffer
    found = plan(pilot=buffer, **options)
    if skipped:
        found = dataclasses.replace(found, warnings=(*found.warnings, skipped_note(skipped)))
    shared.emit(found.to_dict(), str(found), as_json)

"""Options that several commands share. Their values arrive as the Python API's keywords."""

import dataclasses
import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from streamcatoni.files.dialect import DATE_ORDERS, FORMATS, Dialect

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def emit(document: dict[str, Any], text: str, as_json: bool) -> None:
    """Print a command's result: one JSON document, or text for people."""
    output = json.dumps(document, indent=2, allow_nan=False) if as_json else text
    # A pipe on Windows is not UTF-8, and one letter that it lacks must not cost the result.
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(output.encode(encoding, "backslashreplace").decode(encoding))


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _pass_if_given(ctx: click.Context, param: click.Parameter, value: Any) -> None:
    if value is not None:
        ctx.params[str(param.name)] = value


# An option that the command receives only if it was given, so that the library's default applies.
keyword = functools.partial(click.option, expose_value=False, callback=_pass_if_given)


def std_value(text: str) -> float | str:
    try:
        return "auto" if text.strip().lower() == "auto" else float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a number nor 'auto'") from None


def _plot_path(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """Refuse a plot that cannot be written before the work starts, not after it."""
    if path is not None:
        from streamcatoni.reports.plots import check_destination

        check_destination(path)
    return path


def _report_path(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path is not None and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {str(path.parent)!r}")
    return path


def _as_dialect(command: Command) -> Command:
    @functools.wraps(command)
    def gathered(*args: Any, **options: Any) -> Any:
        stated = {field.name: options.pop(field.name) for field in dataclasses.fields(Dialect)}
        return command(*args, dialect=Dialect(**stated), **options)

    return gathered


STD_HELP = "A bound on the clean values' standard deviation; 'auto' estimates it, uncertified."
CONTAMINATION_HELP = "The share of values that may be arbitrary: 0.01 is 1%."

other_assumptions = together(
    click.option(
        "--moment",
        type=(float, float),
        metavar="P V",
        help="For infinite variance: E|X - mean|^P is at most V, with 1 < P <= 2.",
    ),
    click.option(
        "--bounds",
        type=(float, float),
        metavar="LOW HIGH",
        help="Clip values to this range, as for conversions or capped revenue.",
    ),
    keyword(
        "--adversary",
        type=click.Choice(["huber", "strong"]),
        help="Whether values are corrupted at random, or by someone who saw them.  [huber]",
    ),
    keyword("--delta", type=float, help="The probability of ever being wrong.  [0.05]"),
)

assumption_options = together(
    click.option("--std", metavar="X|auto", type=std_value, help=STD_HELP),
    keyword("--contamination", type=float, help=f"{CONTAMINATION_HELP}  [0]"),
    other_assumptions,
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")

report_option = click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_report_path,
    help="Save a report here, as one HTML file.",
)
plot_option = click.option(
    "--plot",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_plot_path,
    help="Save a plot here, as .png, .svg or .pdf. Needs the extra plot.",
)

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)

file_argument = click.argument("file", type=FILE)

unit_option = click.option(
    "--unit",
    metavar="COL",
    help="Make one sample of the rows of each unit in this column, such as a user.",
)

file_options = together(
    click.option("--format", type=click.Choice(FORMATS), help="The file's format.  [detected]"),
    click.option("--delimiter", metavar="CHAR", help="What separates the cells.  [detected]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.  [detected]"),
    click.option(
        "--skip",
        type=click.IntRange(min=0),
        metavar="N",
        help="Lines above the header.  [detected]",
    ),
    click.option("--encoding", metavar="NAME", help="The encoding, if the text is not UTF-8."),
    click.option("--dates", type=click.Choice(DATE_ORDERS), help="How 01/02/03 reads.  [detected]"),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook.  [detected]"),
    _as_dialect,
)

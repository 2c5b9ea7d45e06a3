"""The options of `analyze` and `replay`: flags, on top of an experiment's TOML table."""

from __future__ import annotations

import csv
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from streamcatoni.cli import options as shared
from streamcatoni.cli.options import keyword

if TYPE_CHECKING:
    from streamcatoni.experiment.settings import Options
    from streamcatoni.files.samples import TableOptions

_TAILS = ("std", "moment", "bounds")
_METRIC_NUMBERS = ("contamination", "above", "tolerance", "empty")
_METRIC_WORDS = ("covariate", "per", "aggregate")
_NEEDED = {
    "arm": "--arm COL, the column that names each row's arm",
    "reward": "--reward COL, the column of rewards",
    "contamination": "--contamination X, the share of rewards that may be forged (0.01 is 1%)",
}


def _items(text: str) -> list[str]:
    """Commas part them, as in CSV: one that holds a comma goes in double quotes."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), [])]


def _weights(text: str) -> dict[str, float] | str:
    if text == "any":
        return text
    pairs = [item.rpartition("=") for item in _items(text)]
    weights = {arm: click.FLOAT(share) for arm, _, share in pairs if arm}
    if len(weights) < len(pairs):
        raise click.BadParameter("give ARM=X once for each arm, as in old=9,new=1; or 'any'")
    return weights


def _metric(text: str) -> tuple[str, dict[str, Any]]:
    name, *items = _items(text) or [""]
    keywords: dict[str, Any] = {}
    for item in items:
        key, _, value = item.partition("=")
        if item == "minimize":
            keywords[key] = True
        elif key == "bounds" and value.count(":") == 1:
            keywords[key] = tuple(map(click.FLOAT, value.split(":")))
        elif key in (*_METRIC_NUMBERS, *_METRIC_WORDS) and value:
            keywords[key] = click.FLOAT(value) if key in _METRIC_NUMBERS else value
        else:
            known = "=, ".join([*_METRIC_NUMBERS, *_METRIC_WORDS])
            raise click.BadParameter(f"{item!r} is none of minimize, bounds=LOW:HIGH, {known}=")
    return name, keywords


def _std_by_arm(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> float | str | dict[str, float | str] | None:
    if not texts:
        return None
    if len(texts) == 1 and "=" not in texts[0]:
        return shared.std_value(texts[0])
    pairs = [text.rpartition("=") for text in texts]
    by_arm = {arm: shared.std_value(value) for arm, _, value in pairs if arm}
    if len(by_arm) < len(texts):
        raise click.BadParameter("give one value for all arms, or ARM=X once for each arm")
    return by_arm


def _flag(name: str, text: str) -> shared.Decorator:
    return keyword(name, is_flag=True, default=None, help=text)


table_options = shared.together(
    keyword("--arm", metavar="COL", help="The column that names the arm.  [required]"),
    keyword("--reward", metavar="COL", help="The column of rewards.  [required]"),
    keyword("--time", metavar="COL", help="When each row was assigned; guards against ramps."),
    _flag("--in-order", "The rows stand in order of time, oldest first. Never for a sorted file."),
    _flag("--unordered", "The order of the rows means nothing."),
    shared.unit_option,
    _flag("--independent", "The rows are independent although a column repeats."),
    keyword(
        "--aggregate",
        metavar="HOW",
        help="How a unit's rewards become one: sum, mean, count, any, min, max, first, last or "
        "change.  [sum]",
    ),
    keyword("--empty", type=float, help="The value of a row or unit that has no reward."),
    keyword("--arms", type=_items, metavar="A,B", help="Compare these, and leave others out."),
)

test_options = shared.together(
    keyword("--contamination", type=float, help=f"{shared.CONTAMINATION_HELP}  [required]"),
    click.option(
        "--std",
        metavar="X|auto|ARM=X",
        multiple=True,
        callback=_std_by_arm,
        help=f"{shared.STD_HELP} Repeat ARM=X for a bound per arm.",
    ),
    shared.other_assumptions,
    _flag("--minimize", "The lowest mean wins, as for latency."),
    keyword("--margin", type=float, help="Accept an arm that is within this of the best."),
    keyword("--control", metavar="ARM", help="Show each arm's difference from this one."),
    keyword("--weights", type=_weights, metavar="A=9,B=1|any", help="The intended split."),
    keyword("--covariate", metavar="COL", help="A value from before the assignment."),
    keyword("--per", metavar="COL", help="The denominator, if the reward is a ratio."),
    keyword(
        "--tolerance", type=float, help="Only ask whether arms are within this of the control."
    ),
    click.option(
        "--metric",
        "metrics",
        type=_metric,
        multiple=True,
        metavar="COL[,KEY=X...]",
        help="A further metric, or with a tolerance a guardrail: "
        "refund,minimize,bounds=0:1,tolerance=0.01. The other keys are above, contamination, "
        "covariate, per, aggregate and empty. Repeat it for each.",
    ),
    keyword(
        "--min-samples",
        type=int,
        help="Rewards in each arm before replay decides.  [800 with an automatic cap, else 0]",
    ),
    keyword(
        "--max-samples",
        type=int,
        help="replay gives up after this many rewards; analyze refuses more rows.",
    ),
    keyword(
        "--rule",
        type=click.Choice(["sequential", "paper"]),
        help="The elimination rule; 'paper' is the published one, uncertified.  [sequential]",
    ),
    keyword(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Take the settings of an experiment in this TOML file. Flags overrule them.",
    ),
    keyword("--experiment", metavar="NAME", help="Which one, if the file has several."),
)


def gathered(flags: dict[str, Any], limited: bool) -> tuple[TableOptions, Options]:
    """The keywords about the data and those about the test. Only a `limited` command can give up,
    so only such a one takes `max_samples` from the TOML file."""
    from streamcatoni.experiment.settings import REWARD
    from streamcatoni.files.samples import TableOptions

    flags = {name: value for name, value in flags.items() if value is not None}
    stored = _configured(flags.pop("config", None), flags.pop("experiment", None), "unit" in flags)
    if any(name in flags for name in _TAILS):
        stored = {name: value for name, value in stored.items() if name not in _TAILS}
    if not limited:
        stored.pop("max_samples", None)
    metrics = stored.pop("metrics", {})
    for name, keywords in flags.pop("metrics"):
        metrics[name] = metrics.get(name, {}) | keywords
    given = stored | flags
    if missing := [text for name, text in _NEEDED.items() if name not in given]:
        raise ValueError(f"these options are missing: {'; '.join(missing)}")
    for key in ("aggregate", "empty"):
        tables = {REWARD: given, **metrics}
        given[key] = {name: table.pop(key) for name, table in tables.items() if key in table}
    names = [field.name for field in dataclasses.fields(TableOptions)]
    table = TableOptions(**{name: given.pop(name) for name in names if name in given})
    return table, cast("Options", given | {"metrics": metrics})


def _configured(path: Path | None, name: str | None, by_unit: bool) -> dict[str, Any]:
    """The keys of an experiment's table that mean something for a file."""
    if path is None:
        if name is not None:
            raise ValueError("--experiment needs --config")
        return {}
    from streamcatoni.checks import listing, one_of
    from streamcatoni.experiment.settings import REWARD
    from streamcatoni.runner.config import load_experiments

    experiments = {experiment.name: experiment for experiment in load_experiments(path)}
    if name is None and len(experiments) > 1:
        raise ValueError(f"{path} holds {listing(experiments)}; name one with --experiment")
    chosen = experiments[one_of("--experiment", name or next(iter(experiments)), experiments)]
    keys: dict[str, Any] = {**chosen.options, "arms": chosen.arms}
    keys["independent"] = chosen.independent
    keys["metrics"] = keys["metrics"] or {}
    tables = {REWARD: keys, **keys["metrics"]}
    for column, (aggregate, empty) in chosen.aggregates.items():
        # Without a unit, each row is taken to be a unit's finished sample.
        if by_unit:
            tables[column]["aggregate"] = aggregate
        if chosen.window is not None and empty is None and aggregate in ("sum", "count", "any"):
            empty = 0.0
        if empty is not None:
            tables[column]["empty"] = empty
    return keys

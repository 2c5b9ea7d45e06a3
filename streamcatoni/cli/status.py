"""`streamcatoni status`: where the experiments of a configuration stand, from their state file."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamcatoni.cli import options as shared

if TYPE_CHECKING:
    from streamcatoni.experiment.verdict import Verdict
    from streamcatoni.runner.wire.snapshot import Point, Snapshot


@click.command("status")
@click.argument("config", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--experiment", "only", metavar="NAME", help="Show this experiment alone.")
@shared.plot_option
@shared.json_option
def command(config: Path, only: str | None, plot: Path | None, as_json: bool) -> None:
    """Show where the experiments of the TOML file CONFIG stand.

    It reads the state file and changes nothing, so it works with or without a runner, and needs no
    broker.
    """
    from streamcatoni.checks import listing, one_of
    from streamcatoni.runner.config import load_config
    from streamcatoni.runner.storage.saved import read_state

    loaded = load_config(config)
    names = [experiment.name for experiment in loaded.experiments]
    if only is not None:
        names = [one_of("--experiment", only, names)]
    if plot is not None and len(names) > 1:
        raise ValueError(f"--plot shows one experiment; pass --experiment, one of {listing(names)}")
    state = read_state(loaded.state)
    snapshots = {name: state.snapshots.get(name) for name in names}
    documents = {name: snapshot and snapshot.to_dict() for name, snapshot in snapshots.items()}
    parts = [f"{'A' if state.live else 'No'} runner is using {loaded.state}."]
    parts += [f"[{name}]\n{_describe(snapshot)}" for name, snapshot in snapshots.items()]
    shared.emit({"live": state.live, "experiments": documents}, "\n\n".join(parts), as_json)
    if plot is not None:
        from streamcatoni.reports.plots import save_plot

        [(name, snapshot)] = snapshots.items()
        if snapshot is None:
            raise ValueError(f"there is nothing to plot: {name!r} has not started")
        save_plot(plot, _verdicts(snapshot.verdict, state.histories[name]))


def _describe(snapshot: Snapshot | None) -> str:
    from streamcatoni.reports.counts import labelled_counts

    if snapshot is None:
        return "Not started: the runner takes it up when it next starts."
    counts = ", ".join(f"{count:,} {label}" for label, count in labelled_counts(snapshot).items())
    lines = [str(snapshot.verdict), f"Items: {counts}."]
    if reasons := snapshot.counts.reasons:
        lines.append(f"Rejected for: {', '.join(f'{why} {n:,}' for why, n in reasons.items())}.")
    changed = datetime.fromtimestamp(snapshot.updated).astimezone()
    return "\n".join([*lines, f"Last change: {changed:%Y-%m-%d %H:%M:%S %Z}."])


def _verdicts(last: Verdict, history: Sequence[Point]) -> list[Verdict]:
    """The history in the form that the plots take. They read only its counts and intervals."""
    from streamcatoni.experiment.verdict import ArmSummary

    earlier = [
        dataclasses.replace(
            last,
            samples=point.samples,
            arms={name: ArmSummary(**arm._asdict()) for name, arm in point.arms.items()},
        )
        for point in history[:-1]
    ]
    return [*earlier, last]

"""`streamcatoni status`: where the experiments of a configuration stand, from their state file."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamcatoni.cli import options as shared

if TYPE_CHECKING:
    from streamcatoni.runner.wire.snapshot import Point, Snapshot


@click.command("status")
@click.argument("config", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--experiment", "only", metavar="NAME", help="Show this experiment alone.")
@shared.plot_option
@shared.report_option
@shared.json_option
def command(
    config: Path, only: str | None, plot: Path | None, report: Path | None, as_json: bool
) -> None:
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
    usage = f"{'A' if state.live else 'No'} runner is using {loaded.state}."
    parts = [
        f"[{name}]\n{_describe(s, state.histories.get(name, ()))}" for name, s in snapshots.items()
    ]
    shared.emit(
        {"live": state.live, "experiments": documents}, "\n\n".join([usage, *parts]), as_json
    )
    if report is not None:
        from streamcatoni.reports.document import save_report

        started = {name: snapshot for name, snapshot in snapshots.items() if snapshot}
        notes = [] if state.live else ["No runner was running, so no rewards were being counted."]
        notes += [f"{name!r} has not started." for name in names if name not in started]
        save_report(report, started, state.histories, notes=notes)
    if plot is not None:
        from streamcatoni.reports.plots import save_readout

        [(name, snapshot)] = snapshots.items()
        if snapshot is None:
            raise ValueError(f"there is nothing to plot: {name!r} has not started")
        save_readout(plot, snapshot.verdict, state.histories[name])


def _describe(snapshot: Snapshot | None, history: Sequence[Point]) -> str:
    from streamcatoni.reports.counts import count_sentences, labelled_counts
    from streamcatoni.reports.outlook import outlook

    if snapshot is None:
        return "Not started: the runner takes it up when it next starts or reloads."
    # The outlook gives what remains, with the time that it takes.
    lines = [str(replace(snapshot.verdict, remaining=None)), ""]
    lines += [f"Problem: {snapshot.problem}."] if snapshot.problem else []
    lines += [f"{gauge.label}: {gauge.text}." for gauge in outlook(snapshot, history, time.time())]
    counts = ", ".join(f"{count:,} {label}" for label, count in labelled_counts(snapshot).items())
    lines += [f"Items: {counts}.", *count_sentences(snapshot)]
    changed = datetime.fromtimestamp(snapshot.updated).astimezone()
    return "\n".join([*lines, f"Last change: {changed:%Y-%m-%d %H:%M:%S %Z}."])

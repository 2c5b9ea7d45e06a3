"""Applying a configuration to a stored experiment: what may change, and what follows from it."""

import sqlite3
from typing import Any

from msgspec.structs import replace

from streamcatoni.experiment.experiment import Experiment
from streamcatoni.runner.config import ExperimentConfig
from streamcatoni.runner.live import interruptions
from streamcatoni.runner.storage.records import Aggregate, IntakeState, Operation, Times
from streamcatoni.runner.storage.saved import create
from streamcatoni.runner.wire.assignment import takes_part


def core_options(config: ExperimentConfig) -> Any:
    """Counts of rewards may truly differ between arms, so the weights judge exposures instead."""
    return config.options | {"weights": "any"}


def start(db: sqlite3.Connection, config: ExperimentConfig, now: float) -> None:
    """Store a new experiment."""
    operation = operation_of(config)
    times = Times(now, now, halted=None if operation.share else now)
    state = IntakeState(config.window, aggregates_of(config), times, operation)
    create(db, config.name, state, Experiment(config.arms, **core_options(config)))


def aggregates_of(config: ExperimentConfig) -> dict[str, Aggregate]:
    return {name: Aggregate(*given) for name, given in config.aggregates.items()}


def operation_of(config: ExperimentConfig) -> Operation:
    keys = (key for key in Operation.__struct_fields__ if key in config.__struct_fields__)
    readings = [source for source in config.sources if source.kind == "rewards"]
    return Operation(
        **{key: getattr(config, key) for key in keys},
        mapped=bool(readings),
        self_opening=len(readings) == len(config.sources) and any(s.arm for s in readings),
    )


def removed(operation: Operation) -> Operation:
    return replace(operation, status="stopped", removed=True)


def check_meaning(state: IntakeState, experiment: Experiment, config: ExperimentConfig) -> None:
    """Refuse a change after which the samples so far would mean something else."""
    wanted = aggregates_of(config)
    fixed: dict[str, tuple[Any, Any]] = {
        "arms": (sorted(map(str, experiment.arms)), sorted(map(str, config.arms))),
        "window": (state.window, config.window),
        "metrics": (sorted(state.aggregates), sorted(wanted)),
    }
    for name in state.aggregates.keys() & wanted.keys():
        stored, which = state.aggregates[name], f" of {name!r}" * (name in config.metrics)
        fixed[f"aggregate{which}"] = (stored.kind, wanted[name].kind)
        if any(state.balance.empty.get(name, {}).values()):
            fixed[f"empty{which}"] = (stored.empty, wanted[name].empty)
    for key, (before, after) in fixed.items():
        if before != after:
            raise ValueError(
                f"{key} cannot change in a running experiment, from {before!r} to {after!r}; "
                "start a new experiment"
            )


def operate(state: IntakeState, new: Operation, now: float) -> bool:
    """Put `new` in force, and tell whether clients will split their units in another way."""
    old, times = state.operation, state.times
    interruptions.note_change(state, new, now)
    state.operation = new
    if (old.share, old.weights) == (new.share, new.weights):
        return False
    recent = now <= times.changed + old.grace
    state.former_share, times.changed = max(old.share, state.former_share * recent), now
    if not new.share:
        times.halted = times.halted or now
    elif times.halted is not None:
        if times.started is not None:
            times.started += now - max(times.halted, times.started)
        times.halted = None
    return True


def is_counted(state: IntakeState, experiment: str, unit: object, time: float) -> bool:
    """Tell whether a new unit, or a reward without one, takes part at `time`.

    For `grace` after a change, items that were made before it may still be on their way.
    """
    share = state.operation.share
    if time <= state.times.changed + state.operation.grace:
        share = max(share, state.former_share)
    return share > 0 and (unit is None or takes_part(experiment, str(unit), share))

"""What an experiment is waiting for, and until when."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from streamcatoni.checks import listing
from streamcatoni.experiment.findings import Finding
from streamcatoni.runner.storage.records import IntakeState
from streamcatoni.runner.storage.units import StoredUnits

# At a steady rate, so long a silence follows one exposure in 20,000.
_USUAL_GAPS = 10
_LAST_DATE = 2.5e11


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(min(max(time, 0), _LAST_DATE), UTC):%Y-%m-%d %H:%M:%S} UTC"


def earliest_decision(state: IntakeState) -> float | None:
    """Return when `min_duration` is over, if it is running."""
    started, duration = state.times.started, state.operation.min_duration
    return None if started is None or not duration else started + duration


def has_run_out(state: IntakeState) -> bool:
    """Tell whether no more samples are expected: it is stopped, or its fleet is all counted."""
    times, operation = state.times, state.operation
    if state.counts.open_windows or operation.status == "stopped":
        return not state.counts.open_windows
    units = sum(state.counts.exposed.values())
    if state.window is None or times.started is None or not (units and operation.share):
        return False
    # The silence of a pause, or of a backlog that has not been read, shows nothing.
    quiet = times.drained - max(times.exposed, times.changed)
    return quiet >= max(state.window, _USUAL_GAPS * (times.exposed - times.started) / units)


def holds(state: IntakeState, now: float) -> Iterator[Finding]:
    """Yield what the configuration asks an undecided experiment to wait for."""
    operation, end = state.operation, earliest_decision(state)
    if operation.status == "paused":
        yield Finding("paused", "The experiment is paused, and everyone gets the control.")
    elif end is not None and (state.times.halted or now) < end:
        wait = f"min_duration = {operation.min_duration:g} seconds"
        if operation.share:
            yield Finding("min_duration", f"Nothing is decided before {moment(end)}, by {wait}.")
        else:
            yield Finding("min_duration", f"It has not run for {wait}.")


def waiting_for(state: IntakeState, units: StoredUnits, topics: Sequence[str]) -> str | None:
    """Say why an undecided experiment has no verdict, where more rewards would not be the cure."""
    counts, samples = state.counts, sum(state.samples.values())
    sentences = []
    if state.operation.status == "stopped":
        again = (
            "Put it back in the configuration"
            if state.operation.removed
            else "Set status = 'running'"
        )
        sentences.append(f"It was stopped before a decision. {again} to go on.")
    if counts.open_windows > samples and (first := units.first_open()):
        length, grace = state.window or 0.0, state.operation.grace
        soonest = max(first[0] + length, first[1]) + grace
        sentences.append(
            f"{counts.open_windows:,} units wait in open windows, and each becomes a sample when "
            f"its window closes: the first at {moment(soonest)}, and the last by "
            f"{moment(max(soonest, state.times.exposed + length + grace))}."
        )
    if counts.unmatched and not samples:
        sentences.append(
            f"{counts.unmatched:,} rewards wait for their unit's exposure; without one they are "
            "never counted."
        )
    if counts.interrupted and not samples:
        sentences.append(f"All {counts.interrupted:,} windows that have closed were interrupted.")
    if sentences:
        return " ".join(sentences)
    if has_run_out(state):
        return (
            f"The windows of all {sum(counts.exposed.values()):,} units have closed without a "
            "decision. A unit is one sample, so only new units can add to them."
        )
    left_out = {"rejected": counts.rejected, "skipped": counts.skipped, "excluded": counts.excluded}
    if not samples and (fates := [f"{n:,} {fate}" for fate, n in left_out.items() if n]):
        latest = "".join(f" One was rejected because {r}." for r in [*counts.examples.values()][:1])
        return f"No item has become a sample: {', '.join(fates)}.{latest}"
    if topics and not counts.accepted:
        return (
            f"Nothing has arrived on {listing(topics)}; if devices are sending, check the topic "
            "and the runner's right to read it."
        )
    return None

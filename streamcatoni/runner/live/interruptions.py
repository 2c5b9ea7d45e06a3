"""Windows through which the experiment did not run.

In a pause, after a stop or outside a lowered `traffic`, units of every arm are served alike, so
their samples differ less than the arms do. An arm that is better all the same is better as it was
served. But a harmful arm would look safe, so a test with a tolerance or a margin leaves such
windows out. So does any test that was removed, since its rewards were not read. Which windows go
depends on their time and unit alone, never on the arm or the rewards.

A decision cuts into the open windows of the arms that it withdraws. Those are always left out, as a
change of settings may have the arms tested again.
"""

from collections.abc import Iterable, Iterator

from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Settings
from streamcatoni.maths.counts import share_of
from streamcatoni.runner.storage.records import IntakeState, Interruption, Operation, Withdrawal
from streamcatoni.runner.storage.units import Unit
from streamcatoni.runner.wire.assignment import takes_part

_NOTABLE = 0.01
"""The share of a window up to which an interruption is overlooked."""


def note_change(state: IntakeState, new: Operation, now: float) -> None:
    """Begin or end an interruption, before `new` comes into force."""
    old, known = state.operation, state.interruptions
    if state.window is None or (old.share, old.removed) == (new.share, new.removed):
        return
    if known and known[-1].end is None:
        known[-1].end = now
    # A device that names its own arm shows it if it is served another.
    fewer = new.share < (1 if known else old.share) and not new.self_opening
    if fewer or new.removed:
        known.append(Interruption(new.share, new.removed, now))


def note_withdrawn(state: IntakeState, arms: Iterable[str], now: float) -> None:
    """Say which arms decisions keep from being served, from `now` on."""
    new = set(arms)
    for each in state.withdrawals:
        if each.end is None and each.arm not in new:
            each.end = now
        elif each.end is None:
            new.remove(each.arm)
    state.withdrawals += [Withdrawal(arm, now) for arm in sorted(new)]


def usable(state: IntakeState, name: str, settings: Settings, due: list[Unit]) -> list[Unit]:
    """Return the closed windows, given in order of time, that may be samples. Count the rest."""
    length, kept = state.window or 0.0, []
    recent = [i for i in state.interruptions if i.end is None or i.end > due[0].opened]
    withdrawals = [w for w in state.withdrawals if w.end is None or w.end > due[0].opened]
    if not recent and not withdrawals:
        return due
    strict, notable = _proves_likeness(settings), _NOTABLE * length

    def overlap(unit: Unit, span: Interruption | Withdrawal) -> float:
        close = unit.opened + length
        return max(0.0, min(close, span.end or close) - max(unit.opened, span.start))

    for unit in due:
        away = unread = 0.0
        for each in recent:
            seconds = overlap(unit, each)
            if seconds and not (each.share and takes_part(name, unit.unit, each.share)):
                away += seconds
                unread += seconds * each.removed
        withdrawn = sum(overlap(unit, each) for each in withdrawals if each.arm == unit.arm)
        if (away if strict else unread) + withdrawn <= notable:
            kept.append(unit)
            state.losses.diluted += away > notable
    state.counts.interrupted += len(due) - len(kept)
    return kept


def _proves_likeness(settings: Settings) -> bool:
    return bool(settings.margin) or any(m.tolerance for m in settings.measured.values())


def findings(state: IntakeState, settings: Settings) -> Iterator[Finding]:
    """Say what interruptions did. A tolerance or a margin may have been added after them."""
    if (left_out := state.counts.interrupted) and state.interruptions:
        text = (
            f"{left_out:,} units gave no sample, because the experiment was paused, stopped, "
            "removed, decided or given less traffic within their windows."
        )
        yield Finding("settings_changed", text)
    if diluted := state.losses.diluted:
        text = (
            f"{diluted:,} units were served alike for a part of their windows, through a pause, a "
            "stop or less traffic, so the differences understate those of a whole window."
        )
        covered = diluted <= share_of(sum(state.samples.values()), settings.least_contamination)
        voids = _proves_likeness(settings) and not covered
        yield Finding("units_in_both_arms" if voids else "settings_changed", text)

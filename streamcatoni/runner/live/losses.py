"""What rewards that never reached a sample mean for the verdict.

Without a window such a reward is one sample fewer. With one, its unit is still a sample, with the
wrong value: it is corrupt, and the guarantee allows only `contamination` of those in an arm. So is
a unit that saw two arms.
"""

from collections.abc import Collection, Iterable, Iterator

from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Settings
from streamcatoni.maths.counts import share_of
from streamcatoni.runner.live.waiting import moment
from streamcatoni.runner.storage.records import Basis, IntakeState, Losses, LostSession, increase
from streamcatoni.runner.storage.seen import SeenItems
from streamcatoni.runner.storage.units import Unit

# Some junk on a topic is normal.
_NOTABLE_SHARE = 0.05
_NOTABLE_COUNT = 50
_STILL_THERE = 3600.0
"""A producer that was heard within this many seconds before an outage is expected after it."""


def count_corrupt(losses: Losses, unit: Unit, *, crossed: bool) -> None:
    """Count a sample that turns out to have seen a second arm, or else to lack a reward."""
    increase(losses.crossed if crossed else losses.damaged, unit.arm)
    basis = losses.decided.get(unit.arm)
    if basis is not None and unit.position <= basis.position:
        basis.crossed += crossed
        basis.lost += not crossed


def misnamed_example(state: IntakeState) -> str | None:
    """Return why an item was rejected for the name of a metric, if any was."""
    return state.counts.examples.get("metric") or state.counts.examples.get("values")


def has_losses(state: IntakeState) -> bool:
    return bool(state.losses.damaged or state.losses.crossed or _unplaced(state))


def note_decision(state: IntakeState, arms: Iterable[str], now: float) -> None:
    """Remember what the samples of these arms are."""
    state.losses.decided |= {arm: _basis(state, arm, now) for arm in arms}


def _basis(state: IntakeState, arm: str, now: float = 0.0) -> Basis:
    missing = 0 if state.window is None else state.counts.missing
    lost = state.losses.damaged.get(arm, 0) + _unplaced(state) - missing
    crossed = state.losses.crossed.get(arm, 0)
    return Basis(now, state.last_closed, state.samples.get(arm, 0), lost, crossed, missing)


def _unplaced(state: IntakeState) -> int:
    """Count the losses that may have hit any arm."""
    counts = state.counts
    return counts.unrouted + (0 if state.window is None else state.losses.nameless + counts.missing)


def corruption_findings(
    state: IntakeState, undecided: Collection[str], settings: Settings, coming: bool
) -> Iterator[Finding]:
    """Find the arm that is furthest past the contamination: now, or when it was decided on.

    With `coming`, samples are about to be tested, so an arm that has none is judged too.
    """
    losses, unrouted = state.losses, state.counts.unrouted
    if losses.at_decision:
        yield Finding("lost_rewards", f"Rewards were lost: {losses.at_decision}.")
    if not has_losses(state):
        return
    missing = 0 if state.window is None else state.counts.missing
    # Which of its values a unit lacks is not kept, so it may be the strictest guardrail's.
    share = settings.least_contamination
    strictest = (n for n in settings.guardrails if settings.measured[n].contamination == share)
    whose = f" of {next(strictest)!r}" if share < settings.contamination else ""
    cases = [
        (basis.lost + min(basis.missing, missing), arm, basis)
        for arm, basis in (*losses.decided.items(), *((a, _basis(state, a)) for a in undecided))
        if basis.samples or coming or unrouted
    ]
    excess = [lost + basis.crossed - share_of(basis.samples, share) for lost, _, basis in cases]
    if max(excess, default=0) <= 0:
        return
    lost, arm, basis = cases[excess.index(max(excess))]
    covers = (
        f"at {basis.samples:,} samples of arm {arm!r} that is more than "
        f"contamination = {share:g}{whose} covers"
    )
    if unrouted:
        text = f"{unrouted:,} items came on topics that the configuration does not read; {covers}."
        yield Finding("unrouted_messages", text)
    if lost > unrouted:
        text = (
            f"Rewards were lost: up to {lost:,} units lack one, and {covers}. They were rejected, "
            "missing, dated before their exposure, or delivered after their window had closed."
        )
        if misnamed := misnamed_example(state):
            text += f" One was rejected because {misnamed}."
        yield Finding("lost_rewards", text)
    if basis.crossed:
        text = f"{basis.crossed:,} units were in a second arm within their window, and {covers}."
        yield Finding("units_in_both_arms", text)


def lose_session(state: IntakeState, now: float) -> None:
    """Note that the broker has dropped some or all of what it held for the experiment."""
    since, missing = max(state.times.updated, state.times.drained), state.counts.missing
    if earlier := state.losses.session:
        since, missing = earlier.since, min(missing, earlier.missing)
    state.losses.session = LostSession(since, now, missing)


def session_findings(state: IntakeState, seen: SeenItems) -> Iterator[Finding]:
    """Report a lost session, or forget it once numbered producers have shown what they sent."""
    if (session := state.losses.session) is None:
        return
    if state.losses.unnumbered:
        why = "Items without a seq leave no trace of what is gone."
    elif unheard := seen.unheard(session.since - _STILL_THERE, session.noticed):
        why = f"{unheard:,} of the numbered producers have not been heard from since."
    elif not session.resumed:
        why = "No numbered producer has shown that it was there throughout."
    elif (lacking := state.counts.missing - session.missing) > 0:
        why = f"The numbered producers have yet to send {lacking:,} items again."
    else:
        state.losses.session = None
        return
    text = (
        "The broker lost messages that it was to keep for the runner, which noticed at "
        f"{moment(session.noticed)}: its session was gone or its queue was full. {why}"
    )
    yield Finding("lost_session", text)


def item_findings(state: IntakeState) -> Iterator[Finding]:
    """Say what is wrong with the items as they come, whatever they did to the samples."""
    counts = state.counts
    lost = counts.rejected + counts.missing
    total = lost + counts.accepted
    if counts.missing or (lost >= _NOTABLE_COUNT and lost > _NOTABLE_SHARE * total):
        text = (
            f"Of {total:,} items, {counts.rejected:,} were rejected and {counts.missing:,} are "
            "missing. The verdict describes only the rest; check the senders."
        )
        yield Finding("rejected_items", text)
    if counts.skipped and not counts.accepted:
        text = (
            f"All {counts.skipped:,} messages were skipped: they lack the field that a source "
            "reads, or its `where` leaves them out. Check its paths against a real message."
        )
        yield Finding("skipped_messages", text)
    if counts.repeats and not state.operation.independent:
        text = (
            f"{counts.repeats:,} rewards came from a unit that had sent one before, and without a "
            "window each counts as a sample. Start an experiment with a window, or set "
            "independent = true if a unit's rewards have nothing in common."
        )
        yield Finding("repeated_units", text)
    if step := state.times.stepped:
        text = (
            f"The runner's clock stepped {'forward' if step > 0 else 'back'} by {abs(step):,.0f} "
            "seconds. The windows that were open kept their length."
        )
        yield Finding("clock_step", text)

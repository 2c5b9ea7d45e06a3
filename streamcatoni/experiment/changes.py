"""What new settings do to a running experiment."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streamcatoni.experiment.outcome import Outcome
from streamcatoni.experiment.settings import Settings
from streamcatoni.experiment.shares import share_findings
from streamcatoni.experiment.stored import State

# The stored rewards mean something else under other values of these.
_FIXED = ("minimize", "bounds", "adversary", "rule", "covariate", "regressor", "per")
# These say when to decide and what to show, and leave every decision as it is.
_HARMLESS = {"weights", "min_samples", "max_samples", "control"}


def applied(state: State, keywords: Mapping[str, Any]) -> State | None:
    """The state under the new keywords, or None if they change nothing. Bad ones change nothing."""
    observations, outcome, method = state
    old = observations.settings
    if keywords.get("std") is not None or keywords.get("moment") is not None:
        keywords = {"std": None, "moment": None, "bounds": None, **keywords}
    new = Settings(old.arms, **{**old.options, **keywords})
    before, after = _fixed(old), _fixed(new)
    for name in before:
        if before[name] != after[name]:
            raise ValueError(
                f"{name} cannot change in a running experiment, from {before[name]!r} to "
                f"{after[name]!r}; start a new experiment"
            )
    changed = [name for name, value in new.options.items() if value != getattr(old, name)]
    if not changed:
        return None
    observations.reconfigure(new)
    counts = dict(zip(new.arms, observations.counts, strict=True))
    if "weights" in changed:
        observations.end_block()
        outcome.counted_from = _counted_from(outcome, counts, old, new)
    harmless = _HARMLESS - {"control"} if new.guardrails else _HARMLESS
    if reopening := [name for name in changed if name not in harmless]:
        since = (*outcome.changed, *reopening) if any(counts.values()) else ()
        # An arm that comes back has missed traffic, through no fault of the split.
        start = counts if outcome.eliminated or outcome.final else outcome.counted_from
        outcome, method = Outcome(outcome.phase, reported=outcome.reported), {}
        outcome.changed, outcome.counted_from = tuple(dict.fromkeys(since)), start
    elif outcome.final and outcome.final.ending == "max_samples" and "max_samples" in changed:
        outcome.final = None
    return State(observations, outcome, method)


def _fixed(settings: Settings) -> dict[str, Any]:
    metrics = {
        name: replace(metric, contamination=None, tolerance=None)
        for name, metric in (settings.metrics or {}).items()
    }
    return {name: getattr(settings, name) for name in _FIXED} | {"metrics": metrics}


def _counted_from(
    outcome: Outcome, counts: dict[Any, int], old: Settings, new: Settings
) -> dict[Any, int]:
    """New weights count from now, unless the rewards so far fit neither them nor the old ones."""
    active = [arm for arm in counts if arm not in outcome.eliminated]
    so_far = {arm: counts[arm] - outcome.counted_from.get(arm, 0) for arm in active}
    unfit = (any(f.voids for f in share_findings(so_far, s.weights)) for s in (old, new))
    return outcome.counted_from if all(unfit) else counts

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
        # New weights count from now, unless the rewards so far fit neither them nor the old ones.
        if not (_unfit(outcome, counts, old) and _unfit(outcome, counts, new)):
            outcome.counted_from = counts
    harmless = _HARMLESS - {"control"} if new.guardrails else _HARMLESS
    mismatch = outcome.final and any(f.code == "share_mismatch" for f in outcome.final.findings)
    if reopening := [n for n in changed if n not in harmless or (mismatch and n == "weights")]:
        since = (*outcome.changed, *reopening) if any(counts.values()) else ()
        start = outcome.counted_from
        # An arm that comes back has missed traffic, through no fault of the split.
        if (outcome.eliminated or outcome.final) and not _unfit(outcome, counts, new):
            start = counts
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


def _unfit(outcome: Outcome, counts: dict[Any, int], settings: Settings) -> bool:
    """Whether the arms that were served throughout refute the weights."""
    final = outcome.final
    if final and not any(finding.code == "share_mismatch" for finding in final.findings):
        return False
    active = [arm for arm in counts if arm not in outcome.eliminated]
    so_far = {arm: counts[arm] - outcome.counted_from.get(arm, 0) for arm in active}
    return any(finding.voids for finding in share_findings(so_far, settings.weights))

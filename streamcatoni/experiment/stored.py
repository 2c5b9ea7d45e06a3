"""An experiment's stored format, and its migrations. Any change to it needs a new version."""

import dataclasses
from array import array
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from streamcatoni.estimators.buffer import Buffer, StoredBuffer
from streamcatoni.estimators.storage import Format, floats_from_bytes, floats_to_bytes
from streamcatoni.estimators.timeline import Timeline
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.methods.choice import rewards_for
from streamcatoni.experiment.methods.in_step import QueuedRewards
from streamcatoni.experiment.methods.protocol import Ending
from streamcatoni.experiment.outcome import Final, Outcome
from streamcatoni.experiment.paper import PaperRule
from streamcatoni.experiment.rewards import ArmRewards
from streamcatoni.experiment.settings import Arm, FixedRule, Settings

_OWN_RULE = "own"
_Findings = list[tuple[str, str]]


class State(NamedTuple):
    """All that an experiment is.

    Attributes
    ----------
    shares
        Each arm's count at some earlier times.
    method
        The state of the method that decides, or None to start it afresh.
    """

    settings: Settings
    rewards: Mapping[Arm, ArmRewards]
    outcome: Outcome | None = None
    shares: Sequence[list[int]] = ()
    method: dict[str, Any] | None = None


class _Rewards(msgspec.Struct):
    buffer: StoredBuffer
    fresh: bytes
    timeline: tuple[int, int, float, float, bytes]
    tested: StoredBuffer | None = None
    queue: bytes = b""
    overflow: int = 0


class _Experiment(msgspec.Struct):
    arms: list[Arm]
    options: dict[str, Any]
    rewards: list[_Rewards]
    shares: list[list[int]]
    method: dict[str, Any] | None
    phase: int
    eliminated: dict[Arm, int]
    contradicted: tuple[Arm, ...]
    fraud_survived: float
    final: tuple[Ending, Arm | None, Arm, _Findings] | None
    changed: tuple[str, ...]
    reported: _Findings


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held the pair test's schedule, and warnings without codes."""
    progress = old["progress"]
    if final := progress["final"]:
        findings = [
            ("drift" if "drift over time" in text else "uncoded", text)
            for text in final["warnings"]
        ]
        final = final["ending"], final["best"], final["leader"], findings
    method = {name: progress[name] for name in ("phase", "next_phase")}
    new = {"rewards": old["tracks"], "method": method, "final": final, "reported": []}
    return {**old, **progress, **new}


_FORMAT = Format("Experiment", _Experiment, [_from_version_1])


def dump(state: State) -> bytes:
    settings, outcome = state.settings, state.outcome or Outcome()
    options, final = settings.options, outcome.final
    if type(settings.rule) is PaperRule:
        options["rule"] = dataclasses.asdict(settings.rule)
    elif not isinstance(settings.rule, str):
        options["rule"] = _OWN_RULE
    stored = _Experiment(
        arms=list(settings.arms),
        options=options,
        rewards=[_dump_rewards(seen) for seen in state.rewards.values()],
        shares=list(state.shares),
        method=state.method,
        phase=outcome.phase,
        eliminated=outcome.eliminated,
        contradicted=outcome.contradicted,
        fraud_survived=outcome.fraud_survived,
        final=(*final[:3], [(f.code, f.text) for f in final.findings]) if final else None,
        changed=outcome.changed,
        reported=[(finding.code, finding.text) for finding in outcome.reported],
    )
    return _FORMAT.pack(stored)


def load(data: bytes, rule: FixedRule | None) -> State:
    stored = _FORMAT.unpack(data)
    options, final = stored.options, stored.final
    if isinstance(options.get("rule"), dict):
        options["rule"] = PaperRule(**options["rule"])
    elif options.get("rule") == _OWN_RULE:
        if rule is None:
            raise ValueError("this experiment was stored with a rule of its own: pass it as rule=")
        options["rule"] = rule
    settings = Settings(tuple(stored.arms), **options)
    rewards = rewards_for(settings)
    for seen, entry in zip(rewards.values(), stored.rewards, strict=True):
        _fill(seen, entry)
    outcome = Outcome(
        stored.phase,
        stored.eliminated,
        stored.contradicted,
        stored.fraud_survived,
        Final(*final[:3], tuple(Finding(*found) for found in final[3])) if final else None,
        stored.changed,
        tuple(Finding(*found) for found in stored.reported),
    )
    return State(settings, rewards, outcome, stored.shares, stored.method)


def _dump_rewards(seen: ArmRewards) -> _Rewards:
    line = seen.timeline
    timeline = line.n, line.block, line.origin, line.radius, floats_to_bytes(line.sums)
    stored = _Rewards(seen.buffer.stored(), floats_to_bytes(seen.fresh), timeline)
    if isinstance(seen, QueuedRewards):
        stored.tested, stored.queue = seen.tested.stored(), floats_to_bytes(seen.queue)
        stored.overflow = seen.overflow
    return stored


def _fill(seen: ArmRewards, stored: _Rewards) -> None:
    bounds = seen.assumptions.bounds
    seen.buffer = Buffer.restored(stored.buffer, bounds)
    seen.fresh = array("d", floats_from_bytes(stored.fresh).tobytes())
    n, block, origin, radius, sums = stored.timeline
    seen.timeline = Timeline(n, block, origin, radius, floats_from_bytes(sums).reshape(2, -1))
    if isinstance(seen, QueuedRewards) and stored.tested:
        seen.tested, seen.overflow = Buffer.restored(stored.tested, bounds), stored.overflow
        seen.queue = array("d", floats_from_bytes(stored.queue).tobytes())

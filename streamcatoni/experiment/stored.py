"""An experiment's stored format, and its migrations. Any change to it needs a new version."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from streamcatoni.checks import listing
from streamcatoni.estimators.storage import Format
from streamcatoni.experiment.accounting import TestName
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.methods.choice import rewards_for
from streamcatoni.experiment.methods.protocol import Arms, Ending
from streamcatoni.experiment.metric import Metric
from streamcatoni.experiment.observations import Observations, StoredBlocks
from streamcatoni.experiment.outcome import Final, Outcome
from streamcatoni.experiment.paper import PaperRule
from streamcatoni.experiment.rewards import StoredValues
from streamcatoni.experiment.settings import REWARD, Arm, FixedRule, Settings

# Stands for a rule or a regressor of the user's own, which bytes cannot hold.
_OWN = "own"
_Findings = list[tuple[str, str]]


class State(NamedTuple):
    """All that an experiment is: what it has seen, what it has decided, and its method's state."""

    observations: Observations
    outcome: Outcome
    method: dict[str, Any]


class _Final(msgspec.Struct):
    ending: Ending
    best: Arm | None
    leader: Arm
    findings: _Findings
    test: TestName = "pair"
    level: tuple[int, float] | None = None


class _Experiment(msgspec.Struct):
    arms: list[Arm]
    options: dict[str, Any]
    rewards: list[StoredValues]
    shares: list[list[int]]
    method: dict[str, Any]
    phase: int
    eliminated: dict[Arm, int]
    contradicted: Arms
    fraud_survived: float
    final: _Final | None
    changed: tuple[str, ...]
    reported: _Findings = []
    harmed: dict[Arm, str] = {}
    counted_from: dict[Arm, int] = {}
    idle_at: int | None = None
    finished_data: bool = False
    blocks: StoredBlocks | None = None


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held the pair test's schedule and warnings without codes, and had no blocks."""
    progress = old["progress"]
    if final := progress["final"]:
        final["findings"] = [
            ("drift" if "drift over time" in text else "uncoded", text)
            for text in final["warnings"]
        ]
    method = {name: progress[name] for name in ("phase", "next_phase")}
    return {**old, **progress, "rewards": old["tracks"], "method": method}


_FORMAT = Format("Experiment", _Experiment, [_from_version_1])


def dump(state: State) -> bytes:
    observations, outcome, method = state
    settings, final = observations.settings, outcome.final
    options, blocks = settings.options, observations.stored()
    if type(settings.rule) is PaperRule:
        options["rule"] = dataclasses.asdict(settings.rule)
    elif not isinstance(settings.rule, str):
        options["rule"] = _OWN
    if settings.metrics:
        options["metrics"] = {name: _keywords(m) for name, m in settings.metrics.items()}
    options["regressor"] = None if settings.regressor is None else _OWN
    stored = _Experiment(
        arms=list(settings.arms),
        options=options,
        rewards=[seen.stored() for seen in observations.rewards.values()],
        shares=observations.earlier_counts,
        method=method,
        phase=outcome.phase,
        eliminated=outcome.eliminated,
        contradicted=outcome.contradicted,
        fraud_survived=outcome.fraud_survived,
        final=_Final(*final[:3], _pairs(final.findings), *final[4:]) if final else None,
        changed=outcome.changed,
        reported=_pairs(outcome.reported),
        harmed=outcome.harmed,
        counted_from=outcome.counted_from,
        idle_at=outcome.idle_at,
        finished_data=observations.finished,
        blocks=blocks,
    )
    return _FORMAT.pack(stored)


def load(data: bytes, rule: FixedRule | None, regressors: Mapping[str, Any]) -> State:
    stored = _FORMAT.unpack(data)
    options, final = stored.options, stored.final
    if isinstance(options.get("rule"), dict):
        options["rule"] = PaperRule(**options["rule"])
    elif options.get("rule") == _OWN:
        if rule is None:
            raise ValueError("this experiment was stored with a rule of its own: pass it as rule=")
        options["rule"] = rule
    keywords = {REWARD: options, **(options.get("metrics") or {})}
    learnt = [name for name, own in keywords.items() if own.get("regressor")]
    if lacking := [name for name in learnt if name not in regressors]:
        raise ValueError(
            f"this experiment was stored with a regressor for {listing(lacking)}: pass its "
            "regressors too, or pickle it"
        )
    for name in learnt:
        keywords[name]["regressor"] = regressors[name]
    settings = Settings(tuple(stored.arms), **options)
    rewards = rewards_for(settings, stored.finished_data)
    for seen, entry in zip(rewards.values(), stored.rewards, strict=True):
        seen.restore(entry)
    observations = Observations(settings, rewards, stored.finished_data)
    observations.earlier_counts = stored.shares
    if stored.blocks:
        observations.restore(stored.blocks)
    outcome = Outcome(
        stored.phase,
        stored.eliminated,
        stored.contradicted,
        stored.fraud_survived,
        changed=stored.changed,
        reported=_findings(stored.reported),
        harmed=stored.harmed,
        counted_from=stored.counted_from,
        idle_at=stored.idle_at,
    )
    if final:
        found = _findings(final.findings)
        outcome.final = Final(
            final.ending, final.best, final.leader, found, final.test, final.level
        )
    return State(observations, outcome, stored.method)


def _keywords(metric: Metric) -> dict[str, Any]:
    return vars(metric) | {"regressor": None if metric.regressor is None else _OWN}


def _pairs(findings: tuple[Finding, ...]) -> _Findings:
    return [(finding.code, finding.text) for finding in findings]


def _findings(pairs: _Findings) -> tuple[Finding, ...]:
    return tuple(Finding(*pair) for pair in pairs)

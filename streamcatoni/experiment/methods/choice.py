"""Which method serves which settings."""

from collections.abc import Mapping
from typing import Any

from streamcatoni.experiment.methods.in_step import EqualCounts, PublishedRule, QueuedRewards
from streamcatoni.experiment.methods.protocol import Method
from streamcatoni.experiment.methods.sequential import Sequential
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.rewards import ArmRewards
from streamcatoni.experiment.settings import Arm, Settings


def rewards_for(settings: Settings, finished: bool = False) -> dict[Arm, ArmRewards]:
    """An empty store for each arm, of the kind that the method needs."""
    in_step = settings.fixed_rule or settings.adversary == "strong"
    kind = QueuedRewards if in_step and not finished else ArmRewards
    return {arm: kind(assumed) for arm, assumed in settings.assumptions.items()}


def method_for(observations: Observations, state: Mapping[str, Any]) -> Method:
    """The method, going on from `state`. With an empty one it starts on the rewards so far."""
    settings = observations.settings
    if settings.fixed_rule:
        return PublishedRule(settings.fixed_rule, observations, state)
    return (EqualCounts if settings.adversary == "strong" else Sequential)(observations, state)

"""Which method serves which settings."""

from collections.abc import Mapping
from typing import Any

from streamcatoni.experiment.methods.in_step import EqualCounts, PublishedRule, QueuedRewards
from streamcatoni.experiment.methods.protocol import Method
from streamcatoni.experiment.methods.sequential import Sequential
from streamcatoni.experiment.rewards import ArmRewards
from streamcatoni.experiment.settings import Arm, Settings


def rewards_for(settings: Settings) -> dict[Arm, ArmRewards]:
    """An empty store for each arm, of the kind that the method needs."""
    kind = QueuedRewards if settings.fixed_rule or settings.adversary == "strong" else ArmRewards
    return {arm: kind(assumed) for arm, assumed in settings.assumptions.items()}


def method_for(
    settings: Settings, rewards: Mapping[Arm, ArmRewards], state: Mapping[str, Any] | None
) -> Method:
    """The method, going on from `state` or starting afresh on the rewards so far."""
    if settings.fixed_rule:
        return PublishedRule(settings.fixed_rule, settings, rewards, state or {})
    kind = EqualCounts if settings.adversary == "strong" else Sequential
    return kind(settings, rewards, state or {})

"""One test on finished data of which only each arm's summary was kept."""

from collections.abc import Iterable, Mapping
from typing import Any

from streamcatoni.estimators.buffer import Buffer
from streamcatoni.experiment.accounting import pair_test_first
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.methods.choice import rewards_for
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.outcome import Outcome
from streamcatoni.experiment.settings import Settings
from streamcatoni.experiment.stored import State
from streamcatoni.experiment.verdict import Verdict


def summaries_suffice(settings: Settings) -> bool:
    """Whether rows in a random order would tell no more.

    Such an order shows neither drift nor a ramp, so the matched test would never take over.
    """
    return pair_test_first(settings) and not settings.columns


def judge(settings: Settings, buffers: Mapping[Any, Buffer], found: Iterable[Finding]) -> Verdict:
    """The verdict where `summaries_suffice`. `found` must say what is known of drift and ramps."""
    rewards = rewards_for(settings, finished=True)
    for arm, seen in rewards.items():
        seen.buffer = buffers[arm]
    observations = Observations(settings, rewards, finished=True)
    experiment = Experiment._assembled(State(observations, Outcome(), {}))
    experiment.report(found)
    experiment.conclude()
    return experiment.verdict

"""Whether the traffic is steady, as a test of true means assumes, and how the arms mixed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamcatoni.checks import listing
from streamcatoni.estimators.timeline import DRIFT
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.settings import REWARD, Arm
from streamcatoni.experiment.shares import shares_shifted

# Shifts, in standard errors, that count as drift. Less is enough once the shares have shifted too,
# because only the two together can fake a winner.
_DRIFT_WITH_SHIFTED_SHARES = 3.5


def have_shifted(observations: Observations, active: Sequence[Arm]) -> bool:
    """Whether the active arms' shares of the rewards have changed over time."""
    counts, columns = observations.counts, [observations.position[arm] for arm in active]
    earlier = [[then[i] for i in columns] for then in observations.earlier_counts]
    return shares_shifted(earlier, [counts[i] for i in columns])


def side_by_side(
    observations: Observations, active: Sequence[Arm], all_pairs: bool = False
) -> bool:
    """Whether half of each arm's rewards met the busiest arm's in a block, or every busier's."""
    observations.catch_up()
    arms = [observations.position[arm] for arm in active]
    counts, met = (
        observations.series[REWARD].counted[arms],
        observations.together[np.ix_(arms, arms)],
    )
    enough = (2 * met >= counts[:, None]) | (counts[:, None] > counts)
    return bool((enough if all_pairs else enough[:, counts.argmax()]).all())


def have_met(observations: Observations, active: Sequence[Arm]) -> bool:
    """Whether each arm met the busiest in more than the block in which one gave way to the next."""
    observations.catch_up()
    arms = [observations.position[arm] for arm in active]
    # Rewards of a stored format that kept no order are in no block, and are left out.
    counts = observations.together.diagonal()[arms]
    busiest, together = arms[counts.argmax()], observations.together
    own, theirs = together[arms, busiest], together[busiest, arms]
    met = (2 * own >= counts) | (own + theirs > observations.block_size)
    return bool(counts.any() and met.all())


def came_in_bulk(observations: Observations, active: Sequence[Arm]) -> bool:
    """Whether each arm had much of its rewards in one run, as when lists are fed in turn."""
    cutter, position = observations.cutter, observations.position
    return not side_by_side(observations, active) and all(
        3 * cutter.longest_run(position[arm]) >= observations.rewards[arm].n for arm in active
    )


class Traffic(NamedTuple):
    """The arms whose rewards drift, and whether the shares have shifted."""

    drifting: list[Arm]
    shifted: bool

    @classmethod
    def of(cls, observations: Observations, active: Sequence[Arm]) -> "Traffic":
        shifted = have_shifted(observations, active)
        limit = _DRIFT_WITH_SHIFTED_SHARES if shifted else DRIFT
        return cls([arm for arm in active if observations.rewards[arm].drift() > limit], shifted)

    @property
    def steady(self) -> bool:
        return not self.drifting and not self.shifted

    @property
    def seen(self) -> str:
        """What is unsteady, as the start of a sentence."""
        shares = "arms' shares of the traffic have shifted"
        if not self.drifting:
            return f"The {shares}"
        drift = f"The rewards of {listing(self.drifting)} drift over time"
        return f"{drift} and the {shares}" if self.shifted else drift

    def findings(self) -> list[Finding]:
        """For a test that needs steady arms."""
        text = f"{self.seen}, and the test in use holds only for steady arms."
        return [Finding("drift", text)] if self.drifting else []

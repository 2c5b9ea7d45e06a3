"""The default method: a phase whenever the rewards have grown a little, at any counts."""

import math
from collections.abc import Mapping
from typing import Any

from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.methods.elimination import eliminate
from streamcatoni.experiment.methods.pair import PairTest
from streamcatoni.experiment.methods.protocol import GROWTH, Arms, Decision
from streamcatoni.experiment.rewards import ArmRewards
from streamcatoni.experiment.settings import Arm, Settings


class Sequential:
    """A `Method` for rewards that arrive in any shares."""

    def __init__(
        self, settings: Settings, rewards: Mapping[Arm, ArmRewards], state: Mapping[str, Any]
    ) -> None:
        self._settings, self._rewards = settings, rewards
        self._next_phase: int = state.get("next_phase", 1)
        self._pair = PairTest(settings, rewards, state.get("pair", {}))

    def state(self) -> dict[str, Any]:
        return {"next_phase": self._next_phase, "pair": self._pair.state()}

    def until_phase(self, active: Arms, samples: int) -> int:
        wait = self._next_phase - samples
        if self._pair.contradicted:
            return wait
        # An arm with a small share may double without the total growing much. Checking that costs
        # a step for each arm, so it is not done too often.
        tested = self._pair.last_tested
        doubling = min(max(2 * tested[arm].n, 16) - self._rewards[arm].n for arm in active)
        return min(wait, max(doubling, 16 * len(active)) if doubling > 0 else 0)

    def wanted(self, active: Arms, samples: int) -> int:
        return -((samples - self._next_phase) // len(active))

    def run_phase(self, active: Arms, samples: int, last: bool, fraud: float) -> Decision:
        self._next_phase = max(math.ceil(GROWTH * samples), samples + len(active))
        counts = {arm: self._rewards[arm].n for arm in active}
        return eliminate(self._pair, self._settings, counts, samples, last, fraud)

    def findings(self, active: Arms) -> list[Finding]:
        return []

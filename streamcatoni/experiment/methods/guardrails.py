"""Whether each arm is within the tolerances of the control."""

import math

from streamcatoni.experiment.accounting import guardrail_levels
from streamcatoni.experiment.cautions import Objection
from streamcatoni.experiment.methods.matched import MatchedTest
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.results import Safety
from streamcatoni.experiment.settings import Arm

# Standard errors between two arms' shares of missing values that chance does not explain.
_UNEQUAL = 3.3


class Guardrail:
    """One metric with a tolerance.

    Attributes
    ----------
    clearing, harming
        The tests that call an arm safe, and harmed.
    """

    def __init__(self, observations: Observations, name: str) -> None:
        settings, series = observations.settings, observations.series[name]
        assert settings.control is not None and series.metric.tolerance
        self._observations, self._series = observations, series
        self.control, self.tolerance = settings.control, series.metric.tolerance
        self.clearing, self.harming = (
            MatchedTest(observations, series, level) for level in guardrail_levels(settings)
        )

    def status(self, arm: Arm, out_of_data: bool) -> Safety:
        if self.harming.proves(self.control, arm, -self.tolerance, out_of_data):
            return "harmed"
        cleared = self.clearing.proves(arm, self.control, self.tolerance, out_of_data)
        return "safe" if cleared and not self.unequally_missing(arm) else "undecided"

    def obstacle(self, arm: Arm, out_of_data: bool) -> Objection | None:
        """Why a test of this arm that has passed, either way, is not acted on."""
        harmed = self.harming.obstacle(self.control, arm, -self.tolerance, out_of_data)
        return harmed or self.clearing.obstacle(arm, self.control, self.tolerance, out_of_data)

    def hopeless(self, arm: Arm) -> bool:
        """A forecast that the arm will be called neither safe nor harmed."""
        test, control, tolerance = self.clearing, self.control, self.tolerance
        for claim in (arm, control, tolerance), (control, arm, -tolerance):
            if test.beats(claim[0], [claim[1]], claim[2]):
                objection = test.objection(*claim)
                return bool(objection and objection.lasting)
        return test.hopeless(arm, control, tolerance) and test.hopeless(control, arm, -tolerance)

    def growth_needed(self, arm: Arm) -> float:
        clearing = self.clearing.growth_needed(arm, self.control, self.tolerance)
        return min(
            math.inf if self.unequally_missing(arm) else clearing,
            self.harming.growth_needed(self.control, arm, -self.tolerance),
        )

    def unequally_missing(self, arm: Arm) -> bool:
        """Whether the values that are there may be a different selection in the two arms."""
        position = self._observations.position
        pair, _ = self._series.comparison(position[arm], position[self.control])
        return self._series.lacking_value.errors(pair) > _UNEQUAL


def guardrails_of(observations: Observations) -> dict[str, Guardrail]:
    return {name: Guardrail(observations, name) for name in observations.settings.guardrails}

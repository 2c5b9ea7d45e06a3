"""One phase of elimination, by any test that compares two arms."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol

from streamcatoni.experiment.cautions import Cautions, Objection
from streamcatoni.experiment.methods.protocol import Arms, Decision, Standing
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.settings import REWARD, Arm


class PairwiseTest(Protocol):
    """Proves that one arm is better than another. A phase starts with `ranking`."""

    contradicted: Arms

    def ranking(self, counts: Mapping[Arm, int], last: bool) -> list[Arm]:
        """The arms with these counts, the likeliest winner first; none if a test is not due."""

    def beats(self, arm: Arm, rivals: Sequence[Arm], margin: float) -> bool:
        """Whether `arm` is proved better than each of the rivals less `margin`."""

    def fraud_survived(self, arm: Arm, rival: Arm, margin: float, most: float) -> float:
        """The largest contamination up to `most` at which a test that has passed still does."""

    def inseparable(self, arm: Arm, rivals: Sequence[Arm], samples: int, last: bool) -> bool:
        """A forecast that no number of samples will order `arm` and any of the rivals."""

    def rest(self, arm: Arm, rivals: Sequence[Arm]) -> None:
        """End a phase that leaves these arms undecided."""


class Cautious(Protocol):
    """The reasons not to act on a test that has passed, in the metric's units. See `Cautions`."""

    @property
    def least(self) -> int: ...
    def handicap(self, better: Arm, worse: Arm, /) -> float: ...
    def objection(self, better: Arm, worse: Arm, margin: float, /) -> Objection | None: ...


def pair_cautions(observations: Observations) -> Cautions:
    """The cautions for a test of true means, to which an estimated scale is as good as a cap."""
    settings, rewards = observations.settings, observations.rewards
    metric = settings.measured[REWARD]
    return Cautions(settings, metric, lambda arm: rewards[arm].summary(), settings.scale_estimated)


def eliminate(
    test: PairwiseTest,
    cautions: Cautious,
    margin: float,
    counts: Mapping[Arm, int],
    standing: Standing,
    may_lead: Callable[[list[Arm]], Sequence[Arm]] = lambda ranking: ranking[:1],
) -> Decision:
    """Set the likeliest winner against the others.

    Given the ranking, `may_lead` gives the arm that may eliminate, and then any other that is to
    be tried within the margin in its place.
    """
    decision, objections = Decision(), {}
    least = 0 if standing.out_of_data else cautions.least

    def beats(arm: Arm, rivals: list[Arm], margin: float) -> bool:
        if min(counts[a] for a in (arm, *rivals)) < least or not test.beats(arm, rivals, margin):
            return False
        for rival in rivals:
            handicap = cautions.handicap(arm, rival)
            objections[rival] = objection = cautions.objection(arm, rival, margin)
            if objection or (handicap and not test.beats(arm, [rival], margin - handicap)):
                return False
        decision.survivals += [partial(test.fraud_survived, arm, r, margin) for r in rivals]
        return True

    if ranking := test.ranking(counts, standing.thorough):
        leaders = may_lead(ranking)
        champion, candidate = leaders[0], leaders[-1]
        others = [arm for arm in counts if arm != champion]
        decision.beaten = {arm: champion for arm in others if beats(champion, [arm], 0.0)}
        rivals = [arm for arm in others if arm not in decision.beaten]
        rest = [arm for arm in (champion, *rivals) if arm != candidate]
        undecided = [
            arm for arm in rivals if not ((found := objections.get(arm)) and found.lasting)
        ]
        if not rivals:
            decision.ending, decision.best = "winner", champion
        elif margin and candidate not in decision.beaten and beats(candidate, rest, margin):
            decision.ending, decision.best = "within_margin", candidate
        elif not undecided or test.inseparable(
            champion, undecided, standing.samples, standing.thorough
        ):
            decision.ending = "inseparable"
        else:
            test.rest(champion, rivals)
    decision.suspects = test.contradicted
    return decision

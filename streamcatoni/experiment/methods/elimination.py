"""One phase of elimination, by any test that compares two arms."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from streamcatoni.experiment.methods.protocol import Arms, Decision
from streamcatoni.experiment.settings import Arm, Settings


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


def eliminate(
    test: PairwiseTest,
    settings: Settings,
    counts: Mapping[Arm, int],
    samples: int,
    last: bool,
    fraud: float,
) -> Decision:
    """Set the likeliest winner against the others."""
    decision = Decision(fraud_survived=fraud)

    def beats(rivals: list[Arm], margin: float) -> bool:
        if not test.beats(champion, rivals, margin):
            return False
        for rival in rivals:
            most = decision.fraud_survived
            decision.fraud_survived = test.fraud_survived(champion, rival, margin, most)
        return True

    if ranking := test.ranking(counts, last):
        champion = ranking[0]
        others = [arm for arm in counts if arm != champion]
        decision.beaten = {arm: champion for arm in others if beats([arm], 0.0)}
        rivals = [arm for arm in others if arm not in decision.beaten]
        if not rivals:
            decision.ending, decision.best = "winner", champion
        elif settings.margin and beats(rivals, settings.margin):
            decision.ending, decision.best = "within_margin", champion
        elif test.inseparable(champion, rivals, samples, last):
            decision.ending = "inseparable"
        else:
            test.rest(champion, rivals)
    decision.contradicted = test.contradicted
    return decision

"""Whether a verdict still holds when arms are compared only within segments."""

from collections.abc import Collection, Mapping

from streamcatoni.experiment.results import ArmSummary, MetricSummary
from streamcatoni.experiment.settings import Arm
from streamcatoni.experiment.verdict import Verdict

Table = Mapping[Arm, ArmSummary | MetricSummary]
# A lead is owed to the segments if less than this share of it is left within them.
_LEFT = 0.25


def owed_to_segments(whole: Verdict, segments: Collection[Verdict]) -> bool:
    """Whether within the segments the winner loses most of a lead, or breaks a guardrail."""
    if (best := whole.best) is None:
        return False
    sign = -1 if whole.minimize else 1
    for arm in whole.arms:
        lead = sign * _gap([whole.arms], best, arm)
        if lead > 0 and sign * _gap([v.arms for v in segments], best, arm) < _LEFT * lead:
            return True
    for name, arms in whole.metrics.items():
        if (tolerance := arms[best].tolerance) and whole.control is not None:
            gap = _gap([v.metrics[name] for v in segments], best, whole.control)
            if (gap if arms[best].minimize else -gap) > tolerance:
                return True
    return False


def _gap(tables: Collection[Table], arm: Arm, other: Arm) -> float:
    """The mean of `arm` less `other`, with each table weighted by the rarer of the two."""
    rows = [(min(t[arm].n, t[other].n), t[arm].estimate - t[other].estimate) for t in tables]
    return sum(n * gap for n, gap in rows) / max(sum(n for n, _ in rows), 1)

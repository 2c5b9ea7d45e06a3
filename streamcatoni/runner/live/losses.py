"""What rewards that never reached a sample mean for the verdict.

Without a window such a reward is one sample fewer. With one, its unit is still a sample, with the
wrong value: it is corrupt, and the guarantee allows only `contamination` of those in an arm.
"""

from dataclasses import replace

import msgspec

from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.maths.counts import share_of
from streamcatoni.runner.wire.snapshot import Counts

# Some junk on a topic is normal.
_NOTABLE_SHARE = 0.05
_NOTABLE_COUNT = 50


class Losses(msgspec.Struct):
    """The rewards that an experiment's windows have lost.

    Attributes
    ----------
    damaged
        For each arm, the closed windows that lack a reward.
    nameless
        Rejected rewards whose unit could not be read.
    waiting
        Rejected rewards whose unit is not exposed yet.
    at_decision
        The excess when a decision was taken, if there was one. Later samples dilute the losses,
        but do not take that decision again.

    """

    damaged: dict[str, int] = {}
    nameless: int = 0
    waiting: int = 0
    at_decision: str | None = None

    def excess(self, experiment: Experiment, missing: int = 0) -> str | None:
        """Describe the arm whose losses are furthest past `contamination`, if any are."""
        if not (self.damaged or self.nameless or missing):
            return None
        share = experiment.settings.contamination
        worst, text = 0, None
        for arm, summary in experiment.verdict.arms.items():
            # A loss of unknown unit may have hit any arm.
            lost = self.damaged.get(str(arm), 0) + min(self.nameless + missing, summary.n)
            if (over := lost - share_of(summary.n, share)) > worst:
                worst = over
                text = (
                    f"up to {lost:,} of the units of arm {arm!r} lacked a reward at {summary.n:,} "
                    f"samples, more than contamination = {share:g} covers"
                )
        return text


def qualified(experiment: Experiment, counts: Counts, losses: Losses | None) -> Verdict:
    """Return the verdict with what the losses add to it. `losses` is None without a window."""
    verdict = experiment.verdict
    if losses and (excess := losses.excess(experiment, counts.missing) or losses.at_decision):
        warning = (
            f"Rewards were lost: {excess}. They were rejected, missing, dated before their "
            "exposure, or delivered after their window had closed. The verdict may be wrong and "
            "is not certified; check the senders."
        )
        if verdict.best is not None:
            reason = (
                f"{verdict.best!r} was chosen on samples that lack rewards; "
                "find out why before you use it."
            )
            verdict = replace(verdict, reason=reason)
        return replace(verdict, certified=False, warnings=(*verdict.warnings, warning))
    lost = counts.rejected + counts.missing
    total = lost + counts.accepted
    if lost >= _NOTABLE_COUNT and lost > _NOTABLE_SHARE * total:
        warning = (
            f"Of {total:,} items, {counts.rejected:,} were rejected and {counts.missing:,} are "
            "missing. The verdict describes only the rest; check the senders."
        )
        return replace(verdict, warnings=(*verdict.warnings, warning))
    return verdict

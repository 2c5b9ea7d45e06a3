"""What rewards that never reached a sample mean for the verdict.

Without a window such a reward is one sample fewer. With one, its unit is still a sample, with the
wrong value: it is corrupt, and the guarantee allows only `contamination` of those in an arm.
"""

from collections.abc import Mapping

from streamcatoni.experiment.findings import Finding
from streamcatoni.maths.counts import share_of
from streamcatoni.runner.storage.saved import IntakeState

# Some junk on a topic is normal.
_NOTABLE_SHARE = 0.05
_NOTABLE_COUNT = 50


def loss_findings(state: IntakeState, samples: Mapping[str, int], share: float) -> list[Finding]:
    """Judge the losses, given each arm's number of samples and the share that may be corrupt."""
    counts, losses = state.counts, state.losses
    # A loss of unknown unit may have hit any arm.
    unknown = 0 if state.window is None else losses.nameless + counts.missing
    damaged = {arm: losses.damaged.get(arm, 0) + min(unknown, n) for arm, n in samples.items()}
    over, arm = max((damaged[arm] - share_of(n, share), arm) for arm, n in samples.items())
    if over > 0 or losses.at_decision:
        excess = losses.at_decision or (
            f"up to {damaged[arm]:,} of the units of arm {arm!r} lacked a reward at "
            f"{samples[arm]:,} samples, more than contamination = {share:g} covers"
        )
        text = (
            f"Rewards were lost: {excess}. They were rejected, missing, dated before their "
            "exposure, or delivered after their window had closed."
        )
        return [Finding("lost_rewards", text)]
    lost = counts.rejected + counts.missing
    total = lost + counts.accepted
    if lost >= _NOTABLE_COUNT and lost > _NOTABLE_SHARE * total:
        text = (
            f"Of {total:,} items, {counts.rejected:,} were rejected and {counts.missing:,} are "
            "missing. The verdict describes only the rest; check the senders."
        )
        return [Finding("rejected_items", text)]
    return []

"""What stands between the leader and a decision, as the blocks so far show it."""

import math
from collections.abc import Mapping

from streamcatoni.experiment.accounting import TestName
from streamcatoni.experiment.methods.growth import pair_growth
from streamcatoni.experiment.methods.guardrails import Guardrail
from streamcatoni.experiment.methods.matched import MatchedTest
from streamcatoni.experiment.methods.protocol import GROWTH, Outlook, Standing
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.settings import REWARD, Arm


def outlook_of(
    matched: MatchedTest,
    guardrails: Mapping[str, Guardrail],
    observations: Observations,
    standing: Standing,
    leader: Arm,
    test: TestName,
) -> Outlook:
    settings = observations.settings
    margin, waits, growth = settings.margin, [], []
    variants = [arm for arm in standing.active if arm != settings.control]
    rivals = [] if settings.tolerance else [arm for arm in standing.active if arm != leader]
    out_of_reach = False
    for rival in rivals:
        lead = matched.lead(leader, rival)
        out_of_reach |= bool(lead and lead.fakeable and lead.estimate + margin <= lead.fakeable)
        if test == "pair":
            if settings.scale_estimated and (found := matched.objection(leader, rival, margin)):
                waits += [found.text] * found.rare_values
            continue
        if found := matched.obstacle(leader, rival, margin, standing.out_of_data):
            waits.append(found.text)
            growth += [math.inf] * (not found.ends_by_itself)
    pending = variants if settings.tolerance or margin else [a for a in variants if a == leader]
    for arm in pending if guardrails else ():
        unsure = {
            name: rail
            for name, rail in guardrails.items()
            if rail.status(arm, standing.out_of_data) == "undecided"
        }
        growth += [rail.growth_needed(arm) for rail in unsure.values()]
        for name, rail in unsure.items():
            what = "the tolerance" if name == REWARD else f"the tolerance of {name!r}"
            waits.append(f"{arm!r} is not yet proved within {what}")
            if found := rail.obstacle(arm, standing.out_of_data):
                waits[-1] = f"{arm!r} is not yet judged against {what}, as {found.text}"
                growth += [math.inf] * (not found.ends_by_itself)
    remaining = None
    own = _growths(observations, matched, leader, rivals, test)
    if (most := max([GROWTH, *growth, *own.values()])) < math.inf:
        # A rival takes rewards until it is settled, and the control until the end.
        own.pop(settings.control if guardrails else leader, None)  # type: ignore[arg-type]
        needed = sum((own.get(arm, most) - 1) * matched.count(arm) for arm in standing.active)
        remaining = int(float(f"{math.ceil(needed):.2g}"))
    return Outlook(remaining, waits[0] if waits else None, out_of_reach)


def _growths(
    observations: Observations, matched: MatchedTest, leader: Arm, rivals: list[Arm], test: TestName
) -> dict[Arm, float]:
    """Until each rival is settled. The test is asked of the closest, and the others are scaled."""
    margin = observations.settings.margin
    leads = {rival: lead for rival in rivals if (lead := matched.lead(leader, rival))}
    if not rivals or len(leads) < len(rivals):
        return dict.fromkeys(rivals, math.inf)
    rooms = {r: (lead.estimate + margin) / (lead.error or 1.0) for r, lead in leads.items()}
    closest = min(rivals, key=rooms.__getitem__)
    if test == "pair":
        most = pair_growth(observations, leader, closest, leads[closest].error)
    else:
        most = matched.growth_needed(leader, closest, margin)
    if rooms[closest] <= 0 or margin:
        return dict.fromkeys(rivals, most)
    soonest = observations.settings.least_samples / min(map(matched.count, [leader, closest]))
    return {r: max(most * (rooms[closest] / room) ** 2, soonest, 1) for r, room in rooms.items()}

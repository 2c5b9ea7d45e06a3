"""What stands between the leader and a decision, as the blocks so far show it."""

import math
from collections.abc import Mapping

from streamcatoni.checks import listing
from streamcatoni.experiment.accounting import TestName, delta_of, end_level
from streamcatoni.experiment.methods.guardrails import Guardrail
from streamcatoni.experiment.methods.matched import MatchedTest
from streamcatoni.experiment.methods.protocol import GROWTH, Outlook, Standing
from streamcatoni.experiment.settings import Arm, Settings

# About what the pair test's mixture costs beyond its best bet, in nats.
_MIXING = 1.8


def outlook_of(
    matched: MatchedTest,
    guardrails: Mapping[str, Guardrail],
    settings: Settings,
    standing: Standing,
    leader: Arm,
    test: TestName,
) -> Outlook:
    margin, waits, growth = settings.margin, [], [GROWTH]
    variants = [arm for arm in standing.active if arm != settings.control]
    rivals = [] if settings.tolerance else [arm for arm in standing.active if arm != leader]
    out_of_reach = False
    for rival in rivals:
        lead = matched.lead(leader, rival)
        out_of_reach |= bool(lead and lead.fakeable and lead.estimate + margin <= lead.fakeable)
        if test == "pair":
            growth.append(_pair_growth(matched, settings, leader, rival))
            if settings.scale_estimated and (found := matched.objection(leader, rival, margin)):
                waits += [found.text] * found.rare_values
            continue
        growth.append(matched.growth_needed(leader, rival, margin))
        if matched.beats(leader, [rival], margin):
            least = 0 if standing.out_of_data else matched.cautions.least
            if min(matched.count(leader), matched.count(rival)) < least:
                waits.append(f"each arm needs min_samples={least:,} rewards first")
            elif found := matched.objection(leader, rival, margin):
                waits.append(found.text)
                growth.append(math.inf)
    pending = variants if settings.tolerance or margin else [a for a in variants if a == leader]
    for arm in pending if guardrails else ():
        unsure = {
            name: rail
            for name, rail in guardrails.items()
            if rail.status(arm, standing.out_of_data) == "undecided"
        }
        growth += [rail.growth_needed(arm) for rail in unsure.values()]
        if unsure:
            waits.append(f"{arm!r} is not yet proved within the tolerance of {listing(unsure)}")
    remaining = None
    if max(growth) < math.inf:
        needed = (max(growth) - 1) * sum(map(matched.count, standing.active))
        remaining = int(float(f"{math.ceil(needed):.2g}"))
    return Outlook(remaining, waits[0] if waits else None, out_of_reach)


def _pair_growth(matched: MatchedTest, settings: Settings, leader: Arm, rival: Arm) -> float:
    """The pair test pays for the stated spread, whatever the rewards' own."""
    lead, scale = matched.lead(leader, rival), settings.stated_scale
    if not lead or settings.moment:
        return math.inf
    counts = matched.count(leader), matched.count(rival)
    error = scale * math.sqrt(1 / counts[0] + 1 / counts[1]) if scale else lead.error
    if (room := lead.estimate - lead.fakeable + settings.margin) <= lead.error / 2:
        return math.inf
    nats = _MIXING - math.log(end_level(settings, delta_of(settings, "pair")))
    return max(2 * nats * (error / room) ** 2, settings.least_samples / min(counts))

"""The default method: at any counts, the pair test or the matched test, and the guardrails."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from streamcatoni.checks import listing
from streamcatoni.experiment import accounting
from streamcatoni.experiment.accounting import TestName
from streamcatoni.experiment.blocks import BLOCK
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.methods.elimination import (
    Cautious,
    PairwiseTest,
    eliminate,
    pair_cautions,
)
from streamcatoni.experiment.methods.guardrails import guardrails_of
from streamcatoni.experiment.methods.matched import MatchedTest
from streamcatoni.experiment.methods.outlook import outlook_of
from streamcatoni.experiment.methods.pair import PairTest
from streamcatoni.experiment.methods.protocol import (
    GROWTH,
    Arms,
    Assessment,
    Decision,
    Outlook,
    Standing,
)
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.settings import REWARD, Arm
from streamcatoni.experiment.traffic import Traffic, came_in_bulk, have_met, side_by_side

# Between decisions, the assumptions are checked whenever the rewards have grown by this factor.
_CHECK_GROWTH = 2.0
# The matched test passes from about 3 standard errors. Below this many it waits, up to a growth.
_NEAR, _LONGEST_WAIT = 2.0, 1.5


class _Stored(msgspec.Struct):
    """When the next phase and checks are due, and whether the matched test has taken over."""

    next_phase: int = 1
    next_count: int = 0
    next_check: int = 1024
    next_match: int = 0
    fewest_matched: int = 0
    last_phase: int = 0
    counts: list[int] = []
    taken_over: str | None = None
    pair: Any = {}


class Sequential:
    """A `Method` for rewards that arrive in any shares."""

    def __init__(self, observations: Observations, state: Mapping[str, Any]) -> None:
        self._observations, self._own = observations, msgspec.convert(state, _Stored)
        self._settings = settings = observations.settings
        self._guardrails = guardrails_of(observations)
        self._pair = self._matched = None
        if accounting.pair_test_possible(settings):
            shared = settings.with_delta(accounting.delta_of(settings, "pair"))
            self._pair = PairTest(shared, observations.rewards, self._own.pair)
        if settings.matched:
            level = accounting.end_level(settings, accounting.delta_of(settings, "matched"))
            self._matched = MatchedTest(observations, observations.series[REWARD], level)

    def state(self) -> dict[str, Any]:
        pair = self._pair.state() if self._pair else {}
        return msgspec.structs.asdict(self._own) | {"pair": pair}

    def until_phase(self, active: Arms, samples: int) -> int:
        return min(self._own.next_phase, self._own.next_count or self._own.next_phase) - samples

    def wanted(self, active: Arms, samples: int) -> int:
        return -((samples - self._own.next_phase) // len(active))

    def run_phase(self, standing: Standing) -> Decision | None:
        if not self._phase_is_due(standing):
            return None
        if standing.held:
            return Decision()
        own, active = self._own, standing.active
        # The first rewards of an arm that follows another look like a shift of the shares.
        if own.taken_over and self._fed_in_turn(active):
            drifting = Traffic.of(self._observations, active).drifting
            own.taken_over = own.taken_over if drifting else None
        checking = standing.thorough or standing.samples >= own.next_check
        if checking:
            own.next_check = math.ceil(_CHECK_GROWTH * standing.samples)
            self._follow_traffic(active)
        test = self._test_in_force(active)
        decision = self._decide(test, standing)
        acting = decision.beaten or decision.ending or decision.suspects
        if acting and not checking and self._follow_traffic(active):
            decision = self._decide(test := self._test_in_force(active), standing)
        if checking and test == "matched" and self._settings.can_be_contradicted:
            decision.suspects = active
        return decision

    def assess(self, active: Arms) -> Assessment:
        observations, test = self._observations, self._test_in_force(active)
        taken_over, drifting, findings = self._own.taken_over, False, []
        apart = bool(self._matched) and not side_by_side(observations, active)
        # Finished data without any block came as summaries, whose reader has judged their order.
        if test == "pair" and observations.finished and not observations.together.any():
            apart = False
        if test == "pair" or observations.by_turns:
            traffic = Traffic.of(observations, active)
            drifting = bool(traffic.drifting)
            if test == "pair" and not observations.by_turns and self._can_match(traffic, active):
                test, taken_over = "matched", traffic.seen
            elif not (findings := traffic.findings()) and (apart or observations.by_turns):
                how = "were not all measured side by side" if apart else "took long turns"
                text = f"The arms {how}, so the verdict assumes that none changes over time."
                findings = [Finding("assumes_steady", text)]
        if taken_over:
            text = f"{taken_over}, so the arms are compared side by side, on capped rewards."
            findings.append(Finding("matched_took_over", text))
        if apart and test == "matched":
            advice = "Serve them together, in less extreme shares."
            if observations.finished:
                advice = "Test again with the arms served together, in less extreme shares."
            elif not self._pair and self._fed_in_turn(active):
                advice = (
                    "Give the rewards in order of time, or all at once with observe_batch; or, if "
                    "no arm changes over time, state std or bounds."
                )
            text = f"{listing(active)} were mostly not measured side by side, and only rewards "
            text += f"that came together can be compared. {advice}"
            findings.append(Finding("not_side_by_side", text))
        return Assessment(test, drifting, findings)

    def outlook(self, standing: Standing, leader: Arm, test: TestName) -> Outlook:
        if not self._matched:
            return Outlook()
        return outlook_of(
            self._matched, self._guardrails, self._observations, standing, leader, test
        )

    def _phase_is_due(self, standing: Standing) -> bool:
        """The total has grown, or an arm with a small share has doubled without that."""
        own, (active, samples, *_) = self._own, standing
        rewards, position = self._observations.rewards, self._observations.position

        def shortfall() -> int:
            before = own.counts or [0] * len(rewards)
            return min(max(2 * before[position[a]], BLOCK) - rewards[a].n for a in active)

        if due := standing.thorough or samples >= own.next_phase or shortfall() <= 0:
            own.next_phase = max(math.ceil(GROWTH * samples), samples + len(active))
            own.last_phase, own.counts = samples, self._observations.counts
        # Counting costs a step for each arm, so a silent one is waited for with growing patience.
        patience = max(BLOCK * len(active), (samples - own.last_phase) // 2)
        own.next_count = samples + max(shortfall(), patience)
        return due

    def _test_in_force(self, active: Arms) -> TestName:
        if not self._pair or self._own.taken_over:
            return "matched"
        if accounting.pair_test_first(self._settings):
            return "pair"
        return "matched" if side_by_side(self._observations, active, all_pairs=True) else "pair"

    def _fed_in_turn(self, active: Arms) -> bool:
        """Whether the order may be only that of feeding. A file is put in order of time."""
        observations = self._observations
        if observations.finished:
            return not observations.together.any()
        return not have_met(observations, active) or came_in_bulk(observations, active)

    def _can_match(self, traffic: Traffic, active: Arms) -> bool:
        """Whether the traffic calls for the matched test, and has the blocks that it needs."""
        if traffic.steady or not self._matched:
            return False
        return not self._fed_in_turn(active) or (
            bool(traffic.drifting) and have_met(self._observations, active)
        )

    def _follow_traffic(self, active: Arms) -> bool:
        """Stop relying on steady arms if they are not. Return whether that changed anything."""
        observations, test = self._observations, self._test_in_force(active)
        if test == "matched":
            observations.catch_up()
            if not observations.by_turns:
                return False
        traffic = Traffic.of(observations, active)
        if not self._can_match(traffic, active) or not (test == "pair" or traffic.drifting):
            return False
        if observations.cutter.turns:
            return False
        if observations.by_turns:
            observations.start_again()
        if test == "pair":
            self._own.taken_over = traffic.seen
        return True

    def _decide(self, name: TestName, standing: Standing) -> Decision:
        test: PairwiseTest
        cautions: Cautious
        if name == "pair" and self._pair:
            test, cautions = self._pair, pair_cautions(self._observations)
        else:
            assert self._matched
            test = cautions = self._matched
        settings, control = self._settings, self._settings.control
        counts = {arm: self._observations.rewards[arm].n for arm in standing.active}
        if name == "matched" and not self._guardrails and not self._worth_matching(standing):
            return Decision()
        if self._guardrails:
            self._observations.catch_up()
        if not self._guardrails:
            return eliminate(test, cautions, settings.margin, counts, standing)

        assert control is not None
        harmed, safe = self._safety(standing)
        counts = {arm: n for arm, n in counts.items() if arm not in harmed}
        unproved = [arm for arm in counts if arm != control and arm not in safe]

        def may_lead(ranking: list[Arm]) -> list[Arm]:
            """Only an arm that is safe. Within the margin, the control would clear no variant."""
            cleared = [arm for arm in ranking if arm not in unproved]
            return [cleared[0], *[arm for arm in cleared if arm != control][:1]]

        if len(counts) == 1:
            decision = Decision(ending="winner", best=control)
        elif settings.tolerance:
            decision = Decision()
            if not unproved:
                decision.ending, decision.best = "safe", may_lead(test.ranking(counts, True))[-1]
        else:
            margin = settings.margin if safe else 0.0
            decision = eliminate(test, cautions, margin, counts, standing, may_lead)
        unproved = [arm for arm in unproved if arm not in decision.beaten]
        if decision.best is None:
            decision.beaten.pop(control, None)
            if unproved:
                decision.ending = "unproved_safety" if all(map(self._hopeless, unproved)) else None
        self._limit_fraud(decision, harmed)
        decision.harmed, decision.beaten = harmed, dict.fromkeys(harmed, control) | decision.beaten
        return decision

    def _worth_matching(self, standing: Standing) -> bool:
        """Skipping a test is safe, so one that is far from passing waits for several phases."""
        test, (active, samples, thorough, *_) = self._matched, standing
        assert test
        if not thorough:
            counts = sorted(map(test.count, active))
            doubled = counts[0] >= 2 * self._own.fewest_matched
            if counts[-2] < test.cautions.least or (samples < self._own.next_match and not doubled):
                return False
        self._observations.catch_up()
        nearness = test.nearness(active, self._settings.margin)
        self._own.next_match = math.floor(samples * _NEAR / max(nearness, _NEAR / _LONGEST_WAIT))
        self._own.fewest_matched = max(min(map(test.count, active)), BLOCK)
        return True

    def _safety(self, standing: Standing) -> tuple[dict[Arm, str], list[Arm]]:
        """The arms that have broken a guardrail, with its name, and those that have cleared all."""
        harmed, safe = {}, []
        for arm in standing.active:
            if arm != self._settings.control:
                found = {
                    n: g.status(arm, standing.out_of_data) for n, g in self._guardrails.items()
                }
                if broken := [name for name, status in found.items() if status == "harmed"]:
                    harmed[arm] = broken[0]
                elif "undecided" not in found.values():
                    safe.append(arm)
        return harmed, safe

    def _hopeless(self, arm: Arm) -> bool:
        return any(guardrail.hopeless(arm) for guardrail in self._guardrails.values())

    def _limit_fraud(self, decision: Decision, harmed: Mapping[Arm, str]) -> None:
        """A decision survives no more fraud than the guardrails' tests behind it."""
        for arm, name in harmed.items():
            rail = self._guardrails[name]
            claim = rail.control, arm, -rail.tolerance
            decision.survivals.append(partial(rail.harming.fraud_survived, *claim))
        leaders = {*decision.beaten.values(), *([] if decision.best is None else [decision.best])}
        for arm in leaders - {self._settings.control}:
            for rail in self._guardrails.values():
                claim = arm, rail.control, rail.tolerance
                decision.survivals.append(partial(rail.clearing.fraud_survived, *claim))

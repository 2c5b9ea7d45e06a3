"""Turns an experiment's state into a verdict."""

from __future__ import annotations

from collections.abc import Mapping

from streamcatoni.checks import listing
from streamcatoni.estimators.assumptions import ESTIMATED_SCALE
from streamcatoni.estimators.inference import Budget, Inference
from streamcatoni.experiment import comparison
from streamcatoni.experiment.certificate import certify
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.monitors import stream_findings
from streamcatoni.experiment.outcome import Outcome
from streamcatoni.experiment.rewards import ArmRewards
from streamcatoni.experiment.settings import Arm, Settings
from streamcatoni.experiment.verdict import ArmSummary, Difference, Verdict


class Reporter:
    """Builds verdicts, reading again only the arms that have new rewards. It changes no rewards."""

    def __init__(self, settings: Settings, rewards: Mapping[Arm, ArmRewards]) -> None:
        self._settings, self._rewards = settings, rewards
        self._settled: dict[Arm, ArmRewards] = {}
        self._readings: dict[Arm, Inference] = {}
        self._differences: dict[Arm, tuple[Inference, Inference, Difference]] = {}

    def leader(self, outcome: Outcome) -> Arm:
        """The active arm with the best estimate; it is frozen with a final verdict."""
        if outcome.final:
            return outcome.final.leader
        readings, sign = self._read(), self._settings.sign
        return max(
            (arm for arm in readings if arm not in outcome.eliminated),
            key=lambda arm: (readings[arm].sample.n > 0, sign * readings[arm].estimate),
        )

    def verdict(self, outcome: Outcome, shares: list[list[int]], known: list[Finding]) -> Verdict:
        """The verdict, given the arms' earlier counts and the findings made elsewhere."""
        settings, final, readings = self._settings, outcome.final, self._read()
        active = [arm for arm in settings.arms if arm not in outcome.eliminated]
        refuted = [arm for arm in active if readings[arm].contradicted] or [*outcome.contradicted]
        leader = self.leader(outcome)
        findings = [*final.findings] if final else stream_findings(shares, self._settled, active)
        best = final.best if final else None
        if best is not None and (better := self._overtaking(best, readings)):
            text = (
                f"With the rewards since the verdict, {listing(better)} now measures better "
                f"than {best!r}; the arms may have changed, so test again."
            )
            findings.append(Finding("overtaken", text))
        for arm, reading in readings.items():
            if reading.warning:
                code = "contradicted" if arm in refuted else "far_values"
                findings.append(Finding(code, f"Arm {arm!r}: {reading.warning}."))
            if clipped := self._settled[arm].buffer.clipping_warning:
                findings.append(Finding("clipped", f"Arm {arm!r}: {clipped}."))
        if settings.scale_estimated:
            findings.append(Finding("estimated_scale", ESTIMATED_SCALE))
        if outcome.changed:
            text = (
                f"The settings changed after rewards had arrived ({', '.join(outcome.changed)}), "
                "and the eliminations were tested again; the guarantee holds only if the new "
                "values were not picked for their result."
            )
            findings.append(Finding("settings_changed", text))
        findings += known
        shown = leader if readings[leader].sample.n else None
        status, certified, reason = certify(settings, outcome, findings, shown, refuted)
        return Verdict(
            status=status,
            best=best,
            leader=leader,
            samples=sum(seen.n for seen in self._rewards.values()),
            certified=certified,
            reason=reason,
            findings=tuple(findings),
            arms={arm: self._summary(arm, readings, outcome) for arm in settings.arms},
            minimize=settings.minimize,
            control=settings.control,
            scale_estimated=settings.scale_estimated,
            fraud_survived=None if best is None else outcome.fraud_survived,
            contamination=settings.contamination,
            delta=settings.delta,
        )

    def _read(self) -> dict[Arm, Inference]:
        settings = self._settings
        for arm, seen in self._rewards.items():
            if arm not in self._settled or self._settled[arm].n != seen.n:
                self._settled[arm] = settled = seen.settled()
                assumed = settings.assumptions[arm]
                budget = Budget.for_interval(assumed, settings.delta / len(settings.arms))
                self._readings[arm] = Inference(settled.settle(), assumed, budget)
        return comparison.with_borrowed_scales(self._readings)

    def _overtaking(self, best: Arm, readings: Mapping[Arm, Inference]) -> list[Arm]:
        """The arms whose intervals lie beyond that of `best` by more than the margin."""
        settings = self._settings
        ends = {arm: comparison.oriented(r.interval, settings.sign) for arm, r in readings.items()}
        return [arm for arm, (low, _) in ends.items() if low > ends[best][1] + settings.margin]

    def _summary(self, arm: Arm, readings: Mapping[Arm, Inference], outcome: Outcome) -> ArmSummary:
        reading, control = readings[arm], self._settings.control
        difference = None
        if control is not None and arm != control:
            pair = reading, readings[control]
            if arm not in self._differences or self._differences[arm][:2] != pair:
                self._differences[arm] = *pair, comparison.difference(*pair, len(readings))
            difference = self._differences[arm][2]
        return ArmSummary(
            reading.sample.n,
            reading.estimate,
            *reading.interval,
            self._settled[arm].buffer.raw_mean,
            arm not in outcome.eliminated,
            outcome.eliminated.get(arm),
            *reading.contamination_interval,
            difference,
        )

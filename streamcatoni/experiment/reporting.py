"""Turns an experiment's state into a verdict in plain words."""

from __future__ import annotations

from collections.abc import Mapping

from streamcatoni.checks import listing
from streamcatoni.estimators.assumptions import ESTIMATED_SCALE
from streamcatoni.estimators.inference import Budget, Inference
from streamcatoni.experiment import comparison
from streamcatoni.experiment.monitors import stream_warnings
from streamcatoni.experiment.progress import Ending, Final, Progress
from streamcatoni.experiment.settings import Arm, Settings
from streamcatoni.experiment.table import percent
from streamcatoni.experiment.track import Track
from streamcatoni.experiment.verdict import ArmSummary, Difference, Status, Verdict


def status_of(ending: Ending) -> Status:
    return ending if ending == "winner" or ending == "within_margin" else "inconclusive"


class Reporter:
    """Builds verdicts, reading again only the arms that have new rewards. It changes no track."""

    def __init__(self, settings: Settings, tracks: Mapping[Arm, Track]) -> None:
        self._settings, self._tracks = settings, tracks
        self._settled: dict[Arm, Track] = {}
        self._readings: dict[Arm, Inference] = {}
        self._differences: dict[Arm, tuple[Inference, Inference, Difference]] = {}

    def leader(self, progress: Progress) -> Arm:
        """The active arm with the best estimate; it is frozen with a final verdict."""
        if progress.final:
            return progress.final.leader
        readings, sign = self._read(), self._settings.sign
        return max(
            (arm for arm in readings if arm not in progress.eliminated),
            key=lambda arm: (readings[arm].sample.n > 0, sign * readings[arm].estimate),
        )

    def verdict(self, progress: Progress) -> Verdict:
        settings, final, readings = self._settings, progress.final, self._read()
        active = [arm for arm in settings.arms if arm not in progress.eliminated]
        refuted = [arm for arm in active if readings[arm].contradicted] or [*progress.contradicted]
        leader = self.leader(progress)
        status: Status
        if final:
            status, reason = status_of(final.ending), self._ending(final, progress, active)
            warnings, steady = list(final.warnings), final.steady
            if final.best is not None and (better := self._overtaking(final.best, readings)):
                steady = False
                warnings.append(
                    f"With the rewards since the verdict, {listing(better)} now measures better "
                    f"than {final.best!r}; the arms may have changed, so test again."
                )
        else:
            warnings, steady = stream_warnings(progress, self._settled)
            status = "contradicted" if refuted else "running"
            reason = _contradiction(refuted) if refuted else _running(leader, active, readings)
        warnings += [f"Arm {arm!r}: {r.warning}." for arm, r in readings.items() if r.warning]
        clipped = {arm: track.buffer.clipping_warning for arm, track in self._settled.items()}
        warnings += [f"Arm {arm!r}: {warning}." for arm, warning in clipped.items() if warning]
        if settings.scale_estimated:
            warnings.append(ESTIMATED_SCALE)
        if settings.fixed_rule:
            warnings.append(settings.fixed_rule.caveat)
        if progress.changed:
            warnings.append(
                f"The settings changed after rewards had arrived ({', '.join(progress.changed)}), "
                "and the eliminations were tested again; the guarantee holds only if the new "
                "values were not picked for their result."
            )
        best = final.best if final else None
        return Verdict(
            status=status,
            best=best,
            leader=leader,
            samples=sum(track.n for track in self._tracks.values()),
            certified=steady and not (refuted or settings.scale_estimated or settings.fixed_rule),
            reason=reason,
            warnings=tuple(warnings),
            arms={arm: self._summary(arm, readings, progress) for arm in settings.arms},
            minimize=settings.minimize,
            control=settings.control,
            scale_estimated=settings.scale_estimated,
            fraud_survived=None if best is None else progress.fraud_survived,
        )

    def _read(self) -> dict[Arm, Inference]:
        settings = self._settings
        for arm, track in self._tracks.items():
            if arm not in self._settled or self._settled[arm].n != track.n:
                self._settled[arm] = settled = track.settled()
                assumed = settings.assumptions[arm]
                budget = Budget.for_interval(assumed, settings.delta / len(settings.arms))
                self._readings[arm] = Inference(settled.settle(), assumed, budget)
        return comparison.with_borrowed_scales(self._readings)

    def _overtaking(self, best: Arm, readings: Mapping[Arm, Inference]) -> list[Arm]:
        """The arms whose intervals lie beyond that of `best` by more than the margin."""
        settings = self._settings
        ends = {arm: comparison.oriented(r.interval, settings.sign) for arm, r in readings.items()}
        return [arm for arm, (low, _) in ends.items() if low > ends[best][1] + settings.margin]

    def _summary(
        self, arm: Arm, readings: Mapping[Arm, Inference], progress: Progress
    ) -> ArmSummary:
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
            arm not in progress.eliminated,
            progress.eliminated.get(arm),
            *reading.contamination_interval,
            difference,
        )

    def _ending(self, final: Final, progress: Progress, active: list[Arm]) -> str:
        settings = self._settings
        survived = percent(progress.fraud_survived)
        fraud = f"even if up to {survived} of each arm's rewards are forged"
        if not progress.fraud_survived:
            fraud = "provided that no reward is forged"
        match final.ending:
            case "winner" if settings.fixed_rule:
                proof = f"the pair test agrees {fraud}"
                if not progress.fraud_survived:
                    proof = "the pair test does not yet show that it survives any fraud"
                return (
                    f"{final.best!r} is the last arm left by the chosen rule and {proof}; for a "
                    "certified verdict use rule='sequential'."
                )
            case "winner":
                extreme = "lowest" if settings.minimize else "highest"
                return f"{final.best!r} has the {extreme} mean, {fraud}; stop the test and use it."
            case "within_margin":
                return (
                    f"No arm is better than {final.best!r} by {settings.margin:g} or more, "
                    f"{fraud}; stop the test and use it."
                )
            case "inseparable":
                return (
                    f"{listing(active)} are closer than {percent(settings.contamination)} of "
                    "forged rewards could fake, and more samples are unlikely to help; choose on "
                    "other grounds, filter fraud and lower contamination, or set a wider margin."
                )
            case "max_samples":
                return (
                    f"max_samples={settings.max_samples:,} was reached with {listing(active)} "
                    "still undecided; raise it (plan estimates by how much), or set a margin."
                )
            case "out_of_data":
                return (
                    f"The data ran out with {listing(active)} still undecided; collect more (plan "
                    "estimates how many), or set a margin."
                )


def _running(leader: Arm, active: list[Arm], readings: Mapping[Arm, Inference]) -> str:
    if not readings[leader].sample.n:
        return "No rewards have arrived yet; send some for every arm."
    return (
        f"{leader!r} leads, but is not yet proved the best of {len(active):,} active arms; keep "
        "sending rewards."
    )


def _contradiction(arms: list[Arm]) -> str:
    return (
        f"The rewards of {listing(arms)} contradict the assumptions, so nothing is decided while "
        "that lasts; look for a fault or an attack, or raise contamination or the tail bound."
    )

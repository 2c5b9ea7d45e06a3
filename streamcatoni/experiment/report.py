"""Gathers the findings and the figures of an experiment into a verdict. It changes no result."""

from collections.abc import Iterable
from dataclasses import replace

from streamcatoni.checks import listing
from streamcatoni.estimators.assumptions import ESTIMATED_SCALE, Assumptions, Pair
from streamcatoni.experiment import accounting, caps, monitors, summaries
from streamcatoni.experiment.accounting import TestName
from streamcatoni.experiment.certificate import Prospects, certify, holding
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.methods.guardrails import guardrails_of
from streamcatoni.experiment.methods.protocol import (
    Arms,
    Assessment,
    Decision,
    Ending,
    Method,
    Outlook,
    Standing,
)
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.outcome import Final, Outcome
from streamcatoni.experiment.results import ArmSummary, MetricSummary, Safety
from streamcatoni.experiment.rewards import Values
from streamcatoni.experiment.settings import REWARD, Arm
from streamcatoni.experiment.shares import share_findings
from streamcatoni.experiment.summaries import Figures, MatchedFigures, PairFigures
from streamcatoni.experiment.traffic import have_shifted
from streamcatoni.experiment.verdict import Verdict

# A test of true means gives values this many scales from the median little weight.
_DISCOUNTED, _WHOLE = 4.0, 1e150


class Reporter:
    """Reads one experiment under one set of settings."""

    def __init__(self, observations: Observations, method: Method, outcome: Outcome) -> None:
        self._observations, self._method, self._outcome = observations, method, outcome
        self._settings = settings = observations.settings
        self._rewards, self._guardrails = observations.rewards, guardrails_of(observations)
        self._pair = PairFigures(observations)
        self._matched = {
            name: MatchedFigures(
                observations,
                name,
                accounting.delta_of(settings, "matched") if name == REWARD else settings.delta,
                self._guardrails.get(name),
            )
            for name in observations.series
        }

    @property
    def _active(self) -> Arms:
        return tuple(arm for arm in self._rewards if arm not in self._outcome.eliminated)

    @property
    def _out_of_data(self) -> bool:
        return bool(self._outcome.final) or self._outcome.idle_at == self._observations.samples

    def assess(self) -> Assessment:
        """The method's assessment, with the check of the split."""
        self._observations.catch_up()
        active, observations = self._active, self._observations
        assessment, since = self._method.assess(active), self._outcome.counted_from
        if self._outcome.final:
            return assessment
        counts = {arm: self._rewards[arm].n - since.get(arm, 0) for arm in active}
        # In the middle of a turn, the counts say nothing of an even split.
        weights = self._settings.weights or ("any" if observations.cutter.turns else None)
        split = share_findings(counts, weights, steady=not have_shifted(observations, active))
        return assessment._replace(findings=[*split, *assessment.findings])

    def check(self, decision: Decision) -> tuple[bool, Arms]:
        """Whether a decision must be held, and the arms that contradict the assumptions."""
        arms = dict.fromkeys([*self._outcome.contradicted, *decision.suspects])
        acting = bool(decision.beaten or decision.ending)
        if not arms and not acting:
            return False, ()
        assessment = self.assess()
        if decision.ending or (acting and self._settings.matched):
            arms = dict.fromkeys(self._rewards)
        # Among very many arms, an elimination waits only for those that it concerns.
        arms |= dict.fromkeys([*decision.beaten, *decision.beaten.values()])
        findings, contradicted = self.findings(assessment, arms)
        return bool(holding(self._settings, findings)), contradicted

    def final(self, ending: Ending, best: Arm | None) -> Final:
        """The record of an ending, with what is known of the traffic now."""
        test, _, findings = self.assess()
        if best is None:
            return Final(ending, None, self.leader(test), tuple(findings), test)
        kept = tuple(finding for finding in findings if finding.code != "not_side_by_side")
        cap = self._observations.series[REWARD].used if test == "matched" else None
        level = monitors.level_of(self._rewards[best].summary(), cap) if cap else None
        return Final(ending, best, best, kept, test, None if self._settings.per else level)

    def figures(self, test: TestName) -> Figures:
        return self._pair if test == "pair" else self._matched[REWARD]

    def leader(self, test: TestName) -> Arm:
        """The active arm with the best estimate; it is frozen with a final verdict."""
        if final := self._outcome.final:
            return final.leader
        counts = {arm: self._rewards[arm].n for arm in self._active}
        return summaries.leader_of(self.figures(test), counts)

    def objections_to(self, arms: Iterable[Arm], assessment: Assessment) -> dict[Arm, Finding]:
        """What these arms' values say against the assumptions."""
        settings, final = self._settings, self._outcome.final
        explained = assessment.test == "matched" or bool(final and assessment.drifting)
        found = {}
        for arm in arms:
            findings = [*self._against_bounds(arm)]
            if settings.tails_stated:
                findings.append(monitors.tail_finding(arm, self._pair.inference(arm), explained))
            if worst := sorted(filter(None, findings), key=lambda finding: not finding.voids):
                found[arm] = worst[0]
        return found

    def findings(
        self, assessment: Assessment, arms: Iterable[Arm] | None = None
    ) -> tuple[list[Finding], Arms]:
        """Every finding that can void or hold, and the arms that contradict the assumptions."""
        outcome, final = self._outcome, self._outcome.final
        objections = self.objections_to(self._rewards if arms is None else arms, assessment)
        findings = [*(final.findings if final else assessment.findings), *objections.values()]
        if final and final.best is not None:
            findings += self._overtaken(final.best, final)
        if self._settings.scale_estimated:
            findings.append(Finding("estimated_scale", ESTIMATED_SCALE))
        if rule := self._settings.fixed_rule:
            findings.append(Finding("published_rule", rule.caveat))
        if outcome.changed:
            text = (
                f"The settings changed after rewards had arrived ({', '.join(outcome.changed)}), "
                "and the eliminations were tested again; the guarantee holds only if the new "
                "values were not picked for their result."
            )
            findings.append(Finding("settings_changed", text))
        findings += [*self._metric_findings(), *outcome.reported]
        return findings, tuple(arm for arm, finding in objections.items() if finding.voids)

    def verdict(self, samples: int) -> Verdict:
        settings, outcome, final = self._settings, self._outcome, self._outcome.final
        assessment = self.assess()
        test = final.test if final else assessment.test
        figures, leader, best = self.figures(test), self.leader(test), final and final.best
        findings, contradicted = self.findings(assessment)
        seen = {arm: rewards.summary() for arm, rewards in self._rewards.items()}
        capped, outlook = figures.capped, Outlook()
        if best is None:
            standing = Standing(self._active, samples, out_of_data=self._out_of_data)
            outlook = self._method.outlook(standing, leader, test)
        else:
            findings += filter(None, self._plain_means(best, capped))
        nonzero = sum(sample[sample.means != 0].n for sample in seen.values()) / max(samples, 1)
        advice = monitors.sparse_advice(settings.contamination, nonzero)
        rate, finished = (
            not settings.per and caps.is_rate([*seen.values()]),
            self._observations.finished,
        )
        prospects = Prospects(
            leader if samples else None, contradicted, capped, outlook, advice, rate, finished
        )
        status, certified, reason = certify(settings, outcome, findings, prospects)
        ended = final is not None and final.ending not in ("max_samples", "out_of_data")
        shown = [name for name in self._matched if name != REWARD or settings.tolerance]
        return Verdict(
            status=status,
            best=best,
            leader=leader,
            samples=samples,
            certified=certified,
            reason=reason,
            findings=tuple(findings),
            arms={
                arm: replace(
                    self._summary(arm, figures),
                    beyond_cap=summaries.beyond(sample, capped),
                    contradicted=arm in contradicted,
                    capped_mean=caps.capped_moments(sample, *capped)[0] if capped else None,
                )
                for arm, sample in seen.items()
            },
            minimize=settings.minimize,
            control=settings.control,
            scale_estimated=settings.scale_estimated,
            fraud_survived=None if best is None else outcome.fraud_survived,
            capped=capped,
            metrics={name: {arm: self._metric(name, arm) for arm in seen} for name in shown},
            remaining=None if ended or not certified else outlook.remaining,
            contamination=settings.contamination,
            delta=settings.delta,
            rate=rate,
        )

    def _contenders(self) -> list[Arm]:
        """The arms that have rewards, and have broken no guardrail."""
        return [a for a, seen in self._rewards.items() if seen.n and a not in self._outcome.harmed]

    def _plain_means(self, best: Arm, capped: Pair | None) -> Iterable[Finding | None]:
        """Whether plain means speak against `best`, in the reward or in a guardrail."""
        settings, position = self._settings, self._observations.position

        def counted(arm: Arm) -> Pair:
            middle = self._rewards[arm].summary().median
            scale = self._pair.inference(arm).scale if settings.tails_stated else None
            reach = _DISCOUNTED * scale if scale else _WHOLE
            return capped or (middle - reach, middle + reach)

        if not settings.per and not settings.tolerance:
            rivals = {arm: self._rewards[arm].summary() for arm in self._contenders()}
            claim = settings.sign, settings.margin
            yield monitors.plain_means_finding(REWARD, best, rivals, *claim, counted)
        for name, rail in self._guardrails.items():
            series = self._observations.series[name]
            if best != rail.control and not series.metric.per and (used := series.used):
                pair = {arm: series.compared(position[arm]) for arm in (best, rail.control)}
                yield monitors.plain_means_finding(
                    name,
                    best,
                    pair,
                    rail.clearing.sign,
                    rail.tolerance,
                    dict.fromkeys(pair, used).__getitem__,
                )

    def _against_bounds(self, arm: Arm) -> Iterable[Finding | None]:
        """What an arm's values say against the bounds of the reward and of each guardrail."""
        settings, position = self._settings, self._observations.position[arm]

        def judged(whose: str, values: Iterable[Values], assumed: Assumptions) -> Finding | None:
            own = (others := list(values)).pop(position)
            return monitors.bounds_finding(
                whose, own.summary(), map(Values.summary, others), assumed
            )

        if settings.bounds:
            yield judged(f"Arm {arm!r}", self._rewards.values(), settings.assumptions[arm])
        for name, series in self._observations.series.items():
            if name != REWARD and (bounds := series.metric.bounds) and series.metric.tolerance:
                rate, delta = series.contamination, settings.delta
                assumed = Assumptions(bounds=bounds, contamination=rate, delta=delta)
                yield judged(f"{name!r} in arm {arm!r}", series.values, assumed)

    def _ahead_of(self, best: Arm, figures: Figures) -> list[Arm]:
        """The arms that it was proved against, yet whose estimates beat it by the margin."""
        settings = self._settings
        rivals = [] if settings.tolerance else [arm for arm in self._contenders() if arm != best]
        rivals = [arm for arm in rivals if figures.met(arm, best)]
        ahead = [arm for arm in rivals if figures.lead(arm, best) > settings.margin]
        if settings.fixed_rule:
            # It goes by estimates of its own, so only intervals that have parted speak against it.
            _, low, high = figures.level(best)
            return [a for a in ahead if (own := figures.level(a)).upper < low or own.lower > high]
        return ahead

    def _overtaken(self, best: Arm, final: Final) -> list[Finding]:
        settings, figures, text = self._settings, self.figures(final.test), None
        rails = self._guardrails.items() if best != settings.control else ()
        rivals = [arm for arm in self._contenders() if arm != best]
        if better := self._ahead_of(best, figures):
            text = f"{listing(better)} now measures better than {best!r}"
        elif broken := [name for name, rail in rails if rail.status(best, True) == "harmed"]:
            text = f"{best!r} now breaks the guardrail {listing(broken)}"
        elif final.level and rivals and (cap := self._observations.series[REWARD].used):
            sign, sample = settings.sign, self._rewards[best].summary()
            rival = sign * max(sign * figures.level(arm).estimate for arm in rivals)
            rate = settings.contamination
            if change := monitors.change_since(final.level, sample, cap, rival, sign, rate):
                text = f"{best!r} {change}"
        sentence = f"With all the rewards so far, {text}; the arms may have changed, so"
        return [Finding("overtaken", f"{sentence} test again.")] if text else []

    def _metric_findings(self) -> Iterable[Finding]:
        control, contenders = self._settings.control, self._contenders()
        for name, series in self._observations.series.items():
            rail, figures = self._guardrails.get(name), self._matched[name]
            variants = [arm for arm in contenders if arm != control]
            decides = name == REWARD or rail
            if missing := int(series.missing.sum()):
                text = f"{missing:,} rows have no {name!r}, and are left out of that metric."
                if rail and (unequal := [a for a in variants if rail.unequally_missing(a)]):
                    text += f" Their share differs in {listing(unequal)}, which cannot be cleared."
                yield Finding("missing_values", text)
            if decides and series.unvaried and series.cap:
                text = (
                    f"{name!r} has never varied, so it is taken to lie between {series.cap.low:g} "
                    f"and {series.cap.high:g}; if a rare value could be further out, state bounds."
                )
                yield Finding("range_guessed", text)
            base = next(iter(contenders), None) if control is None else control
            harmed = self._outcome.harmed
            others = [a for a in self._rewards if a != base and harmed.get(a, name) == name]
            if base is not None and any(figures.denominators_differ(a, base) for a in others):
                text = (
                    f"The arms differ in {series.metric.per!r}, so the test of {name!r} per "
                    f"{series.metric.per!r} is only approximate."
                )
                yield Finding("denominators_differ" if decides else "approximate_ratio", text)
            if base is not None and any(figures.covariates_differ(a, base) for a in others):
                text = (
                    f"The arms differ in {series.metric.covariate!r}, or in how often it is "
                    "missing, by more than chance explains; so it was not fixed beforehand, or is "
                    "recorded differently by arm."
                )
                yield Finding("covariate_differs" if decides else "covariate_suspect", text)
            leads = [rail.clearing.lead(arm, rail.control) for arm in variants] if rail else []
            fakeable = max((lead.fakeable for lead in leads if lead), default=0.0)
            if rail and fakeable >= rail.tolerance:
                text = (
                    f"Forgeries could fake a difference of {fakeable:.3g} in {name!r}, so an arm "
                    f"that equals the control cannot clear tolerance={rail.tolerance:g}; raise it, "
                    "or give the metric bounds or a lower contamination."
                )
                yield Finding("tolerance_too_small", text)

    def _summary(self, arm: Arm, figures: Figures) -> ArmSummary:
        settings, outcome, seen = self._settings, self._outcome, self._rewards[arm]
        if settings.tails_stated:
            forged = self._pair.inference(arm).contamination_interval
        else:
            allowed = settings.assumptions[arm].corrupt_count(seen.n, settings.delta / 4)
            forged = 0.0, allowed / seen.n if seen.n else 1.0
        control, final, difference = settings.control, outcome.final, None
        if control is not None and arm != control:
            difference = figures.difference(arm, control)
            last = max(outcome.eliminated.values(), default=0)
            won = (
                final and (final.best, final.ending) == (arm, "winner") and not settings.fixed_rule
            )
            if won and outcome.eliminated.get(control) == last:
                difference = summaries.with_proved_end(difference, 0.0, settings.sign)
        return ArmSummary(
            seen.n,
            *figures.level(arm),
            self._plain_mean(arm),
            arm not in outcome.eliminated,
            outcome.eliminated.get(arm),
            *forged,
            difference,
            eliminated_for=outcome.harmed.get(arm),
        )

    def _plain_mean(self, arm: Arm) -> float:
        mean, series = self._rewards[arm].summary().mean, self._observations.series.get(REWARD)
        if series and series.denominator:
            under = series.denominator.compared(self._observations.position[arm]).mean
            return mean / under if under else 0.0
        return mean

    def _metric(self, name: str, arm: Arm) -> MetricSummary:
        control, final = self._settings.control, self._outcome.final
        status: Safety | None = None
        if name in self._guardrails and arm != control:
            status = self._guardrails[name].status(arm, self._out_of_data)
            # What a decision rests on was proved at the time, whatever chance has done since.
            if self._outcome.harmed.get(arm) == name:
                status = "harmed"
            elif status == "undecided" and final and final.best == arm:
                status = "safe"
        summary = self._matched[name].summary(arm, control, status)
        if status in ("safe", "harmed") and summary.difference and summary.tolerance:
            sign = -1 if summary.minimize else 1
            end, side = -sign * summary.tolerance, sign if status == "safe" else -sign
            return replace(
                summary, difference=summaries.with_proved_end(summary.difference, end, side)
            )
        return summary

"""The one place that decides what is certified, what holds a decision, and the words for it."""

from collections.abc import Sequence
from typing import NamedTuple

from streamcatoni.checks import listing
from streamcatoni.experiment.findings import CONSEQUENCES, Finding
from streamcatoni.experiment.outcome import Final, Outcome
from streamcatoni.experiment.results import Status
from streamcatoni.experiment.settings import Arm, Settings
from streamcatoni.experiment.table import percent


class Certificate(NamedTuple):
    """What may be said of an outcome, given the findings."""

    status: Status
    certified: bool
    reason: str


def holding(findings: Sequence[Finding]) -> list[Finding]:
    """The findings that keep anything from being decided."""
    return [finding for finding in findings if finding.holds]


def certify(
    settings: Settings,
    outcome: Outcome,
    findings: Sequence[Finding],
    leader: Arm | None,
    contradicted: Sequence[Arm],
) -> Certificate:
    """Judge an outcome. `leader` is None until a reward has arrived."""
    active = [arm for arm in settings.arms if arm not in outcome.eliminated]
    certified = not contradicted and not any(finding.voids for finding in findings)
    texts = {finding.code: finding.text for finding in findings}
    if final := outcome.final:
        reason = _ending(settings, outcome, final, active, "published_rule" in texts)
        if final.best is not None and "lost_rewards" in texts:
            reason = (
                f"{final.best!r} was chosen on samples that lack rewards; "
                "find out why before you use it."
            )
        return Certificate(final.status, certified, reason)
    if contradicted:
        reason = (
            f"The rewards of {listing(contradicted)} contradict the assumptions, so nothing is "
            f"decided while that lasts; {CONSEQUENCES['contradicted'].remedy}."
        )
        return Certificate("contradicted", False, reason)
    reason = (
        f"{leader!r} leads, but is not yet proved the best of {len(active):,} active arms; keep "
        "sending rewards."
    )
    if leader is None:
        reason = "No rewards have arrived yet; send some for every arm."
    return Certificate("running", certified, texts.get("waiting", reason))


def _ending(
    settings: Settings, outcome: Outcome, final: Final, active: list[Arm], by_rule: bool
) -> str:
    survived = percent(outcome.fraud_survived)
    fraud = f"even if up to {survived} of each arm's rewards are forged"
    if not outcome.fraud_survived:
        fraud = "provided that no reward is forged"
    match final.ending:
        case "winner" if by_rule:
            proof = f"the pair test agrees {fraud}"
            if not outcome.fraud_survived:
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

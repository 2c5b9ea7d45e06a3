"""The one place that decides what is certified, what holds a decision, and the words for it."""

from collections.abc import Sequence
from typing import NamedTuple

from streamcatoni.checks import listing
from streamcatoni.estimators.assumptions import Pair
from streamcatoni.experiment.figures import percent
from streamcatoni.experiment.findings import CONSEQUENCES, Finding
from streamcatoni.experiment.methods.protocol import Arms, Outlook
from streamcatoni.experiment.outcome import Final, Outcome
from streamcatoni.experiment.results import Status
from streamcatoni.experiment.settings import Arm, Settings

# Whoever chose one of these methods asked for decisions without a certificate.
_CHOSEN = {"estimated_scale", "published_rule", "learning_models"}
# What no method may be acted on against.
_NEVER_IGNORED = {"contradicted", "overtaken"}


class Prospects(NamedTuple):
    """What the words need beside the outcome.

    Attributes
    ----------
    leader
        None until a reward has arrived.
    sparse
        What the contamination amounts to, if most rewards are zero.
    """

    leader: Arm | None
    contradicted: Arms
    capped: Pair | None
    outlook: Outlook
    sparse: str | None
    rate: bool
    finished_data: bool


class Certificate(NamedTuple):
    """What may be said of an outcome, given the findings."""

    status: Status
    certified: bool
    reason: str


def holding(settings: Settings, findings: Sequence[Finding]) -> list[Finding]:
    """The findings that keep anything from being decided, or a decision from being acted on."""
    chosen = settings.scale_estimated or settings.fixed_rule
    if chosen or any(finding.code in _CHOSEN for finding in findings):
        return [f for f in findings if f.holds and (not f.voids or f.code in _NEVER_IGNORED)]
    return [finding for finding in findings if finding.holds]


def certify(
    settings: Settings, outcome: Outcome, findings: Sequence[Finding], prospects: Prospects
) -> Certificate:
    """Judge an outcome."""
    certified, final = not any(finding.voids for finding in findings), outcome.final
    holds = sorted(holding(settings, findings), key=lambda finding: not finding.voids)
    doubts = [finding for finding in holds if finding.voids]
    if final and final.best is not None:
        if doubts:
            reason = (
                f"{final.best!r} was chosen, but do not act on that: {_problem(doubts[0])}; "
                f"{_remedy(doubts[0])}."
            )
        else:
            reason = _result(settings, outcome, final, prospects, certified)
        return Certificate(final.status, certified, reason)
    if prospects.contradicted and not final:
        reason = (
            f"The rewards of {listing(prospects.contradicted)} contradict the assumptions, so "
            f"nothing is decided while that lasts; {CONSEQUENCES['contradicted'].remedy}."
        )
        return Certificate("contradicted", False, reason)
    active = [arm for arm in settings.arms if arm not in outcome.eliminated]
    texts = {finding.code: finding.text for finding in findings}
    if doubts or (holds and not final):
        lasts = "was" if final else "is"
        reason = f"Nothing {lasts} decided, because {_problem(holds[0])}; {_remedy(holds[0])}."
        reason = texts["min_duration"] if holds[0].code == "min_duration" else reason
    elif lacking := texts.get("not_side_by_side") or (not final and texts.get("silent_arm")):
        reason = lacking
    elif final:
        reason = _no_result(settings, final, listing(active), prospects.outlook)
    else:
        reason = _running(settings, len(active), prospects)
        if "waiting" in texts:
            blocked = prospects.outlook.waiting_for and prospects.leader is not None
            reason = f"{texts['waiting']} {reason}" if blocked else texts["waiting"]
    if prospects.sparse:
        reason = f"{reason} {prospects.sparse}"
    return Certificate(final.status if final else "running", certified, reason)


def _problem(finding: Finding) -> str:
    return CONSEQUENCES[finding.code].problem


def _remedy(finding: Finding) -> str:
    return CONSEQUENCES[finding.code].remedy


def _result(
    settings: Settings, outcome: Outcome, final: Final, prospects: Prospects, certified: bool
) -> str:
    best, control, capped = repr(final.best), repr(settings.control), prospects.capped
    fraud = f"even if up to {percent(outcome.fraud_survived)} of each arm's rewards are forged"
    if not outcome.fraud_survived:
        fraud = "provided that no reward is forged"
    if settings.fixed_rule:
        proof = f"the pair test agrees {fraud}"
        if not outcome.fraud_survived:
            proof = "the pair test does not yet show that it survives any fraud"
        return (
            f"{best} is the last arm left by the chosen rule and {proof}; for a certified verdict "
            "use rule='sequential'."
        )
    harms = "; ".join(f"{arm!r} harms {name!r}" for arm, name in [*outcome.harmed.items()][:3])
    if len(outcome.harmed) == len(settings.arms) - 1:
        return f"Every variant is worse than {control} by more than a tolerance ({harms}); keep it."
    cap = f", with rewards capped to the range {capped[0]:.4g} to {capped[1]:.4g}" if capped else ""
    if final.ending == "safe":
        claim = f"{best} is within every tolerance of {control}"
    elif final.ending == "within_margin":
        others = "other arm that is left" if harms else "arm"
        claim = f"No {others} is better than {best} by {settings.margin:g} or more{cap}"
    else:
        what = (
            f"mean per {settings.per!r}" if settings.per else "rate" if prospects.rate else "mean"
        )
        among = " of the arms that broke no guardrail" if harms else ""
        claim = f"{best} has the {'lowest' if settings.minimize else 'highest'} {what}{among}{cap}"
    if settings.guardrails and final.ending != "safe" and final.best != settings.control:
        claim += f", and it is within every tolerance of {control}"
    action = "use it" if prospects.finished_data else "stop the test and use it"
    action = action if certified else "that is likely, but not proved"
    return f"{claim}, {fraud}; {action}."


def _no_result(settings: Settings, final: Final, active: str, outlook: Outlook) -> str:
    forged = f"{percent(settings.contamination)} of forged rewards could fake"
    other_ways = "choose on other grounds, filter fraud and lower contamination, or set a margin"
    if final.ending == "unproved_safety":
        return (
            f"A guardrail can be neither cleared nor shown to be broken, as the difference is "
            f"nearer its tolerance than {forged}, or rare values hide it. More samples are "
            "unlikely to help; raise the tolerance, or lower that metric's contamination."
        )
    if final.ending == "inseparable":
        if outlook.waiting_for:
            return f"No arm can be named: {outlook.waiting_for}."
        return (
            f"{active} are closer than {forged}, and more samples are unlikely to help; "
            f"{other_ways}."
        )
    start, more = "The data ran out", "collect more"
    if final.ending == "max_samples":
        start, more = f"max_samples={settings.max_samples:,} was reached", "raise it"
    start = f"{start} with {active} still undecided"
    if outlook.waiting_for:
        return f"{start}: {outlook.waiting_for}."
    if outlook.out_of_reach:
        return f"{start}, and the lead so far is one that {forged}; {other_ways}."
    return f"{start}; {more}, or set a margin."


def _running(settings: Settings, active: int, prospects: Prospects) -> str:
    leader, outlook = prospects.leader, prospects.outlook
    if leader is None:
        return "No rewards have arrived yet; send some for every arm."
    if outlook.waiting_for and settings.tolerance:
        return f"Nothing is decided yet: {outlook.waiting_for}."
    if outlook.waiting_for:
        return f"{leader!r} leads, but nothing is decided yet: {outlook.waiting_for}."
    goal = "better" if active == 2 else f"the best of {active:,} active arms"
    return f"{leader!r} leads, but is not yet proved {goal}; keep sending rewards."

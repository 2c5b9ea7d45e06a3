"""What a plan says."""

from __future__ import annotations

import dataclasses
import math
import textwrap
from dataclasses import dataclass
from typing import Any, Literal

from streamcatoni.estimators.assumptions import Assumptions, Pair
from streamcatoni.estimators.suggest import Suggestion
from streamcatoni.experiment.figures import percent

FinalStatus = Literal["winner", "within_margin", "inconclusive"]


@dataclass(frozen=True)
class Forecast:
    """How runs end when the best arm leads all others by `gap`.

    Attributes
    ----------
    status, samples
        The usual verdict if no forgery arrives, and the rewards over all arms within which the
        plan's `power` of the runs reach it. None if they do not end by themselves.
    samples_under_attack
        The rewards until an arm is named if the whole share of forgeries arrives, placed where it
        does most harm. None if no arm is then named.
    days
        The whole days that `samples` take, if the plan has a `per_day`.
    """

    gap: float
    status: FinalStatus
    samples: int | None
    samples_under_attack: int | None
    days: int | None = None


@dataclass(frozen=True)
class Plan:
    """The result of `plan`. It prints as a table.

    Attributes
    ----------
    smallest_gap
        Below it no number of samples names a winner, even if no forgery arrives. It is 0 without
        contamination, and infinite if no gap will do.
    smallest_gap_under_attack
        The same if the whole share of forgeries arrives, placed where it does most harm.
    forecasts
        One for the gap asked about, or several for round gaps, in ascending order.
    baseline
        Today's mean, if it is known.
    capped
        Where an automatic cap stands by the end of the first forecast.
    explained
        The share of the variance that a covariate takes away.
    suggestion
        For a pilot with no bound stated: the one under which uncapped means could be compared.
    """

    smallest_gap: float
    smallest_gap_under_attack: float
    forecasts: tuple[Forecast, ...]
    arms: int
    margin: float
    assumptions: Assumptions
    warnings: tuple[str, ...]
    power: float = 0.5
    per_day: float | None = None
    baseline: float | None = None
    capped: Pair | None = None
    explained: float | None = None
    suggestion: Suggestion | None = None

    @property
    def status(self) -> FinalStatus:
        """That of the first forecast."""
        return self.forecasts[0].status

    @property
    def samples(self) -> int | None:
        """Those of the first forecast."""
        return self.forecasts[0].samples

    @property
    def days(self) -> int | None:
        """Those of the first forecast."""
        return self.forecasts[0].days

    def to_dict(self) -> dict[str, Any]:
        """For JSON, with the first forecast's fields at the top too. An infinite gap is None."""
        fields = dataclasses.asdict(self)
        document = fields["forecasts"][0] | fields.pop("assumptions") | fields
        if self.suggestion:
            document["suggestion"] = {
                name: list(value) if isinstance(value, tuple) else value
                for name, value in self.suggestion.options.items()
            }
        return {
            name: list(value) if isinstance(value, tuple) else None if value == math.inf else value
            for name, value in document.items()
        }

    def __str__(self) -> str:
        rows, rate = self.forecasts, self.assumptions.contamination
        columns = {
            "gap": [self._gap(row.gap, 4) for row in rows],
            "ends as": [str(row.status) for row in rows],
            "samples": [_count(row.samples) for row in rows],
            "per arm": [_count(row.samples and row.samples // self.arms) for row in rows],
            "days": [_count(row.days) for row in rows if self.per_day],
            "samples under attack": [_count(row.samples_under_attack) for row in rows if rate],
        }
        table = [[name, *cells] for name, cells in columns.items() if cells]
        padded = ([cell.rjust(max(map(len, column))) for cell in column] for column in table)
        lines = map("  ".join, zip(*padded, strict=True))
        notes = [*self._advice(), *(f"Warning: {warning}" for warning in self.warnings)]
        wrapped = [textwrap.fill(note, 80) for note in notes]
        return "\n".join([self._settings(), self._floor(), *lines, *wrapped])

    def _gap(self, gap: float, digits: int) -> str:
        if gap == math.inf:
            return "none"
        text = f"{float(f'{gap:.{digits}g}'):g}"
        if not self.baseline:
            return text
        return f"{text} ({float(f'{100 * gap / abs(self.baseline):.{digits}g}'):g}%)"

    def _settings(self) -> str:
        assumed = self.assumptions
        given = {"std": assumed.std, "moment": assumed.moment, "bounds": assumed.bounds}
        parts = [f"{name}={value}" for name, value in given.items() if value is not None]
        parts += [f"contamination={assumed.contamination:g}", f"delta={assumed.delta:g}"]
        parts += ["adversary=strong"] * (assumed.adversary == "strong")
        parts += [f"margin={self.margin:g}"] * bool(self.margin)
        parts += [f"baseline={self.baseline:.4g}"] if self.baseline is not None else []
        return f"{self.arms:,} arms, {', '.join(parts)}"

    def _floor(self) -> str:
        if not self.assumptions.contamination:
            return "Smallest gap that can be told apart: any, given enough samples."
        calm, attacked = (
            self._gap(g, 2) for g in (self.smallest_gap, self.smallest_gap_under_attack)
        )
        return f"Smallest gap that can be told apart: {calm}; under attack, {attacked}."

    def _advice(self) -> list[str]:
        assumed = self.assumptions
        notes = [f"{percent(self.power)} of runs end within these samples."]
        if rate := assumed.contamination:
            notes[0] += (
                f" Under attack, {percent(rate)} of every arm's rewards are forged where they do "
                "most harm."
            )
        if self.explained is not None:
            notes.append(f"The covariate takes away {self.explained:.0%} of the variance.")
        if self.capped:
            notes.append("Rewards are capped, at about [{:.3g}, {:.3g}].".format(*self.capped))
        if self.suggestion:
            notes.append(
                f"To compare uncapped means, the whole pilot suggests {keywords(self.suggestion)}."
            )
        if self.status == "inconclusive":
            tails = "narrow the bounds" if assumed.bounds else "cap the rewards with bounds"
            fix = f"lower the contamination, {tails}, or " * bool(rate)
            notes.append(f"More samples would not tell this gap apart; {fix}set a wider margin.")
        return notes


def keywords(suggestion: Suggestion) -> str:
    """A suggested bound, as it is passed."""
    return str(suggestion).splitlines()[0]


def _count(count: int | None) -> str:
    return f"{count:,}" if count else "never"

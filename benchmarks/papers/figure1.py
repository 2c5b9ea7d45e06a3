"""Figure 1: pulls against δ, for the paper's rule, SE-CBAI and the default rule."""

from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks.evidence.tables import print_table
from benchmarks.papers import charts
from streamcatoni.published import SECBAIRule, figure1_means
from streamcatoni.simulate import (
    Attack,
    Evenly,
    Gaussian,
    Huber,
    Outcomes,
    StudentT,
    what_if,
)

RULES = {
    "Default": "sequential",
    "Paper's rule": "paper",
    "SE-CBAI": SECBAIRule(growth=1.05),
    "SE-CBAI, no warm-up": SECBAIRule(warm_up=False, growth=1.05),
}
MAX_SAMPLES = 5_000_000
TABLE_DELTA = 0.01


def noise(eta: float, arm: int, mean: float) -> Attack:
    return Huber(eta, Gaussian(mean, 3))


def near(eta: float, arm: int, mean: float) -> Attack:
    return Evenly(eta, 5 if arm else -5)


def far(eta: float, arm: int, mean: float) -> Attack:
    return Huber(eta, 1000 if arm else -1000)


class Case(NamedTuple):
    attack: Callable[[float, int, float], Attack]
    eta: float
    heavy: bool = False

    def __str__(self) -> str:
        return f"{'ε = 0.85, ' * self.heavy}{self.attack.__name__}, η = {self.eta}"

    @property
    def rules(self) -> list[str]:
        """SE-CBAI needs sub-Gaussian rewards."""
        return list(RULES)[: 2 if self.heavy else None]

    def run(self, arms: int, rule: str, delta: float, runs: int) -> Outcomes:
        means = dict(enumerate(figure1_means(arms)))
        return what_if(
            {arm: StudentT(2, x) if self.heavy else Gaussian(x) for arm, x in means.items()},
            {arm: self.attack(self.eta, arm, x) for arm, x in means.items()},
            runs=runs,
            moment=(1.85, 50) if self.heavy else (2, 1),
            contamination=self.eta,
            delta=delta,
            rule=RULES[rule],
            max_samples=MAX_SAMPLES,
        )


PANELS = [Case(noise, 0.02), Case(near, 0.05), Case(far, 0.1), Case(noise, 0.02, heavy=True)]
# Where the bias is as large as the gaps. These runs are long, so they are few.
HARD = [Case(noise, 0.1), Case(near, 0.1)]


def summary(outcomes: Outcomes) -> str:
    undecided = len(outcomes.verdicts) - outcomes.statuses.get("winner", 0)
    notes = {"wrong": outcomes.wrong, "undecided": undecided}
    shown = ", ".join(f"{count} {what}" for what, count in notes.items() if count)
    return f"{mean(outcomes.samples):,.0f}" + (f" ({shown})" if shown else "")


def report(images: Path, quick: bool) -> None:
    runs, sizes = (1, [2]) if quick else (20, [5, 10])
    deltas = [TABLE_DELTA] if quick else [0.001, TABLE_DELTA, 0.1]
    figure, panels = charts.grid(len(sizes), len(PANELS), sharex=True)
    rows, wrong = [], dict.fromkeys(RULES, 0)
    for arms, row in zip(sizes, panels, strict=True):
        for case, panel in zip(PANELS, row, strict=True):
            cells = dict.fromkeys(RULES, "-")
            for index, rule in enumerate(case.rules):
                found = {delta: case.run(arms, rule, delta, runs) for delta in deltas}
                pulls = {delta: mean(outcomes.samples) for delta, outcomes in found.items()}
                panel.plot(deltas, list(pulls.values()), label=rule, **charts.style(index))
                if bad := [delta for delta in deltas if found[delta].wrong > delta * runs]:
                    marked = [pulls[delta] for delta in bad]
                    panel.plot(bad, marked, "kx", markersize=9, label="Wrong more often than δ")
                wrong[rule] += sum(outcomes.wrong for outcomes in found.values())
                cells[rule] = summary(found[TABLE_DELTA])
            panel.set_title(f"K = {arms}, {case}", fontsize=10)
            rows.append([arms, str(case), *cells.values()])
        row[0].set_ylabel("Mean total pulls")
    for panel in panels[-1]:
        panel.set_xlabel("δ")
    charts.save(figure, images / "published-pulls.png", columns=5)
    header = ["K", "Contamination", *RULES]
    print_table(f"Figure 1: mean pulls over {runs} runs at δ = {TABLE_DELTA}", header, rows)
    print_table("Figure 1: wrong winners over all its runs", list(RULES), [list(wrong.values())])

    runs = 1 if quick else 10
    print_table(
        f"A bias as large as the gaps: mean pulls over {runs} runs at δ = {TABLE_DELTA}",
        header,
        [
            [
                sizes[0],
                str(case),
                *(summary(case.run(sizes[0], r, TABLE_DELTA, runs)) for r in RULES),
            ]
            for case in HARD
        ],
    )

"""The read-out says what the verdict says, and never more."""

import math
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from streamcatoni.experiment import figures, readout
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.results import Difference
from tests.reports import examples
from tests.reports.examples import CODER, PERSIAN, arm, gap, guardrail, running, winner


def lines(verdict):
    return [" ".join(line.split()) for line in str(verdict).splitlines() if line]


def test_the_decision_comes_first_and_then_a_line_for_each_metric():
    assert lines(winner())[:6] == [
        "Winner: new (10,000 samples, certified)",
        "'new' has the highest mean; stop the test and use it.",
        "metric arm value vs old difference relative reading",
        "reward new 11.50 10.00 +1.50 [+0.70, +2.30] +15.0% [+7.0%, +23.0%] better",
        "refund new 2.10% 2.00% +0.10 pt [-0.50, +0.70] +5.0% [-25.0%, +35.0%] safe: within 1 pt",
        "latency > 250 new 1.80% 2.00% -0.20 pt [-0.80, +0.40] -10.0% [-40.0%, +20.0%] safe: "
        "within 1 pt",
    ]


def test_the_cap_forgeries_and_quantiles_are_explained():
    text = " ".join(lines(winner()))
    assert "old 5,000 10.00 [9.00, 11.00] 134.50 at least 1.09% 2% eliminated" in text
    assert "capped to the range 0 to 92.5" in text
    assert "Forged values inflated the plain mean of 'old'." in text
    assert "Over 1% of the rewards of 'old' are forged, but no more than chance explains" in text
    assert "latency: 'new' has median 80, p95 210.5, p99 1,400." in text


@pytest.mark.parametrize("status", ["running", "inconclusive"])
def test_only_a_named_arm_reads_as_certified(status):
    verdict = running(status=status)
    assert verdict.certified
    assert "certified" not in str(verdict) + verdict._repr_html_()


def test_an_overtaken_winner_keeps_nothing_that_looks_good():
    verdict = examples.overtaken()
    assert lines(verdict)[0] == "Overtaken: new (10,000 samples, not certified)"
    assert readout.state(verdict, "new") == "in doubt"
    assert {line.tone for line in readout.metric_lines(verdict)} == {""}


@pytest.mark.parametrize(
    ("change", "minimize", "reading", "tone"),
    [(2, False, "better", "good"), (2, True, "worse", "bad"), (-2, True, "better", "good")],
)
def test_a_lift_is_read_in_the_metrics_direction(change, minimize, reading, tone):
    arms = {"old": arm(10), "new": arm(10 + change, difference=gap(change, 1, 10))}
    line = readout.metric_lines(winner(arms=arms, minimize=minimize))[0]
    assert (line.reading, line.tone) == (reading, tone)


def test_a_winner_is_better_even_where_its_interval_reaches_zero():
    arms = {"old": arm(10), "new": arm(11, difference=gap(1, 1.01, 10))}
    assert readout.metric_lines(winner(arms=arms))[0].reading == "better"
    assert "a little wider than the test" in " ".join(lines(winner(arms=arms)))
    assert readout.metric_lines(winner(arms=arms, best="old"))[0].reading == "worse"
    arms["new"] = replace(arms["new"], eliminated_for="refund")
    assert readout.metric_lines(winner(arms=arms, best="old"))[0].reading == "no clear difference"


def test_a_difference_that_is_not_one_value_less_the_other_is_explained():
    arms = {"old": arm(10), "new": arm(11, difference=gap(2, 1.5, 10))}
    assert "arrived together" in " ".join(lines(running(arms=arms)))
    assert "together" not in str(running())


def test_a_variant_that_is_only_cleared_is_called_safe_and_not_best():
    rng = np.random.default_rng(0)
    experiment = Experiment(["old", "new"], contamination=0, control="old", tolerance=1)
    experiment.observe_rows(rng.choice(["old", "new"], 4000), rng.normal(10, 1, 4000))
    text = lines(experiment.verdict)
    assert text[0].startswith("Safe: new (") and "best" not in " ".join(text)
    assert sum(line.startswith("reward ") for line in text) == 1


def test_a_harmed_guardrail_says_why_its_arm_is_out():
    arms = {"old": arm(10), "new": arm(11, active=False, eliminated_for="refund")}
    metrics = {"refund": guardrail("harmed", 0.03), "crash": guardrail("undecided", 0.008)}
    text = str(running(arms=arms, metrics=metrics, remaining=12_345))
    assert "harmed: over 1 pt worse" in text and "harms refund" in text
    assert "not yet proved within 1 pt" in text
    assert "about 12,000 more samples" in text


def test_a_finding_that_is_the_reason_is_said_once():
    findings = Finding("waiting", "Windows are open."), Finding("skipped_rows", "Rows are bad.")
    verdict = running(reason=findings[0].text, findings=findings)
    assert readout.lead(verdict) == ["Windows are open.", "Warning: Rows are bad."]


def test_each_segment_has_a_line():
    assert lines(running(segments={"web": winner(), None: running()}))[-2:] == [
        "web 10,000 Winner: new, certified new +1.50 [+0.70, +2.30] +15.0% [+7.0%, +23.0%] better",
        "None 10,000 Running new +1.00 [-0.50, +2.50] +10.0% [-5.0%, +25.0%] no clear difference",
    ]


def test_without_data_or_ends_nothing_is_infinite():
    assert "inf" not in str(examples.empty())
    open_ended = Difference(2.0, 0.5, math.inf, 1.176, -math.inf, math.inf)
    assert figures.change(open_ended) == "+2 (+0.5 or more)"
    assert figures.relative_change(open_ended) == "+117.6% (unbounded)"


def test_names_of_any_script_stay_whole_and_aligned():
    names = (CODER, PERSIAN, "新しい", "🏴\U000e0067\U000e0062\U000e007f", "a\xa0b")
    verdict = running(arms=dict.fromkeys(names, arm(1)), control=None, reason=f"{names!r} tie.")
    assert all(str(verdict).count(name) == 2 for name in names[:-1])
    rows = [line for line in str(verdict).splitlines() if line.endswith("active")]
    assert len({cell_len(row) for row in rows}) == 1 and names[-1] in rows[-1]


@given(
    st.text(
        st.sampled_from("aé\\u200d\u200d\u202e\u2067\x1b\x9b\n\u2028🏴\U000e0067") | st.characters()
    )
)
def test_no_name_can_drive_a_terminal_or_reorder_a_line(name):
    for character in figures.printable(name) + figures.printable(repr(name)):
        assert unicodedata.category(character) not in ("Cc", "Cs", "Zl", "Zp")
        assert unicodedata.bidirectional(character) not in (
            "RLO",
            "LRO",
            "RLI",
            "LRI",
            "RLE",
            "LRE",
        )


def test_a_joiner_cannot_disguise_one_latin_name_as_another():
    assert figures.printable("ne\u200dw") == r"ne\u200dw"


def test_a_notebook_gets_names_as_text():
    name = "<script>$x$"
    verdict = replace(winner(), metrics={name: guardrail("safe", 0)}, segments={name: winner()})
    page = verdict._repr_html_()
    assert "<script>" not in page and page.count("&lt;script&gt;") == 2
    assert page.index("Winner: new") < page.index("safe: within 1 pt") < page.index("plain mean")

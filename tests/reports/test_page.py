"""What the page says of each state, before any browser draws it."""

import html
import json
import math
import re
import time
from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamcatoni.experiment.findings import CONSEQUENCES, Finding
from streamcatoni.experiment.results import ArmSummary, Difference
from streamcatoni.reports import outlook, scene
from streamcatoni.reports.counts import MEANINGS, count_sentences
from streamcatoni.reports.document import save_report
from streamcatoni.reports.page import Card, standing
from streamcatoni.runner.wire.snapshot import Counts, Point
from tests.reports import examples
from tests.reports.examples import arm, history, running, snapshot, winner

VOIDING = [code for code in CONSEQUENCES if Finding(code, "").voids]


def card(state, before=None):
    return Card(state.name, state.verdict, state, history(state, before), state.updated).html(True)


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def charts(markup):
    return [json.loads(html.unescape(data)) for data in re.findall(r'data-chart="(.*?)"', markup)]


def test_only_a_certified_winner_is_green_or_called_certified():
    for state in examples.every_state():
        markup = card(state)
        assert ('data-tone="good"' in markup) == (state.name == "won")
        assert bool(re.search("(?<!not )certified", words(markup))) == (state.name == "won")


@pytest.mark.parametrize("code", VOIDING)
def test_every_finding_that_voids_takes_the_green_away(code):
    finding = Finding(code, "Something is amiss.")
    verdict = winner(certified=False, findings=(finding,))
    markup = card(snapshot("x", verdict))
    assert 'data-tone="good"' not in markup and "is the best arm" not in markup
    assert "not certified" in markup and finding.text in markup
    assert (standing(verdict).group == "trouble") == finding.holds


def test_a_winner_whose_figures_are_stuck_needs_attention():
    markup = card(snapshot("x", winner(), problem="the disk is full"))
    assert 'data-group="trouble"' in markup and "the disk is full" in markup


def test_without_data_there_is_no_leader_and_no_infinity():
    text = words(card(snapshot("x", examples.empty())))
    assert "Waiting for samples" in text and not re.search("leads|inf|favours|picked", text)


def test_the_outlook_gives_samples_time_and_progress():
    [going] = [state for state in examples.every_state() if state.name == "going"]
    gauges = outlook.outlook(going, history(going), going.updated)
    assert [gauge.text for gauge in gauges] == [
        "5% of units take part, and are split 90% 'old', 10% 'new'",
        "2.8 samples per second",
        "About 25,000 samples; 2 hours to go at this rate",
        "10,000 of 50,000",
        "60 minutes left of 2 hours",
    ]
    assert [gauge.done for gauge in gauges[-2:]] == pytest.approx([0.2, 0.5], abs=1e-3)


def test_the_time_left_waits_for_min_duration_and_ends_with_the_traffic():
    state = snapshot("x", running(remaining=1000))
    points, now = history(state), state.updated
    assert outlook.seconds_left(state, points, now) == pytest.approx(360)
    week = replace(state, started=now - 3600, min_duration=604_800)
    assert outlook.seconds_left(week, points, now) == 604_800 - 3600
    assert outlook.seconds_left(state, points, now + 2 * 86_400) is None
    assert outlook.seconds_left(replace(state, mode="paused"), points, now) is None
    short = outlook.outlook(replace(state, max_samples=10_500), points, now)
    assert "About 1,000 samples, more than max_samples leaves" in [gauge.text for gauge in short]


def test_the_rate_of_a_long_test_evens_out_the_night():
    by_day = [3600 * min(hour % 24, 12) + 43_200 * (hour // 24) for hour in range(72)]
    points = [Point(3600 * hour, samples, {}) for hour, samples in enumerate(by_day)]
    assert outlook.rate(points, points[-1].time) == 0.5


def test_rejections_are_sentences_with_an_example():
    [going] = [state for state in examples.every_state() if state.name == "going"]
    assert count_sentences(going) == [
        "2 items were rejected for a missing or bad 'arm'. For example: arm must be one of 'old', "
        "'new', got 'nwe'.",
        "1 item was rejected for unreadable JSON.",
        "Windows that closed empty: 40% of 'new', none of 'old'.",
    ]


def test_every_count_has_a_meaning():
    assert {name for name in Counts.__struct_fields__ if getattr(Counts(), name) == 0} == set(
        MEANINGS
    )


@pytest.mark.parametrize("count", [60, 1000])
def test_the_control_and_a_contradicted_arm_are_never_crowded_out(count):
    markup = card(snapshot("x", examples.crowded(count)))
    rows = re.findall(r"<bdi>(arm \d+)", markup[markup.index('<table class="arms">') :])
    assert rows[:3] == ["arm 0", "arm 1", f"arm {count - 1}"] and len(rows) == min(count, 100)
    assert [series["name"] for series in charts(markup)[1]["series"]] == rows[:8]


def test_an_arm_keeps_its_own_colour_whatever_its_rank():
    verdict = examples.crowded(60)
    colours = scene.colours(verdict)
    assert colours == scene.colours(replace(verdict, minimize=True))
    assert len(set(colours.values())) == 60


@pytest.mark.parametrize("proved", [True, False])
def test_a_flood_goes_off_the_chart_and_leaves_its_scale(proved):
    verdict = examples.contradicted()
    arms = dict(verdict.arms) | {"new": replace(verdict.arms["new"], contradicted=proved)}
    markup = card(snapshot("x", replace(verdict, arms=arms)), before=running())
    for chart in charts(markup):
        assert -5 < chart["range"][0] < chart["range"][1] < 20
    assert markup.count("(off the chart)") == 2


def test_arms_that_are_truly_far_apart_both_stay_on_the_chart():
    verdict = running(arms={"old": arm(0), "new": arm(1e6)}, control=None)
    [chart] = charts(card(snapshot("x", verdict)))
    assert chart["range"][0] < -1 and chart["range"][1] > 1e6


def test_a_report_of_a_file_is_small_and_complete(tmp_path):
    verdict = winner(segments={"web": winner(), "app": running()})
    save_report(path := tmp_path / "report.html", {"orders.csv": verdict}, notes=["<b>3 rows"])
    markup = path.read_text()
    assert len(markup) < 40_000 and not re.search(r'(src|href)="(?!data:|#)', markup)
    for part in ("<b>3 rows", "new is the best arm", "safe: within 1 pt", "app 10,000 Running"):
        assert part in words(markup)
    assert time.strftime("Written %Y") in markup


ENDS = st.lists(st.floats(allow_nan=False), min_size=3, max_size=3).map(sorted)
ENDS = ENDS.filter(lambda ends: math.isfinite(ends[1]))


@given(ENDS, ENDS, st.booleans())
@example([5e-324] * 3, [0.0] * 3, False)
@example([-1.7e308, 0.0, 1.7e308], [-math.inf, 1.7e308, math.inf], True)
def test_any_figures_can_be_shown(own, change, rate):
    (lower, estimate, upper), (low, middle, high) = own, change
    difference = Difference(middle, low, high, middle, low, high)
    old = ArmSummary(5, estimate, lower, upper, estimate, True)
    verdict = running(arms={"old": old, "new": replace(old, difference=difference)}, rate=rate)
    state = snapshot("x", verdict)
    markup = Card("x", verdict, state, [state.point], state.updated).html(True)
    assert "nan" not in markup + str(verdict)
    assert all(chart["range"][0] < chart["range"][1] for chart in charts(markup))

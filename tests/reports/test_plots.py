"""The plots show what the verdicts say."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from streamcatoni import Experiment
from streamcatoni.files.analysis import analyze
from streamcatoni.reports.plots import plot_comparison, plot_history, save_plot
from tests.reports import examples

FORMULA = r"_$\frac$"


@pytest.fixture(scope="module")
def history():
    rng = np.random.default_rng(0)
    means = {FORMULA: 0.0, "middle": 1.5, "best": 2.0}
    experiment = Experiment(means, std=1, contamination=0.01)
    verdicts = [experiment.verdict]
    experiment.observe(FORMULA, 1e6)
    while not experiment.done:
        experiment.observe_batch({arm: rng.normal(means[arm], 1, 40) for arm in experiment.active})
        verdicts.append(experiment.verdict)
    return verdicts


def test_the_history_marks_each_elimination_where_it_happened(history):
    ax = plot_history(history, Figure().subplots())
    crosses = sorted(line.get_xdata()[0] for line in ax.lines if line.get_marker() == "X")
    assert crosses == [history[-1].arms[arm].eliminated_at for arm in (FORMULA, "middle")]
    assert len(ax.collections) == len(ax.get_legend().get_texts()) == 3


def test_the_comparison_is_scaled_to_the_intervals_not_to_a_forged_plain_mean(history):
    verdict = history[-1]
    ax = plot_comparison(verdict, Figure().subplots())
    bars = [tuple(line.get_xdata()) for line in ax.lines if len(line.get_xdata()) == 2]
    arms = [verdict.arms[arm] for arm in ("best", "middle", FORMULA)]
    assert bars == [(arm.lower, arm.upper) for arm in arms]
    assert ax.get_xlim()[1] < 5
    assert [text.get_text()[:10] for text in ax.texts] == ["plain mean"]
    assert ax.get_title("left") == "Winner: best"


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")]
)
def test_the_suffix_gives_the_format_and_a_name_is_not_typeset(history, tmp_path, suffix, start):
    save_plot(path := tmp_path / f"plot.{suffix}", history)
    assert path.read_bytes().startswith(start)


def test_no_data_unbounded_ends_huge_values_and_many_arms_can_be_drawn(history, tmp_path):
    huge = analyze({"a": [1.7e308], "b": [-1.7e308]}, std=1, contamination=0)
    many = analyze({arm: [arm] * 3 for arm in range(45)}, std=1, contamination=0)
    for i, verdicts in enumerate([history[:1] * 2, [huge, huge], [many, many]]):
        save_plot(path := tmp_path / f"{i}.svg", verdicts)
    assert "40 of 45 arms" in path.read_text()


def test_the_decision_comes_first_and_then_each_metric_and_segment(tmp_path):
    last = examples.winner(segments={FORMULA: examples.running()})
    save_plot(path := tmp_path / "plot.svg", [examples.running(samples=100), last])
    parts = [
        "Winner: new (10,000",
        "safe: within 1 pt",
        "no clear difference",
        "Difference from old",
    ]
    places = [path.read_text().index(part) for part in parts]
    assert places == sorted(places)

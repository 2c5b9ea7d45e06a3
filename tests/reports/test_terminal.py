import io
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from streamcatoni.experiment.experiment import Experiment
from streamcatoni.experiment.verdict import ArmSummary, Verdict
from streamcatoni.reports.scene import plain_pick
from streamcatoni.reports.terminal import Chart, watch


def verdict_after(n, arms=("a", "b"), **options):
    experiment, rng = Experiment(arms, std=1, contamination=0, **options), np.random.default_rng(0)
    experiment.observe_batch({arm: rng.normal(i, 1, n) for i, arm in enumerate(arms)})
    return experiment.verdict


def draw(verdict, axis=None, width=100, encoding="utf-8"):
    chart, file = Chart(axis), io.TextIOWrapper(io.BytesIO(), encoding)
    chart.update(verdict)
    Console(file=file, width=width, height=30, color_system=None).print(chart)
    file.seek(0)
    return file.read()


def test_the_bars_narrow():
    lengths = [draw(verdict_after(n), axis=(-2, 3)).count("━") for n in (0, 20, 100, 1000)]
    assert lengths[0] == 0 and lengths[1] > lengths[2] > lengths[3] > 0


def test_names_stay_text():
    text = draw(verdict_after(50, arms=("[/red]:smile:", "\x1b[2J")))
    assert "[/red]:smile:" in text and r"\x1b[2J" in text and "\x1b" not in text


def test_a_terminal_without_unicode_gets_ascii_bars():
    assert "=O=" in draw(verdict_after(50), encoding="ascii")


def test_many_arms_show_the_best():
    text = draw(verdict_after(200, arms=[f"arm{i}" for i in range(40)]))
    assert "arm39 " in text and "arm0 " not in text and "and 28 more" in text


ENDS = st.lists(st.floats(allow_nan=False), min_size=3, max_size=3).map(sorted)


@given(ENDS.filter(lambda ends: np.isfinite(ends[1])), st.integers(20, 200))
def test_any_interval_fits_any_width(ends, width):
    lower, estimate, upper = ends
    arms = dict.fromkeys("ab", ArmSummary(5, estimate, lower, upper, estimate, True))
    text = draw(Verdict("running", None, "a", 10, True, "", (), arms), width=width)
    assert max(map(cell_len, text.splitlines())) <= width


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_gets_the_chart(capsys, monkeypatch, terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with watch() as show:
        show(verdict_after(200))
    out, err = capsys.readouterr()
    assert out == ""
    assert ("●" in err, "\x1b" in err, "a is eliminated" in err) == (
        terminal,
        terminal,
        not terminal,
    )


def test_the_plain_pick_follows_the_direction_and_needs_data():
    assert plain_pick(verdict_after(50)) == "b"
    assert plain_pick(verdict_after(50, minimize=True)) == "a"
    assert plain_pick(verdict_after(0)) is None

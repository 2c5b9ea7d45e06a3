import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcatoni.maths.counts import count_bound
from streamcatoni.simulate import (
    Bursts,
    Constant,
    Evenly,
    Gaussian,
    Huber,
    RemoveTail,
    Stream,
    sample,
    streams,
    what_if,
)

attacks = st.builds(
    lambda cls, percent: cls(percent / 100, Gaussian(50)),
    st.sampled_from([Huber, Evenly, Bursts, RemoveTail]),
    st.integers(0, 100),
)


@given(attacks, st.lists(st.integers(0, 1500), min_size=1, max_size=5))
def test_a_stream_depends_on_its_seed_alone(attack, sizes):
    pieces = Stream(Gaussian(), attack, seed=(1, 2))
    split = np.concatenate([[*pieces(size), pieces.one()] for size in sizes])
    whole = Stream(Gaussian(), attack, seed=(1, 2)).take(pieces.drawn)
    assert np.array_equal(split, whole.values)
    assert np.array_equal(whole.clean, Stream(Gaussian(), seed=(1, 2))(pieces.drawn))
    assert np.array_equal(whole.corrupt, whole.values != whole.clean)


@pytest.mark.parametrize("percent", [1, 5, 29, 100])
def test_budgeted_attacks_never_pass_their_share_and_use_it(percent):
    allowed = np.arange(1, 6401) * percent // 100
    counts = {
        cls: Stream(Gaussian(), cls(percent / 100, 9), seed=0).take(6400).corrupt.cumsum()
        for cls in (Evenly, Bursts, RemoveTail)
    }
    assert np.array_equal(counts[Evenly], allowed)
    for count in counts.values():
        assert (count <= allowed).all()
        assert count[-1] >= 0.9 * allowed[-1]
    assert counts[Bursts][-1] - counts[Bursts][-1 - 32 * percent] == 32 * percent


def test_bursts_reach_the_count_bound_without_passing_it():
    count = Stream(Gaussian(), Bursts(0.02, 9, beta=0.01), seed=0).take(3200).corrupt.cumsum()
    allowed = np.array([count_bound(n, 0.02, 0.01) for n in range(1, 3201)])
    assert (count <= allowed).all()
    assert count[-1] == allowed[-1] > 64


def test_huber_replaces_its_share_on_average():
    assert sample(Gaussian(), 100_000, Huber(0.03, 9), 0).corrupt.mean() == pytest.approx(
        0.03, 0.05
    )


@pytest.mark.parametrize(("side", "sign"), [("upper", 1), ("lower", -1)])
def test_the_strong_adversary_removes_the_most_that_its_budget_allows(side, sign):
    once = sample(Gaussian(), 1000, RemoveTail(0.05, 0, side, one_look=True), seed=0)
    assert (sign * once.clean[once.corrupt]).min() > (sign * once.clean[~once.corrupt]).max()
    drawn = sample(Gaussian(), 12, RemoveTail(0.25, 0, side), seed=0)
    best = max(
        sign * drawn.clean[list(chosen)].sum()
        for chosen in itertools.combinations(range(12), 3)
        if all(i + 1 >= 4 * (k + 1) for k, i in enumerate(chosen))
    )
    assert sign * drawn.clean[drawn.corrupt].sum() == pytest.approx(best)


def test_arms_are_independent_and_only_the_named_ones_are_attacked():
    draws = streams(dict.fromkeys("abc", Gaussian()), {"c": Evenly(1, 7)}, seed=0)
    assert abs(np.corrcoef(draws["a"](5000), draws["b"](5000))[0, 1]) < 0.05
    assert set(draws["c"](10)) == {7}
    with pytest.raises(ValueError, match="attacked arm must be one of 'a'"):
        streams({"a": Gaussian()}, {"typo": Huber(0.1, 1)})


def test_what_if_counts_wrong_winners():
    laws = {"a": Constant(1), "b": Constant(0)}
    options = {"bounds": (0, 5), "contamination": 0, "runs": 3}
    assert what_if(laws, **options).wrong == what_if(laws, minimize=True, **options).wrong == 0
    fooled = what_if(laws, {"b": Huber(0.5, 5)}, **options)
    assert (fooled.statuses, fooled.wrong) == ({"winner": 3}, 3)
    assert fooled.samples == what_if(laws, {"b": Huber(0.5, 5)}, **options).samples


def test_what_if_needs_only_the_contamination():
    laws = {"a": Gaussian(1), "b": Gaussian(0)}
    outcomes = what_if(laws, {"b": Huber(0.005, 1e6)}, runs=3, contamination=0.01)
    assert (outcomes.statuses, outcomes.wrong) == ({"winner": 3}, 0)

import re
from collections import Counter
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcatoni.runner.wire.assignment import Split, draw, takes_part

UNITS = [f"user-{i}" for i in range(8000)]


def arms_of(experiment, arms, weights=None):
    return list(map(Split(experiment, arms, weights).arm, UNITS))


@pytest.mark.parametrize("weights", [None, {"a": 4, "b": 3, "c": 1, "d": 0}])
def test_units_spread_by_weight_and_an_elimination_moves_only_its_own(weights):
    before, after = arms_of("x", "abcd", weights), arms_of("x", "dba", weights)
    assert all(old in (new, "c") for old, new in zip(before, after, strict=True))
    for given_arms, arms in ((before, "abcd"), (after, "abd")):
        shares = {arm: weights[arm] if weights else 1 for arm in arms}
        expected = {arm: 8000 * share / sum(shares.values()) for arm, share in shares.items()}
        counts = Counter(given_arms)
        assert all(abs(counts[arm] - n) <= 3.5 * n**0.5 for arm, n in expected.items())


def test_experiments_are_independent():
    same = sum(a == b for a, b in zip(arms_of("x", "abcd"), arms_of("y", "abcd"), strict=True))
    assert abs(same - 2000) < 160


@given(st.text(min_size=1), st.sampled_from([None, dict.fromkeys("abc", 2.5)]))
def test_equal_weights_give_the_arm_with_the_largest_digest(unit, weights):
    largest = max("abc", key=lambda arm: sha256(f"x\0{arm}\0{unit}".encode()).digest())
    assert Split("x", "abc", weights).arm(unit) == largest


def test_raising_a_weight_moves_units_only_to_its_arm():
    before, after = arms_of("x", "abc"), arms_of("x", "abc", {"a": 1, "b": 1.5, "c": 1})
    assert {new for old, new in zip(before, after, strict=True) if new != old} == {"b"}


def test_raising_traffic_adds_units_of_every_arm_alike():
    inside = [{u for u in UNITS if takes_part("x", u, share)} for share in (0, 0.05, 0.5, 1)]
    assert inside[0] < inside[1] < inside[2] < inside[3]
    assert [*map(len, inside)] == [
        0,
        pytest.approx(400, abs=70),
        pytest.approx(4000, abs=160),
        8000,
    ]
    assert abs(Counter(map(Split("x", "ab").arm, inside[2]))["a"] - len(inside[2]) / 2) < 110
    assert all(takes_part("x", f"{n}.0", 0.5) == takes_part("x", str(n), 0.5) for n in range(50))


def test_the_documented_vectors():
    page = (Path(__file__).parents[3] / "docs" / "wire-format.md").read_text(encoding="utf-8")
    rows = re.findall(
        r"(?m)^\| `(.*?)` \| `(.*?)` \| (0\.\d+) \| (\S+) \| (\S+) \| (\w+) \| (\w+) \|$", page
    )
    assert len(rows) >= 5
    for experiment, unit, *draws, even, weighted in rows:
        for arm, written in zip(("", "control", "wallet"), draws, strict=True):
            assert round(draw(f"{experiment}\0{arm}\0{unit}".encode()), 4) == float(written)
        edge = float(draws[0])
        assert takes_part(experiment, unit, edge + 1e-4)
        assert not takes_part(experiment, unit, edge - 1e-4)
        for weights, arm in ((None, even), ({"control": 1, "wallet": 3}, weighted)):
            assert Split(experiment, ["control", "wallet"], weights).arm(unit) == arm

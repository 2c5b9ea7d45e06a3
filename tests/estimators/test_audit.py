import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcatoni.estimators.audit import AuditedRate, rate_interval


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
def test_the_exact_chance_of_ever_missing_is_at_most_delta_and_not_trivial(rate):
    alive, missed = np.ones(1), 0.0
    for n in range(1, 201):
        alive = np.convolve(alive, [1 - rate, rate])
        for k in np.flatnonzero(alive):
            lower, upper = rate_interval(k, n, 0.1)
            if not lower < rate < upper:
                missed, alive[k] = missed + alive[k], 0
    assert 0.01 < missed <= 0.1


@given(st.integers(1, 10**9), st.floats(0, 1), st.floats(1e-9, 0.9))
def test_the_interval_holds_the_share_and_mirrors(n, share, delta):
    k = round(share * n)
    lower, upper = rate_interval(k, n, delta)
    assert 0 <= lower <= k / n <= upper <= 1
    assert lower < upper
    assert rate_interval(n - k, n, delta) == pytest.approx((1 - upper, 1 - lower), abs=1e-8)


def test_updates_batches_and_merges_agree():
    labels = np.random.default_rng(0).random(500) < 0.05
    single, first, second = AuditedRate(), AuditedRate(), AuditedRate()
    assert (single.get(), single.interval()) == (0, (0, 1))
    for label in labels:
        single.update(label)
    first.update_many(labels[:100])
    second.update_many(labels[100:].tolist())
    merged = pickle.loads(pickle.dumps(first + second))
    assert merged.interval() == single.interval() == rate_interval(labels.sum(), 500)
    assert merged.get() == labels.mean()
    assert merged.clone().n == 0


@pytest.mark.parametrize("label", [0.5, 2, "no", None, float("nan")])
def test_a_bad_label_changes_nothing(label):
    audit = AuditedRate()
    for call in (lambda: audit.update(label), lambda: audit.update_many([1, label])):
        with pytest.raises((ValueError, TypeError), match="label"):
            call()
    assert audit.n == audit.flagged == 0

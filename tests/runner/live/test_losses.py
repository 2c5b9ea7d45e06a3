import pytest

from streamcatoni.runner.storage.saved import read_state
from tests.runner.harness import experiment

A, B = range(0, 400, 2), range(1, 400, 2)


def windowed(**changes):
    return experiment(window=100, grace=10, **changes)


@pytest.fixture
def b(bench):
    return bench(windowed())


def expose(b, units=range(400)):
    b.send([{"id": u, "unit": u, "arm": "ab"[u % 2], "ts": b.now} for u in units], to="exposures")


def pay(b, units, value, **fields):
    b.send([{"id": u, "unit": u, "reward": value, **fields} for u in units])


def judged(b):
    """Whether the verdict is certified, and whether it warns of lost rewards."""
    verdict = b.snapshot.verdict
    return verdict.certified, any("Rewards were lost" in text for text in verdict.warnings)


LOSSES = {
    "unreadable": lambda b: pay(b, B, "8,0"),
    "null": lambda b: pay(b, B, None),
    "without an id": lambda b: pay(b, B, 8, id=None),
    "without a unit": lambda b: pay(b, B, 8, unit=None),
    "in the future": lambda b: pay(b, B, 8, ts=b.now + 3600),
    "early": lambda b: pay(b, B, 8, ts=b.now - 3600),
    "not JSON": lambda b: b.send(*[b"{"] * 200),
    "missing": lambda b: b.send(
        [{"producer": "p", "seq": seq, "unit": 1, "reward": 8} for seq in (0, 200)]
    ),
}


@pytest.mark.parametrize("exposed_first", [True, False])
@pytest.mark.parametrize("loss", LOSSES)
def test_lost_rewards_make_no_winner(b, loss, exposed_first):
    for step in (expose, LOSSES[loss])[:: 1 if exposed_first else -1]:
        step(b)
        b.restart()
    pay(b, A, 4)
    b.drain(110)
    assert (b.snapshot.assign, judged(b), b.counts.unmatched) == (("a", "b"), (False, True), 0)
    assert read_state(b.config.state).snapshots["test"] == b.snapshot


@pytest.mark.parametrize(("delay", "expected"), [(100, (False, True)), (101, (True, False))])
def test_a_late_reward_is_lost_only_if_it_belonged_in_its_window(b, delay, expected):
    start = b.now
    expose(b)
    pay(b, A, 4)
    b.drain(110)
    pay(b, B, 8, ts=start + delay)
    assert (judged(b), b.counts.late) == (expected, 200)


@pytest.mark.parametrize(("units", "expected"), [(2, (True, False)), (3, (False, True))])
def test_contamination_covers_its_share_of_units_however_much_each_loses(b, units, expected):
    expose(b)
    pay(b, A, 4)
    for unit in (*A[:2], *B[:units], "never exposed"):
        b.send([{"id": f"{unit}-{i}", "unit": unit, "reward": "x"} for i in range(40)])
    b.drain(110)
    assert judged(b) == expected


def test_a_corrected_reward_is_not_lost(b):
    pay(b, B[:100], "8,0")
    pay(b, B[:50], 8)
    expose(b)
    for _ in range(2):
        pay(b, B[100:], "8,0")
    pay(b, B[50:], 8)
    pay(b, A, 4)
    b.drain(110)
    assert (b.snapshot.verdict.best, judged(b)) == ("b", (True, False))


def test_a_decision_waits_until_contamination_covers_the_losses(b):
    expose(b)
    pay(b, A, 4)
    pay(b, B[:3], "x")
    b.drain(110)
    assert not b.snapshot.done
    expose(b, range(400, 800))
    pay(b, range(400, 800, 2), 4)
    b.drain(110)
    assert (b.snapshot.verdict.best, judged(b)) == ("a", (True, False))


@pytest.mark.parametrize(
    ("good", "junk", "gap", "warns"),
    [(100, 49, 0, False), (100, 50, 0, True), (100, 0, 1, True), (1000, 50, 0, False)],
)
def test_without_a_window_many_losses_warn_and_leave_the_certificate(bench, good, junk, gap, warns):
    b = bench()
    items = [
        {"producer": "p", "seq": i + gap * (i > 0), "arm": "ab"[i % 2], "reward": i % 2}
        for i in range(good)
    ]
    b.send(items, *[b"{"] * junk)
    verdict = b.snapshot.verdict
    assert verdict.certified and any("were rejected" in w for w in verdict.warnings) == warns


def test_later_samples_do_not_certify_a_decision_whose_losses_came_out_afterwards(b, bench):
    start = b.now
    expose(b)
    pay(b, A, 4)
    b.drain(110)
    pay(b, A[:3], 8, ts=start, id=None)
    expose(b, range(400, 2000))
    pay(b, range(400, 2000, 2), 4)
    b.drain(110)
    assert (b.snapshot.verdict.best, judged(b)) == ("a", (False, True))
    assert (b.snapshot.assign, b.snapshot.trusted) == (("a", "b"), False)
    assert judged(bench(windowed(contamination=0.02))) == (True, False)


def test_junk_and_gaps_that_come_after_a_verdict_leave_it_certified(b):
    expose(b)
    pay(b, A, 4)
    b.drain(110)
    b.now += 1
    b.send(*[b"{"] * 200, [{"producer": "p", "seq": n, "unit": 0, "reward": 1} for n in (0, 5000)])
    assert (b.snapshot.assign, judged(b)) == (("a",), (True, False))


def test_losses_among_the_first_windows_of_a_commit_hold_the_decision_on_those(b):
    expose(b, range(8000))
    pay(b, range(0, 60, 2), 4)
    pay(b, range(1, 60, 2), "4,0")
    pay(b, range(60, 8000), 4)
    b.drain(110)
    assert b.snapshot.verdict.best is None

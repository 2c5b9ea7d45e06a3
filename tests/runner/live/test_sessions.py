"""What the broker loses, and what numbered producers can show about it."""

import pytest

from tests.runner.harness import experiment
from tests.runner.live.units import rows


def numbered(numbers, producer="p", gap=0):
    return [
        {"producer": producer, "seq": i, "arm": "ab"[i % 2], "reward": gap * (i % 2)}
        for i in numbers
    ]


def question(holds_from, next_seq, producer="p", **more):
    return {"producer": producer, "holds_from": holds_from, "next_seq": next_seq, **more}


def lose_session(b):
    b.intake.store.save_session(b.intake.router.filters, True)
    b.now += 600
    b.restart()
    b.step(lost_session=True)
    b.restart()
    assert b.snapshot.done or "lost_session" in b.codes


def test_a_lost_session_voids_the_certificate_for_good_without_numbers(bench):
    b = bench()
    rows(b, "ab", [0, 0])
    b.send(numbered(range(2)))
    lose_session(b)
    b.send(numbered(range(2, 400), gap=4))
    assert (b.snapshot.assign, b.snapshot.verdict.certified) == (("a", "b"), False)


def test_numbered_producers_fill_it_once_each_has_sent_again(bench):
    b = bench()
    b.send(numbered(range(2)), numbered(range(2), "q"), numbered(range(2), "gone"))
    b.send(question(2, 2, "gone"))
    lose_session(b)
    for items in (question(2, 10), numbered(range(10, 400), gap=4), numbered([2], "q")):
        b.send(items)
        assert "lost_session" in b.codes and not b.snapshot.done
    b.send(numbered(range(2, 10), gap=4))
    assert b.snapshot.verdict.proved and b.counts.missing == 0


def test_a_producer_that_began_afterwards_proves_nothing(bench):
    b = bench()
    lose_session(b)
    b.send(numbered(range(400), gap=4))
    assert "lost_session" in b.codes


def test_a_final_verdict_and_a_new_experiment_lose_nothing_with_the_session(bench):
    b = bench()
    b.send(numbered(range(400), gap=4))
    b.intake.store.save_session(b.intake.router.filters, True)
    b.reload(experiment(), experiment("new"))
    b.step(lost_session=True)
    assert b.snapshot.verdict.proved and b.reports["new"].snapshot.verdict.certified


def test_a_verdict_on_what_survived_of_a_backlog_is_not_trusted(bench):
    b = bench()
    b.intake.store.save_session(b.intake.router.filters, True)
    rows(b, "ab" * 200, [0, 4] * 200)
    b.step(lost_session=True, connected=b.now - 1)
    assert (b.snapshot.done, b.snapshot.trusted, b.snapshot.assign) == (True, False, ("a", "b"))


def test_a_question_shows_a_lost_tail_unless_it_is_older_than_the_experiment(bench):
    b = bench()
    b.send(numbered(range(10)), question(0, 25), question(0, 99, "old", left_at=b.now - 1))
    assert b.counts.missing == 15 and "rejected_items" in b.codes


@pytest.mark.parametrize("window", [None, 100])
def test_a_counter_that_was_already_running_has_missed_nothing(bench, window):
    b = bench(experiment(window=window))
    b.send({"producer": "p", "seq": 5000, "unit": 1, "arm": "a", "reward": 1})
    assert b.counts.missing == 0
    b.send({"producer": "p", "seq": 5003, "unit": 2, "arm": "a", "reward": 1})
    assert b.counts.missing == 2

import sqlite3
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcatoni.experiment.experiment import Experiment
from streamcatoni.runner.live.intake import Intake
from streamcatoni.runner.storage import history
from streamcatoni.runner.storage.saved import read_state
from streamcatoni.runner.wire.items import Message
from streamcatoni.runner.wire.sources import SourceConfig
from tests.runner.harness import Bench, encode, experiment, topic

source_of = partial(SourceConfig, independent=True)


def numbered(seq, producer="p", **fields):
    return {"producer": producer, "seq": seq, "arm": "a", "reward": 1} | fields


def feed(bench, means, rounds, size=50):
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        start, arms = bench.counts.accepted, list(means) * size
        bench.now += 1
        bench.send(
            [numbered(start + i, arm=a, reward=rng.normal(means[a])) for i, a in enumerate(arms)]
        )


def test_an_id_counts_once_within_a_batch_across_batches_and_across_restarts(bench):
    b = bench()
    first, second = ({"id": i, "arm": "a", "reward": 2} for i in (7, "e2"))
    b.send([first, first], first | {"id": "7"})
    b.restart()
    b.send([first, second, second])
    assert (b.totals["a"], b.counts.accepted, b.counts.duplicates) == ((2, 4), 2, 4)


def test_bad_items_are_counted_with_reasons_and_the_good_ones_kept(bench):
    b = bench()
    good = {"id": 1, "arm": "a", "reward": 1}
    bad = [good | {"arm": "c"}, good | {"reward": None}, {"id": 1, "arm": "a"}, good | {"id": None}]
    outcome = b.send([*bad, good], b"{", b"{")
    assert b.counts.reasons == {"arm": 1, "reward": 2, "id": 1, "json": 2}
    assert (b.counts.accepted, b.counts.rejected) == (1, 6)
    samples = outcome.rejections["test"]
    assert len(samples) == 5 and "'a', 'b', got 'c'" in samples[0]["reason"]


def test_a_rejection_names_its_item(bench):
    source = source_of(topic="fleet/+", arm="topic[1]", reward="$.v", id="$.n")
    b = bench(experiment(sources=(source,)))
    [own] = b.send({"id": "i1", "arm": "a", "reward": "x"}).rejections["test"]
    [mapped] = b.send({"n": 7, "v": "x"}, to="fleet/a").rejections["test"]
    assert (own["id"], mapped["id"], mapped["code"]) == ("i1", '["fleet/a","7"]', "reward")


@pytest.mark.parametrize("reward", [2, "2"])
def test_a_field_that_the_experiment_does_not_use_may_hold_anything(bench, reward):
    source = source_of(topic="up/+", arm="$.arm", reward="$.reward", ts="$.ts", id="$.id")
    b = bench(experiment(sources=(source,)), experiment("units", window=5))
    item = {"id": 1, "arm": "a", "reward": reward, "unit": "", "ts": "2027-01-02T14:00:00Z"}
    b.send(item)
    b.send(item, to="up/1")
    assert (b.totals["a"], b.counts.rejected) == ((2, 4), 0)
    b.send({"id": 1, "unit": 1, "arm": "a", "reward": "-"}, to=topic("exposures", "units"))
    b.send(
        {"id": 1, "unit": 1, "arm": [], "reward": reward},
        item | {"unit": 1, "ts": "soon"},
        to=topic("rewards", "units"),
    )
    counts = b.reports["units"].snapshot.counts
    assert (counts.accepted, counts.reasons) == (2, {"ts": 1})


def test_a_rejected_item_is_acknowledged_and_counted_once(bench):
    b = bench()
    items = [numbered(0), numbered(1, reward="x"), numbered(2, arm="c")]
    assert b.send(items).acks == b.send(items).acks == {"test": {"p": 2}}
    assert (b.counts.accepted, b.counts.rejected, b.counts.duplicates) == (1, 2, 3)


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.tuples(st.sampled_from("pq"), st.integers(0, 12)), max_size=9), max_size=6)
)
def test_sequence_numbers_agree_with_a_set(batches):
    with tempfile.TemporaryDirectory() as folder:
        b, seen = Bench(Path(folder)), {"p": set(), "q": set()}
        for batch in batches:
            acks = b.send([numbered(seq, producer) for producer, seq in batch]).acks["test"]
            for producer, seq in batch:
                seen[producer].add(seq)
            assert acks == {p: min(set(range(14)) - seen[p]) - 1 for p, _ in batch}
            assert b.counts.missing == sum(max(s) + 1 - min(s) - len(s) for s in seen.values() if s)
            assert b.totals["a"][0] == len(seen["p"]) + len(seen["q"])
        assert b.counts.accepted + b.counts.duplicates == sum(map(len, batches))
        b.intake.close()


def test_a_forged_seq_costs_one_row_and_blocks_nobody(bench):
    b = bench()
    b.send(numbered(2**53 - 1), *(numbered(2**53 - 1, f"f{i}") for i in range(1100)))
    b.send(*(numbered(0, f"f{i}") for i in range(1100)))
    b.restart()
    assert b.counts.missing > 2**63
    assert b.send([numbered(0), numbered(1)]).acks["test"] == {"p": 1}
    assert b.intake.store.db.execute("SELECT count(*) FROM spans").fetchone() == (2202,)


def test_numbers_that_a_producer_no_longer_holds_stop_blocking(bench):
    b = bench()
    assert b.send({"producer": "p", "holds_from": 0}, numbered(10)).acks["test"] == {"p": -1}
    assert b.send({"producer": "p", "holds_from": 10}).acks["test"] == {"p": 10}
    assert (b.counts.accepted, b.counts.missing, b.counts.rejected) == (1, 0, 0)


def test_a_forged_question_does_not_make_honest_items_repeats(bench):
    b = bench()
    b.send({"producer": "p", "holds_from": 2**50})
    assert b.send(numbered(0)).acks["test"] == {"p": 0} and b.counts.accepted == 1


def test_a_failing_verdict_is_a_problem_of_that_experiment_only(bench, monkeypatch):
    def verdict(self, real=Experiment.verdict.fget):
        return 1 / 0 if self.samples else real(self)

    b = bench(experiment(), experiment("other"))
    monkeypatch.setattr(Experiment, "verdict", property(verdict))
    b.send(numbered(0))
    b.restart()
    assert "ZeroDivisionError" in b.snapshot.problem and b.counts.accepted == 1
    assert b.reports["other"].snapshot.problem is None


def test_devices_as_they_are(bench):
    nested = source_of(topic="fleet/+/up", arm="$.fw", reward='$.stats["rtt.ms"][0]', id="$.n")
    bare = source_of(topic="rtt/#", arm="topic[-1]", reward="$", at_least_once=True)
    fixed = source_of(topic="old/+", arm="b", reward="$", id="topic[1]")
    b = bench(experiment(sources=(nested, bare, fixed)))
    reading = {"fw": "a", "n": 0, "stats": {"rtt.ms": ["12.5"]}}
    b.send(reading, [reading, {"fw": "a", "n": 1}, {"fw": "a", "stats": 3}], to="fleet/d1/up")
    b.send(reading, to="fleet/d2/up")
    b.send(b"1.5\n", b"\xef\xbb\xbf+02", b'"3"', b"nan", b"null", b"[4, nan]", to="rtt/x/b")
    b.send(b"100", to="rtt/x/b", retained=True)
    b.send([10, 20], [10, 20], to="old/m1")
    assert b.totals == {"a": (2, 25), "b": (6, 40.5)}
    assert (b.counts.rejected, b.counts.duplicates) == (3, 4)


def test_a_source_on_every_topic_skips_the_runners_own(bench):
    b = bench(
        experiment(sources=(source_of(topic="#", arm="$.arm", reward="$.reward", id="$.id"),))
    )
    for where in ("rewards", "state", "probe", topic("rewards", "other"), topic("acks/p")):
        b.send({"id": 1, "arm": "a", "reward": 1}, to=where)
    assert (b.counts.accepted, b.counts.rejected, b.counts.duplicates) == (1, 0, 0)


def test_a_restart_and_a_reader_see_the_same_state(bench):
    b = bench(experiment(arms=("a", "b", "c")))
    feed(b, {"a": 0, "b": 2, "c": 2}, rounds=6)
    report = b.reports["test"]
    assert report.snapshot.assign == ("b", "c")
    saved = read_state(b.config.state)
    assert saved.live and saved.snapshots == {"test": report.snapshot}
    assert saved.histories["test"] == report.history and len(report.history) == 6
    assert b.restart().reports["test"] == report


def test_an_event_is_kept_until_the_broker_confirms_it(bench):
    b = bench()
    feed(b, {"a": 0, "b": 2}, rounds=3)
    eliminated, finished = b.restart().reports["test"].events
    assert (eliminated["arm"], finished["verdict"]["best"]) == ("a", "b")
    b.step(published={"test": 1})
    assert b.restart().reports["test"].events == (finished,)


def test_what_a_restart_replays_and_the_history_are_bounded(bench, monkeypatch):
    monkeypatch.setattr(history, "MAX_POINTS", 16)
    b = bench(experiment(max_samples=10))
    feed(b, {"a": 0, "b": 0}, rounds=300, size=1)
    assert b.intake.store.db.execute("SELECT count(*) FROM journal").fetchone()[0] <= 256
    samples = [point.samples for point in b.restart().reports["test"].history]
    assert (
        len(samples) <= 16
        and samples == sorted(samples)
        and samples[:: len(samples) - 1] == [2, 600]
    )


@pytest.mark.parametrize(
    "change", [{"arms": ("a", "c")}, {"minimize": True}, {"window": 5}, {"adversary": "strong"}]
)
def test_a_change_of_meaning_is_refused_by_name_and_changes_nothing(bench, change):
    b = bench(experiment("other"), experiment())
    b.send(numbered(0))
    before = read_state(b.config.state).snapshots
    with pytest.raises(ValueError, match=f"'test': {next(iter(change))} cannot change"):
        bench(experiment("other", std=5.0), experiment(**change))
    saved = read_state(b.config.state)
    assert saved.snapshots == before and not saved.live


@pytest.mark.parametrize("change", [{"std": 30.0}, {"contamination": 0.3}])
def test_a_corrected_assumption_tests_eliminations_again(bench, change):
    b = bench()
    feed(b, {"a": 0, "b": 1}, rounds=4)
    assert b.snapshot.assign == ("b",)
    b = bench(experiment(arms=("b", "a"), **change))
    b.restart()
    verdict = b.snapshot.verdict
    assert verdict.best is None and verdict.samples == 400 and verdict.arms["a"].active
    assert any(next(iter(change)) in warning for warning in verdict.warnings)


def test_a_new_margin_is_applied_to_the_stored_data(bench):
    feed(bench(), {"a": 0, "b": 0}, rounds=4)
    verdict = bench(experiment(margin=2.0)).snapshot.verdict
    assert verdict.status == "within_margin" and any("margin" in w for w in verdict.warnings)


def test_a_second_runner_is_refused(bench):
    with pytest.raises(OSError, match="another runner"):
        Intake(bench().config)


def test_a_full_disk_commits_nothing_and_the_batch_counts_once_later(bench):
    b = bench()
    b.send(numbered(0))
    db, items = b.intake.store.db, [numbered(i, id=f"{i:0100}") for i in range(1, 2000)]
    db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(OSError, match="disk is full"):
        b.send(items)
    db.execute("PRAGMA max_page_count = 100000")
    assert b.send(items).acks["test"] == {"p": 1999}
    assert (b.totals["a"], b.counts.accepted, b.counts.duplicates) == ((2000, 2000), 2000, 0)


def test_failing_statistics_lose_nothing_and_spare_other_experiments(bench, monkeypatch):
    def observe(self, indexes, *values, real=Experiment.observe_indexed):
        return 1 / 0 if 1 in indexes else real(self, indexes, *values)

    b = bench(experiment(), experiment("other"))
    with monkeypatch.context() as patch:
        patch.setattr(Experiment, "observe_indexed", observe)
        b.step(
            Message(topic("rewards"), encode(numbered(0, arm="b"))),
            Message(topic("rewards", "other"), encode(numbered(0))),
        )
        b.send(numbered(1))
    assert "ZeroDivisionError" in b.snapshot.problem
    assert b.reports["other"].snapshot.verdict.samples == 1
    b.restart()
    assert (b.snapshot.problem, b.totals) == (None, {"a": (1, 1), "b": (1, 1)})


def test_a_newer_format_and_a_foreign_file_are_refused_untouched(bench, tmp_path):
    b = bench()
    b.intake.close()
    path = b.config.state
    for pragma, message in (
        ("user_version = 99", "upgrade"),
        ("application_id = 0", "not a stream"),
    ):
        db = sqlite3.connect(path)
        db.execute(f"PRAGMA {pragma}")
        db.close()
        before = path.read_bytes()
        for opener in (lambda: Intake(b.config), lambda: read_state(path)):
            with pytest.raises(ValueError, match=message):
                opener()
        assert path.read_bytes() == before
    path.write_text("arm,reward\n" * 100)
    with pytest.raises(ValueError, match="not a streamcatoni state file"):
        Intake(b.config)

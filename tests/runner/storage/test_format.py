"""Every release must open the state files of all earlier formats.

A release that raises the format adds its file with `python -m tests.runner.storage.test_format`,
and leaves the others as they are.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from streamcatoni.runner.storage.database import Store
from streamcatoni.runner.storage.saved import read_state
from streamcatoni.runner.storage.schema import FORMAT
from tests.runner.harness import Bench, experiment, topic

FOLDER = Path(__file__).with_name("formats")
EXPERIMENTS = (experiment(window=100, grace=10), experiment("decided", arms=("a", "b", "c")))
NUMBERED = [
    {"producer": "p", "seq": i, "arm": "abc"[i % 3], "reward": (i % 3 > 0) * 4 + i % 2}
    for i in range(96)
]
PURCHASE = {"id": "order-1", "unit": "open", "reward": 5}


def write_dump():
    with tempfile.TemporaryDirectory() as folder:
        b = Bench(Path(folder), *EXPERIMENTS)
        b.send(NUMBERED[:90], to=topic("rewards", "decided"))
        b.send(NUMBERED[93:], to=topic("rewards", "decided"))
        b.send({"id": 1, "unit": "closed", "arm": "a"}, to="exposures")
        b.drain(110)
        b.send({"id": 2, "unit": "open", "arm": "b"}, to="exposures")
        b.send(PURCHASE, {"id": "order-2", "unit": "unseen", "reward": 7}, b"{")
        db = b.intake.store.db
        lines = [
            f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("application_id", "user_version")
        ]
        (FOLDER / f"{FORMAT}.sql").write_text("\n".join([*lines, *db.iterdump(), ""]))
        b.intake.close()


def restore(version, path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript((FOLDER / f"{version}.sql").read_text())


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_state_opens_and_goes_on(version, bench, tmp_path):
    restore(version, tmp_path / "state.db")
    b = bench(*EXPERIMENTS)
    snapshot, history, events = b.reports["decided"]
    assert (snapshot.assign, snapshot.verdict.samples, snapshot.counts.missing) == (
        ("b", "c"),
        93,
        3,
    )
    assert snapshot.verdict.certified and "settings_changed" not in str(snapshot.verdict.findings)
    assert [point.samples for point in history] == [90, 93] and events[0]["arm"] == "a"
    assert b.send(NUMBERED, to=topic("rewards", "decided")).acks == {"decided": {"p": 95}}
    assert b.reports["decided"].snapshot.verdict.samples == 96

    b.now += 110
    b.send(PURCHASE)
    b.send(
        [{"id": unit, "unit": unit, "arm": "a"} for unit in ("closed", "unseen")], to="exposures"
    )
    b.drain(110)
    assert b.totals == {"a": (2, 7), "b": (1, 5)}
    assert (b.counts.duplicates, b.counts.reasons) == (1, {"json": 1})


def tables(path):
    with closing(sqlite3.connect(path)) as db:
        rows = db.execute("SELECT name, coalesce(sql, '') FROM sqlite_master")
        return {name: sql.split() for name, sql in rows}


def test_a_new_file_and_every_migrated_one_have_the_tables_of_the_latest_sample(tmp_path):
    Store(tmp_path / "new.db").close()
    for version in range(1, FORMAT + 1):
        restore(version, path := tmp_path / f"{version}.db")
        Store(path).close()
        assert tables(path) == tables(tmp_path / "new.db")


def test_an_old_file_is_read_without_being_changed(tmp_path):
    restore(1, path := tmp_path / "state.db")
    before, snapshots = path.read_bytes(), read_state(path).snapshots
    assert (snapshots["decided"].verdict.samples, snapshots["test"].counts.open_windows) == (93, 1)
    assert path.read_bytes() == before


def test_format_1_keeps_its_units_in_two_arms_unless_a_decision_moved_them(bench, tmp_path):
    restore(1, tmp_path / "state.db")
    with closing(sqlite3.connect(tmp_path / "state.db")) as db, db:
        db.execute("""UPDATE experiments SET progress = replace(progress, 'icts":0', 'icts":5')""")
    b = bench(*EXPERIMENTS)
    assert "units_in_both_arms" in b.codes and b.reports["decided"].snapshot.verdict.certified


def test_format_1_keeps_its_prefix_and_its_units_that_were_written_as_decimals(bench, tmp_path):
    restore(1, tmp_path / "state.db")
    with closing(sqlite3.connect(tmp_path / "state.db")) as db, db:
        db.execute("UPDATE units SET unit = '42.0' WHERE unit = 'open'")
        db.execute("""UPDATE session SET filters = '["old/test/+"]'""")
    b = bench(EXPERIMENTS[0])
    b.now += 110
    b.send({"id": "x", "unit": 42, "reward": 1}, to="old/test/rewards")
    b.drain(110)
    assert b.totals["b"] == (1, 6) and not b.reports["decided"].snapshot.counting


if __name__ == "__main__":
    write_dump()

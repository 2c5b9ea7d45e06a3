"""Every release must open the state files of all earlier formats.

A release that raises the format adds its file with `python -m tests.runner.test_format`, and leaves
the others as they are.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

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


def test_the_schema_changes_only_with_the_format(bench, tmp_path):
    restore(FORMAT, tmp_path / "stored.db")
    query = "SELECT name, sql FROM sqlite_master ORDER BY name"
    with closing(sqlite3.connect(tmp_path / "stored.db")) as stored:
        assert bench().intake.store.db.execute(query).fetchall() == stored.execute(query).fetchall()


if __name__ == "__main__":
    write_dump()

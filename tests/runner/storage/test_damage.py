"""A state file that is not what the runner wrote is refused, and never read as other numbers."""

import sqlite3
from contextlib import closing

import pytest

from streamcatoni.runner.live.intake import Intake
from streamcatoni.runner.storage.saved import read_state
from tests.runner.live.units import expose, pay, windowed


@pytest.fixture
def b(bench):
    b = bench(windowed())
    expose(b, range(4))
    b.drain(110)
    expose(b, [4])
    pay(b, [4, 5], 12.5)
    return b


@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_truncated_file_is_refused_and_left_as_it_is(b, keep):
    b.intake.close()
    path = b.config.state
    path.write_bytes(data := path.read_bytes()[: int(keep * path.stat().st_size)])
    for opener in (lambda: Intake(b.config), lambda: read_state(path)):
        with pytest.raises(ValueError, match="damaged" if keep else "is empty"):
            opener()
    assert path.read_bytes() == data


def test_nothing_is_accepted_while_the_file_is_gone(b):
    away = b.config.state.rename(b.config.state.with_name("away"))
    with pytest.raises(OSError, match="deleted, emptied or replaced"):
        pay(b, [4], 1)
    away.rename(b.config.state)
    pay(b, [4], 1)
    b.drain(110)
    assert b.totals["a"] == (3, 13.5)


@pytest.mark.parametrize(
    "damage",
    [
        *(
            f"UPDATE {t} SET data = flip(data)"
            for t in ("journal", "history", "units", "unmatched")
        ),
        "UPDATE checkpoints SET data = flip(data)",
        "UPDATE experiments SET state = flip(state)",
        "DELETE FROM journal WHERE position = 1",
    ],
)
def test_flipped_bits_and_lost_rows_are_noticed(b, damage):
    b.intake.close()
    with closing(sqlite3.connect(b.config.state)) as db, db:
        db.create_function("flip", 1, lambda x: x[:-9] + bytes([x[-9] ^ 0x30]) + x[-8:])
        assert db.execute(damage).rowcount
    with pytest.raises(ValueError, match="damaged"):
        b.restart()
        expose(b, [5])
        b.drain(110)


def test_a_changed_key_is_noticed(b):
    expose(b, ["a-unit-with-a-long-name"], "a")
    b.intake.close()
    data = b.config.state.read_bytes()
    # The index is stored after its table.
    start, _, end = data.rpartition(b"long-name")
    b.config.state.write_bytes(start + b"long-namd" + end)
    with pytest.raises(ValueError, match="damaged"):
        b.restart()

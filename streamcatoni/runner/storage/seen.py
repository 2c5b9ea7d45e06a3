"""Which items have been counted. It is all on disk, so no sender can make it fill the memory."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterator

from streamcatoni.runner.storage.database import as_json
from streamcatoni.runner.storage.records import IntakeState
from streamcatoni.runner.wire.items import Item, Kind

# The span at or before a number, and all later ones.
_SPANS_FROM = """
SELECT first, last FROM spans WHERE experiment = :key AND producer = :by AND first >= coalesce(
    (SELECT max(first) FROM spans WHERE experiment = :key AND producer = :by AND first <= :seq), 0)
ORDER BY first"""


class SeenItems:
    """The ids and sequence numbers that one experiment has seen.

    Attributes
    ----------
    acks
        For each producer heard from, its highest contiguous `seq`, or -1. The reader clears it.
    all_numbered
        Whether every item of the last batch had a `seq`, or was a question.

    """

    def __init__(self, db: sqlite3.Connection, key: int, state: IntakeState) -> None:
        self._db = db
        self._key = key
        self._state, self._counts = state, state.counts
        self.acks: dict[str, int] = {}
        self.all_numbered = True

    def new_by_seq(self, items: list[Item], now: float) -> list[Item]:
        """Record the items' sequence numbers, and return the items without the repeats."""
        # For each producer, where in `items` each of its numbers first stands.
        places: defaultdict[str, dict[int, int]] = defaultdict(dict)
        repeats: list[int] = []
        questions: list[int] = []
        for place, item in enumerate(items):
            if item.producer is None:
                continue
            if item.seq is None:
                if item.holds_from is not None:
                    questions.append(place)
            elif places[item.producer].setdefault(item.seq, place) != place:
                repeats.append(place)
        numbered = sum(map(len, places.values())) + len(repeats)
        self.all_numbered = numbered + len(questions) == len(items)
        for producer, numbers in places.items():
            ordered, known = sorted(numbers), len(repeats)
            for first, last in _runs(ordered):
                for low, high in self._claim(producer, first, last):
                    repeats.extend(numbers[seq] for seq in range(low, high + 1))
            self._hear(producer, ordered[0], ordered[-1], now, len(ordered) - len(repeats) + known)
        for place in questions:
            self._take_question(items[place], now)
        self._counts.duplicates += len(repeats)
        dropped = {*repeats, *questions}
        return [item for i, item in enumerate(items) if i not in dropped] if dropped else items

    def _take_question(self, question: Item, now: float) -> None:
        producer, holds_from = str(question.producer), question.holds_from or 0
        self._answer(producer, holds_from)
        # A retained question may be older than the state file.
        stale = question.left_at is not None and question.left_at < self._state.times.created
        if question.next_seq is not None and question.next_seq >= holds_from and not stale:
            self._hear(producer, holds_from, question.next_seq - 1, now, arrived=0)
            # Only a producer that is still there, and lacks an answer, can make up for a loss.
            session = self._state.losses.session
            if session and question.next_seq > holds_from and question.left_at is None:
                session.resumed = True

    def _hear(self, producer: str, low: int, high: int, now: float, arrived: int) -> None:
        """Note that a producer has used the numbers `low` to `high`, of which some have arrived.

        Those below the lowest that it has named are not missing: its counter was already running.
        """
        owner, losses = (self._key, producer), self._state.losses
        query = "SELECT low, high, heard FROM producers WHERE experiment = ? AND producer = ?"
        known = self._db.execute(query, owner).fetchone()
        was_low, was_high, heard = known or (low, low - 1, math.inf)
        finished = low > high >= was_high
        low, high = min(low, was_low), max(high, was_high)
        gap = (high - low) - (was_high - was_low) - arrived
        self._counts.missing += gap
        for basis in losses.decided.values():
            # Only a gap that began before a decision can hold rewards that it lacked.
            basis.missing += gap if gap > 0 and heard <= basis.time else 0
        if losses.session and heard < losses.session.noticed:
            losses.session.resumed = True
        row = (*owner, low, high, now, finished)
        self._db.execute("REPLACE INTO producers VALUES (?, ?, ?, ?, ?, ?)", row)

    def unheard(self, start: float, end: float) -> int:
        """Count the producers that were last heard between these times, and had not finished."""
        query = "SELECT count(*) FROM producers WHERE experiment = ? AND NOT finished AND "
        rows = self._db.execute(query + "heard >= ? AND heard < ?", (self._key, start, end))
        return int(rows.fetchone()[0])

    def _answer(self, producer: str, holds_from: int) -> None:
        """Acknowledge up to the first gap at or after `holds_from`.

        It records nothing, so a forged question cannot make honest items look like repeats.
        """
        arguments = {"key": self._key, "by": producer, "seq": holds_from}
        span = self._db.execute(f"{_SPANS_FROM} LIMIT 1", arguments).fetchone()
        last = span[1] if span and span[0] <= holds_from else -1
        self.acks[producer] = max(last, holds_from - 1, self.acks.get(producer, -1))

    def _claim(self, producer: str, first: int, last: int) -> list[tuple[int, int]]:
        """Record the numbers `first` to `last`, and return the runs of them already seen."""
        owner = (self._key, producer)
        touching = []
        spans = self._db.execute(_SPANS_FROM, {"key": self._key, "by": producer, "seq": first - 1})
        for low, highest in spans:
            if low > last + 1:
                break
            if highest >= first - 1:
                touching.append((low, highest))
        spans.close()
        seen = [(max(a, first), min(b, last)) for a, b in touching if a <= last and b >= first]
        if touching:
            first, last = min(first, touching[0][0]), max(last, touching[-1][1])
            if touching[-1][0] > first:
                self._db.execute(
                    "DELETE FROM spans WHERE experiment = ? AND producer = ? "
                    "AND first BETWEEN ? AND ?",
                    (*owner, first, last),
                )
        self._db.execute("REPLACE INTO spans VALUES (?, ?, ?, ?)", (*owner, first, last))
        if first == 0:
            self.acks[producer] = last
        elif producer not in self.acks:
            self._answer(producer, 0)
        return seen

    def new_by_id(self, kind: Kind, items: list[Item]) -> list[Item]:
        """Record the items' ids, and return the items without the repeats."""
        # An order and its refund may well go by the same number.
        ids = [
            str(item.id) if item.metric is None else f"{item.metric}\x1f{item.id}"
            for item in items
            if item.id is not None
        ]
        if not ids:
            return items
        # In order, they touch each page of the index once.
        values = (self._key, kind == "exposures", as_json(sorted(ids)))
        insert = "INSERT OR IGNORE INTO ids SELECT ?, ?, value FROM json_each(?)"
        # Repeats are rare, so insert first and look for them only if the count falls short.
        self._db.execute("SAVEPOINT ids")
        if self._db.execute(insert, values).rowcount == len(ids):
            self._db.execute("RELEASE ids")
            return items
        self._db.execute("ROLLBACK TO ids")
        known = self._db.execute(
            "SELECT id FROM ids WHERE experiment = ? AND kind = ? "
            "AND id IN (SELECT value FROM json_each(?))",
            values,
        )
        seen = {row[0] for row in known}
        self._db.execute(insert, values)
        self._db.execute("RELEASE ids")
        fresh, keys = [], iter(ids)
        for item in items:
            if item.id is None:
                fresh.append(item)
            elif (key := next(keys)) not in seen:
                fresh.append(item)
                seen.add(key)
        self._counts.duplicates += len(items) - len(fresh)
        return fresh

    def repeats(self, units: list[str]) -> int:
        """Record the units of rewards without a window, and count those seen before."""
        insert = "INSERT OR IGNORE INTO ids SELECT ?, 2, value FROM json_each(?)"
        return len(units) - self._db.execute(insert, (self._key, as_json(sorted(units)))).rowcount


def _runs(numbers: list[int]) -> Iterator[tuple[int, int]]:
    """Yield the first and last of each run in distinct, ascending numbers."""
    first = previous = numbers[0]
    if numbers[-1] - first >= len(numbers):
        for number in numbers:
            if number > previous + 1:
                yield first, previous
                first = number
            previous = number
    yield first, numbers[-1]

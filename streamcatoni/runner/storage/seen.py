"""Which items have been counted. It is all on disk, so no sender can make it fill the memory."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator

from streamcatoni.runner.storage.database import as_json
from streamcatoni.runner.wire.items import Item, Kind
from streamcatoni.runner.wire.snapshot import Counts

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

    """

    def __init__(self, db: sqlite3.Connection, key: int, counts: Counts) -> None:
        self._db = db
        self._key = key
        self._counts = counts
        self.acks: dict[str, int] = {}

    def new_by_seq(self, items: list[Item]) -> list[Item]:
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
        for producer, numbers in places.items():
            for first, last in _runs(sorted(numbers)):
                for low, high in self._claim(producer, first, last):
                    repeats.extend(numbers[seq] for seq in range(low, high + 1))
        for place in questions:
            self._answer(str(items[place].producer), items[place].holds_from or 0)
        self._counts.duplicates += len(repeats)
        dropped = {*repeats, *questions}
        return [item for i, item in enumerate(items) if i not in dropped] if dropped else items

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
        touching, highest = [], -1
        spans = self._db.execute(_SPANS_FROM, {"key": self._key, "by": producer, "seq": first - 1})
        for low, highest in spans:
            if low > last + 1:
                break
            if highest >= first - 1:
                touching.append((low, highest))
        spans.close()
        seen = [(max(a, first), min(b, last)) for a, b in touching if a <= last and b >= first]
        arrived = last - first + 1 - sum(high - low + 1 for low, high in seen)
        self._counts.missing += max(0, last - highest) - arrived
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
        ids = [str(item.id) for item in items if item.id is not None]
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
        fresh = []
        for item in items:
            if item.id is None or str(item.id) not in seen:
                fresh.append(item)
                if item.id is not None:
                    seen.add(str(item.id))
        self._counts.duplicates += len(items) - len(fresh)
        return fresh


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

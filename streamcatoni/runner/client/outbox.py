"""A producer's items, numbered and kept until the runner has committed them."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from streamcatoni.runner.wire.items import Item, Kind
from streamcatoni.runner.wire.payloads import MAX_BYTES

MESSAGE_ITEMS = 10_000
"""The most items that the client puts in one message."""
FIRST_PATIENCE = 1.0
MAX_PATIENCE = 30.0
"""Seconds without progress after which the runner is asked. The wait doubles from first to most."""
_MANY_QUESTIONS = 5


class Packet(NamedTuple):
    """One message, with the sequence number of its last item."""

    kind: Kind
    payload: bytes
    last: int


class Outbox:
    """Decides what to send and when to send it again. It has no network, and no clock of its own.

    Attributes
    ----------
    added, acknowledged
        How many items have been taken, and how many of those the runner has committed.
    max_bytes
        The largest payload to build.

    """

    def __init__(self) -> None:
        self.producer = ""
        self.added = self.acknowledged = 0
        self.max_bytes = MAX_BYTES
        self._open: dict[Kind, list[Item]] = {"exposures": [], "rewards": []}
        self._numbered = 0
        self._unsent: deque[Packet] = deque()
        self._sent: deque[Packet] = deque()
        self._offered = 0
        self._patience = FIRST_PATIENCE
        self._waiting_since = 0.0
        self._asked = 0

    @property
    def buffered(self) -> int:
        return self.added - self.acknowledged

    @property
    def unnumbered(self) -> int:
        return self.added - self._numbered

    @property
    def unsent(self) -> bool:
        """Whether anything has yet to be handed to the current connection."""
        return bool(self._unsent or self.unnumbered)

    @property
    def stalled(self) -> bool:
        """Whether several questions in a row have brought no progress."""
        return self._asked >= _MANY_QUESTIONS

    def add(self, kind: Kind, items: list[Item]) -> None:
        self._open[kind] += items
        self.added += len(items)

    def seal(self) -> None:
        """Number the items added so far and pack them into messages, exposures first."""
        for kind, items in self._open.items():
            for seq, item in enumerate(items, start=self._numbered):
                item.producer, item.seq = self.producer, seq
            self._numbered += len(items)
            for start in range(0, len(items), MESSAGE_ITEMS):
                self._unsent += self._pack(kind, items[start : start + MESSAGE_ITEMS])
            items.clear()

    def _pack(self, kind: Kind, items: list[Item]) -> Iterator[Packet]:
        payload = msgspec.json.encode(items)
        if len(payload) > self.max_bytes and len(items) > 1:
            yield from self._pack(kind, items[: len(items) // 2])
            yield from self._pack(kind, items[len(items) // 2 :])
        else:
            yield Packet(kind, payload, items[-1].seq or 0)

    def next_packet(self, now: float) -> Packet | None:
        """Return the next message to publish, if there is one."""
        if self._sent and now >= self._waiting_since + self._patience:
            # The runner may be down or behind, and copies would only lengthen its queue. A question
            # waits in that same queue, so its answer shows whether anything before it was lost.
            self._waiting_since, self._patience = now, min(2 * self._patience, MAX_PATIENCE)
            self._asked += 1
            question = Item(producer=self.producer, holds_from=self.acknowledged)
            return Packet("rewards", msgspec.json.encode(question), self.acknowledged - 1)
        if not self._unsent:
            return None
        if not self._sent:
            self._waiting_since = now
        packet = self._unsent.popleft()
        self._sent.append(packet)
        self._offered = max(self._offered, packet.last + 1)
        return packet

    def resend_in(self, now: float) -> float | None:
        """Return the seconds until `next_packet` asks, or None if nothing is on its way."""
        return max(0.0, self._waiting_since + self._patience - now) if self._sent else None

    def rewind(self) -> None:
        """Send everything unacknowledged again."""
        self._unsent.extendleft(reversed(self._sent))
        self._sent.clear()
        self._asked = 0

    def hurry(self) -> None:
        """Cut a long wait short, on a sign that the runner is up."""
        self._patience = min(self._patience, 4 * FIRST_PATIENCE)

    def acknowledge(self, seq: int, now: float) -> None:
        """Take the runner's highest contiguous sequence number."""
        # A number that was never sent cannot be the runner's answer to what was.
        count = min(seq + 1, self._offered)
        if count > self.acknowledged:
            self.acknowledged, self._asked = count, 0
            self._waiting_since, self._patience = now, FIRST_PATIENCE
            for packets in (self._sent, self._unsent):
                while packets and packets[0].last < count:
                    packets.popleft()
        elif count < self.acknowledged:
            # A runner with a new state lacks the first items, and answers only when it is asked.
            self._waiting_since = -math.inf
        elif self._asked:
            self.rewind()

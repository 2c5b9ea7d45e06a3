"""A producer's items, numbered and kept until the runner has committed them."""

import logging
import math
import threading
from collections import deque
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
_LEAST_GUESS = 1024
_GUESS_LASTS = 600.0

log = logging.getLogger("streamcatoni.runner")


class Packet(NamedTuple):
    """One message, with the sequence number of its last item."""

    kind: Kind
    payload: bytes
    last: int


class Outbox:
    """Decides what to send and when to send it again. It has no network, and no clock of its own.

    Any thread may call `add` and read `buffered`. All else belongs to one thread.

    Attributes
    ----------
    acknowledged
        How many items the runner has committed.
    max_bytes
        The largest payload that the broker says it takes.
    closed
        Whether `add` refuses.

    """

    def __init__(self, max_buffered: int) -> None:
        self.producer = ""
        self.acknowledged = 0
        self.max_buffered = max_buffered
        self.max_bytes = MAX_BYTES
        self.closed, self._final = True, False
        # Rewards are taken first, so that every exposure that came before one is taken with it.
        self._open: dict[Kind, list[Item]] = {"rewards": [], "exposures": []}
        self._rewards, self._exposures = self._open.values()
        self._taking = threading.Lock()
        self._numbered = self._offered = 0
        self._unsent: deque[Packet] = deque()
        self._sent: deque[Packet] = deque()
        self._patience = FIRST_PATIENCE
        self._waiting_since = 0.0
        self._asked = self._losses = 0
        self._reconnected = False
        self._guessed_bytes, self._guessed_at = MAX_BYTES, -math.inf

    @property
    def unnumbered(self) -> int:
        return len(self._rewards) + len(self._exposures)

    @property
    def buffered(self) -> int:
        with self._taking:
            return self._numbered + (0 if self._final else self.unnumbered) - self.acknowledged

    @property
    def stalled(self) -> bool:
        """Whether several questions in a row have brought no progress."""
        return self._asked >= _MANY_QUESTIONS

    def add(self, kind: Kind, item: Item) -> bool:
        """Take an item, or return False if the outbox is closed or full.

        The usual way takes no lock, since busy threads that share one spend their time handing it
        over. So threads that meet at `max_buffered` may each pass it by one item.
        """
        about = self._numbered + len(self._rewards) + len(self._exposures) - self.acknowledged
        if self.closed or (about >= self.max_buffered and self.buffered >= self.max_buffered):
            return False
        items = self._open[kind]
        items.append(item)
        return not self.closed or not self._take_back(items, item)

    def _take_back(self, items: list[Item], item: Item) -> bool:
        """Remove an item that was added as the outbox closed, unless it has been numbered."""
        with self._taking:
            places = [place for place, other in enumerate(items) if other is item]
            if places:
                del items[places[0]]
        return bool(places)

    def extend(self, rewards: list[Item]) -> None:
        self._rewards += rewards

    def close(self) -> None:
        """Take no more. Each `add` has then either refused, or left a numbered item."""
        self.closed = True
        self.seal()
        self._final = True

    def disown(self) -> None:
        """Take no more in the child of a fork, where a thread that is gone may hold the lock."""
        self.closed, self._taking = True, threading.Lock()

    def seal(self) -> int:
        """Pack the items added so far into messages, in order. Return how many have a number."""
        taken, seq = {}, self._numbered
        if self._final:
            return seq
        with self._taking:
            for kind, items in self._open.items():
                taken[kind] = items[:]
                # In this order `add` may count them twice for a moment, but never miss them.
                self._numbered += len(taken[kind])
                del items[: len(taken[kind])]
        for kind, items in reversed(taken.items()):
            for start in range(0, len(items), MESSAGE_ITEMS):
                part = items[start : start + MESSAGE_ITEMS]
                for item in part:
                    item.producer, item.seq = self.producer, seq
                    seq += 1
                self._unsent.append(Packet(kind, msgspec.json.encode(part), seq - 1))
        return seq

    def next_packet(self, now: float) -> Packet | None:
        """Return the next message to publish, if there is one."""
        if self._sent and now >= self._waiting_since + self._patience:
            # The runner may be down or behind, and copies would only lengthen its queue. A question
            # waits in that same queue, so its answer shows whether anything before it was lost.
            self._waiting_since, self._patience = now, min(2 * self._patience, MAX_PATIENCE)
            self._asked += 1
            return self._question(self._offered)
        if not self._unsent:
            asks, self._reconnected = self._reconnected, False
            return self._question(self._offered) if asks else None
        if not self._sent:
            self._waiting_since = now
        self._fit_next(now)
        packet = self._unsent.popleft()
        self._sent.append(packet)
        self._offered = max(self._offered, packet.last + 1)
        return packet

    def _fit_next(self, now: float) -> None:
        """Cut the next message to size. Each connection may bring another limit."""
        most = self.max_bytes
        if now < self._guessed_at + _GUESS_LASTS:
            most = min(most, self._guessed_bytes)
        kind, payload, last = self._unsent[0]
        if len(payload) <= most:
            return
        items = msgspec.json.decode(payload, type=list[msgspec.Raw])
        parts: list[Packet] = []
        part: list[msgspec.Raw] = []
        size = 1
        for seq, item in enumerate(items, start=last + 1 - len(items)):
            if len(item) + 2 > self.max_bytes:
                # The runner rejects what is left, so the loss is counted and the rest goes on.
                log.error("an item of %d bytes is more than the broker takes", len(item))
                item = msgspec.Raw(msgspec.json.encode(Item(producer=self.producer, seq=seq)))
            if part and size + len(item) + 1 > most:
                parts.append(Packet(kind, msgspec.json.encode(part), seq - 1))
                part, size = [], 1
            part.append(item)
            size += len(item) + 1
        self._unsent[0] = Packet(kind, msgspec.json.encode(part), last)
        self._unsent.extendleft(reversed(parts))

    def _question(self, next_seq: int, left_at: float | None = None) -> Packet:
        first = self.acknowledged
        item = Item(producer=self.producer, holds_from=first, next_seq=next_seq, left_at=left_at)
        return Packet("rewards", msgspec.json.encode(item), first - 1)

    def farewell(self, unix_time: float) -> Packet | None:
        """Return the message that tells the runner how many items there were, if any."""
        return self._question(self._numbered, unix_time) if self._numbered else None

    def resend_in(self, now: float) -> float | None:
        """Return the seconds until `next_packet` asks, or None if nothing is on its way."""
        return max(0.0, self._waiting_since + self._patience - now) if self._sent else None

    def reconnect(self, max_bytes: int) -> None:
        """Send all again: a broker that was killed may have lost what it had confirmed."""
        self.max_bytes, self._reconnected = max_bytes, self._offered > 0
        self._rewind()

    def _rewind(self) -> None:
        self._unsent.extendleft(reversed(self._sent))
        self._sent.clear()
        self._asked = 0

    def note_loss(self, now: float) -> None:
        """Send smaller messages for a while, if these are lost again and again.

        Some brokers drop a message, or hang up, at a size that they have not announced.
        """
        self._losses += 1
        largest = max((len(packet.payload) for packet in self._sent), default=0)
        if self._losses > 1 and largest > _LEAST_GUESS:
            self._guessed_bytes, self._guessed_at = max(_LEAST_GUESS, largest // 4), now
            log.warning("messages of %d bytes do not get through; sending smaller ones", largest)

    def hurry(self) -> None:
        """Cut a long wait short, on a sign that the runner is up."""
        self._patience = min(self._patience, 4 * FIRST_PATIENCE)

    def acknowledge(self, seq: int, now: float) -> None:
        """Take the runner's highest contiguous sequence number."""
        # A number that was never sent cannot be the runner's answer to what was.
        count = min(seq + 1, self._offered)
        if count > self.acknowledged:
            self.acknowledged, self._asked, self._losses = count, 0, 0
            self._waiting_since, self._patience = now, FIRST_PATIENCE
            for packets in (self._sent, self._unsent):
                while packets and packets[0].last < count:
                    packets.popleft()
        elif count < self.acknowledged:
            # A runner with a new state lacks the first items, and answers only when it is asked.
            self._waiting_since = -math.inf
        elif self._asked:
            self.note_loss(now)
            self._rewind()

    def unconfirmed(self) -> list[Packet]:
        """Return the messages that hold an item which the runner has not acknowledged."""
        return [*self._sent, *self._unsent]

"""What the runner publishes: states, events and acknowledgements to producers."""

import asyncio
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import msgspec

from streamcatoni.runner.live.intake import Outcome, Report
from streamcatoni.runner.transport.link import Link
from streamcatoni.runner.wire.topics import Topics

# Past this many unanswered messages a state waits, and may be replaced by a newer one.
_MAX_UNCONFIRMED = 1000


class Announcer:
    """The outgoing side of one connection."""

    def __init__(self, link: Link, prefix: str) -> None:
        self._link = link
        self._topics = partial(Topics, prefix)
        self._waiting: dict[str, Report] = {}
        self._last_event: Counter[str] = Counter()
        self._receipts: deque[tuple[int, str, int]] = deque()

    def report(self, reports: Mapping[str, Report]) -> None:
        """Publish each experiment's state, and those of its events that are new to this link."""
        self._waiting.update(reports)
        while self._waiting and self._link.unconfirmed < _MAX_UNCONFIRMED:
            name = next(iter(self._waiting))
            snapshot, _, events = self._waiting.pop(name)
            state = msgspec.json.encode(snapshot.to_dict())
            self._link.publish(self._topics(name).of("state"), state, retain=True)
            for event in events:
                if event["number"] > self._last_event[name]:
                    self._last_event[name] = event["number"]
                    self._receipts.append((self._event(name, event, qos=1), name, event["number"]))

    async def announce(self, outcome: Outcome) -> None:
        """Publish all that a commit gave: first states, so a producer sees what its items did."""
        self.report(outcome.reports)
        for name, rejections in outcome.rejections.items():
            for event in rejections:
                self._event(name, event, qos=0)
        for name, acks in outcome.acks.items():
            for count, (producer, seq) in enumerate(acks.items(), start=1):
                # A lost acknowledgement costs a resend, which is acknowledged again.
                self._link.publish(self._topics(name).acks(producer), b"%d" % seq, qos=0)
                if count % 500 == 0:
                    await self._link.flush()
                    await asyncio.sleep(0)

    def published(self) -> dict[str, int]:
        """Return, for each experiment with such news, the last event the broker has confirmed."""
        news = {}
        while self._receipts and self._link.is_confirmed(self._receipts[0][0]):
            _, name, number = self._receipts.popleft()
            news[name] = number
        return news

    def clear(self, names: Iterable[str]) -> None:
        """Remove the retained states from the broker."""
        for name in names:
            self._link.publish(self._topics(name).of("state"), b"", retain=True)

    def _event(self, name: str, event: dict[str, Any], qos: int) -> int:
        payload = msgspec.json.encode({"experiment": name, **event})
        return self._link.publish(self._topics(name).of("events"), payload, qos=qos)

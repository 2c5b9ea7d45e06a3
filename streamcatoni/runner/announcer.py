"""What the runner publishes: states, events and acknowledgements to producers."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from streamcatoni.runner.live.intake import Committed, Report
from streamcatoni.runner.transport.link import Link
from streamcatoni.runner.wire.topics import Topics

REPEAT = 2.0
"""Seconds between copies of a state that the broker does not keep."""
# Past this many unanswered messages a state waits, and may be replaced by a newer one.
_MAX_UNCONFIRMED = 1000
_BRIEF_EVENT = ("experiment", "event", "number", "arm")
_BRIEF_VERDICT = ("status", "best", "certified")


class Announcer:
    """The outgoing side of one connection. Set `prefix` before using it."""

    prefix: str

    def __init__(self, link: Link) -> None:
        self._link = link
        self._waiting: dict[str, Report] = {}
        self._latest: dict[str, Report] = {}
        self._repeated = time.monotonic()
        self._last_event: Counter[str] = Counter()
        self._receipts: deque[tuple[int, str, int]] = deque()
        self._state_topics: set[str] = set()
        self._first_states: deque[tuple[int, str]] = deque()
        self._too_large: dict[str, str] = {}

    @property
    def refusal(self) -> str | None:
        """Why the broker does not have some experiment's state, if it has said so."""
        for topic, reason in self._link.denied.items():
            if topic.startswith(f"{self.prefix}/") and topic in self._state_topics:
                return f"the runner may not write {topic!r}: {reason}"
        return next(iter(self._too_large.values()), None)

    @property
    def unanswered(self) -> str | None:
        """The topic of the first state that was sent and has had no answer on this connection."""
        while self._first_states and self._link.is_confirmed(self._first_states[0][0]):
            self._first_states.popleft()
        return self._first_states[0][1] if self._first_states else None

    @property
    def accepted(self) -> bool:
        """Whether the broker has taken a state of every experiment."""
        return bool(self._latest) and not (self._waiting or self.unanswered or self.refusal)

    @property
    def repeat_in(self) -> float | None:
        """The seconds until `report` sends every state again, or None if the broker has them."""
        if not self._latest or (self._link.retain_available and not self.refusal):
            return None
        return max(0.01, self._repeated + REPEAT - time.monotonic())

    def report(self, reports: Mapping[str, Report]) -> None:
        """Publish each experiment's state, and those of its events that are new to this link."""
        self._latest.update(reports)
        if time.monotonic() >= self._repeated + REPEAT and self.repeat_in is not None:
            self._repeated, reports = time.monotonic(), self._latest
        self._waiting.update(reports)
        while self._waiting and self._link.unconfirmed < _MAX_UNCONFIRMED:
            name = next(iter(self._waiting))
            snapshot, _, events = self._waiting.pop(name)
            self._state(name, snapshot.to_dict())
            for event in events:
                if event["number"] > self._last_event[name]:
                    self._last_event[name] = event["number"]
                    self._receipts.append((self._event(name, event, qos=1), name, event["number"]))

    async def answer(self, outcome: Committed) -> None:
        """Tell producers what became of their items. States go first, so they see the effect."""
        for name, rejections in outcome.rejections.items():
            for event in rejections:
                self._event(name, event, qos=0)
        for name, acks in outcome.acks.items():
            topics = Topics(self.prefix, name)
            for count, (producer, seq) in enumerate(acks.items(), start=1):
                # A lost acknowledgement costs a resend, which is acknowledged again.
                self._link.publish(topics.acks(producer), b"%d" % seq, qos=0)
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

    def clear(self, names: Iterable[str], prefix: str) -> None:
        """Remove retained states from the broker."""
        for name in names:
            self._link.publish(Topics(prefix, name).of("state"), b"", retain=True)

    def _state(self, name: str, state: dict[str, Any]) -> None:
        topic = Topics(self.prefix, name).of("state")
        payload, room = msgspec.json.encode(state), self._link.room(topic)
        if len(payload) > room:
            payload = msgspec.json.encode(_abridged(state))
        if len(payload) > room:
            self._too_large[name] = (
                f"the state of {name!r} does not fit the broker's packets of "
                f"{self._link.max_packet:,} bytes, even abridged; raise that limit, or use fewer "
                "arms or shorter names"
            )
            return
        self._too_large.pop(name, None)
        number = self._link.publish(topic, payload, retain=True)
        if topic not in self._state_topics:
            self._state_topics.add(topic)
            self._first_states.append((number, topic))

    def _event(self, name: str, event: dict[str, Any], qos: int) -> int:
        topic, event = Topics(self.prefix, name).of("events"), {"experiment": name, **event}
        payload = msgspec.json.encode(event)
        if len(payload) > self._link.room(topic):
            brief = {key: event[key] for key in _BRIEF_EVENT if key in event}
            if "verdict" in event:
                brief["verdict"] = {key: event["verdict"][key] for key in _BRIEF_VERDICT}
            payload = msgspec.json.encode({**brief, "abridged": True})
        return self._link.publish(topic, payload, qos=qos)


def _abridged(state: dict[str, Any]) -> dict[str, Any]:
    """Drop the figures of each arm, and keep all that a client acts on."""
    brief = {**state, "abridged": True}
    for key in {"arms", "metrics"} & state.keys():
        brief[key] = {name: {} for name in state[key]}
    return brief

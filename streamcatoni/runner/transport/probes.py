"""Proof that a backlog has drained: a message that the runner sends to itself comes back."""

import logging
import math
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from streamcatoni.runner.config import Config
from streamcatoni.runner.live.clock import Drained
from streamcatoni.runner.transport.link import Link
from streamcatoni.runner.wire.items import Message
from streamcatoni.runner.wire.topics import Topics

PERIOD = 0.25
_RETRY = 2.0
_REMEMBERED = 16
_SUSPICIOUS = 60.0

log = logging.getLogger("streamcatoni.runner")


@dataclass
class _Queue:
    """One experiment's probes. Times are monotonic; `back` is when the last left and returned."""

    name: str
    out: dict[bytes, float] = field(default_factory=dict)
    sent: float = -math.inf
    back: tuple[float, float] = (-math.inf, math.inf)
    proved: float = -math.inf
    heard: float = field(default_factory=time.monotonic)


class Probes:
    """The probes of one connection. A broker delivers in order, so all before a probe has come.

    The embedded broker empties one filter and then the next, so a probe can overtake a source's
    backlog. One that leaves after its return cannot, so with sources each is confirmed by the next.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._opened = time.monotonic()
        self._queues: dict[str, _Queue] = {}
        self.windowed: dict[str, _Queue] = {}
        self._confirming = False

    def follow(self, config: Config) -> None:
        """Probe the experiments of `config`. Answers to earlier probes are no longer taken."""
        prefix, tests = config.broker.prefix, config.experiments
        self._queues = {Topics(prefix, e.name).of("probe"): _Queue(e.name) for e in tests}
        self._confirming = any(e.sources for e in tests)
        windowed = {e.name for e in tests if e.window is not None}
        self.windowed = {t: q for t, q in self._queues.items() if q.name in windowed}

    def send(self, since: float | None) -> None:
        """Probe experiments with windows regularly, and all if a proof `since` then is wanted."""
        now = time.monotonic()
        for topic, queue in (self.windowed if since is None else self._queues).items():
            wanted = since is not None and queue.proved < since
            if not wanted and topic not in self.windowed:
                continue
            asked = since is not None and wanted and (queue.sent < since or not queue.out)
            if asked or now - queue.sent >= (_RETRY if queue.out else PERIOD):
                if len(queue.out) >= _REMEMBERED:
                    del queue.out[next(iter(queue.out))]
                if not queue.out:
                    queue.heard = now
                elif now - queue.heard > _SUSPICIOUS:
                    queue.heard = now
                    log.warning("no answer on %r: a long backlog, or no right to use it", topic)
                token = secrets.token_hex(8).encode()
                queue.out[token], queue.sent = now, now
                self._link.publish(topic, token)

    def returned(self, messages: Iterable[Message]) -> dict[str, Drained]:
        """Return what the probes among `messages` prove, by experiment."""
        drained = {}
        for message in messages:
            queue = self._queues.get(message.topic)
            if queue is not None and message.payload in queue.out:
                left, (left_before, returned) = queue.out[message.payload], queue.back
                queue.out = {token: at for token, at in queue.out.items() if at > left}
                queue.heard = time.monotonic()
                queue.back = left, queue.heard
                if self._confirming and left < returned:
                    continue
                queue.proved = left_before if self._confirming else left
                # By the wall clock as it is now, which may have stepped since.
                sent = time.time() - (queue.heard - queue.proved)
                drained[queue.name] = Drained(sent, connected_for=queue.proved - self._opened)
        return drained

    def proved(self, since: float) -> bool:
        """Tell whether all that the broker held at the monotonic time `since` has been read."""
        return all(queue.proved >= since for queue in self._queues.values())

"""The task that keeps a client connected, and sends what its outbox holds."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable

import msgspec

from streamcatoni.runner.client.outbox import MESSAGE_ITEMS, Outbox
from streamcatoni.runner.config import BrokerConfig
from streamcatoni.runner.transport.backoff import backoff
from streamcatoni.runner.transport.dialer import Dialer
from streamcatoni.runner.transport.link import Link
from streamcatoni.runner.wire.items import Message
from streamcatoni.runner.wire.payloads import MAX_BYTES
from streamcatoni.runner.wire.topics import Topics

LINGER = 0.02
"""Seconds that an item waits for others to share its message."""
_IN_FLIGHT = 10

log = logging.getLogger("streamcatoni.runner")


class Connection:
    """Reconnects for as long as it runs, and hands each published state to `follow`."""

    def __init__(
        self, broker: BrokerConfig, experiment: str, outbox: Outbox, follow: Callable[[bytes], None]
    ) -> None:
        self.broker, self._outbox, self._follow = broker, outbox, follow
        self.topics = Topics(broker.prefix, experiment)
        self.link: Link | None = None
        self.problem: ConnectionError | None = None
        self._dialer = Dialer(broker)
        self._task: asyncio.Task[None] | None = None
        self._linger: asyncio.TimerHandle | None = None
        self._news = asyncio.Event()

    def start(self) -> None:
        if self._task is not None:
            raise RuntimeError("a Client is entered once; build another")
        # Drawn here, so that the workers of a server that forks after import each get their own.
        self._outbox.producer = f"p{secrets.token_hex(8)}"
        self._task = asyncio.create_task(self._keep_connected())

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._notify()

    def check_open(self) -> None:
        if self._task is None or self._task.done():
            cause = self._task.exception() if self._task and not self._task.cancelled() else None
            raise RuntimeError("the client works only inside its `async with` block") from cause

    def send_soon(self) -> None:
        if self._outbox.unnumbered >= MESSAGE_ITEMS:
            self.send()
        elif self._linger is None:
            self._linger = asyncio.get_running_loop().call_later(LINGER, self._end_linger)

    def _end_linger(self) -> None:
        self._linger = None
        # With the broker down or slow, items gather into fewer and larger messages.
        if self.link is not None and self.link.unconfirmed < _IN_FLIGHT:
            self.send()

    def send(self) -> None:
        self._outbox.seal()
        if self.link is not None:
            self.link.wake()

    async def changed(self) -> None:
        self.check_open()
        await self._news.wait()

    def _notify(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def _keep_connected(self) -> None:
        delays = backoff()
        try:
            while True:
                began = time.monotonic()
                try:
                    async with self._dialer.connect(
                        self._outbox.producer, keep_session=False
                    ) as link:
                        await self._serve(link)
                except ConnectionError as error:
                    problem = type(error)(f"no connection to {self.broker.url}: {error}")
                    if self.problem is None:
                        log.warning("%s; trying again", problem)
                        if time.monotonic() - began > 1:
                            delays = backoff()
                    self.problem = problem
                    self._notify()
                    await asyncio.sleep(next(delays))
        finally:
            self._notify()

    async def _serve(self, link: Link) -> None:
        outbox, topics = self._outbox, self.topics
        acks = topics.acks(outbox.producer)
        waiting = asyncio.create_task(link.subscribe([acks, topics.of("state")]))
        waiting.add_done_callback(lambda _: link.wake())
        try:
            while not waiting.done():
                self._take(link, await link.receive(None))
            waiting.result()
            self.link, self.problem = link, None
            self._notify()
            # Room for the topic and the packet's header.
            outbox.max_bytes = min(MAX_BYTES, link.max_packet - 1024)
            # A broker that was killed may have lost what it had confirmed.
            outbox.rewind()
            stalled = False
            while True:
                if outbox.stalled and not stalled:
                    log.warning("no answer on %r: the runner is down or behind", acks)
                stalled = outbox.stalled
                if self._linger is None and link.unconfirmed < _IN_FLIGHT:
                    outbox.seal()
                now = time.monotonic()
                while link.unconfirmed < _IN_FLIGHT and (packet := outbox.next_packet(now)):
                    link.publish(topics.of(packet.kind), packet.payload)
                room = link.unconfirmed < _IN_FLIGHT
                self._take(link, await link.receive(outbox.resend_in(now) if room else None))
        finally:
            self.link = None
            waiting.cancel()
            await asyncio.gather(waiting, return_exceptions=True)

    def _take(self, link: Link, messages: list[Message]) -> None:
        for topic, payload, _ in messages:
            try:
                if topic != self.topics.of("state"):
                    self._outbox.acknowledge(int(payload[:20]), time.monotonic())
                elif payload:
                    self._follow(payload)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                log.warning("ignored a message on %r: %s", topic, error)
        link.acknowledge()
        if messages:
            self._notify()

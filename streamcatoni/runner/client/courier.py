"""The task that keeps a client connected, and sends what its outbox holds."""

import asyncio
import logging
import os
import secrets
import time
import weakref
from collections.abc import Callable
from contextlib import suppress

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
_HEADER_BYTES = 10
"""The most that a PUBLISH without properties takes beside its topic and its payload."""
_FAREWELL_TIME = 1.0

log = logging.getLogger("streamcatoni.runner")
_started: weakref.WeakSet["Courier"] = weakref.WeakSet()


class Courier:
    """Reconnects for as long as it runs, and hands each published state to `follow`.

    Any thread may call `send_soon` and `check_open`. All else belongs to the loop of `start`.

    Attributes
    ----------
    link
        The connection to the broker, while there is one.
    problem
        Why there is none.
    forked
        Whether this is a copy in a child of the process that started it.

    """

    def __init__(
        self, broker: BrokerConfig, experiment: str, outbox: Outbox, follow: Callable[[bytes], None]
    ) -> None:
        self._url, self._outbox, self._follow = broker.url, outbox, follow
        self.topics = Topics(broker.prefix, experiment)
        self.link: Link | None = None
        self.problem: ConnectionError | None = None
        self.forked = self._lingering = False
        self._dialer = Dialer(broker)
        self._task: asyncio.Task[None] | None = None
        self._crash: Exception | None = None
        self._news = asyncio.Event()

    def start(self) -> None:
        if self._task is not None:
            raise RuntimeError("a Client is entered once; build another")
        self._loop = asyncio.get_running_loop()
        # Drawn here, so that the workers of a server that forks after import each get their own.
        self._outbox.producer = f"p{secrets.token_hex(8)}"
        self._task = asyncio.create_task(self._run())
        self._outbox.closed = False
        _started.add(self)

    async def close(self) -> None:
        self._outbox.close()
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._notify()

    def check_open(self) -> None:
        """Raise `RuntimeError`, with the cause, unless the outbox takes items."""
        if self.forked:
            raise RuntimeError(
                "this Client was entered in the parent of this process, and its connection stayed "
                "there; build and enter a Client in each worker, after the fork"
            )
        if self._crash is not None:
            raise RuntimeError(f"the client has stopped: {self._crash}") from self._crash
        if self._outbox.closed:
            raise RuntimeError("the client works only inside its `async with` block")

    def check_loop(self) -> None:
        """Raise `RuntimeError` unless the caller may wait for this connection."""
        if self._task is None or self._task.done() or self.forked:
            self.check_open()
        if asyncio.get_running_loop() is not self._loop:
            raise RuntimeError(
                "await a Client on the event loop that entered it; from elsewhere call assign, "
                "expose and reward, or use asyncio.run_coroutine_threadsafe"
            )

    def send_soon(self) -> None:
        """Send what has been added, once others have had a moment to join it."""
        if not self._lingering:
            self._lingering = True
            # A loop that is closed has already closed the outbox, and accounted for the item.
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._loop.call_later, LINGER, self._end_linger)

    def _end_linger(self) -> None:
        self._lingering = False
        # With the broker down or slow, items gather into fewer and larger messages.
        ready = self.link is not None and self.link.unconfirmed < _IN_FLIGHT
        if ready or self._outbox.unnumbered >= MESSAGE_ITEMS:
            self.send()

    def send(self) -> int:
        """Send what has been added, and return how many items that makes in all."""
        if self.link is not None:
            self.link.wake()
        return self._outbox.seal()

    async def changed(self) -> None:
        """Wait for an acknowledgement, a state, or a change of the connection."""
        self.check_loop()
        await self._news.wait()

    def _notify(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def _run(self) -> None:
        try:
            await self._keep_connected()
        except Exception as error:
            self._crash = error
        finally:
            self._outbox.close()
            self._notify()

    async def _keep_connected(self) -> None:
        delays = backoff()
        while True:
            began = time.monotonic()
            try:
                async with self._dialer.connect(self._outbox.producer, keep_session=False) as link:
                    await self._serve(link)
            except ConnectionError as error:
                problem = type(error)(f"no connection to {self._url}: {error}")
                if self.problem is None:
                    log.warning("%s; trying again", problem)
                    if time.monotonic() - began > 1:
                        delays = backoff()
                self.problem = problem
                self._notify()
                await asyncio.sleep(next(delays))

    async def _serve(self, link: Link) -> None:
        acks = self.topics.acks(self._outbox.producer)
        waiting = asyncio.create_task(link.subscribe([acks, self.topics.of("state")]))
        waiting.add_done_callback(lambda _: link.wake())
        try:
            while not waiting.done():
                self._take(link, await link.receive(None))
            waiting.result()
            self.link, self.problem = link, None
            self._notify()
            await self._send_all(link)
        except ConnectionError:
            if link.unconfirmed:
                self._outbox.note_loss(time.monotonic())
            raise
        except asyncio.CancelledError:
            await self._say_farewell(link)
            raise
        finally:
            self.link = None
            waiting.cancel()
            await asyncio.gather(waiting, return_exceptions=True)

    async def _send_all(self, link: Link) -> None:
        outbox, topics = self._outbox, self.topics
        header = _HEADER_BYTES + len(topics.of("exposures").encode())
        outbox.reconnect(min(MAX_BYTES, link.max_packet - header))
        stalled = False
        while True:
            if outbox.stalled and not stalled:
                acks = topics.acks(outbox.producer)
                log.warning("no answer on %r: the runner is down or behind", acks)
            stalled = outbox.stalled
            if not self._lingering and link.unconfirmed < _IN_FLIGHT:
                outbox.seal()
            now = time.monotonic()
            while link.unconfirmed < _IN_FLIGHT and (packet := outbox.next_packet(now)):
                link.publish(topics.of(packet.kind), packet.payload)
            room = link.unconfirmed < _IN_FLIGHT
            self._take(link, await link.receive(outbox.resend_in(now) if room else None))

    async def _say_farewell(self, link: Link) -> None:
        """Tell the runner how many items there were, so that it misses any that never come."""
        if self.forked:
            return
        self._outbox.close()
        if packet := self._outbox.farewell(time.time()):
            # A broker whose queue for the runner is full still keeps a retained message.
            unconfirmed = self._outbox.buffered > 0
            link.publish(self.topics.of(packet.kind), packet.payload, retain=unconfirmed)
            await link.settle(_FAREWELL_TIME)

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

    def disown(self) -> None:
        """Refuse all use in the child of a fork, which has the socket but nothing to serve it."""
        self.forked = True
        self._outbox.disown()


def _after_fork() -> None:
    for connection in _started:
        connection.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

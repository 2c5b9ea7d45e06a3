"""The client for async services: it assigns units to arms, and delivers rewards exactly once."""

import asyncio
import logging
import numbers
import reprlib
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import repeat
from typing import Annotated, Any, Self

import msgspec

from streamcatoni.checks import finite_array, integer, listing, number
from streamcatoni.runner.client.outbox import MESSAGE_ITEMS, Outbox
from streamcatoni.runner.config import BrokerConfig
from streamcatoni.runner.transport.backoff import backoff
from streamcatoni.runner.transport.link import BrokerRefused, Dialer, Link
from streamcatoni.runner.wire import assignment
from streamcatoni.runner.wire import items as wire
from streamcatoni.runner.wire.items import Item, Kind, Message
from streamcatoni.runner.wire.topics import Topics, check_level

Name = str | int
LINGER = 0.02
"""Seconds that an item waits for others to share its message."""
_IN_FLIGHT = 10

log = logging.getLogger("streamcatoni.runner")


class _State(msgspec.Struct):
    """The part of the runner's state that the client acts on."""

    arms: dict[str, msgspec.Raw]
    assign: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    done: bool
    window: float | None


class Client:
    """One service's connection to one experiment. Use it with `async with`, on one event loop.

    `assign`, `expose` and `reward` never wait for the network. Items are batched, numbered and
    kept in memory until the runner has committed them, and resent if it has not.

    Parameters
    ----------
    broker
        A URL such as `"mqtt://127.0.0.1:1883"`, or a `BrokerConfig` for a login or TLS.
    experiment
        The experiment's name.
    arms
        Its arms. With them the client starts, and assigns, even if the broker is down.
    max_buffered
        The most items kept for the runner. Past it `reward` and `expose` raise `BufferError`.
    timeout
        Seconds that entering waits for the experiment's state, and leaving for the runner.

    Attributes
    ----------
    active
        The arms that `assign` chooses among.
    done
        Whether the verdict is final.
    state
        The runner's last published state, or None before the first.
    connected
        Whether the broker is reachable.

    """

    def __init__(
        self,
        broker: str | BrokerConfig,
        experiment: str,
        arms: Iterable[Name] | None = None,
        *,
        max_buffered: int = 1_000_000,
        timeout: float = 10.0,
    ) -> None:
        if isinstance(arms, str):
            raise TypeError(f"arms must be a list of names, got {arms!r}")
        self.broker = BrokerConfig(url=broker) if isinstance(broker, str) else broker
        self.experiment = check_level("experiment", experiment)
        self.max_buffered = integer("max_buffered", max_buffered, at_least=1)
        self.timeout = number("timeout", timeout, at_least=0)
        self.active = tuple(_name("arm", arm) for arm in (() if arms is None else arms))
        self.done = self.connected = False
        self.state: dict[str, Any] | None = None
        self._arms = dict.fromkeys(self.active)
        self._windowed: bool | None = None
        self._dialer = Dialer(self.broker)
        self._topics = Topics(self.broker.prefix, experiment)
        self._outbox = Outbox()
        self._link: Link | None = None
        self._task: asyncio.Task[None] | None = None
        self._linger: asyncio.TimerHandle | None = None
        self._news = asyncio.Event()
        self._problem: ConnectionError | None = None

    @property
    def buffered(self) -> int:
        """How many items the runner has not acknowledged."""
        return self._outbox.buffered

    @property
    def acknowledged(self) -> int:
        """How many items the runner has committed."""
        return self._outbox.acknowledged

    def assign(self, unit: Name) -> str:
        """Return the arm for a user or device. It changes only when that arm is out."""
        if not self.active:
            raise RuntimeError("the arms are not known yet: enter the client, or pass it arms=")
        return assignment.assign(self.experiment, self.active, _name("unit", unit))

    def expose(self, unit: Name, arm: Name | None = None, *, ts: float | None = None) -> str:
        """Report that a unit has met its arm, by default `assign(unit)`, and return the arm."""
        if self._windowed is False:
            raise ValueError(f"{self.experiment!r} has no window, so it takes no exposures")
        arm = self.assign(unit) if arm is None else self._arm(arm)
        self._add("exposures", [Item(arm=arm, unit=_name("unit", unit), ts=_time(ts))])
        return arm

    def reward(
        self,
        value: float,
        *,
        arm: Name | None = None,
        unit: Name | None = None,
        id: Name | None = None,
        ts: float | None = None,
    ) -> None:
        """Report a reward: of a `unit` if the experiment has a window, or else of an `arm`.

        With an `id`, such as an order number, it counts once even if it is reported again or by
        another process. `ts` is in Unix seconds, and by default now.
        """
        self._check_owner(arm, unit, "")
        item = Item(None if arm is None else self._arm(arm), number("value", value))
        if unit is not None:
            item.unit, item.ts = _name("unit", unit), _time(ts)
        if id is not None:
            item.id = _name("id", id)
        self._add("rewards", [item])

    async def reward_many(
        self,
        values: Iterable[float],
        *,
        arms: Name | Iterable[Name] | None = None,
        units: Name | Iterable[Name] | None = None,
    ) -> None:
        """Report many rewards, of one arm or unit or of one each, waiting for room if need be.

        Nothing is sent if any of them is bad.
        """
        self._check_owner(arms, units, "s")
        rewards = finite_array("values", values)
        arm_of = _column("arms", arms, len(rewards), self._arm)
        unit_of = _column("units", units, len(rewards), lambda unit: _name("unit", unit))
        ts = None if units is None else time.time()
        size = min(MESSAGE_ITEMS, self.max_buffered)
        for start in range(0, len(rewards), size):
            part = slice(start, start + size)
            await asyncio.sleep(0)
            while self.buffered + len(rewards[part]) > self.max_buffered:
                await self._changed()
            items = map(Item, arm_of[part], rewards[part].tolist(), unit_of[part], repeat(ts))
            self._add("rewards", list(items))

    async def flush(self) -> None:
        """Wait until the runner has committed all that has been reported so far."""
        target = self._outbox.added
        self._send()
        while self._outbox.acknowledged < target:
            await self._changed()

    async def __aenter__(self) -> Self:
        if self._task is not None:
            raise RuntimeError("a Client is entered once; build another")
        # Drawn here, so that the workers of a server that forks after import each get their own.
        self._outbox.producer = f"p{secrets.token_hex(8)}"
        self._task = asyncio.create_task(self._keep_connected())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.timeout) as wait:
                    while self.state is None and not (self._problem and self.active):
                        if isinstance(self._problem, BrokerRefused):
                            break
                        if self.connected and self.active:
                            # A retained state follows the subscription at once, or there is none.
                            soon = asyncio.get_running_loop().time() + 1
                            wait.reschedule(min(soon, wait.when() or soon))
                        await self._changed()
            if isinstance(self._problem, BrokerRefused) or not self.active:
                raise self._problem or ConnectionError(
                    f"no state on {self._topics.of('state')!r} at {self.broker.url}: start the "
                    "runner, or pass arms= to begin without it"
                )
        except BaseException:
            await self._close()
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.timeout):
                    await self.flush()
            link = self._link
            handed_over = link and not (link.unconfirmed or link.bounced or self._outbox.unsent)
        finally:
            await self._close()
        if not self.buffered:
            return
        left = f"{self.buffered} items of {self.experiment!r} were not acknowledged by the runner"
        if handed_over:
            log.warning("%s; the broker has taken them", left)
        elif kind is None:
            raise ConnectionError(f"{left}, and {self.broker.url} may not have them")
        else:
            log.error("%s, and %s may not have them", left, self.broker.url)

    async def _close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._notify()

    def _arm(self, arm: Name) -> str:
        if type(arm) is str and arm in self._arms:
            return arm
        name = _name("arm", arm)
        if self._arms and name not in self._arms:
            raise ValueError(f"arm must be one of {listing(self._arms)}, got {reprlib.repr(arm)}")
        return name

    def _check_owner(self, arm: object, unit: object, plural: str) -> None:
        if unit is None and self._windowed:
            raise ValueError(f"{self.experiment!r} counts units, so a reward needs unit{plural}=")
        if arm is None and self._windowed is False:
            raise ValueError(f"{self.experiment!r} has no window, so a reward needs arm{plural}=")
        if arm is None and unit is None:
            raise ValueError(f"a reward needs arm{plural}= or unit{plural}=")

    def _check_open(self) -> None:
        if self._task is None or self._task.done():
            cause = self._task.exception() if self._task and not self._task.cancelled() else None
            raise RuntimeError("the client works only inside its `async with` block") from cause

    def _add(self, kind: Kind, items: list[Item]) -> None:
        self._check_open()
        if self._outbox.buffered + len(items) > self.max_buffered:
            raise BufferError(
                f"{self.buffered} items already wait for the runner of {self.experiment!r}, "
                f"and max_buffered is {self.max_buffered}"
            )
        self._outbox.add(kind, items)
        if self._outbox.unnumbered >= MESSAGE_ITEMS:
            self._send()
        elif self._linger is None:
            self._linger = asyncio.get_running_loop().call_later(LINGER, self._end_linger)

    def _end_linger(self) -> None:
        self._linger = None
        # With the broker down or slow, items gather into fewer and larger messages.
        if self._link is not None and self._link.unconfirmed < _IN_FLIGHT:
            self._send()

    def _send(self) -> None:
        self._outbox.seal()
        if self._link is not None:
            self._link.wake()

    async def _changed(self) -> None:
        self._check_open()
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
                    if self._problem is None:
                        log.warning("%s; trying again", problem)
                        if time.monotonic() - began > 1:
                            delays = backoff()
                    self._problem = problem
                    self._notify()
                    await asyncio.sleep(next(delays))
        finally:
            self._notify()

    async def _serve(self, link: Link) -> None:
        outbox, topics = self._outbox, self._topics
        acks = topics.acks(outbox.producer)
        waiting = asyncio.create_task(link.subscribe([acks, topics.of("state")]))
        waiting.add_done_callback(lambda _: link.wake())
        try:
            while not waiting.done():
                self._take(link, await link.receive(None))
            waiting.result()
            self._link, self.connected, self._problem = link, True, None
            self._notify()
            # Room for the topic and the packet's header.
            outbox.max_bytes = min(wire.MAX_BYTES, link.max_packet - 1024)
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
            self._link, self.connected = None, False
            waiting.cancel()
            await asyncio.gather(waiting, return_exceptions=True)

    def _take(self, link: Link, messages: list[Message]) -> None:
        for topic, payload, _ in messages:
            try:
                if topic != self._topics.of("state"):
                    self._outbox.acknowledge(int(payload[:20]), time.monotonic())
                elif payload:
                    self._follow(payload)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                log.warning("ignored a message on %r: %s", topic, error)
        link.acknowledge()
        if messages:
            self._notify()

    def _follow(self, payload: bytes) -> None:
        state = msgspec.json.decode(payload, type=_State)
        # A service knows how to serve only the arms it was built with.
        known = self._arms or dict.fromkeys(state.arms)
        if unknown := [arm for arm in state.assign if arm not in known]:
            raise ValueError(f"it assigns {listing(unknown)}, and the arms are {listing(known)}")
        self.state = msgspec.json.decode(payload)
        self._arms, self._windowed = known, state.window is not None
        self.active, self.done = state.assign, state.done
        self._outbox.hurry()


def _name(field: str, value: Any) -> str:
    if type(value) is not str:
        if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
            raise TypeError(f"{field} must be a string or an int, got {reprlib.repr(value)}")
        value = str.__str__(value) if isinstance(value, str) else int(value)
    text = str(wire.name(field, value))
    if not text.isascii():
        text.encode()  # A lone surrogate raises here, and not when its whole batch is packed.
    return text


def _time(ts: float | None) -> float:
    return time.time() if ts is None else number("ts", ts)


def _column(field: str, names: Any, count: int, check: Any) -> list[Any]:
    """Return a checked name for each of `count` rewards."""
    if names is None or isinstance(names, str | numbers.Integral):
        return [None if names is None else check(names)] * count
    column = list(map(check, names.tolist() if hasattr(names, "tolist") else names))
    if len(column) != count:
        raise ValueError(f"{field} must be one name or {count}, one a value; got {len(column)}")
    return column

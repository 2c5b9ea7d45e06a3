"""The client for async services: it assigns units to arms, and delivers rewards exactly once."""

import asyncio
import logging
import numbers
import reprlib
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import repeat
from typing import Annotated, Any, Self

import msgspec

from streamcatoni.checks import finite_array, integer, listing, number
from streamcatoni.runner.client.connection import Connection
from streamcatoni.runner.client.outbox import MESSAGE_ITEMS, Outbox
from streamcatoni.runner.config import BrokerConfig
from streamcatoni.runner.transport.connection import BrokerRefused
from streamcatoni.runner.wire import assignment, fields
from streamcatoni.runner.wire.items import Item, Kind
from streamcatoni.runner.wire.topics import check_level

Name = str | int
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
        self.done = False
        self.state: dict[str, Any] | None = None
        self._arms = dict.fromkeys(self.active)
        self._windowed: bool | None = None
        self._outbox = Outbox()
        self._connection = Connection(self.broker, experiment, self._outbox, self._follow)

    @property
    def connected(self) -> bool:
        """Whether the broker is reachable."""
        return self._connection.link is not None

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
        return assignment.Split(self.experiment, self.active).arm(_name("unit", unit))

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
                await self._connection.changed()
            items = map(Item, arm_of[part], rewards[part].tolist(), unit_of[part], repeat(ts))
            self._add("rewards", list(items))

    async def flush(self) -> None:
        """Wait until the runner has committed all that has been reported so far."""
        target = self._outbox.added
        self._connection.send()
        while self._outbox.acknowledged < target:
            await self._connection.changed()

    async def __aenter__(self) -> Self:
        connection = self._connection
        connection.start()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.timeout) as wait:
                    while self.state is None and not (connection.problem and self.active):
                        if isinstance(connection.problem, BrokerRefused):
                            break
                        if self.connected and self.active:
                            # A retained state follows the subscription at once, or there is none.
                            soon = asyncio.get_running_loop().time() + 1
                            wait.reschedule(min(soon, wait.when() or soon))
                        await self._connection.changed()
            if isinstance(connection.problem, BrokerRefused) or not self.active:
                raise connection.problem or ConnectionError(
                    f"no state on {connection.topics.of('state')!r} at {self.broker.url}: start "
                    "the runner, or pass arms= to begin without it"
                )
        except BaseException:
            await self._connection.close()
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.timeout):
                    await self.flush()
            link = self._connection.link
            handed_over = link and not (link.unconfirmed or link.bounced or self._outbox.unsent)
        finally:
            await self._connection.close()
        if not self.buffered:
            return
        left = f"{self.buffered} items of {self.experiment!r} were not acknowledged by the runner"
        if handed_over:
            log.warning("%s; the broker has taken them", left)
        elif kind is None:
            raise ConnectionError(f"{left}, and {self.broker.url} may not have them")
        else:
            log.error("%s, and %s may not have them", left, self.broker.url)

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

    def _add(self, kind: Kind, items: list[Item]) -> None:
        self._connection.check_open()
        if self._outbox.buffered + len(items) > self.max_buffered:
            raise BufferError(
                f"{self.buffered} items already wait for the runner of {self.experiment!r}, "
                f"and max_buffered is {self.max_buffered}"
            )
        self._outbox.add(kind, items)
        self._connection.send_soon()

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
    text = str(fields.name(field, value))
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

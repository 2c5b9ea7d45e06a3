"""The client for services: it assigns units to arms, and delivers rewards exactly once."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any, Self

import msgspec

from streamcatoni.checks import integer, number, one_of
from streamcatoni.runner.client.courier import Courier
from streamcatoni.runner.client.outbox import MESSAGE_ITEMS, Outbox
from streamcatoni.runner.client.rules import Name, PublishedState, Rules, Values, name
from streamcatoni.runner.config import BrokerConfig
from streamcatoni.runner.transport.connection import BrokerRefused
from streamcatoni.runner.wire.items import Item, Kind, Message
from streamcatoni.runner.wire.topics import check_level

log = logging.getLogger("streamcatoni.runner")


class Client:
    """One process's connection to one experiment. Use it with `async with`.

    `assign`, `expose` and `reward` work from any thread, and never wait for the network. When one
    raises, it has recorded nothing. Items are batched, numbered and kept in memory until the
    runner has committed them, and resent if it has not. Leaving the block with items that it has
    not raises `ConnectionError`.

    Parameters
    ----------
    broker
        A URL such as `"mqtt://127.0.0.1:1883"`, or a `BrokerConfig` for a login or TLS.
    experiment
        The experiment's name.
    arms
        Its arms. With them the client starts, and assigns, even if the broker is down.
    fallback
        The arm for everyone, uncounted, until the first state arrives. Without it `arms` are split
        evenly until then.
    max_buffered
        The most items kept for the runner. Past it `reward` and `expose` raise `BufferError`.
    timeout
        Seconds that entering waits for the experiment's state, and leaving for the runner.

    Attributes
    ----------
    state
        The runner's last published state, or None before the first.

    """

    def __init__(
        self,
        broker: str | BrokerConfig,
        experiment: str,
        arms: Iterable[Name] | None = None,
        *,
        fallback: Name | None = None,
        max_buffered: int = 1_000_000,
        timeout: float = 10.0,
    ) -> None:
        if isinstance(arms, str):
            raise TypeError(f"arms must be a list of names, got {arms!r}")
        self.broker = BrokerConfig(url=broker) if isinstance(broker, str) else broker
        self.experiment = check_level("experiment", experiment)
        self.max_buffered = integer("max_buffered", max_buffered, at_least=1)
        self.timeout = number("timeout", timeout, at_least=0)
        given = [name("arm", arm) for arm in (() if arms is None else arms)]
        if fallback is not None and not given:
            raise ValueError("fallback needs arms=, and must be one of them")
        self.fallback = None
        if fallback is not None:
            self.fallback = one_of("fallback", name("fallback", fallback), given)
        self.state: dict[str, Any] | None = None
        self._rules = Rules(experiment, given, fallback=self.fallback)
        self._outbox = Outbox(self.max_buffered)
        self._courier = Courier(self.broker, experiment, self._outbox, self._follow)

    @property
    def active(self) -> tuple[str, ...]:
        """The arms that `assign` chooses among, for the units that take part."""
        return self._rules.active

    @property
    def done(self) -> bool:
        """Whether the verdict is final."""
        return (state := self._rules.state) is not None and state.done

    @property
    def connected(self) -> bool:
        """Whether the broker is reachable."""
        return self._courier.link is not None

    @property
    def buffered(self) -> int:
        """How many items the runner has not acknowledged."""
        return self._outbox.buffered

    @property
    def acknowledged(self) -> int:
        """How many items the runner has committed."""
        return self._outbox.acknowledged

    @property
    def unconfirmed(self) -> list[Message]:
        """Once the block is left, the topic and payload of each message with a `buffered` item.

        Any MQTT client may publish them later, and each item then counts once.
        """
        topics = self._courier.topics
        return [Message(topics.of(p.kind), p.payload) for p in self._outbox.unconfirmed()]

    def assign(self, unit: Name) -> str:
        """Return the arm for a user or device, by the last state. Every process gives the same."""
        if self._courier.forked:
            self._courier.check_open()
        return self._rules.assign(name("unit", unit))

    def expose(
        self,
        unit: Name,
        arm: Name | None = None,
        *,
        ts: float | datetime | None = None,
        values: Values | None = None,
    ) -> str:
        """Report that a unit has met its arm, by default `assign(unit)`, and return the arm.

        `values` holds the unit's covariates by name. A unit that takes no part is not reported.
        """
        rules, unit = self._rules, name("unit", unit)
        if not isinstance(arm, str):
            arm = rules.assign(unit) if arm is None else name("arm", arm)
        self._add("exposures", rules.exposure(unit, arm, ts, values))
        return arm

    def reward(
        self,
        value: float,
        *,
        arm: Name | None = None,
        unit: Name | None = None,
        id: Name | None = None,
        ts: float | datetime | None = None,
        metric: str | None = None,
        values: Values | None = None,
    ) -> None:
        """Report a reward: of a `unit` if the experiment has a window, or else of an `arm`.

        Parameters
        ----------
        id
            With one, such as an order number, it counts once even if it is reported again or by
            another process.
        ts
            Its time, by default now.
        metric
            With a window, the further metric or denominator that `value` belongs to.
        values
            Further values by name, as for `Experiment.observe`. None or NaN is missing.

        """
        self._add("rewards", self._rules.reward(value, arm, unit, id, ts, metric, values))

    async def reward_many(
        self,
        values: Iterable[float],
        *,
        arms: Name | Iterable[Name] | None = None,
        units: Name | Iterable[Name] | None = None,
        metric: str | None = None,
        columns: Mapping[str, Iterable[float | None]] | None = None,
    ) -> None:
        """Report many rewards in order, of one arm or unit or of one each, waiting for room.

        `columns` holds further values, as for `Experiment.observe_rows`. Nothing is sent if any
        value or name is bad.
        """
        courier = self._courier
        courier.check_loop()
        items = iter(self._rules.rewards(values, arms, units, metric, columns))
        while part := list(islice(items, min(MESSAGE_ITEMS, self.max_buffered))):
            await asyncio.sleep(0)
            while self._rules.counting and self.buffered + len(part) > self.max_buffered:
                await courier.changed()
            courier.check_open()
            if not self._rules.counting:
                return
            self._outbox.extend(part)
            if len(part) == MESSAGE_ITEMS:
                courier.send()
            else:
                courier.send_soon()

    async def flush(self) -> None:
        """Wait until the runner has committed all reports so far, or has stopped counting."""
        if self.buffered:
            self._courier.check_loop()
            target = self._courier.send()
            while self._outbox.acknowledged < target and self._rules.counting:
                await self._courier.changed()

    async def __aenter__(self) -> Self:
        courier = self._courier
        courier.start()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.timeout) as wait:
                    await self._first_state(wait)
            courier.check_open()
            if isinstance(courier.problem, BrokerRefused) or not self.active:
                raise courier.problem or ConnectionError(
                    f"no state on {courier.topics.of('state')!r} at {self.broker.url}: start "
                    "the runner, or pass arms= to begin without it"
                )
        except BaseException:
            await courier.close()
            raise
        return self

    async def _first_state(self, wait: asyncio.Timeout) -> None:
        courier = self._courier
        while self.state is None and not (courier.problem and self.active):
            if isinstance(courier.problem, BrokerRefused):
                return
            if courier.link is not None and self.active:
                # A retained state follows the subscription at once, or there is none. Where the
                # broker retains nothing, the runner repeats its state every 2 seconds.
                patience = 1 if courier.link.retain_available else 3
                soon = asyncio.get_running_loop().time() + patience
                wait.reschedule(min(soon, wait.when() or soon))
            await courier.changed()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._courier.forked:
            return
        try:
            # A RuntimeError means that the connection's task has ended, as when a loop shuts down.
            with suppress(TimeoutError, RuntimeError):
                async with asyncio.timeout(self.timeout):
                    await self.flush()
                    # Other tasks and threads may have reported meanwhile.
                    self._outbox.close()
                    await self.flush()
        except BaseException as interruption:
            error = interruption
            raise
        finally:
            # Before the next await, which a cancellation may cut short.
            loss = self._report_unconfirmed(error)
            await self._courier.close()
        if loss is not None and error is None:
            raise ConnectionError(loss)

    def _report_unconfirmed(self, error: BaseException | None) -> str | None:
        """Close the outbox, and say what is left in it. Return that, if it is a loss."""
        self._outbox.close()
        if not self.buffered:
            return None
        left = f"{self.buffered} items of {self.experiment!r} were not acknowledged by the runner"
        state = self._rules.state
        if state is not None and (state.mode == "stopped" or not state.counting):
            log.warning("%s; the experiment is stopped", left)
            return None
        loss = f"{left}, and {self.broker.url} may not keep them; they are in client.unconfirmed"
        log.error("%s", loss)
        if error is not None:
            error.add_note(loss)
        return loss

    def _add(self, kind: Kind, item: Item | None) -> None:
        if item is not None and self._outbox.add(kind, item):
            self._courier.send_soon()
            return
        self._courier.check_open()
        if item is not None:
            raise BufferError(
                f"{self.buffered} items already wait for the runner of {self.experiment!r}, "
                f"and max_buffered is {self.max_buffered}"
            )

    def _follow(self, payload: bytes) -> None:
        state = msgspec.json.decode(payload, type=PublishedState)
        # A service knows how to serve only the arms it was built with.
        rules = Rules(self.experiment, self._rules.arms or state.arms, state)
        self.state, self._rules = msgspec.json.decode(payload), rules
        self._outbox.hurry()

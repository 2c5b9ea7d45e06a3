"""One connection's work: read a batch, commit it, and only then acknowledge it."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress

from streamcatoni.runner.announcer import Announcer
from streamcatoni.runner.config import Config
from streamcatoni.runner.core import Cause, Core, step_now
from streamcatoni.runner.live.intake import Committed, Step
from streamcatoni.runner.transport.access import Access
from streamcatoni.runner.transport.backoff import backoff
from streamcatoni.runner.transport.connection import BrokerRefused
from streamcatoni.runner.transport.dialer import Dialer
from streamcatoni.runner.transport.link import Link
from streamcatoni.runner.transport.probes import PERIOD, Probes
from streamcatoni.runner.transport.witness import Witness
from streamcatoni.runner.wire.topics import Topics, disjoint

DRAIN_LIMIT = 5.0
"""The most seconds that a stop spends on the broker's backlog."""

log = logging.getLogger("streamcatoni.runner")


class Session:
    """Serves one link. Beside the reading, a task brings the broker in line with the configuration.

    That task cannot be awaited first, because the broker's answers may be behind a long backlog.
    """

    def __init__(
        self, core: Core, dialer: Dialer, link: Link, witness: Witness, *, temporary: bool
    ) -> None:
        self._core, self._dialer, self._link, self._witness = core, dialer, link, witness
        self._temporary = temporary
        self._began = time.time()
        self._store = core.intake.store
        self._config: Config | None = None
        self._preparing: asyncio.Task[None] | None = None
        self._probes = Probes(link)
        self.announcer = Announcer(link)
        self._due: float | None = None
        self._subscribed = False
        self._granted: set[str] = set()
        link.expect(self._store.filters)

    async def run(self) -> None:
        """Serve until the runner is stopped, or raise `ConnectionError`."""
        # Committed before subscribing, after which nothing would show it.
        if self._core.expects_session and not self._link.session_present:
            await self._lose("the broker has lost the runner's session, with all its queue")
        try:
            while not self._is_time_to_leave():
                if self._config is not self._core.config:
                    await self._follow()
                await self._turn()
        finally:
            await self._stop_preparing()
        await self._leave()

    async def _turn(self) -> None:
        core, link, probes = self._core, self._link, self._probes
        self._check()
        since = core.drain_wanted if core.drain_wanted > core.drain_met else None
        if self._subscribed:
            probes.send(since)
        waits = [self._due, self.announcer.repeat_in]
        if probes.windowed or since is not None or not self._access.proved:
            waits.append(PERIOD)
        began = time.monotonic()
        messages = await link.receive(min((w for w in waits if w is not None), default=None))
        self._access.note(messages, time.monotonic() - began)
        drained = probes.returned(messages)
        met = since is not None and probes.proved(since)
        if overtaken := self._witness.is_overtaken(messages, drained):
            drained, met = {}, False
        published = self.announcer.published()
        step = step_now(messages=messages, drained=drained, published=published, refresh=met)
        outcome = await self._commit(step)
        if overtaken:
            # After the backlog, which is from before the loss and so cannot make up for it.
            await self._lose("the broker dropped messages while the runner was away")
        if since is not None and met and not outcome.closing:
            core.drain_met = since
            core.notify()
        link.acknowledge()
        await self.announcer.answer(outcome)
        # Written now: once the worker runs again, each write would wait for the interpreter.
        await link.flush()

    async def _commit(self, step: Step) -> Committed:
        """Commit a step, waiting with its messages unacknowledged while the disk refuses."""
        delays = backoff()
        while True:
            try:
                outcome = await self._core.step(step)
            except OSError as error:
                self._core.complain("disk", f"not acknowledging rewards: {error}")
                self._publish()
                await self._core.rest(next(delays))
                if self._core.stopping.is_set():
                    raise ConnectionError("stopped while the state could not be written") from None
                self._link.check()
            else:
                self._core.complain("disk", None)
                self._publish()
                self._due = outcome.due
                return outcome

    def _publish(self) -> None:
        # A state tells producers that the runner listens, so it waits for the subscription.
        if self._subscribed and self._config is self._core.config:
            reports, self._core.unpublished = self._core.unpublished, {}
            self.announcer.report(reports)

    def _check(self) -> None:
        """Pass on what the broker has refused, and say so once it has taken everything."""
        core, announcer = self._core, self.announcer
        if self._preparing is not None and self._preparing.done():
            self._preparing.result()
        if not self._subscribed:
            return
        self._object("state", announcer.refusal)
        proved = self._access.proved and announcer.accepted
        if proved:
            core.proved = self._config
        # A backlog or a problem may put the proof off for a long time.
        delayed = self._access.busy or core.problems.keys() & {"access", "state"}
        if not core.connected and (proved or delayed):
            log.info("subscribed at %s as %s", core.config.broker.url, self._store.client_id)
            core.connected = True
            core.complain("connection", None)
            core.notify()

    def _object(self, cause: Cause, problem: str | None) -> None:
        """End a runner that has never worked. One that has goes on with what it still can do."""
        if problem is not None and self._core.proved is None:
            # The states that stay on the broker must not look healthy.
            self._core.problems[cause] = problem
            self._core.show(self._core.reports)
            self._publish()
            raise BrokerRefused(problem)
        self._core.complain(cause, problem)

    async def _follow(self) -> None:
        """Take up the configuration in force."""
        await self._stop_preparing()
        self._config = config = self._core.config
        self._subscribed = False
        self._access = Access(self._link, config)
        self._probes.follow(config)
        self.announcer.prefix = config.broker.prefix
        self._link.expect(self._core.intake.router.filters)
        self._preparing = asyncio.create_task(self._prepare(config))
        self._preparing.add_done_callback(lambda _: self._link.wake())

    async def _stop_preparing(self) -> None:
        if self._preparing is not None:
            self._preparing.cancel()
            await asyncio.gather(self._preparing, return_exceptions=True)

    async def _prepare(self, config: Config) -> None:
        core, link, access = self._core, self._link, self._access
        router = core.intake.router
        stale = [old for old in self._store.filters if old not in router.filters]
        self._granted.difference_update(stale)
        # Stored first, so that a crash cannot leave the broker a filter that the state lacks.
        await self._save([*router.filters, *stale], self._store.subscribed)
        await self._subscribe(router.filters)
        await self._save([*router.filters, *stale], True)
        # A broker may deliver a message once for each filter that it matches, which only an id
        # shows. But the embedded one drops a filter's backlog with the filter.
        at_once = stale if _takes_items_without_id(config) and not config.broker.embedded else []
        overlapping = [old for old in at_once if any(_overlap(old, new) for new in router.filters)]
        await link.unsubscribe(overlapping)
        self._subscribed = True
        core.show(core.reports)
        link.wake()

        # Only MQTT 5 says whether a message was forbidden.
        thorough = core.proved is not config and config.broker.protocol == "5"
        async for problem in access.failures(
            self._dialer if thorough else None, self._store.client_id
        ):
            (self._object if access.sure else core.complain)("access", problem)
            link.wake()
        core.complain("access", None)

        if stale:
            await core.drain()
            await link.unsubscribe([old for old in stale if old not in overlapping])
            await self._save(router.filters, True)
        await core.drain()
        async with core.reloading:
            if core.config is config:
                for prefix in {*router.former_prefixes} - {config.broker.prefix}:
                    self.announcer.clear(core.reports, prefix)
                await self._commit(step_now(retire_routes=True))

    async def _subscribe(self, filters: list[str]) -> None:
        """Subscribe. What a reload adds and the broker refuses must not stop the others."""
        try:
            # Not those it has, for which the broker would send the retained messages again.
            await self._link.subscribe([text for text in filters if text not in self._granted])
            self._granted.update(filters)
        except BrokerRefused as error:
            self._object("subscription", str(error))
        else:
            self._core.complain("subscription", None)

    async def _save(self, filters: Iterable[str], subscribed: bool | None) -> None:
        filters = list(filters)
        if (filters, subscribed) != (self._store.filters, self._store.subscribed):
            with suppress(OSError):  # The next commit reports a full disk.
                await self._core.work(self._store.save_session, filters, subscribed)

    async def _lose(self, what: str) -> None:
        log.error("%s", what)
        self._witness.dismiss()
        await self._commit(step_now(lost_session=True, connected=self._began, refresh=True))

    def _is_time_to_leave(self) -> bool:
        core = self._core
        return core.stopping.is_set() and (
            core.drain_met >= core.stopped_at or time.monotonic() > core.stopped_at + DRAIN_LIMIT
        )

    async def _leave(self) -> None:
        core, broker = self._core, self._core.config.broker
        await self._commit(step_now(refresh=True))
        if self._temporary:
            self.announcer.clear(core.reports, broker.prefix)
        else:
            # Its confirmation shows that the broker has read every acknowledgement before it.
            topics = Topics(broker.prefix, core.config.experiments[0].name)
            self._link.publish(topics.of("probe"), b"stopping")
        await self._link.settle(timeout=3.0)
        self._subscribed = False
        await self._commit(step_now(published=self.announcer.published()))
        if (self._temporary or broker.embedded) and core.drain_met >= core.stopped_at:
            # The session ends here on purpose, and empty.
            await self._save(self._store.filters, False)


def _takes_items_without_id(config: Config) -> bool:
    return any(
        test.at_least_once or any(source.at_least_once for source in test.sources)
        for test in config.experiments
    )


def _overlap(first: str, second: str) -> bool:
    return len(disjoint([first, second])) == 1

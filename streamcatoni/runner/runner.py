"""The service: read a batch, commit it, and only then acknowledge it.

The event loop does the network and nothing else. Decoding, SQLite and the statistics run in one
worker thread, one batch at a time, and nothing is read while they do.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import Any, Self, TypeVar

from streamcatoni.checks import one_of
from streamcatoni.runner.announcer import Announcer
from streamcatoni.runner.config import Config
from streamcatoni.runner.embedded import EmbeddedBroker
from streamcatoni.runner.live.intake import Intake, Outcome, Report, Step
from streamcatoni.runner.storage.database import explained
from streamcatoni.runner.transport import probes
from streamcatoni.runner.transport.backoff import backoff
from streamcatoni.runner.transport.connection import BrokerRefused
from streamcatoni.runner.transport.dialer import Dialer
from streamcatoni.runner.transport.link import Link
from streamcatoni.runner.wire.snapshot import Point, Snapshot
from streamcatoni.runner.wire.topics import Topics

T = TypeVar("T")

DRAIN_LIMIT = 5.0
"""The most seconds that a stop spends on the broker's backlog."""
_START_LIMIT = 15.0

log = logging.getLogger("streamcatoni.runner")


class Runner:
    """Serves the experiments of a configuration.

    Use it as `async with Runner(config) as runner`, which returns once it is subscribed, or run
    `run` as a task and call `stop`.

    Parameters
    ----------
    config
        The state file, the broker and the experiments.
    temporary
        Whether to leave nothing on the broker: no session, and no retained state.

    Attributes
    ----------
    snapshots
        Each experiment as of a recent commit. The mapping is replaced, never changed.
    connected
        Whether the runner is connected and subscribed.
    problem
        Why it is not connected, or not acknowledging.

    """

    def __init__(self, config: Config, *, temporary: bool = False) -> None:
        self.config = config
        self.snapshots: Mapping[str, Snapshot] = {}
        self.connected = False
        self.problem: str | None = None
        self._temporary = temporary
        self._dialer = Dialer(config.broker)
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="streamcatoni-intake")
        self._reports: dict[str, Report] = {}
        self._link: Link | None = None
        self._news = asyncio.Event()
        self._stopping = asyncio.Event()
        self._started = self._was_connected = self._ended = False
        self._failure: BaseException | None = None
        # Monotonic times: of the latest request to drain, and of the latest one that was met.
        self._drain_wanted = self._drain_met = -math.inf
        self._to_conclude: set[str] = set()

    @property
    def _names(self) -> list[str]:
        """The configured experiments, followed by any others that the state file reports."""
        return list(dict.fromkeys([*(e.name for e in self.config.experiments), *self._reports]))

    def history(self, name: str) -> tuple[Point, ...]:
        """Return an experiment's intervals over time, ending with its current snapshot."""
        report = self._reports.get(one_of("name", name, self._names))
        return report.history if report else ()

    async def changed(self) -> None:
        """Wait for the next snapshot or change of connection. Raises if the runner has failed."""
        if self._ended:
            raise self._failure or RuntimeError("the runner has stopped")
        await self._news.wait()
        if self._failure is not None:
            raise self._failure

    async def ready(self) -> None:
        """Wait until the runner is subscribed."""
        while not self.connected:
            await self.changed()

    async def drain(self) -> None:
        """Wait until all that the broker holds now is committed and shows in the snapshots."""
        since = self._want_drain()
        while self._drain_met < since:
            await self.changed()

    async def conclude(self, name: str) -> Snapshot:
        """Drain, then end an experiment whose data have run out, as `Experiment.conclude` does."""
        one_of("name", name, self._names)
        await self.drain()
        self._to_conclude.add(name)
        await self.drain()
        return self.snapshots[name]

    def stop(self) -> None:
        """Make `run` commit what the broker holds, for up to five seconds, and return."""
        if not self._stopping.is_set():
            self._stopping.set()
            self._stopped_at = self._want_drain()

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self.run())
        try:
            while not self.snapshots:
                await self.changed()
            async with asyncio.timeout(_START_LIMIT):
                while self._link is None:
                    await self.changed()
            # The answer to the subscription may be behind a long backlog.
            await self.ready()
        except BaseException as error:
            problem = self.problem or f"no answer from {self.config.broker.url}"
            await self.__aexit__()
            if isinstance(error, TimeoutError):
                raise ConnectionError(problem) from None
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.stop()
        await self._task

    async def run(self) -> None:
        """Serve until `stop`. A broker that is down is waited for, at the start as later."""
        if self._started:
            raise RuntimeError("a Runner runs once; build another")
        self._started = True
        try:
            async with AsyncExitStack() as stack:
                stack.callback(self._worker.shutdown, wait=False)
                opening = self._worker.submit(Intake, self.config)
                # Queued behind the opening, so it frees the lock even after a cancellation.
                stack.push_async_callback(
                    self._work, lambda: None if opening.exception() else opening.result().close()
                )
                self._intake = await asyncio.shield(asyncio.wrap_future(opening))
                self._adopt((await self._work(self._intake.step, Step(time.time()))).reports)
                embedded = None
                if (broker := self.config.broker).embedded:
                    embedded = EmbeddedBroker(broker.host, broker.port)
                    stack.push_async_callback(self._work, embedded.stop)
                await self._keep_connected(embedded)
        except Exception as error:
            self._failure = error
            raise
        finally:
            self._ended = True
            self._tell(connected=False, problem=self.problem)

    async def _keep_connected(self, embedded: EmbeddedBroker | None) -> None:
        delays = backoff()
        while not self._stopping.is_set():
            if embedded is not None:
                await self._work(embedded.start)
            began = time.monotonic()
            try:
                await self._unless_stopped_offline(self._connect())
            except ConnectionError as error:
                problem = f"no connection to {self.config.broker.url}: {error}"
                if isinstance(error, BrokerRefused) and not self._was_connected:
                    raise ConnectionError(problem) from None
                if problem != self.problem:
                    log.warning("%s; trying again", problem)
                if embedded is not None and not self.connected:
                    # Its router can crash and leave the process listening, but answering nobody.
                    await self._work(embedded.stop)
                if self.connected and time.monotonic() - began > 1:
                    delays = backoff()
                self._tell(connected=False, problem=problem)
                await self._rest(next(delays))
        with suppress(OSError):
            last = await self._work(self._intake.step, Step(time.time(), refresh=True))
            self._adopt(last.reports)

    async def _unless_stopped_offline(self, connection: Coroutine[Any, Any, None]) -> None:
        """Run a connection, but let a stop cut short the wait for a broker that does not answer."""
        serving = asyncio.create_task(connection)
        stopping = asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
            if serving.done() or self._link is not None:
                await serving
        finally:
            serving.cancel()
            stopping.cancel()
            await asyncio.gather(serving, stopping, return_exceptions=True)

    async def _connect(self) -> None:
        client_id = self._intake.store.client_id
        async with self._dialer.connect(client_id, keep_session=not self._temporary) as link:
            self._link = link
            self._tell(connected=False, problem=self.problem)
            subscribing = asyncio.create_task(self._subscribe(link))
            subscribing.add_done_callback(lambda _: link.wake())
            try:
                announcer = Announcer(link, self.config.broker.prefix)
                await self._serve(link, announcer, subscribing)
                await self._leave(link, announcer)
            finally:
                self._link = None
                subscribing.cancel()
                await asyncio.gather(subscribing, return_exceptions=True)

    async def _subscribe(self, link: Link) -> None:
        """Make the session's filters those of the configuration."""
        store, filters = self._intake.store, self._intake.router.filters
        stale = [old for old in store.filters if old not in filters]
        # Stored first, so that a crash cannot leave the broker a filter that the state lacks.
        await self._save_filters([*filters, *stale])
        await link.subscribe(filters, stale)
        await self._save_filters(filters)

    async def _save_filters(self, filters: list[str]) -> None:
        store = self._intake.store
        if filters == store.filters:
            return
        with suppress(OSError), explained(store.path):  # The next commit reports a full disk.
            await self._work(store.save_filters, filters)

    async def _serve(
        self, link: Link, announcer: Announcer, subscribing: asyncio.Task[None]
    ) -> None:
        prober = probes.Probes(link, self.config)
        due = None
        while not self._is_time_to_leave():
            if not self.connected and subscribing.done():
                subscribing.result()
                # A retained state tells producers that the runner listens, so it comes only now.
                announcer.report(self._reports)
                client_id = self._intake.store.client_id
                log.info("subscribed at %s as %s", self.config.broker.url, client_id)
                self._was_connected = True
                self._tell(connected=True, problem=None)
            since = self._drain_wanted if self._drain_wanted > self._drain_met else None
            if self.connected:
                prober.send(since)
            waits = [] if due is None else [due]
            if prober.windowed or since is not None:
                waits.append(probes.PERIOD)
            messages = await link.receive(min(waits, default=None))
            drained = prober.returned(messages)
            met = since is not None and prober.proved(since)
            concluding = tuple(self._to_conclude)
            step = Step(time.time(), messages, drained, announcer.published(), concluding, met)
            outcome = await self._commit(step, link, announcer)
            self._to_conclude.difference_update(concluding)
            if since is not None and met and not outcome.closing:
                self._drain_met = since
            self._adopt(outcome.reports, notify=met)
            link.acknowledge()
            await announcer.announce(outcome)
            # Written now: once the worker runs again, each write would wait for the interpreter.
            await link.flush()
            due = outcome.due

    async def _commit(self, step: Step, link: Link, announcer: Announcer) -> Outcome:
        """Commit a step, waiting with its messages unacknowledged while the disk refuses."""
        delays = backoff()
        while True:
            try:
                outcome = await self._work(self._intake.step, step)
            except OSError as error:
                problem = f"not acknowledging rewards: {error}"
                if problem != self.problem:
                    log.error("%s; trying again", problem)
                    self._tell(connected=self.connected, problem=problem)
                    marked = {
                        name: report._replace(snapshot=replace(report.snapshot, problem=problem))
                        for name, report in self._reports.items()
                    }
                    self._adopt(marked)
                    announcer.report(marked)
                await self._rest(next(delays))
                if self._stopping.is_set():
                    raise ConnectionError("stopped while the state could not be written") from None
                link.check()
            else:
                if self.connected and self.problem is not None:
                    log.info("the state can be written again")
                    self._tell(connected=True, problem=None)
                return outcome

    def _is_time_to_leave(self) -> bool:
        return self._stopping.is_set() and (
            self._drain_met >= self._stopped_at or time.monotonic() > self._stopped_at + DRAIN_LIMIT
        )

    async def _leave(self, link: Link, announcer: Announcer) -> None:
        outcome = await self._commit(Step(time.time(), refresh=True), link, announcer)
        self._adopt(outcome.reports)
        announcer.report(outcome.reports)
        if self._temporary:
            announcer.clear(self._names)
        else:
            # Its confirmation shows that the broker has read every acknowledgement before it.
            link.publish(Topics(self.config.broker.prefix, self._names[0]).of("probe"), b"stopping")
        await link.settle(timeout=3.0)
        await self._commit(Step(time.time(), published=announcer.published()), link, announcer)

    def _want_drain(self) -> float:
        self._drain_wanted = max(time.monotonic(), math.nextafter(self._drain_wanted, math.inf))
        if self._link is not None:
            self._link.wake()
        return self._drain_wanted

    def _adopt(self, reports: Mapping[str, Report], notify: bool = False) -> None:
        if reports:
            self._reports.update(reports)
            self.snapshots = {name: self._reports[name].snapshot for name in self._names}
        if reports or notify:
            self._tell(connected=self.connected, problem=self.problem)

    def _tell(self, *, connected: bool, problem: str | None) -> None:
        self.connected, self.problem = connected, problem
        self._news.set()
        self._news = asyncio.Event()

    async def _rest(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)

    async def _work(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, function, *arguments)

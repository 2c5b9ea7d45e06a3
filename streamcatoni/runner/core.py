"""What a runner keeps from one connection to the next: its intake, and the latest it knows.

The event loop does the network and nothing else. Decoding, SQLite and the statistics run in one
worker thread, one batch at a time.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, Literal, TypeVar

from streamcatoni.runner.config import Config
from streamcatoni.runner.live.intake import Committed, Intake, Report, Step
from streamcatoni.runner.wire.snapshot import Snapshot

T = TypeVar("T")
Cause = Literal["connection", "disk", "subscription", "access", "state"]
# The problems that keep rewards from a snapshot, while it can still be published.
_SHOWN: tuple[Cause, ...] = ("disk", "subscription", "access")

log = logging.getLogger("streamcatoni.runner")


class Core:
    """Shared by a `Runner` and its `Session`s, and used only from their event loop.

    Attributes
    ----------
    config
        The configuration in force. It changes only while `reloading` is held.
    unpublished
        The reports that no connection has taken yet.
    proved
        The configuration that a broker was last shown to serve. Until there has been one, a
        refusal ends the runner.
    drain_wanted, drain_met
        Monotonic times: of the latest request to drain, and of the latest one that was met.
    wake
        Makes the current connection look at all of this again.

    """

    intake: Intake

    def __init__(self, config: Config) -> None:
        self.config = config
        self.reloading = asyncio.Lock()
        self.snapshots: Mapping[str, Snapshot] = {}
        self.reports: dict[str, Report] = {}
        self.unpublished: dict[str, Report] = {}
        self.problems: dict[Cause, str] = {}
        self.connected = self.ended = False
        self.proved: Config | None = None
        self.failure: BaseException | None = None
        self.stopping = asyncio.Event()
        self.stopped_at = self.drain_wanted = self.drain_met = -math.inf
        self.wake: Callable[[], None] = lambda: None
        self._news = asyncio.Event()
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="streamcatoni-intake")

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Hold the state file for the length of a block."""
        opening = self._worker.submit(Intake, self.config)
        try:
            self.intake = await asyncio.shield(asyncio.wrap_future(opening))
            await self.step()
            yield
        finally:
            try:
                # Queued behind the opening, so it frees the lock even after a cancellation.
                await self.work(lambda: None if opening.exception() else opening.result().close())
            finally:
                self._worker.shutdown(wait=False)

    @property
    def expects_session(self) -> bool:
        """Whether the broker should have been queuing for this state file."""
        store = self.intake.store
        if store.subscribed is None:  # A file of format 1 does not say.
            return bool(store.filters) and not self.config.broker.embedded
        return store.subscribed

    async def work(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, function, *arguments)

    async def step(self, step: Step | None = None) -> Committed:
        """Commit a step, by default one that only renews the snapshots."""
        outcome = await self.work(self.intake.step, step or step_now(refresh=True))
        if outcome.reports:
            self.reports.update(outcome.reports)
            self.show(outcome.reports)
        return outcome

    def complain(self, cause: Cause, problem: str | None) -> None:
        """Log a problem and show it in the snapshots, or with None take it back."""
        if problem == self.problems.get(cause):
            return
        if problem is None:
            ended = self.problems.pop(cause)
            if cause != "connection":  # The new subscription is logged.
                log.info("this has ended: %s", ended)
        else:
            self.problems[cause] = problem
            level = logging.WARNING if cause == "connection" else logging.ERROR
            log.log(level, "%s; trying again", problem)
        self.show(self.reports if cause in _SHOWN else {})

    def show(self, reports: Mapping[str, Report]) -> None:
        """Put reports in the snapshots, and in line to be published."""
        if problem := next(filter(None, map(self.problems.get, _SHOWN)), None):
            reports = {
                name: report._replace(snapshot=replace(report.snapshot, problem=problem))
                for name, report in reports.items()
            }
        self.unpublished.update(reports)
        latest = {**self.snapshots, **{name: report.snapshot for name, report in reports.items()}}
        # In the order of the configuration, and then those that were removed from it.
        listed = {e.name: latest[e.name] for e in self.config.experiments if e.name in latest}
        self.snapshots = listed | latest
        self.notify()

    def notify(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def changed(self) -> None:
        if self.ended:
            raise self.failure or RuntimeError("the runner has stopped")
        await self._news.wait()
        if self.failure is not None:
            raise self.failure

    def want_drain(self) -> float:
        self.drain_wanted = max(time.monotonic(), math.nextafter(self.drain_wanted, math.inf))
        self.wake()
        return self.drain_wanted

    async def drain(self) -> None:
        since = self.want_drain()
        while self.drain_met < since:
            await self.changed()

    async def rest(self, seconds: float) -> None:
        """Sleep, unless the runner is stopped."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), seconds)


def step_now(**work: Any) -> Step:
    """Return a step that is dated by both clocks, so that a jump of the wall clock shows."""
    return Step(time.time(), steady=time.monotonic(), **work)

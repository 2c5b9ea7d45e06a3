"""The service as a program sees it: started, watched, reloaded and stopped."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

from streamcatoni.checks import one_of
from streamcatoni.experiment.findings import Finding
from streamcatoni.runner.config import BrokerConfig, Config
from streamcatoni.runner.core import Core, step_now
from streamcatoni.runner.embedded import EmbeddedBroker
from streamcatoni.runner.session import Session
from streamcatoni.runner.transport.backoff import backoff
from streamcatoni.runner.transport.connection import BrokerRefused
from streamcatoni.runner.transport.dialer import Dialer
from streamcatoni.runner.transport.link import Link
from streamcatoni.runner.transport.witness import Witness
from streamcatoni.runner.wire.snapshot import Point, Snapshot

_START_LIMIT = 15.0
_YEAR = 365 * 86400
_HANG_UPS = 3
"""After this many connections in a row have ended on a state, the state is taken for the cause."""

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

    """

    def __init__(self, config: Config, *, temporary: bool = False) -> None:
        self._core = Core(config)
        self._temporary = temporary
        self._dialer = Dialer(config.broker)
        self._session: Session | None = None
        self._started = False
        self._hang_ups = 0
        self._expiry: int | None = None

    @property
    def config(self) -> Config:
        """The configuration in force."""
        return self._core.config

    @property
    def snapshots(self) -> Mapping[str, Snapshot]:
        """Each experiment as of a recent commit. The mapping is replaced, never changed."""
        return self._core.snapshots

    @property
    def connected(self) -> bool:
        """Whether the runner is connected and subscribed."""
        return self._core.connected

    @property
    def problem(self) -> str | None:
        """Why it is not connected, not acknowledging, or not served by the broker."""
        return "; ".join(self._core.problems.values()) or None

    def history(self, name: str) -> tuple[Point, ...]:
        """Return an experiment's intervals over time, ending with its current snapshot."""
        report = self._core.reports.get(self._known(name))
        return report.history if report else ()

    async def changed(self) -> None:
        """Wait for the next snapshot or change of connection. Raises if the runner has failed."""
        await self._core.changed()

    async def ready(self) -> None:
        """Wait until the runner is subscribed."""
        while not self.connected:
            await self.changed()

    async def drain(self) -> None:
        """Wait until all that the broker holds now is committed and shows in the snapshots."""
        await self._core.drain()

    async def conclude(self, name: str) -> Snapshot:
        """Drain, then end an experiment whose data have run out, as `Experiment.conclude` does."""
        self._known(name)
        await self.drain()
        await self._core.step(step_now(conclude=(name,), refresh=True))
        await self.drain()
        return self.snapshots[name]

    async def report(self, name: str, findings: Iterable[Finding]) -> None:
        """Replace what an experiment was told about its data, as `Experiment.report` does."""
        news = {self._known(name): tuple(findings)}
        await self._opened()
        await self._core.step(step_now(findings=news, refresh=True))
        self._core.wake()

    async def reload(self, config: Config) -> None:
        """Serve the experiments of `config` from here on, without losing a message.

        It returns once the change is stored and shows in `snapshots`. If any part of it is refused,
        it raises `ValueError`, or `OSError` for the disk, and nothing has changed.
        """
        if fixed := _fixed_changes(self.config, config):
            raise ValueError(f"{', '.join(fixed)} cannot change without a restart")
        await self._opened()
        # Once the worker has begun, a cancellation must not keep the result from the connection.
        await asyncio.shield(self._reload(config))

    async def _reload(self, config: Config) -> None:
        core = self._core
        async with core.reloading:
            await core.work(core.intake.reload, config, time.time())
            core.config = config
        with suppress(OSError):  # The next commit reports a full disk.
            await core.step()
        core.wake()

    def stop(self) -> None:
        """Make `run` commit what the broker holds, for up to five seconds, and return."""
        if not self._core.stopping.is_set():
            self._core.stopping.set()
            self._core.stopped_at = self._core.want_drain()

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self.run())
        try:
            await self._opened()
            async with asyncio.timeout(_START_LIMIT):
                while self._session is None:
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
        self._started, core = True, self._core
        try:
            async with core.opened(), AsyncExitStack() as stack:
                embedded = None
                if (broker := self.config.broker).embedded:
                    embedded = EmbeddedBroker(broker.host, broker.port)
                    stack.push_async_callback(core.work, embedded.stop)
                await self._keep_connected(embedded)
        except Exception as error:
            core.failure = error
            raise
        finally:
            core.ended, core.connected = True, False
            core.notify()

    async def _keep_connected(self, embedded: EmbeddedBroker | None) -> None:
        core, delays = self._core, backoff()
        while not core.stopping.is_set():
            if embedded is not None:
                await core.work(embedded.start)
            began = time.monotonic()
            try:
                await self._unless_stopped_offline(self._connect())
            except ConnectionError as error:
                url, refused = self.config.broker.url, isinstance(error, BrokerRefused)
                if refused and core.proved is None:
                    raise ConnectionError(f"cannot use {url}: {error}") from None
                if embedded is not None and not core.connected:
                    # Its router can crash and leave the process listening, but answering nobody.
                    await core.work(embedded.stop)
                if core.connected and time.monotonic() - began > 1 and not refused:
                    delays = backoff()
                core.connected = False
                core.complain("connection", f"no connection to {url}: {error}")
                await core.rest(next(delays))
        with suppress(OSError):
            await core.step()

    async def _unless_stopped_offline(self, connection: Coroutine[Any, Any, None]) -> None:
        """Run a connection, but let a stop cut short the wait for a broker that does not answer."""
        serving = asyncio.create_task(connection)
        stopping = asyncio.create_task(self._core.stopping.wait())
        try:
            await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
            if serving.done() or self._session is not None:
                await serving
        finally:
            serving.cancel()
            stopping.cancel()
            await asyncio.gather(serving, stopping, return_exceptions=True)

    async def _connect(self) -> None:
        core = self._core
        client_id = core.intake.store.client_id
        witness = Witness(core.config, core.intake.store.filters if core.expects_session else ())
        await witness.send(self._dialer, client_id)
        async with self._dialer.connect(client_id, keep_session=not self._temporary) as link:
            if not self._temporary:
                self._note_expiry(link.session_expiry)
            session = Session(core, self._dialer, link, witness, temporary=self._temporary)
            self._session, core.wake = session, link.wake
            core.notify()
            try:
                await session.run()
            except ConnectionError as error:
                raise self._cause(error, link, session.announcer.unanswered) from None
            finally:
                self._session = None

    def _cause(self, error: ConnectionError, link: Link, unanswered: str | None) -> ConnectionError:
        """Tell a broker that hangs up on a message from a connection that merely broke."""
        self._hang_ups = self._hang_ups + 1 if unanswered else 0
        if isinstance(error, BrokerRefused):
            return error
        for topic, reason in link.denied.items():
            return BrokerRefused(f"the runner may not write {topic!r}: {reason}")
        if self._hang_ups < _HANG_UPS:
            return error
        return BrokerRefused(
            f"the broker hangs up before it confirms the state on {unanswered!r}; let the runner "
            "write its states and probes, or give the broker's limits with max_packet or "
            "retain = false"
        )

    def _note_expiry(self, seconds: int | None) -> None:
        if seconds != self._expiry and seconds is not None and seconds < _YEAR:
            log.warning(
                "the broker keeps the runner's session for only %s s; a longer absence loses "
                "rewards and voids the certificates",
                f"{seconds:,}",
            )
        self._expiry = seconds

    async def _opened(self) -> None:
        """Wait until the state file is open."""
        if not self._started:
            await asyncio.sleep(0)  # A task that runs it may be about to begin.
            if not self._started:
                raise RuntimeError("the runner is not running; enter it, or start `run` as a task")
        while self._core.ended or not self.snapshots:
            await self.changed()

    def _known(self, name: str) -> str:
        names = dict.fromkeys([*(e.name for e in self.config.experiments), *self.snapshots])
        return one_of("name", name, names)


def _fixed_changes(old: Config, new: Config) -> list[str]:
    """Name the keys that differ, of those that are read only at the start."""
    changed = [key for key in ("state", "web") if getattr(old, key) != getattr(new, key)]
    return changed + [
        f"broker.{key}"
        for key in BrokerConfig.__struct_fields__
        if key != "prefix" and getattr(old.broker, key) != getattr(new.broker, key)
    ]

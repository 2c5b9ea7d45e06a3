"""A short-lived experiment with a broker, runner and client of its own, for `demo` and `replay`."""

import asyncio
import secrets
import signal
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from streamcatoni.checks import Floats
from streamcatoni.cli.options import emit
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.reports.scene import plain_pick, plain_pick_note
from streamcatoni.runner.client.client import Client
from streamcatoni.runner.config import BrokerConfig, Config, ExperimentConfig
from streamcatoni.runner.embedded import EmbeddedBroker
from streamcatoni.runner.loop import run_loop
from streamcatoni.runner.runner import Runner
from streamcatoni.runner.wire.snapshot import Snapshot

T = TypeVar("T")

_PATIENCE = 60.0
# The plot keeps a verdict whenever the samples have grown by this factor.
_PLOT_STEP = 1.02


class LocalService:
    """Sends rewards one message at a time, and waits for the runner to commit each.

    The runner's batches are then the sender's, so the verdict does not depend on timing, and no
    reward follows a decision.
    """

    def __init__(self, runner: Runner, client: Client) -> None:
        self.runner, self.client = runner, client
        self.sent = 0
        self._name = runner.config.experiments[0].name
        self._earlier: list[Verdict] = []

    @property
    def snapshot(self) -> Snapshot:
        return self.runner.snapshots[self._name]

    async def send(
        self, arms: Sequence[str], rewards: Floats, columns: Mapping[str, Floats] | None = None
    ) -> None:
        """Pass rewards through the broker, and return once the client knows what they decided."""
        verdict = self.snapshot.verdict
        if not self._earlier or verdict.samples > _PLOT_STEP * self._earlier[-1].samples:
            self._earlier.append(verdict)
        async with self._patiently():
            await self.client.reward_many(rewards, arms=arms, columns=columns)
            await self.client.flush()
            # MQTT keeps no order between topics, so the state may trail the acknowledgement.
            while self.client.active != self.snapshot.assign:
                await asyncio.sleep(0.001)
        self.sent += len(rewards)

    async def conclude(self) -> Verdict:
        """Say that no more rewards will come."""
        async with self._patiently():
            return (await self.runner.conclude(self._name)).verdict

    def report(self, extra: dict[str, Any], note: str, as_json: bool, plot: Path | None) -> None:
        """Print the verdict beside the plain mean's choice, and save the plot."""
        verdict, counts = self.snapshot.verdict, self.snapshot.counts
        document = verdict.to_dict() | {"plain_mean_pick": plain_pick(verdict)}
        document |= {"accepted": counts.accepted, "rejected": counts.rejected} | extra
        emit(document, f"{verdict}\n\n{plain_pick_note(verdict)}\n{note}", as_json)
        if plot is not None:
            from streamcatoni.reports.plots import save_plot

            save_plot(plot, [*self._earlier, verdict])

    @asynccontextmanager
    async def _patiently(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_PATIENCE):
                yield
        except TimeoutError:
            cause = self.runner.problem or "the broker passed nothing on"
            raise ConnectionError(f"no progress for {_PATIENCE:g} s: {cause}") from None


@asynccontextmanager
async def start_service(
    experiment: ExperimentConfig, broker: BrokerConfig | None = None
) -> AsyncIterator[LocalService]:
    """Run an experiment on topics of its own, and leave nothing on disk or in the broker.

    Without a `broker`, the embedded one is started on a free loopback port.
    """
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="streamcatoni-"))
        if broker is None:
            broker = BrokerConfig(url=stack.enter_context(EmbeddedBroker()).url)
        broker = replace(broker, prefix=f"{broker.prefix}/{secrets.token_hex(8)}")
        config = Config(state=Path(folder, "state.db"), experiments=(experiment,), broker=broker)
        runner = await stack.enter_async_context(Runner(config, temporary=True))
        client = await stack.enter_async_context(Client(broker, experiment.name))
        yield LocalService(runner, client)


@contextmanager
def on_termination(handler: Callable[..., object] = signal.default_int_handler) -> Iterator[None]:
    """Handle `kill` and a closed terminal, by default as Ctrl-C, so that clean-up runs."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # One that is ignored, as under nohup, stays so.
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def run_to_end(main: Coroutine[Any, Any, T]) -> T:
    """Run a command's coroutine. A signal to stop cancels it, and raises KeyboardInterrupt."""

    async def cancellable() -> T:
        task = asyncio.ensure_future(main)
        with on_termination(lambda *_: task.get_loop().call_soon_threadsafe(task.cancel)):
            return await task

    try:
        return run_loop(cancellable())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None

"""`streamcatoni run`: the service."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamcatoni.cli.options import emit, json_option

if TYPE_CHECKING:
    from streamcatoni.runner import Runner

_RELOAD = [signal.SIGHUP] if hasattr(signal, "SIGHUP") else []

log = logging.getLogger("streamcatoni.runner")


@click.command("run")
@click.argument("path", metavar="CONFIG", type=click.Path(dir_okay=False, path_type=Path))
@json_option
def command(path: Path, as_json: bool) -> None:
    """Serve the experiments of the TOML file CONFIG over MQTT.

    It logs to standard error. On SIGHUP it reads CONFIG again. On SIGTERM or Ctrl-C it commits
    what has arrived, prints the verdicts and exits with 0.
    """
    for number in _RELOAD:  # It would end a runner that is still starting, or already stopping.
        before = signal.signal(number, signal.SIG_IGN)
        click.get_current_context().call_on_close(partial(signal.signal, number, before))
    from streamcatoni.runner import Runner, load_config, run_loop

    runner = Runner(load_config(path))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    run_loop(_serve(runner, path))
    snapshots = runner.snapshots.items()
    emit(
        {"experiments": {name: snapshot.to_dict() for name, snapshot in snapshots}},
        "\n\n".join(f"{name}\n{snapshot.verdict}" for name, snapshot in snapshots),
        as_json,
    )


async def _serve(runner: "Runner", path: Path) -> None:
    loop = asyncio.get_running_loop()
    asked = asyncio.Event()

    def on_signal(number: int, frame: object) -> None:
        loop.call_soon_threadsafe(asked.set if number in _RELOAD else runner.stop)

    async with AsyncExitStack() as stack:
        # Windows has no loop.add_signal_handler.
        for number in (signal.SIGINT, signal.SIGTERM, *_RELOAD):
            before = signal.signal(number, on_signal)
            stack.callback(signal.signal, number, before)
        if runner.config.web is not None:
            from streamcatoni.reports.web import serve

            url = await stack.enter_async_context(serve(runner, runner.config.web))
            log.info("the live page is at %s", url)
        stack.callback(asyncio.create_task(_reload_when(asked, runner, path)).cancel)
        await runner.run()


async def _reload_when(asked: asyncio.Event, runner: "Runner", path: Path) -> None:
    from streamcatoni.runner import load_config

    while await asked.wait():
        asked.clear()
        try:
            await runner.reload(await asyncio.to_thread(load_config, path))
        except Exception as error:
            mistake = isinstance(error, ValueError | TypeError | OSError)
            log.error("not reloaded, and nothing has changed: %s", error, exc_info=not mistake)
        else:
            log.info("reloaded %s", path)

"""`streamcatoni run`: the service."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamcatoni.cli.options import emit, json_option

if TYPE_CHECKING:
    from streamcatoni.runner import Runner

log = logging.getLogger("streamcatoni.runner")


@click.command("run")
@click.argument("path", metavar="CONFIG", type=click.Path(dir_okay=False, path_type=Path))
@json_option
def command(path: Path, as_json: bool) -> None:
    """Serve the experiments of the TOML file CONFIG over MQTT.

    It logs to standard error. On SIGTERM or Ctrl-C it commits what has arrived, prints the
    verdicts and exits with 0.
    """
    from streamcatoni.runner import Runner, load_config, run_loop

    runner = Runner(load_config(path))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    run_loop(_serve(runner))
    snapshots = runner.snapshots.items()
    emit(
        {"experiments": {name: snapshot.to_dict() for name, snapshot in snapshots}},
        "\n\n".join(f"{name}\n{snapshot.verdict}" for name, snapshot in snapshots),
        as_json,
    )


async def _serve(runner: "Runner") -> None:
    loop = asyncio.get_running_loop()
    async with AsyncExitStack() as stack:
        # Windows has no loop.add_signal_handler.
        for number in (signal.SIGINT, signal.SIGTERM):
            before = signal.signal(number, lambda *_: loop.call_soon_threadsafe(runner.stop))
            stack.callback(signal.signal, number, before)
        if runner.config.web is not None:
            from streamcatoni.reports.web import serve

            url = await stack.enter_async_context(serve(runner, runner.config.web))
            log.info("the live page is at %s", url)
        await runner.run()

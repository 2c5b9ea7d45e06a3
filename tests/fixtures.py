import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, suppress
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from streamcatoni.cli.main import main
from streamcatoni.reports.web import serve
from streamcatoni.runner.config import BrokerConfig, Config, WebConfig
from streamcatoni.runner.embedded import EmbeddedBroker
from streamcatoni.runner.runner import Runner


@pytest.fixture
def invoke():
    """Run a command in this process, and check its exit code."""

    def call(*args, code=0, **options):
        result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        return result

    return call


@pytest.fixture
def scratch(tmp_path):
    """The temporary directory of the processes that `launch` starts."""
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def launch(scratch):
    """Start a command in a process group of its own, as a shell does, `without` some libraries."""
    started = []

    def start(*args, without=()):
        program = (
            f"import signal, sys; sys.modules.update(dict.fromkeys({without!r})); "
            "signal.signal(signal.SIGINT, signal.default_int_handler); "
            "from streamcatoni.cli.main import main; main()"
        )
        process = subprocess.Popen(
            [sys.executable, "-c", program, *map(str, args)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env=os.environ | {"TMPDIR": str(scratch)},
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


@pytest.fixture
async def service(tmp_path):
    """Start a broker, a runner and its page for some experiments."""
    async with AsyncExitStack() as stack:

        async def start(*experiments):
            broker = stack.enter_context(EmbeddedBroker())
            config = Config(
                state=tmp_path / "state.db",
                experiments=experiments,
                broker=BrokerConfig(url=broker.url),
            )
            runner = await stack.enter_async_context(Runner(config))
            site = await stack.enter_async_context(AsyncExitStack())
            url = await site.enter_async_context(serve(runner, WebConfig(port=0)))
            return SimpleNamespace(broker=broker, runner=runner, url=url, site=site)

        yield start

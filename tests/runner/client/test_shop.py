import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

import aiohttp

from services import shop
from streamcatoni.runner import Runner
from streamcatoni.runner.embedded import free_port
from streamcatoni.runner.wire.assignment import Split
from tests.runner.harness import configure, experiment, until


async def test_two_workers_keep_a_visitors_arm_and_count_an_order_once(mosquitto, tmp_path):
    checkout = experiment("checkout", arms=tuple(shop.BUTTONS), window=3600)
    port, log = free_port(), tmp_path / "shop.log"
    command = [sys.executable, "-m", "uvicorn", "services.shop:app", "--workers=2"]
    command += [f"--port={port}", "--timeout-worker-healthcheck=120"]
    split = Split("checkout", shop.BUTTONS)

    async def visit(number):
        # A connection for each request, so that either worker may answer.
        async with aiohttp.ClientSession(
            f"http://127.0.0.1:{port}",
            connector=aiohttp.TCPConnector(force_close=True),
            cookies={"visitor": (visitor := f"00000000-0000-4000-8000-{number:012}")},
            raise_for_status=True,
        ) as browser:
            pages = [await (await browser.get("/")).text() for _ in range(3)]
            assert all(shop.BUTTONS[split.arm(visitor)] in page for page in pages)
            for _ in range(2):
                await browser.post(re.search('action="(.*?)"', pages[0])[1])

    async with Runner(configure(tmp_path, checkout, url=mosquitto.url)) as runner:
        with log.open("wb") as output:
            server = subprocess.Popen(
                command,
                cwd=Path(shop.__file__).parents[1],
                env=os.environ | {"SHOP_BROKER": mosquitto.url},
                stdout=output,
                stderr=output,
            )
        try:
            await until(lambda: log.read_text().count("startup complete") == 2)
            await asyncio.gather(*map(visit, range(20)))
        finally:
            server.terminate()
            await asyncio.to_thread(server.wait)
    counts = runner.snapshots["checkout"].counts
    assert (counts.accepted, counts.duplicates, counts.open_windows) == (80, 20, 20)
    assert log.read_text().count("shutdown complete") == 2

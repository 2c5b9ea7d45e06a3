import asyncio
import math
import re
import socket
from urllib.parse import urlsplit

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamcatoni.reports import page
from streamcatoni.reports.web import serve
from streamcatoni.runner.config import ExperimentConfig, WebConfig
from streamcatoni.runner.embedded import free_port
from tests.runner.traffic import publish, send, until_connected

AWKWARD = 'say "hi"\\\n'
NAME = "a&b = c?"


@pytest.fixture
async def live(service):
    arms = ("plain", AWKWARD, "silent")
    return await service(ExperimentConfig(name=NAME, arms=arms, std=1, contamination=0.01))


@pytest.fixture
async def http(live):
    async with aiohttp.ClientSession(live.url) as session:
        yield session


async def test_the_json_is_the_published_state(live, http):
    await send(live.runner, NAME, {"plain": 0, AWKWARD: 1}, 50)
    state = live.runner.snapshots[NAME].to_dict()
    assert state["samples"] == 100 and state["arms"]["silent"]["upper"] is None
    assert await (await http.get("/verdict")).json() == {"experiments": {NAME: state}}
    assert await (await http.get("/verdict", params={"experiment": NAME})).json() == state
    missing = await http.get("/verdict", params={"experiment": "<script>"})
    assert (missing.status, missing.content_type) == (404, "text/plain")


async def test_the_metrics_match_the_state(live, http):
    await send(live.runner, NAME, {"plain": 0, AWKWARD: 1}, 50)
    await publish(live.runner, NAME, b"{", b'{"id": "x", "arm": "nobody", "reward": 1}')
    families = text_string_to_metric_families(await (await http.get("/metrics")).text())
    samples = [sample for family in families for sample in family.samples]

    def metric(name, **labels):
        wanted = (f"streamcatoni_{name}", {"experiment": NAME, **labels})
        [value] = [s.value for s in samples if (s.name, s.labels) == wanted]
        return value

    arm = live.runner.snapshots[NAME].verdict.arms[AWKWARD]
    assert (metric("accepted_total"), metric("rejected_total"), metric("missing")) == (100, 2, 0)
    assert metric("rejected_by_reason_total", reason="json") == 1
    assert (metric("status", status="running"), metric("status", status="winner")) == (1, 0)
    assert metric("arm_samples_total", arm=AWKWARD) == 50
    assert metric("arm_estimate", arm=AWKWARD) == arm.estimate
    assert metric("arm_lower", arm=AWKWARD) == arm.lower
    assert metric("arm_upper", arm="silent") == math.inf
    assert math.isnan(metric("arm_estimate", arm="silent"))


async def test_health_follows_the_broker(live, http):
    assert (await http.get("/health")).status == 200
    live.broker.stop()
    await until_connected(live.runner, False)
    response = await http.get("/health")
    assert response.status == 503 and (await response.json())["problem"]
    assert "streamcatoni_connected 0" in await (await http.get("/metrics")).text()
    live.broker.start()
    await until_connected(live.runner, True)
    assert (await http.get("/health")).status == 200


async def test_only_this_machines_names_are_answered(live, http):
    assert urlsplit(live.url).hostname == "127.0.0.1"
    for host in ("localhost", "LOCALHOST:8765", "127.0.0.1:1", "[::1]:8765"):
        assert (await http.get("/verdict", headers={"Host": host})).status == 200
    for host in ("rebound.example", "localhost.example:8765", "127.0.0.1.example", "a@127.0.0.1"):
        for path in ("/", "/verdict", "/metrics", "/page/overview"):
            assert (await http.get(path, headers={"Host": host})).status in (400, 421)


async def test_it_is_read_only_and_every_answer_carries_the_policy(http):
    for method, path, status in [
        ("GET", "/", 200),
        ("HEAD", "/plotly.js", 200),
        ("GET", "/state.db", 404),
        ("POST", "/verdict", 405),
        ("DELETE", "/", 405),
    ]:
        response = await http.request(method, path)
        policy = response.headers["Content-Security-Policy"]
        assert response.status == status
        assert "default-src 'none'" in policy and "unsafe" not in policy


async def test_the_chart_library_is_sent_once(http):
    tag = (await http.head("/plotly.js")).headers["ETag"]
    assert (await http.get("/plotly.js", headers={"If-None-Match": tag})).status == 304


async def test_a_taken_port_is_named(live):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(OSError, match=f"cannot listen on 127.0.0.1, port {port}"):
            async with serve(live.runner, WebConfig(port=port)):
                pass


async def test_run_serves_the_page_while_it_waits_for_its_broker(launch, tmp_path):
    config = tmp_path / "experiment.toml"
    config.write_text(
        f'state = "state.db"\nbroker.url = "mqtt://127.0.0.1:{free_port()}"\nweb.port = 0\n'
        '[[experiment]]\nname = "x"\narms = ["a", "b"]\nstd = 1\ncontamination = 0\n'
    )
    process = launch("run", config)
    url = re.search(r"http://\S+", await asyncio.to_thread(process.stderr.readline))[0]
    async with aiohttp.ClientSession(url) as session:
        assert (await session.get("/")).status == 200
        assert (await session.get("/health")).status == 503
    process.terminate()
    await asyncio.to_thread(process.communicate)
    assert process.returncode == 0


async def test_many_arms_show_the_best(service):
    means = {f"arm {i}": i / 2 for i in range(60)}
    live = await service(ExperimentConfig(name="x", arms=tuple(means), std=1, contamination=0))
    await send(live.runner, "x", means, 100)
    detail = page.detail(live.runner.snapshots["x"], live.runner.history("x"))
    assert (detail["total"], len(detail["arms"]), len(detail["chart"]["series"])) == (60, 50, 8)
    assert detail["arms"][0]["name"] == detail["chart"]["series"][0]["name"] == "arm 59"

import asyncio
import json
import math
import re
import socket
import tracemalloc
from urllib.parse import urlsplit

import aiohttp
import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from streamcatoni.reports.web import serve
from streamcatoni.runner.config import ExperimentConfig, WebConfig
from streamcatoni.runner.embedded import free_port
from tests.reports import examples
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
    state = json.loads(json.dumps(live.runner.snapshots[NAME].to_dict()))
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


async def test_the_page_follows_a_reload(live, http):
    async def cards():
        news = await (await http.get("/page/news")).json()
        return [html for _, html in news["cards"]]

    await send(live.runner, NAME, {"plain": 0, AWKWARD: 1}, 5)
    assert len(await cards()) == 1
    added = ExperimentConfig(
        name="added", arms=("a", "b"), contamination=0, control="a", status="paused"
    )
    await live.runner.reload(replace(live.runner.config, experiments=(added,)))
    titles = {re.search(r'class="title">(.*?)<', html)[1] for html in await cards()}
    assert titles == {"Paused, with nothing decided", "Stopped, with nothing decided"}
    metrics = await (await http.get("/metrics")).text()
    assert 'streamcatoni_mode{experiment="added",mode="paused"} 1' in metrics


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
        for path in ("/", "/verdict", "/metrics", "/page/news", "/report"):
            assert (await http.get(path, headers={"Host": host})).status in (400, 421)


async def test_it_is_read_only_and_every_answer_carries_the_policy(http):
    for method, path, status in [
        ("GET", "/", 200),
        ("HEAD", "/plotly.js", 200),
        ("GET", "/report", 200),
        ("GET", "/state.db", 404),
        ("GET", "/?experiment=none", 404),
        ("GET", "/report?experiment=none", 404),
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


@pytest.fixture
async def showroom():
    """A session with a site that shows an experiment in every state."""
    room = examples.Showroom()
    room.show(*examples.every_state())
    async with serve(room, WebConfig(port=0)) as url, aiohttp.ClientSession(url) as session:
        room.url, room.http = url, session
        yield room


async def test_the_metrics_tell_every_state_apart(showroom):
    text = await (await showroom.http.get("/metrics")).text()
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]

    def where(name, **labels):
        found = [s for s in samples if s.name == f"streamcatoni_{name}" and s.value > 0]
        return {
            s.labels["experiment"]: s.value for s in found if labels.items() <= s.labels.items()
        }

    assert where("proved") == {"won": 1}
    assert where("needs_attention") == {"passed": 1, "flooded": 1}
    assert where("finding", code="overtaken") == {"passed": 1}
    assert (where("mode", mode="paused"), where("mode", mode="stopped")) == (
        {"resting": 1},
        {"ended": 1},
    )
    assert where("guardrail", metric="refund", arm="new", status="harmed") == {"going": 1}
    assert where("remaining_samples") == {"going": 25_000}
    assert where("traffic")["going"] == 0.05
    assert where("arm_empty_windows_total", arm="new") == {"going": 2000}
    assert where("difference", metric="reward", arm="new", end="lower")["won"] == 0.7
    assert "resting" not in where("arm_served", arm="new")


async def test_a_card_is_sent_again_only_when_it_changes(showroom):
    async def sent(since):
        news = await (await showroom.http.get("/page/news", params={"since": since})).json()
        return news["version"], [html is not None for _, html in news["cards"]]

    won, fresh = (
        examples.snapshot("won", examples.winner()),
        examples.snapshot("b", examples.empty()),
    )
    showroom.show(won, fresh)
    version, _ = await sent("")
    assert (await sent(version))[1] == [False, False]
    showroom.show(won, examples.snapshot("b", examples.running()))
    assert (await sent(version))[1] == [False, True]
    for other_run in ("00000000-99", version + "9" * 5000, "-"):
        assert (await sent(other_run))[1] == [True, True]


@pytest.mark.parametrize("path", ["/plotly.js", "/report?experiment=won"])
async def test_stalled_readers_hold_little_memory(showroom, path):
    size = len(await (await showroom.http.get(path)).read())
    assert size > 3e6
    tracemalloc.start()
    writers = []
    try:
        for _ in range(10):
            reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(showroom.url).port)
            writers.append(writer)
            writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            await reader.readexactly(1000)
            writer.transport.pause_reading()
        await asyncio.sleep(0.2)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        for writer in writers:
            writer.close()
    # Most of it is what the readers themselves took before they stalled.
    assert held < 10 * 600_000

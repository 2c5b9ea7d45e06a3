"""The page in headless Chromium, while a runner receives rewards."""

import json
import shutil
from types import SimpleNamespace

import pytest
from playwright.async_api import async_playwright, expect

from streamcatoni.runner.config import ExperimentConfig
from tests.runner.traffic import publish, send

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
SCRIPT, LINK = "<script>", '<a href="/x"><b>&amp;</b></a>'
PATIENCE = 60_000

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
expect.set_options(timeout=PATIENCE)


@pytest.fixture
async def browser():
    """A page, with what it has asked for and what has gone wrong in it."""
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = await chromium.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(PATIENCE)
        seen = SimpleNamespace(page=page, requests=[], faults=[])
        page.on("request", lambda request: seen.requests.append(request.url))
        page.on("pageerror", lambda error: seen.faults.append(error))
        page.on("console", lambda line: line.type == "error" and seen.faults.append(line.text))
        yield seen
        await chromium.close()


def count(page, label):
    return page.locator(f'[data-count="{label}"] dd').first


async def test_the_page_follows_a_live_run(service, browser):
    name, page = "<img src=x>&", browser.page
    arms = ("old", SCRIPT, LINK)
    live = await service(
        ExperimentConfig(name=name, arms=arms, std=1, contamination=0.02, control="old")
    )
    await page.goto(live.url)
    await expect(page.locator(".title")).to_have_text("Waiting for rewards")
    await expect(page.locator("#connection")).to_have_text(f"Connected to {live.broker.url}")
    await expect(page.locator(".chart")).to_contain_text("No samples yet")

    means = {"old": 0, SCRIPT: 1, LINK: 0}
    await send(live.runner, name, means, 10)
    await expect(page.locator(".title")).to_have_text(f"{SCRIPT} leads so far")
    await expect(page.locator("tbody .percent")).to_have_text(["33.3%"] * 3)

    forged = [{"arm": "old", "reward": 1e6, "producer": "p", "seq": seq} for seq in (0, 4)]
    await publish(live.runner, name, b"{broken", json.dumps(forged))
    await send(live.runner, name, means, 300, seed=1)
    await expect(page.locator(".title")).to_have_text(f"{SCRIPT} is the best arm")
    await expect(page.locator("tbody .state")).to_have_text(["eliminated", "best", "eliminated"])
    await expect(page.locator("tbody .forged").first).to_contain_text("0.641% to")
    await expect(page.locator(".footnote")).to_contain_text("would have picked 'old'")
    await expect(count(page, "rejected")).to_have_text("1")
    await expect(count(page, "missing")).to_have_text("3")

    # The chart ends on the verdict's own numbers.
    best = live.runner.snapshots[name].verdict.arms[SCRIPT]
    ends = await page.locator(".chart").evaluate("chart => chart.data.map(t => t.y.at(-1))")
    assert {best.lower, best.estimate, best.upper} <= set(ends)
    await expect(page.locator(".chart .js-fill")).to_have_count(3)

    # Names are text in the headings, the table, the legend and the chart's labels.
    await expect(page.locator("h2")).to_have_text(name)
    await expect(page.locator("tbody .name")).to_have_text(list(arms))
    await expect(page.locator(".legend bdi")).to_have_text(list(arms))
    await page.locator(".chart").evaluate("chart => Plotly.Fx.hover(chart, {xval: 932})")
    await expect(page.locator(".hoverlayer")).to_contain_text(f"{SCRIPT}: ")
    await expect(page.locator(".hoverlayer")).to_contain_text(f"{LINK}: ")
    await expect(page.locator("main :is(script, img, a)")).to_have_count(0)

    await page.get_by_role("button", name="Clock").click()
    await expect(page.locator(".xtick text").first).to_contain_text(":")

    for width in (1000, 700, 320):
        await page.set_viewport_size({"width": width, "height": 700})
        await expect(page.locator("html")).to_have_js_property("scrollWidth", width)

    assert browser.faults == []
    assert f"{live.url}plotly.js" in browser.requests
    assert [url for url in browser.requests if not url.startswith(live.url)] == []

    live.broker.stop()
    await expect(page.locator("#connection")).to_contain_text("Not connected")
    await expect(page.locator("#problem")).to_be_visible()
    await live.site.aclose()
    await expect(page.locator("#connection")).to_have_text("Runner not answering")
    await expect(page.locator(".title")).to_have_text(f"{SCRIPT} is the best arm")


async def test_a_history_is_fetched_only_when_its_experiment_is_in_view(service, browser):
    names = [f"test-{i}" for i in range(8)]
    options = {"arms": ("a", "b"), "std": 1, "contamination": 0, "window": 60}
    live = await service(*(ExperimentConfig(name=name, **options) for name in names))
    page = browser.page
    await page.goto(live.url)
    await expect(page.locator("h2")).to_have_text(names)
    await expect(count(page, "open windows")).to_have_text("0")
    await expect(page.locator("article").first.locator("tbody tr")).to_have_count(2)
    assert not any(names[-1] in url for url in browser.requests)
    await page.locator("article").last.scroll_into_view_if_needed()
    await expect(page.locator("article").last.locator("tbody tr")).to_have_count(2)
    assert browser.faults == []

"""The page and the report in Chromium and in Firefox."""

import json
from dataclasses import replace

import pytest

from streamcatoni.reports import web
from streamcatoni.reports.document import save_report
from streamcatoni.runner.config import ExperimentConfig, WebConfig
from tests.reports import examples
from tests.reports.browser import PROGRAMS, Browser
from tests.reports.examples import CODER, PERSIAN, arm, gap, running, snapshot, winner
from tests.runner.traffic import publish, send

SCRIPT, LINK = "<script>", '<a href="/x"><b>&amp;</b></a>'
DRAWN = "$$('.chart:has(.js-fill)').length"
EDGE = "getComputedStyle($$('article')[0]).borderTopColor"


@pytest.fixture(scope="module", params=PROGRAMS)
def started(request):
    browser = Browser(request.param)
    yield browser
    browser.driver.quit()


@pytest.fixture
async def browser(started):
    yield started
    faults = await started.value("faults")
    await started.open("about:blank")
    assert faults == []


@pytest.fixture
async def room():
    room = examples.Showroom()
    async with web.serve(room, WebConfig(port=0)) as room.url:
        yield room


async def test_the_page_follows_a_live_run(service, browser):
    name, arms = "<img src=x>&", ("old", SCRIPT, LINK)
    live = await service(
        ExperimentConfig(name=name, arms=arms, std=1, contamination=0.02, control="old")
    )
    await browser.open(live.url)
    await browser.shows(".title", "Waiting for samples to compare")
    await browser.shows("#connection", f"Connected to {live.broker.url}")

    means = {"old": 0, SCRIPT: 1, LINK: 0}
    await send(live.runner, name, means, 10)
    await browser.shows(".title", f"Undecided: {SCRIPT} leads so far")

    forged = [{"arm": "old", "reward": 1e6, "producer": "p", "seq": 0}]
    await publish(live.runner, name, b"{broken", json.dumps(forged))
    await send(live.runner, name, means, 300, seed=1)
    await browser.shows(".title", f"{SCRIPT} is the best arm")
    await browser.shows(".arms .state", "eliminated", "best", "eliminated")
    await browser.says(".notes", "Forged values inflated the plain mean of 'old'.")
    await browser.says(".rejections", "1 item was rejected for unreadable JSON.")

    # The charts end on the verdict's own numbers.
    best = live.runner.snapshots[name].verdict.arms[SCRIPT]
    for chart, interval in enumerate([best.difference, best]):
        ends = f"$$('.chart')[{chart}].data?.map(trace => trace.y.at(-1))"
        await browser.until(f"{[interval.lower, interval.upper]}.every(x => {ends}?.includes(x))")

    # Names are text in the heading, the table, the legend and the chart's labels.
    await browser.shows("article h2", name)
    await browser.shows(".arms bdi", *arms)
    await browser.value("Plotly.Fx.hover($$('.chart')[1], {xval: 931}) && null")
    await browser.says("figure + figure .hoverlayer", LINK)
    assert await browser.value("$$('main :is(script, img, b b, a[href=\"/x\"])').length") == 0

    await browser.click("[data-axis=time]")
    await browser.says(".xtick text", ":")
    loaded = await browser.value("performance.getEntriesByType('resource').map(r => r.name)")
    assert f"{live.url}plotly.js" in loaded and all(url.startswith(live.url) for url in loaded)

    green = await browser.value(EDGE)
    live.broker.stop()
    await browser.says("#problem", "No rewards are being counted")
    await browser.says(".updated", "Not live")
    assert await browser.value(EDGE) != green
    await live.site.aclose()
    await browser.shows("#connection", "Runner not answering")
    await browser.value("scrollTo(0, 1e6)")
    await browser.until("[scrollY > 0, $$('#problem')[0].getBoundingClientRect().top]", [True, 0])


async def test_thirty_experiments_can_be_found_followed_and_printed(room, browser):
    calm = [snapshot(f"test {i}", running(control=None)) for i in range(29)]
    room.show(*calm, snapshot("a&b?", examples.contradicted()))
    await browser.open(room.url)
    await browser.shows("#overview .title", "1 of 30 experiments needs attention")
    await browser.shows("#overview tbody tr:first-child th", "a&b?")

    # The last card but one is far off the screen, and still follows.
    room.show(*calm[:-1], snapshot("test 28", winner()), room.snapshots["a&b?"])
    await browser.says("article:nth-child(29) .arms", "134.50")
    await browser.until(f"0 < {DRAWN} && {DRAWN} < 20")
    await browser.print()
    await browser.until(f"[$$('.arms').length, {DRAWN}]", [30, 32])

    await browser.type("#search", "T 2")
    await browser.until("$$('article:not([hidden])').length", 10)
    await browser.click("[data-show=decided]")
    await browser.shows("article h2, #overview tbody th", "test 28", "test 28")

    # A reload removes and adds experiments, and the filter stays.
    room.show(snapshot("test 2b", winner()), calm[0], room.snapshots["a&b?"])
    await browser.shows("article h2", "test 2b")
    assert await browser.value("[$$('article').length, $$('#search')[0].value]") == [3, "T 2"]

    await browser.open(await browser.value("$$('article h2 a')[2].href"))
    await browser.shows("article h2", "a&b?")
    room.show(calm[0])
    await browser.says("#overview", "There is no experiment here")


async def test_nothing_is_cut_off_at_any_width(room, browser):
    long = "one-step checkout with a wallet"
    arms = {"old": arm(123_456.7, 2345), CODER: arm(1), PERSIAN: arm(2), "a\u202eb": arm(3)}
    arms[long] = arm(
        134_567.8, 2345, difference=gap(11_111, 2000, 123_456), contamination_lower=0.01
    )
    wide = running(arms=arms, capped=(0, 1e6), leader=PERSIAN)
    room.show(snapshot("x" * 200, wide), snapshot("won", winner()))
    await browser.open(room.url)
    await browser.shows("article:first-child .arms bdi", "old", CODER, PERSIAN, r"a\u202eb", long)
    edge = "n.closest('.panel').getBoundingClientRect().right"
    cut_off = f"$$('td, th').filter(n => n.getBoundingClientRect().right > {edge})"
    for width in (1280, 1180, 1060, 970, 961, 960, 700, 320):
        await browser.resize(width)
        await browser.until(f"{cut_off}.map(n => n.textContent)", [])
        await browser.until("document.documentElement.scrollWidth <= innerWidth")


async def test_every_state_is_accessible(room, browser):
    room.show(*examples.every_state())
    await browser.open(room.url)
    await browser.until(f"{DRAWN} > 0")
    assert await browser.barriers() == []
    room.show(*examples.every_state()[:2])
    room.connected, room.problem = False, "no connection"
    await browser.resize(360)
    await browser.says("#problem", "no connection")
    assert await browser.barriers() == []
    await browser.value("$$('header img')[0].removeAttribute('alt')")
    assert "image-alt" in [barrier[0] for barrier in await browser.barriers()]


async def test_the_dark_colours_are_accessible_too(room, browser):
    if browser.driver.name != "chrome":
        pytest.skip("only Chromium can be told to prefer them")
    room.show(*examples.every_state())
    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    await browser.open(room.url)
    browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
    try:
        await browser.until("$$('.chart')[0].layout?.paper_bgcolor", "#171e28")
        assert await browser.barriers() == []
    finally:
        browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})


async def test_a_chart_library_that_fails_is_reported(browser, monkeypatch, tmp_path):
    monkeypatch.setattr(web, "_PLOTLY", library := tmp_path / "plotly.js")
    library.touch()
    room = examples.Showroom()
    room.show(snapshot("x", running()))
    async with web.serve(room, WebConfig(port=0)) as url:
        library.unlink()
        await browser.open(url)
        await browser.says(".chart", "The chart library did not load")
        room.show(snapshot("x", winner()))
        await browser.shows(".title", "new is the best arm")


async def test_a_report_needs_nothing_but_itself(browser, tmp_path):
    states = {state.name: state for state in examples.every_state()[:2]}
    states["</script>"] = replace(states["won"], name="</script>")
    histories = {name: examples.history(state) for name, state in states.items()}
    save_report(path := tmp_path / "report.html", states, histories)
    await browser.open(path.as_uri())
    await browser.until(f"{DRAWN} > 0")
    assert await browser.value("performance.getEntriesByType('resource').length") == 0
    await browser.says(".updated", "Last change")
    await browser.click("[data-show=decided]")
    await browser.shows("article h2", "won", "</script>")
    assert await browser.barriers() == []

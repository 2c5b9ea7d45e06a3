"""Headless Chromium and Firefox, driven from an event loop that also serves the page."""

import asyncio
import os
import shutil
import time

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from selenium import webdriver
from selenium.webdriver.common.print_page_options import PrintOptions

PROGRAMS = {
    "Chrome": (("chromium", "chromium-browser"), "chromedriver"),
    "Firefox": (("firefox-esr", "firefox"), "geckodriver"),
}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
PATIENCE = 60
RECORD_FAULTS = """() => {
  window.faults = [];
  addEventListener("error", (event) => faults.push(event.message));
  addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
  addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective));
}"""


class Browser:
    def __init__(self, kind):
        names, driver = PROGRAMS[kind]
        program = next(filter(None, map(shutil.which, names)), None)
        if not (program and shutil.which(driver)):
            pytest.skip(f"{names[0]} and {driver} must be on PATH")
        options = getattr(webdriver, f"{kind}Options")()
        options.binary_location, options.enable_bidi = program, True
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in ["--headless", *([*QUIET, *["--no-sandbox"] * as_root] * (kind == "Chrome"))]:
            options.add_argument(flag)
        service = getattr(webdriver, f"{kind}Service")(shutil.which(driver))
        self.driver = getattr(webdriver, kind)(options, service)
        self.driver.set_script_timeout(PATIENCE)
        self.driver.script.pin(RECORD_FAULTS)

    async def open(self, url):
        await self.resize(1280)
        await asyncio.to_thread(self.driver.get, url)

    async def resize(self, width):
        size, tab = {"width": width, "height": 900}, self.driver.current_window_handle
        await asyncio.to_thread(
            self.driver.browsing_context.set_viewport, context=tab, viewport=size
        )

    async def value(self, expression):
        """Evaluate JavaScript, in which `$$` lists the matches of a selector."""
        script = f"const $$ = (s) => [...document.querySelectorAll(s)]; return {expression}"
        return await asyncio.to_thread(self.driver.execute_script, script)

    async def until(self, expression, expected=True):
        deadline = time.monotonic() + PATIENCE
        while (found := await self.value(expression)) != expected and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        assert found == expected, f"{expression} is {found!r}"

    async def shows(self, selector, *texts):
        """Wait until the visible matches have just these texts."""
        await self.until(
            f"$$({selector!r}).filter(n => n.checkVisibility()).map(n => n.textContent)", [*texts]
        )

    async def says(self, selector, text):
        await self.until(f"$$({selector!r})[0]?.textContent.includes({text!r})")

    async def click(self, selector):
        await asyncio.to_thread(lambda: self.driver.find_element("css selector", selector).click())

    async def type(self, selector, text):
        await asyncio.to_thread(
            lambda: self.driver.find_element("css selector", selector).send_keys(text)
        )

    async def print(self):
        options = PrintOptions()
        options.page_ranges = ["1"]
        await asyncio.to_thread(self.driver.print_page, options)

    async def barriers(self):
        """What axe-core finds that would keep someone from using the page."""
        await asyncio.to_thread(self.driver.execute_script, AXE_SCRIPT)
        return await self.value(
            "axe.run({resultTypes: ['violations']}).then(({violations}) => "
            "violations.map(v => [v.id, v.nodes[0].html, v.nodes[0].failureSummary]))"
        )

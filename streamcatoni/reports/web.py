"""The read-only HTTP side of a runner: the live page, the verdicts, health and metrics."""

import asyncio
import base64
import hashlib
import ipaddress
import logging
import re
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from streamcatoni.checks import listing
from streamcatoni.extras import needs
from streamcatoni.reports import page
from streamcatoni.reports.document import STATIC, chart_library, report_parts
from streamcatoni.reports.feed import Feed
from streamcatoni.reports.metrics import RunnerMetrics
from streamcatoni.runner.config import WebConfig
from streamcatoni.runner.runner import Runner
from streamcatoni.runner.wire.snapshot import Snapshot

with needs("web"):
    from aiohttp import web

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

log = logging.getLogger("streamcatoni.web")

_PLOTLY = chart_library()
_CHUNK = 2**15
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# plotly.js adds an empty <style> and fills it through the CSSOM, so only that one is allowed.
_EMPTY = base64.b64encode(hashlib.sha256(b"").digest()).decode()
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{_EMPTY}'; "
        "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@asynccontextmanager
async def serve(runner: Runner, config: WebConfig) -> AsyncIterator[str]:
    """Serve a runner's page for the length of the block, and give the page's URL.

    Parameters
    ----------
    runner
        It need not have connected yet: the page and the health check say so.
    config
        Where to listen. Port 0 takes a free one.
    """
    site = _Site(runner)
    server = web.AppRunner(await site.application(), access_log=None, shutdown_timeout=1)
    await server.setup()
    try:
        try:
            await web.TCPSite(server, config.host, config.port).start()
        except OSError as error:
            where = f"{config.host}, port {config.port}"
            raise OSError(f"the live page cannot listen on {where}: {error.strerror}") from None
        addresses = [ipaddress.ip_address(address[0]) for address in server.addresses]
        if all(address.is_loopback for address in addresses):
            site.names.add(config.host.lower())
        else:
            site.public = True
            log.warning("The live page has no login, and other machines can reach it.")
        host = "localhost" if addresses[0].is_unspecified else str(addresses[0])
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.addresses[0][1]}/"
    finally:
        await server.cleanup()


class _Site:
    """The routes. They read immutable snapshots, and encode them off the runner's loop."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._feed, self._feed_lock = Feed(), threading.Lock()
        self.names = {"localhost"}
        self.public = False

    async def application(self) -> web.Application:
        app = web.Application(middlewares=[self._check_host])
        app.on_response_prepare.append(_add_headers)
        assets = {path.name: path for path in STATIC.iterdir() if path.suffix in _TYPES}
        for name, path in (assets | {"plotly.js": _PLOTLY}).items():
            app.router.add_get(f"/{name}", partial(_asset, path))
        # plotly.js inlines its maps' styles, which the policy refuses, unless their ids are taken.
        library = await asyncio.to_thread(_PLOTLY.read_text, "utf-8")
        self._taken_ids = sorted(set(re.findall(r'getElementById\("([0-9a-f]{64})"\)', library)))
        app.router.add_get("/", self._page)
        app.router.add_get("/report", self._report)
        app.router.add_get("/verdict", self._verdict)
        app.router.add_get("/health", self._health)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/page/news", self._news)
        return app

    @web.middleware
    async def _check_host(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Any web site can point its own name at 127.0.0.1, and then read what answers there."""
        host = re.sub(r":\d*$", "", request.headers.get("Host", "localhost")).lower()
        if not (self.public or host in self.names or _is_address(host)):
            raise web.HTTPMisdirectedRequest(text="Ask for this page as localhost or 127.0.0.1.\n")
        return await handler(request)

    @property
    def _state(self) -> dict[str, Any]:
        connected, problem = self._runner.connected, self._runner.problem
        return {"healthy": connected and not problem, "connected": connected, "problem": problem}

    def _snapshot(self, request: web.Request) -> Snapshot:
        name, snapshots = request.query.get("experiment", ""), self._runner.snapshots
        if name not in snapshots:
            raise web.HTTPNotFound(text=f"The experiments are {listing(snapshots)}.\n")
        return snapshots[name]

    async def _verdict(self, request: web.Request) -> web.Response:
        if "experiment" in request.query:
            return await _json(self._snapshot(request).to_dict)
        snapshots = list(self._runner.snapshots.values())
        return await _json(lambda: {"experiments": {s.name: s.to_dict() for s in snapshots}})

    async def _health(self, request: web.Request) -> web.Response:
        state = self._state
        return web.json_response(state, status=200 if state["healthy"] else 503)

    async def _metrics(self, request: web.Request) -> web.Response:
        state, snapshots = self._state, list(self._runner.snapshots.values())
        metrics = RunnerMetrics(snapshots, state["connected"], state["healthy"])
        body, kind = await asyncio.to_thread(metrics.encode, request.headers.get("Accept", ""))
        return web.Response(body=body, headers={"Content-Type": kind})

    def _cards(self, request: web.Request) -> list[page.Card]:
        """Every experiment, or the one that the query names if it is still there."""
        runner, only, now = self._runner, request.query.get("experiment"), time.time()
        return [
            page.Card(name, snapshot.verdict, snapshot, runner.history(name), now)
            for name, snapshot in runner.snapshots.items()
            if only in (None, name)
        ]

    async def _gather_news(self, request: web.Request) -> dict[str, Any]:
        cards, names = self._cards(request), list(self._runner.snapshots)

        def gather() -> dict[str, Any]:
            with self._feed_lock:
                self._feed.keep_only(names)
                return self._feed.news(cards, request.query.get("since", ""))

        state = self._state | {"broker": self._runner.config.broker.url}
        return state | await asyncio.to_thread(gather)

    async def _news(self, request: web.Request) -> web.Response:
        news = await self._gather_news(request)
        return await _json(lambda: news)

    async def _page(self, request: web.Request) -> web.Response:
        news, only = await self._gather_news(request), request.query.get("experiment")
        text = page.TEMPLATES.get_template("live.html").render(
            news | {"cards": [html for _, html in news["cards"]]},
            only=only,
            taken_ids=self._taken_ids,
        )
        status = 200 if only is None or news["cards"] else 404
        return web.Response(text=text, status=status, content_type="text/html")

    async def _report(self, request: web.Request) -> web.StreamResponse:
        if "experiment" in request.query:
            self._snapshot(request)
        notes = [] if self._state["healthy"] else ["The runner was not receiving rewards."]
        parts = await asyncio.to_thread(report_parts, self._cards(request), notes)
        response = web.StreamResponse()
        response.content_type, response.charset = "text/html", "utf-8"
        response.content_length = sum(map(len, parts))
        response.headers["Content-Disposition"] = 'attachment; filename="streamcatoni-report.html"'
        with suppress(ConnectionError):
            await response.prepare(request)
            # Written whole, megabytes would be copied for each reader and kept while it stalls.
            for part in parts if request.method == "GET" else ():
                for start in range(0, len(part), _CHUNK):
                    await response.write(part[start : start + _CHUNK])
        return response


async def _json(build: Callable[[], object]) -> web.Response:
    """msgspec writes an unbounded end as null."""
    body = await asyncio.to_thread(lambda: msgspec.json.encode(build()))
    return web.Response(body=body, content_type="application/json")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host.removeprefix("[").removesuffix("]"))
    except ValueError:
        return False
    return True


async def _asset(path: Path, request: web.Request) -> web.FileResponse:
    """The system sends it from the file, so a reader who stalls holds no copy in memory."""
    kind = f"{_TYPES[path.suffix]}; charset=utf-8"
    return web.FileResponse(path, chunk_size=_CHUNK, headers={"Content-Type": kind})

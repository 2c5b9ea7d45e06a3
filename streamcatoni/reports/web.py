"""The read-only HTTP side of a runner: the live page, the verdicts, health and metrics."""

import asyncio
import base64
import hashlib
import ipaddress
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

import msgspec

from streamcatoni.checks import listing
from streamcatoni.extras import needs
from streamcatoni.reports import page
from streamcatoni.reports.metrics import RunnerMetrics
from streamcatoni.runner.config import WebConfig
from streamcatoni.runner.runner import Runner
from streamcatoni.runner.wire.snapshot import Snapshot

with needs("web"):
    from aiohttp import web

    _PLOTLY = files("plotly") / "package_data" / "plotly.min.js"

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

log = logging.getLogger("streamcatoni.web")

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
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
        self.names = {"localhost"}
        self.public = False

    async def application(self) -> web.Application:
        app = web.Application(middlewares=[self._check_host])
        app.on_response_prepare.append(_add_headers)
        for name, body in (await asyncio.to_thread(_assets)).items():
            app.router.add_get("/" if name == "index.html" else f"/{name}", _asset(name, body))
        app.router.add_get("/verdict", self._verdict)
        app.router.add_get("/health", self._health)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/page/overview", self._overview)
        app.router.add_get("/page/detail", self._detail)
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

    async def _overview(self, request: web.Request) -> web.Response:
        state = self._state | {"broker": self._runner.config.broker.url}
        snapshots = list(self._runner.snapshots.values())
        return await _json(lambda: state | {"experiments": [page.summary(s) for s in snapshots]})

    async def _detail(self, request: web.Request) -> web.Response:
        snapshot = self._snapshot(request)
        history = self._runner.history(snapshot.name)
        return await _json(lambda: page.detail(snapshot, history))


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


def _assets() -> dict[str, bytes]:
    folder = files("streamcatoni.reports") / "static"
    assets = {f.name: f.read_bytes() for f in folder.iterdir() if f.name.split(".")[-1] in _TYPES}
    assets["plotly.js"] = plotly = _PLOTLY.read_bytes()
    # plotly.js inlines its maps' styles, which the policy refuses, unless their ids are taken.
    ids = set(re.findall(rb'getElementById\("([0-9a-f]{64})"\)', plotly))
    taken = b"".join(b'<meta id="%s">' % name for name in sorted(ids))
    assets["index.html"] = assets["index.html"].replace(b"</head>", taken + b"</head>")
    return assets


def _asset(name: str, body: bytes) -> Handler:
    tag, kind = hashlib.sha256(body).hexdigest()[:32], _TYPES[name.split(".")[-1]]

    async def send(request: web.Request) -> web.Response:
        if any(known.value == tag for known in request.if_none_match or ()):
            response = web.Response(status=304)
        else:
            response = web.Response(body=body, content_type=kind, charset="utf-8")
        response.etag = tag
        return response

    return send

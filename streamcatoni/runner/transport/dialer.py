"""From a broker's settings to an open link."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamcatoni.runner.config import BrokerConfig
from streamcatoni.runner.transport.link import BATCH_MESSAGES, Link
from streamcatoni.runner.wire.items import MAX_PACKET

_NEVER_EXPIRES = 0xFFFFFFFF
_TIMEOUT = 10.0

# The libraries log each lost connection as an error; the callers here say it once, with context.
_library_log = logging.getLogger("streamcatoni.runner.mqtt")
_library_log.setLevel(logging.CRITICAL)


class Dialer:
    """Opens links to one broker. A missing password or certificate fails here, at once."""

    def __init__(self, broker: BrokerConfig) -> None:
        self._broker = broker
        self._password = broker.password()
        self._tls = broker.tls_context()

    @asynccontextmanager
    async def connect(self, client_id: str, *, keep_session: bool) -> AsyncIterator[Link]:
        """Connect for the length of a block. Every failure of the broker is a `ConnectionError`."""
        _check_loop()
        broker = self._broker
        websocket = broker.address.scheme in ("ws", "wss")
        client = aiomqtt.Client(
            broker.host,
            broker.port,
            username=broker.username,
            password=self._password,
            identifier=client_id,
            keepalive=broker.keepalive,
            timeout=_TIMEOUT,
            tls_context=self._tls,
            transport="websockets" if websocket else "tcp",
            websocket_path=(broker.address.path or "/mqtt") if websocket else None,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=_library_log,
            **_session(broker.protocol, keep_session),
        )
        link = Link(client, broker)
        try:
            await link.open()
            yield link
        finally:
            await link.close()

    async def send_aside(self, client_id: str, topics: Collection[str], payload: bytes) -> set[str]:
        """Publish beside the session of `client_id`, and return the topics that were confirmed.

        It has a connection of its own, so a broker may hang up on a message that it forbids.
        """
        with suppress(ConnectionError):
            async with self.connect(f"try{client_id[3:]}", keep_session=False) as link:
                link.denied |= dict.fromkeys(topics, "not confirmed")
                for topic in topics:
                    link.publish(topic, payload)
                await link.settle(_TIMEOUT)
                return {*topics} - link.denied.keys()
        return set()


def _session(protocol: str, keep: bool) -> dict[str, Any]:
    """Return the keywords of aiomqtt's client that differ between the versions of MQTT."""
    if protocol == "3.1.1":
        return {"protocol": aiomqtt.ProtocolVersion.V311, "clean_session": not keep}
    wishes = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    wishes.SessionExpiryInterval = _NEVER_EXPIRES if keep else 0
    wishes.ReceiveMaximum = 2 * BATCH_MESSAGES
    wishes.MaximumPacketSize = MAX_PACKET
    return {"protocol": aiomqtt.ProtocolVersion.V5, "clean_start": not keep, "properties": wishes}


def _check_loop() -> None:
    """Refuse a loop that cannot watch a socket. aiomqtt would only time out on it."""
    loop = asyncio.get_running_loop()
    near, far = socket.socketpair()
    try:
        with near, far:
            loop.add_reader(near.fileno(), lambda: None)
            loop.remove_reader(near.fileno())
    except NotImplementedError:
        raise RuntimeError(
            f"MQTT needs an event loop with add_reader, and {type(loop).__name__} has none; start "
            "the program with streamcatoni.runner.run_loop, or on asyncio.SelectorEventLoop"
        ) from None

"""From a broker's settings to an open link."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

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
        """Connect for the length of a block. Every failure is a `ConnectionError`."""
        broker = self._broker
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = _NEVER_EXPIRES if keep_session else 0
        properties.ReceiveMaximum = 2 * BATCH_MESSAGES
        properties.MaximumPacketSize = MAX_PACKET
        websocket = broker.address.scheme in ("ws", "wss")
        client = aiomqtt.Client(
            broker.host,
            broker.port,
            username=broker.username,
            password=self._password,
            identifier=client_id,
            protocol=aiomqtt.ProtocolVersion.V5,
            clean_start=not keep_session,
            properties=properties,
            keepalive=broker.keepalive,
            timeout=_TIMEOUT,
            tls_context=self._tls,
            transport="websockets" if websocket else "tcp",
            websocket_path=(broker.address.path or "/mqtt") if websocket else None,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=_library_log,
        )
        link = Link(client)
        try:
            await link.open()
            yield link
        finally:
            await link.close()

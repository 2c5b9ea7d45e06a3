"""One MQTT 5 connection. This is the only module that imports aiomqtt or paho.

aiomqtt acknowledges a message as it reads it, and reads without limit. Both would lose rewards or
memory here, so a link takes over the reading through private attributes: `_client` and
`_disconnected` of aiomqtt's client; `_handle_publish`, `_in_packet`, `_send_pingreq` and `_ping_t`
of paho's.
"""

import asyncio
import logging
import math
import socket
import ssl
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import aiomqtt
from aiomqtt.exceptions import MqttConnectError
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers
from paho.mqtt.reasoncodes import ReasonCode

from streamcatoni.runner.config import BrokerConfig
from streamcatoni.runner.wire.items import MAX_PACKET, Message

BATCH_MESSAGES = 1000
BATCH_BYTES = 8 * 2**20
"""Reading stops at either limit until the batch has been acknowledged."""

_NEVER_EXPIRES = 0xFFFFFFFF
_TIMEOUT = 10.0
# CONNACK: unsupported version, bad client id, bad login, not authorised, banned.
_REFUSALS = (0x84, 0x85, 0x86, 0x87, 0x8A)

log = logging.getLogger("streamcatoni.runner")
# The libraries log each lost connection as an error; the callers here say it once, with context.
_library_log = logging.getLogger("streamcatoni.runner.mqtt")
_library_log.setLevel(logging.CRITICAL)


class BrokerRefused(ConnectionError):
    """A failure that trying again is unlikely to mend: the login, a certificate or a permission."""


class Dialer:
    """Opens links to one broker. A missing password or certificate fails here, at once."""

    def __init__(self, broker: BrokerConfig) -> None:
        self._broker = broker
        self._password = broker.password()
        self._tls = broker.tls_context()

    @asynccontextmanager
    async def connect(self, client_id: str, *, keep_session: bool) -> AsyncIterator["Link"]:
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


class Link:
    """A connection that hands over messages in batches and acknowledges them only when told.

    Attributes
    ----------
    max_packet
        The largest packet that the broker says it takes.
    bounced
        Whether the broker has refused a message, or had no subscriber for one.

    """

    def __init__(self, client: aiomqtt.Client) -> None:
        self._client = client
        self._paho = paho = client._client
        self._loop = asyncio.get_running_loop()
        self._entering: asyncio.Future[Any] | None = None
        self._descriptor = -1
        self._lost: str | None = None
        self._stirred = asyncio.Event()
        self._woken = self._reading = self._discarding = False
        self._inbox: list[Message] = []
        self._inbox_bytes = 0
        self._to_acknowledge: list[int] = []
        self._taken: list[int] = []
        self._unconfirmed: dict[int, str] = {}
        self._denied: set[str] = set()
        self.max_packet = MAX_PACKET
        self.bounced = False

        on_connect, on_disconnect = paho.on_connect, paho.on_disconnect

        def connected(*arguments: Any) -> None:
            self.max_packet = getattr(arguments[-1], "MaximumPacketSize", MAX_PACKET)
            on_connect(*arguments)  # type: ignore[misc]

        def disconnected(*arguments: Any) -> None:
            # aiomqtt ignores a hang-up before the broker's answer, and waits out its timeout.
            on_disconnect(*arguments)  # type: ignore[misc]
            reason = f" ({arguments[3]})" if arguments[2].is_disconnect_packet_from_server else ""
            self._loop.call_soon_threadsafe(self._lose, f"the connection was closed{reason}")

        def tend(check_keepalive: Any = paho.loop_misc) -> Any:
            if self._reading or self._descriptor < 0 or paho.socket() is None:
                return check_keepalive()
            # While this side does not read, the broker's silence means nothing: ping, never judge.
            result = paho._send_pingreq()
            paho._ping_t = 0.0
            return result

        paho.loop_misc = tend  # type: ignore[method-assign]
        paho.manual_ack_set(True)
        paho.on_connect, paho.on_disconnect = connected, disconnected
        paho.on_publish = self._on_publish
        paho._handle_publish = self._on_message  # type: ignore[method-assign]
        client._disconnected.add_done_callback(self._on_end)

    async def open(self) -> None:
        self._entering = entering = asyncio.ensure_future(self._client.__aenter__())
        entering.add_done_callback(lambda _: self._stirred.set())
        while not entering.done() and self._lost is None:
            await self._stir(None)
        if self._lost is not None:
            # A refusal comes just before the hang-up, and says more.
            await asyncio.wait([entering], timeout=0.05)
        if entering.done():
            with _translated():
                entering.result()
        self.check()
        sock = self._paho.socket()
        if sock is None:
            raise ConnectionError("the connection was closed")
        self._descriptor = sock.fileno()
        if not isinstance(sock, socket.socket):
            _finish_partial_frames(sock)
        # aiomqtt registers its writer a turn later, when the descriptor may be another socket's.
        self._paho.on_socket_register_write = lambda *_: self._loop.add_writer(
            self._descriptor, self._write
        )
        self._resume()

    async def close(self) -> None:
        """Say goodbye if that is still possible, and free the socket."""
        if self._descriptor < 0:
            self._shut()
            # The thread that connects cannot be stopped, so hang up once it has finished too.
            if self._entering is not None:
                self._entering.add_done_callback(self._hang_up)
            return
        self._pause()
        try:
            if self._paho.socket() is not None:
                self._paho.disconnect()
                await self.flush()
        finally:
            self._hang_up()

    def _hang_up(self, entering: asyncio.Future[Any] | None = None) -> None:
        if entering is not None and not entering.cancelled():
            entering.exception()
        self._shut()
        if (sock := self._paho.socket()) is not None:
            # paho has no call that just closes; it does so on reading the end of the stream.
            self._loop.add_reader(sock.fileno(), self._paho.loop_read)

    def _shut(self) -> None:
        self._discarding = True
        if (sock := self._paho.socket()) is not None:
            # Through the descriptor, because paho's WebSocket wrapper has no shutdown.
            kind = (socket.AF_INET, socket.SOCK_STREAM)
            with suppress(OSError), socket.fromfd(sock.fileno(), *kind) as twin:
                twin.shutdown(socket.SHUT_RDWR)

    def check(self) -> None:
        """Raise `ConnectionError` if the connection is gone."""
        if self._lost is not None:
            raise ConnectionError(self._lost)

    async def subscribe(self, filters: Sequence[str], stale: Sequence[str] = ()) -> None:
        """Subscribe at QoS 1. Run it beside `receive`: the answer may be behind a backlog."""

        async def ask(topics: Sequence[str]) -> None:
            codes = await self._client.subscribe([(t, 1) for t in topics], timeout=math.inf)
            for topic, code in zip(topics, codes, strict=False):
                if code != 1:
                    raise BrokerRefused(f"the broker refused QoS 1 on {topic!r}: {code}")

        async def drop(topic: str) -> None:
            # The embedded broker ignores the end of a subscription from an earlier connection.
            await self._client.subscribe(topic, 1, timeout=math.inf)
            await self._client.unsubscribe(topic, timeout=math.inf)

        # Some brokers take only 8 filters in a packet. All are sent before any answer is awaited.
        with _translated():
            calls = [ask(filters[start : start + 8]) for start in range(0, len(filters), 8)]
            for result in await asyncio.gather(*calls, return_exceptions=True):
                if result is not None:
                    raise result
            # Only now, so that no message falls between an old filter and its successor.
            for topic in stale:
                await drop(topic)

    async def receive(self, timeout: float | None) -> list[Message]:
        """Return what has arrived, or nothing after `timeout` or `wake`.

        Nothing more is read until `acknowledge`, which is what bounds the memory.
        """
        deadline = None if timeout is None else self._loop.time() + timeout
        await asyncio.sleep(0)
        while not (self._inbox or self._woken or self._lost) and await self._stir(deadline):
            pass
        self._woken = False
        if not self._inbox:
            self.check()
            return []
        self._pause()
        batch, self._inbox, self._inbox_bytes = self._inbox, [], 0
        self._taken, self._to_acknowledge = self._to_acknowledge, []
        return batch

    def acknowledge(self) -> None:
        """Tell the broker that it may forget the last batch, and read on."""
        taken, self._taken = self._taken, []
        if self._paho.socket() is not None:
            for number in taken:
                self._paho.ack(number, 1)
            self._resume()

    def wake(self) -> None:
        """Make `receive` return."""
        self._woken = True
        self._stirred.set()

    def publish(self, topic: str, payload: bytes, *, qos: int = 1, retain: bool = False) -> int:
        """Queue a message, and return the number by which `is_confirmed` knows it."""
        number = self._paho.publish(topic, payload, qos, retain).mid
        if qos:
            self._unconfirmed[number] = topic
        return number

    def is_confirmed(self, number: int) -> bool:
        return number not in self._unconfirmed

    @property
    def unconfirmed(self) -> int:
        """How many messages published at QoS 1 the broker has not answered."""
        return len(self._unconfirmed)

    async def flush(self) -> None:
        """Write what is queued, giving a slow broker up to a second."""
        deadline = self._loop.time() + 1.0
        self._write()
        while self._paho.want_write() and self._lost is None and await self._stir(deadline):
            pass

    async def settle(self, timeout: float) -> None:
        """Stop taking messages, and wait until the broker has confirmed all that was published."""
        self._discarding = True
        self._inbox, self._inbox_bytes = [], 0
        self._resume()
        deadline = self._loop.time() + timeout
        while self._unconfirmed and self._lost is None and await self._stir(deadline):
            pass

    async def _stir(self, deadline: float | None) -> bool:
        """Wait until something happens. Return False if the deadline came first."""
        self._stirred.clear()
        try:
            async with asyncio.timeout_at(deadline):
                await self._stirred.wait()
        except TimeoutError:
            return False
        return True

    def _pause(self) -> None:
        if self._reading and self._paho.socket() is not None:
            self._loop.remove_reader(self._descriptor)
        self._reading = False

    def _resume(self) -> None:
        if not self._reading and self._paho.socket() is not None:
            self._reading = True
            self._loop.add_reader(self._descriptor, self._read)
            if self._decrypted():
                self._loop.call_soon(self._read)

    def _decrypted(self) -> bool:
        """Tell whether TLS holds bytes that the socket will not announce."""
        pending = getattr(self._paho.socket(), "pending", None)
        return pending is not None and pending() > 0

    def _read(self) -> None:
        try:
            while self._reading:
                before = len(self._inbox)
                if before >= BATCH_MESSAGES or self._inbox_bytes >= BATCH_BYTES:
                    self._pause()
                elif self._paho.loop_read() or not (len(self._inbox) > before or self._decrypted()):
                    break
        except Exception as error:
            self._pause()
            self._lose(f"reading failed: {error!r}")
        if self._inbox:
            self._stirred.set()
        if sys.platform == "linux" and isinstance(sock := self._paho.socket(), socket.socket):
            # A broker that uses Nagle's algorithm holds its next packet until this side's TCP
            # acknowledgement, which would otherwise be delayed by 40 ms.
            with suppress(OSError):
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _write(self) -> None:
        try:
            self._paho.loop_write()
        except Exception as error:
            self._lose(f"writing failed: {error!r}")
        self._stirred.set()

    def _on_message(self) -> MQTTErrorCode:
        """Read a PUBLISH packet (MQTT 5, section 3.3), skipping its properties.

        paho drops the connection on some legal ones, such as text with a byte-order mark. The
        broker would then deliver that message again for ever.
        """
        if not self._discarding:
            flags, packet = self._paho._in_packet["command"], self._paho._in_packet["packet"]
            at = 2 + int.from_bytes(packet[:2])
            topic = packet[2:at].decode(errors="replace")
            if flags & 0b110:
                self._to_acknowledge.append(int.from_bytes(packet[at : at + 2]))
                at += 2
            length, width = VariableByteIntegers.decode(packet[at : at + 4])  # type: ignore[no-untyped-call]
            payload = bytes(packet[at + width + length :])
            self._inbox.append(Message(topic, payload, bool(flags & 1)))
            # Decoded, a value takes more memory and time than the few bytes it may be written in.
            self._inbox_bytes += len(packet) + 16 * payload.count(b",")
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _on_publish(self, paho: Any, userdata: Any, number: int, code: ReasonCode, _: Any) -> None:
        if (topic := self._unconfirmed.pop(number, None)) is None:
            return
        self.bounced |= code.value != 0
        if code.is_failure and topic not in self._denied:
            self._denied.add(topic)
            log.error("the broker refused a message on %r: %s", topic, code)
        self.wake()

    def _on_end(self, ended: asyncio.Future[None]) -> None:
        error = None if ended.cancelled() else ended.exception()
        # Other errors come from aiomqtt's own reader, which runs until the link is open.
        if error is not None and not isinstance(error, aiomqtt.MqttError):
            self._lose(str(error))

    def _lose(self, reason: str) -> None:
        self._lost = self._lost or reason
        self._stirred.set()


def _finish_partial_frames(websocket: Any) -> None:
    """paho's WebSocket reports half a frame as 0 bytes sent, and paho then forgets the packet."""
    send = websocket.send

    def send_or_block(data: bytes) -> int:
        if sent := send(data):
            return int(sent)
        raise BlockingIOError

    websocket.send = send_or_block


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except aiomqtt.MqttError as error:
        refused = isinstance(error, MqttConnectError) and error.rc in _REFUSALS
        if refused or isinstance(error.__context__, ssl.SSLCertVerificationError):
            raise BrokerRefused(str(error)) from None
        raise ConnectionError(str(error)) from None

"""The socket of an aiomqtt client: opening it, reading only when asked to, and closing it.

aiomqtt reads without limit, so a connection takes over through private attributes: `_client` and
`_disconnected` of aiomqtt's client, and `_send_pingreq` and `_ping_t` of paho's.
"""

import asyncio
import socket
import ssl
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import aiomqtt
from paho.mqtt.properties import Properties

# CONNACK: bad client id, bad login, not authorised, banned, unknown way to log in, server moved.
_REFUSALS = (0x85, 0x86, 0x87, 0x8A, 0x8C, 0x9D)
_WRONG_VERSION = 0x84
_OTHER_VERSION = 'set protocol to the version of MQTT that it speaks, "5" or "3.1.1"'


class BrokerRefused(ConnectionError):
    """A failure that trying again is unlikely to mend: the login, a certificate or a permission."""


class Connection(ABC):
    """A socket whose reading can pause for any time without the broker hanging up."""

    def __init__(self, client: aiomqtt.Client) -> None:
        self._client = client
        self._paho = paho = client._client
        self._loop = asyncio.get_running_loop()
        self._entering: asyncio.Future[Any] | None = None
        self._descriptor = -1
        self._lost: str | None = None
        self._stirred = asyncio.Event()
        self._refusal: ConnectionError | None = None
        self._answered = self._reading = self._discarding = False

        def connected(*arguments: Any, on_connect: Any = paho.on_connect) -> None:
            _, _, flags, code, properties = arguments
            self._answered = True
            if code == _WRONG_VERSION:
                self._refusal = BrokerRefused(f"{code}; {_OTHER_VERSION}")
            elif code.is_failure:
                kind = BrokerRefused if code.value in _REFUSALS else ConnectionError
                self._refusal = kind(f"{code}{_remarks(properties)}")
            else:
                self._accept(flags.session_present, properties)
            on_connect(*arguments)

        def disconnected(*arguments: Any, on_disconnect: Any = paho.on_disconnect) -> None:
            # aiomqtt ignores a hang-up before the broker's answer, and waits out its timeout.
            on_disconnect(*arguments)
            _, _, flags, code, properties = arguments
            reason = ""
            if flags.is_disconnect_packet_from_server:
                reason = f" ({code}){_remarks(properties)}"
            elif not self._answered:
                reason = f" without an answer; if the broker is up, {_OTHER_VERSION}"
            self._loop.call_soon_threadsafe(self._lose, f"the connection was closed{reason}")

        def tend(check_keepalive: Any = paho.loop_misc) -> Any:
            if self._reading or self._descriptor < 0 or paho.socket() is None:
                return check_keepalive()
            # While this side does not read, the broker's silence means nothing: ping, never judge.
            result = paho._send_pingreq()
            paho._ping_t = 0.0
            return result

        paho.loop_misc = tend  # type: ignore[method-assign]
        paho.on_connect, paho.on_disconnect = connected, disconnected
        client._disconnected.add_done_callback(self._on_end)

    @abstractmethod
    def _accept(self, session_present: bool, terms: Properties) -> None:
        """Take what the broker said as it accepted the connection."""

    async def open(self) -> None:
        self._entering = entering = asyncio.ensure_future(self._client.__aenter__())
        entering.add_done_callback(lambda _: self._stirred.set())
        while not entering.done() and self._lost is None:
            await self._stir(None)
        if self._refusal is not None:
            raise self._refusal
        if entering.done():
            with translated():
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

    async def flush(self) -> None:
        """Write what is queued, giving a slow broker up to a second."""
        deadline = self._loop.time() + 1.0
        self._write()
        while self._paho.want_write() and self._lost is None and await self._stir(deadline):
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

    @abstractmethod
    def _read_packets(self) -> None:
        """Let paho read, until the socket is empty or reading is paused."""

    def _read(self) -> None:
        try:
            self._read_packets()
        except Exception as error:
            self._pause()
            self._lose(f"reading failed: {error!r}")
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

    def _on_end(self, ended: asyncio.Future[None]) -> None:
        error = None if ended.cancelled() else ended.exception()
        # Other errors come from aiomqtt's own reader, which runs until the link is open.
        if error is not None and not isinstance(error, aiomqtt.MqttError):
            self._lose(str(error))

    def _lose(self, reason: str) -> None:
        self._lost = self._lost or reason
        self._stirred.set()


def _remarks(properties: Properties) -> str:
    """Return what a broker added to a refusal, in its own words."""
    said = {"it says": "ReasonString", "it refers to": "ServerReference"}
    return "".join(
        f"; {words} {getattr(properties, name)[:200]!r}"
        for words, name in said.items()
        if hasattr(properties, name)
    )


def _finish_partial_frames(websocket: Any) -> None:
    """paho's WebSocket reports half a frame as 0 bytes sent, and paho then forgets the packet."""
    send = websocket.send

    def send_or_block(data: bytes) -> int:
        if sent := send(data):
            return int(sent)
        raise BlockingIOError

    websocket.send = send_or_block


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except aiomqtt.MqttError as error:
        if isinstance(error.__context__, ssl.SSLCertVerificationError):
            raise BrokerRefused(str(error)) from None
        raise ConnectionError(str(error)) from None

"""Messages in and out of one connection.

aiomqtt acknowledges a message as it reads it, which would lose rewards. So a link reads PUBLISH
packets itself, through paho's private `_handle_publish` and `_in_packet`.
"""

import asyncio
import logging
import math
from collections.abc import Sequence
from typing import Any

import aiomqtt
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.properties import VariableByteIntegers
from paho.mqtt.reasoncodes import ReasonCode

from streamcatoni.runner.transport.connection import BrokerRefused, Connection, translated
from streamcatoni.runner.wire.items import MAX_PACKET, Message

BATCH_MESSAGES = 1000
BATCH_BYTES = 8 * 2**20
"""Reading stops at either limit until the batch has been acknowledged."""

log = logging.getLogger("streamcatoni.runner")


class Link(Connection):
    """A connection that hands over messages in batches and acknowledges them only when told.

    Attributes
    ----------
    max_packet
        The largest packet that the broker says it takes.
    bounced
        Whether the broker has refused a message, or had no subscriber for one.

    """

    def __init__(self, client: aiomqtt.Client) -> None:
        super().__init__(client)
        self._woken = self.bounced = False
        self._inbox: list[Message] = []
        self._inbox_bytes = 0
        self._to_acknowledge: list[int] = []
        self._taken: list[int] = []
        self._unconfirmed: dict[int, str] = {}
        self._denied: set[str] = set()
        self.max_packet = MAX_PACKET
        paho = self._paho

        def connected(*arguments: Any, on_connect: Any = paho.on_connect) -> None:
            self.max_packet = getattr(arguments[-1], "MaximumPacketSize", MAX_PACKET)
            on_connect(*arguments)

        paho.manual_ack_set(True)
        paho.on_connect, paho.on_publish = connected, self._on_publish
        paho._handle_publish = self._on_message  # type: ignore[method-assign]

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
        with translated():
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

    async def settle(self, timeout: float) -> None:
        """Stop taking messages, and wait until the broker has confirmed all that was published."""
        self._discarding = True
        self._inbox, self._inbox_bytes = [], 0
        self._resume()
        deadline = self._loop.time() + timeout
        while self._unconfirmed and self._lost is None and await self._stir(deadline):
            pass

    def _read_packets(self) -> None:
        while self._reading:
            before = len(self._inbox)
            if before >= BATCH_MESSAGES or self._inbox_bytes >= BATCH_BYTES:
                self._pause()
            elif self._paho.loop_read() or not (len(self._inbox) > before or self._decrypted()):
                break
        if self._inbox:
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

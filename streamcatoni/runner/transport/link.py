"""Messages in and out of one connection.

aiomqtt acknowledges a message as it reads it, which would lose rewards. So a link reads PUBLISH
packets itself, through paho's private `_handle_publish` and `_in_packet`. It also sets paho's
`_max_inflight_messages`.
"""

import asyncio
import logging
import math
from collections.abc import Iterable, Sequence
from typing import Any

import aiomqtt
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.properties import Properties, VariableByteIntegers
from paho.mqtt.reasoncodes import ReasonCode

from streamcatoni.runner.config import BrokerConfig
from streamcatoni.runner.transport.connection import BrokerRefused, Connection, translated
from streamcatoni.runner.transport.dots import Dots
from streamcatoni.runner.wire.items import MAX_PACKET, Message

BATCH_MESSAGES = 1000
BATCH_BYTES = 8 * 2**20
"""Reading stops at either limit until the batch has been acknowledged."""
_USE_A_BRIDGE = "run a broker of your own, and bridge the devices' topics to it"

log = logging.getLogger("streamcatoni.runner")


class Link(Connection):
    """A connection that hands over messages in batches and acknowledges them only when told.

    Attributes
    ----------
    session_present
        Whether the broker had kept a session for this client.
    session_expiry
        The seconds for which it will keep one, if it has set a time of its own.
    max_packet
        The largest packet that the broker takes.
    retain_available
        Whether it keeps retained messages. If not, they are sent as plain ones.
    denied
        The topics whose last message the broker refused, with its reasons. One is logged as it
        is added.

    """

    def __init__(self, client: aiomqtt.Client, broker: BrokerConfig) -> None:
        super().__init__(client)
        self._woken = self.session_present = False
        self._inbox: list[Message] = []
        self._inbox_bytes = 0
        self._to_acknowledge: list[int] = []
        self._taken: list[int] = []
        self._unconfirmed: dict[int, str] = {}
        self._dots = Dots()
        self._has_properties = broker.protocol == "5"
        self.denied: dict[str, str] = {}
        self.max_packet = broker.max_packet or MAX_PACKET
        self.retain_available = broker.retain
        self._paho.manual_ack_set(True)
        self._paho.on_publish = self._on_publish
        self._paho._handle_publish = self._on_message  # type: ignore[method-assign]

    def _accept(self, session_present: bool, terms: Properties) -> None:
        """Keep to the properties of a CONNACK (MQTT 5, section 3.2.2.3).

        paho keeps to Server Keep Alive. The others concern what is never used here: topic aliases,
        shared subscriptions, subscription identifiers, an assigned client identifier, response
        information and extended authentication.
        """
        self.session_present = session_present
        self.session_expiry: int | None = getattr(terms, "SessionExpiryInterval", None)
        self.max_packet = min(self.max_packet, getattr(terms, "MaximumPacketSize", MAX_PACKET))
        self.retain_available &= bool(getattr(terms, "RetainAvailable", True))
        self._wildcards = bool(getattr(terms, "WildcardSubscriptionAvailable", True))
        # paho queues what is past this limit, but has no public way to set it once connected.
        limit = min(self._paho.max_inflight_messages, getattr(terms, "ReceiveMaximum", 0xFFFF))
        self._paho._max_inflight_messages = limit
        if getattr(terms, "MaximumQoS", 1) == 0:
            self._refusal = BrokerRefused(f"the broker offers only QoS 0; {_USE_A_BRIDGE}")

    def expect(self, filters: Iterable[str]) -> None:
        """Name the filters that a backlog may come by before `subscribe` is called."""
        self._dots.expect(filters)

    async def subscribe(self, filters: Sequence[str]) -> None:
        """Subscribe at QoS 1. Run it beside `receive`: the answer may be behind a backlog."""
        self.expect(filters)
        if not self._wildcards and any("+" in text or "#" in text for text in filters):
            raise BrokerRefused(f"the broker offers no wildcard subscriptions; {_USE_A_BRIDGE}")

        async def ask(topics: Sequence[str]) -> None:
            codes = await self._client.subscribe([(t, 1) for t in topics], timeout=math.inf)
            for topic, code in zip(topics, codes, strict=False):
                if code != 1:
                    refusal = f"the broker refused QoS 1 on {topic!r}: {code}"
                    raise BrokerRefused(f"{refusal}; allow it, or {_USE_A_BRIDGE}")

        # Some brokers take only 8 filters in a packet. All are sent before any answer is awaited.
        with translated():
            calls = [ask(filters[start : start + 8]) for start in range(0, len(filters), 8)]
            for result in await asyncio.gather(*calls, return_exceptions=True):
                if result is not None:
                    raise result

    async def unsubscribe(self, filters: Iterable[str]) -> None:
        """End subscriptions. Run it beside `receive` too."""
        with translated():
            for topic in filters:
                # The embedded broker ignores the end of a subscription from an earlier connection.
                await self._client.subscribe(topic, 1, timeout=math.inf)
                await self._client.unsubscribe(topic, timeout=math.inf)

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
        return self._dots.restore(batch)

    @property
    def mid_packet(self) -> bool:
        """Whether part of a packet has arrived, and the rest is on its way."""
        return bool(self._paho._in_packet["command"])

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
        number = self._paho.publish(topic, payload, qos, retain and self.retain_available).mid
        if qos:
            self._unconfirmed[number] = topic
        return number

    def room(self, topic: str) -> int:
        """Return the size of the largest payload that the broker takes on `topic`."""
        # The fixed header, the topic's length, the packet's number and its empty properties.
        return self.max_packet - len(topic.encode()) - (5 + 2 + 2 + 1)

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
        """Read a PUBLISH packet (MQTT 5, section 3.3), skipping any properties.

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
            if self._has_properties:
                at += sum(VariableByteIntegers.decode(packet[at : at + 4]))  # type: ignore[no-untyped-call]
            payload = bytes(packet[at:])
            self._inbox.append(Message(topic, payload, bool(flags & 1)))
            # Decoded, a value takes more memory and time than the few bytes it may be written in.
            self._inbox_bytes += len(packet) + 16 * payload.count(b",")
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _on_publish(self, paho: Any, userdata: Any, number: int, code: ReasonCode, _: Any) -> None:
        if (topic := self._unconfirmed.pop(number, None)) is None:
            return
        if not code.is_failure:
            self.denied.pop(topic, None)
        else:
            if topic not in self.denied:
                log.error("the broker refused a message on %r: %s", topic, code)
            self.denied[topic] = str(code)
        self.wake()

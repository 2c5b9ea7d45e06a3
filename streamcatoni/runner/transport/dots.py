"""Topics that a broker has respelled: RabbitMQ delivers `checkout.v2` as `checkout/v2`."""

from collections.abc import Iterable

from paho.mqtt.matcher import MQTTMatcher

from streamcatoni.runner.wire.items import Message


class Dots:
    """Puts back the dots that the subscribed filters spell out.

    Examples
    --------
    >>> dots = Dots()
    >>> dots.expect(["shop/checkout.v2/+"])
    >>> dots.restore([Message("shop/checkout/v2/rewards", b"", False)])[0].topic
    'shop/checkout.v2/rewards'

    """

    def __init__(self) -> None:
        self._as_written = MQTTMatcher()  # type: ignore[no-untyped-call]
        self._respelled = MQTTMatcher()  # type: ignore[no-untyped-call]
        self._any = False

    def expect(self, filters: Iterable[str]) -> None:
        for text in filters:
            self._as_written[text] = text
            if "." in text:
                self._respelled[text.replace(".", "/")] = text
                self._any = True

    def restore(self, messages: list[Message]) -> list[Message]:
        if not self._any:
            return messages
        topics = {topic: self._written(topic) for topic in {m.topic for m in messages}}
        return [Message(topics[topic], payload, retained) for topic, payload, retained in messages]

    def _written(self, topic: str) -> str:
        dotted = next(self._respelled.iter_match(topic), None)  # type: ignore[no-untyped-call]
        if dotted is None or any(self._as_written.iter_match(topic)):  # type: ignore[no-untyped-call]
            return topic
        levels = topic.split("/")
        for position, level in enumerate(dotted.split("/")):
            if "." in level:
                levels[position : position + level.count(".") + 1] = [level]
        return "/".join(levels)

"""Proof that the broker kept what was sent while the runner was away.

Session Present is not enough. It is also set for a session whose queue has overflowed, and for an
empty one that was made by a connection that then broke. So just before it connects, the runner
sends itself a message, which neither of those takes in.
"""

import secrets
from collections.abc import Collection, Iterable

from paho.mqtt.client import topic_matches_sub

from streamcatoni.runner.config import Config
from streamcatoni.runner.transport.dialer import Dialer
from streamcatoni.runner.wire.items import Message
from streamcatoni.runner.wire.topics import Topics

# One of several is enough, as a filter is stored a moment before it is subscribed to.
_MOST = 3


class Witness:
    """One such message, on the probe topics of the first experiments that `filters` cover."""

    def __init__(self, config: Config, filters: Collection[str]) -> None:
        self._token = secrets.token_hex(8).encode()
        self._topics: dict[str, str] = {}
        self._awaited: set[str] = set()
        for experiment in config.experiments:
            topic = Topics(config.broker.prefix, experiment.name).of("probe")
            if len(self._topics) < _MOST and any(topic_matches_sub(f, topic) for f in filters):
                self._topics[experiment.name] = topic

    async def send(self, dialer: Dialer, client_id: str) -> None:
        if self._topics:
            taken = await dialer.send_aside(client_id, self._topics.values(), self._token)
            self._awaited = {name for name, topic in self._topics.items() if topic in taken}

    def dismiss(self) -> None:
        self._awaited.clear()

    def is_overtaken(self, messages: Iterable[Message], drained: Iterable[str]) -> bool:
        """Take a batch, and tell once that later probes have come back and the witness has not."""
        if not self._awaited:
            return False
        if any(message.payload == self._token for message in messages):
            self.dismiss()
            return False
        self._awaited.difference_update(drained)
        return not self._awaited

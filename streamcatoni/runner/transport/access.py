"""Proof that what is sent to an experiment reaches the runner.

A subscription proves nothing: mosquitto grants one that its access list forbids, and delivers
nothing on it. So the runner sends something harmless to its own topics, and listens.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Collection, Iterable

from streamcatoni.checks import listing
from streamcatoni.runner.config import Config
from streamcatoni.runner.transport.dialer import Dialer
from streamcatoni.runner.transport.link import Link
from streamcatoni.runner.wire.items import Message
from streamcatoni.runner.wire.topics import Topics

ROUND = 2.0
"""Seconds of waiting for an answer. Time spent on commits does not count."""
_ROUNDS = 3
# This many messages or bytes in a round may be a backlog, behind which an answer has to wait.
_BUSY_MESSAGES, _BUSY_BYTES = 100, 100_000
_KINDS = ("rewards", "exposures")


class Access:
    """The check of one configuration on one connection.

    Attributes
    ----------
    busy
        Whether so much has arrived in this round that there may be a backlog.

    """

    def __init__(self, link: Link, config: Config) -> None:
        self._link = link
        self._experiments = [Topics(config.broker.prefix, e.name) for e in config.experiments]
        self._token = secrets.token_hex(8).encode()
        self._probes = {own.of("probe") for own in self._experiments}
        self._unheard = {own.of(kind) for own in self._experiments for kind in _KINDS}
        self._unheard |= self._probes
        self._wanted = set(self._probes)
        self._noted = asyncio.Event()
        self._waited = 0.0
        self._messages = self._bytes = 0
        self.busy = False

    @property
    def proved(self) -> bool:
        return self._wanted.isdisjoint(self._unheard)

    def note(self, messages: Collection[Message], waited: float) -> None:
        """Take a batch, and the seconds that the runner waited for it."""
        if self.proved:
            return
        for topic, payload, _ in messages:
            # A probe from an earlier connection proves nothing about this one.
            if topic not in self._probes or payload == self._token:
                self._unheard.discard(topic)
            self._bytes += len(payload)
        self._messages += len(messages)
        self._waited += waited
        self.busy |= self._messages >= _BUSY_MESSAGES or self._bytes >= _BUSY_BYTES
        self._noted.set()

    @property
    def sure(self) -> bool:
        """Whether a failure cannot be a backlog that comes slowly."""
        return not self._messages or not self._probes <= self._unheard or self._is_denied()

    async def failures(self, dialer: Dialer | None, client_id: str) -> AsyncIterator[str]:
        """Try until all is proved, and say what is wrong whenever several rounds have failed.

        With a `dialer`, the topics of rewards and exposures are tried as well as that of probes.
        """
        failed, again = 0, True
        while not self.proved:
            if again and dialer is not None:
                # An empty array of items is expected back wherever the runner may write one.
                topics = self._unheard - self._probes
                self._wanted |= await dialer.send_aside(client_id, topics, b"[]")
            for topic in self._probes & self._unheard:
                self._link.publish(topic, self._token)
            self._waited, self._messages, self._bytes, self.busy = 0.0, 0, 0, False
            while not self.proved and self._waited < ROUND * min(15, max(1, failed - _ROUNDS)):
                self._noted.clear()
                await self._noted.wait()
            silent = [topic for own in self._experiments for topic in self._silent(own)]
            failed += (again := bool(silent))
            if silent and failed >= _ROUNDS:
                yield self._explain(silent)

    def _silent(self, own: Topics) -> Iterable[str]:
        """Return an experiment's topics that should have answered by now."""
        probe, kinds = own.of("probe"), [own.of(kind) for kind in _KINDS]
        # Not every broker keeps order between experiments, so one's backlog may outlast another's.
        queued = self._probes <= self._unheard or not self._unheard.issuperset(kinds)
        arriving = self.busy or self._link.mid_packet
        if probe in self._unheard and queued and arriving and not self._is_denied():
            return ()
        return [t for t in (*kinds, probe) if t in self._wanted and t in self._unheard]

    def _is_denied(self) -> bool:
        return not self._probes.isdisjoint(self._link.denied)

    def _explain(self, silent: list[str]) -> str:
        for topic in silent:
            if topic in self._link.denied:
                return f"the runner may not write {topic!r}: {self._link.denied[topic]}"
        return (
            f"what the runner sent to {listing(silent)} did not come back; its login needs the "
            "right to read those topics, and to write that of probes"
        )

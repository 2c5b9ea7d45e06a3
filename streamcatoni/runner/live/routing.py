"""Which experiment each message is for."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from streamcatoni.runner.config import Config
from streamcatoni.runner.wire import items as wire
from streamcatoni.runner.wire.items import Arrivals, Kind, Message, RejectedItem
from streamcatoni.runner.wire.sources import Reader, Sources
from streamcatoni.runner.wire.topics import Topics, disjoint, is_reserved

_NO_ID = "an item needs an id, or a producer and a seq, unless at_least_once = true is set"

log = logging.getLogger("streamcatoni.runner")


@dataclass(frozen=True)
class _OwnTopic:
    """The reader of an experiment's rewards or exposures."""

    kind: Kind
    unused: tuple[str, ...]
    no_id: str | None

    def __call__(self, payload: bytes, retained: bool, arrivals: Arrivals) -> None:
        arrivals.add(self.kind, wire.decode(payload, self.unused), retained, self.no_id)


class Router:
    """Decodes messages and sorts their items by experiment.

    Attributes
    ----------
    filters
        What to subscribe to.

    """

    def __init__(self, config: Config) -> None:
        self._prefix = config.broker.prefix
        self._own: dict[str, list[tuple[str, Reader]]] = {}
        self._sources: dict[str, Sources] = {}
        filters = []
        for experiment in config.experiments:
            name, topics = experiment.name, Topics(self._prefix, experiment.name)
            # One filter for rewards, exposures and probes keeps them in order on every broker.
            filters.append(topics.of("+"))
            no_id = None if experiment.at_least_once else _NO_ID
            for kind in ("rewards", "exposures"):
                unused = wire.unused_fields(kind, windowed=experiment.window is not None)
                self._own[topics.of(kind)] = [(name, _OwnTopic(kind, unused, no_id))]
            if experiment.sources:
                self._sources[name] = experiment.build_sources()
                filters += self._sources[name].filters
        self.filters = disjoint(filters)
        self._match_cached = lru_cache(maxsize=2**14)(self._match)

    def sort(self, messages: Iterable[Message]) -> dict[str, Arrivals]:
        """Return each experiment's items, in their order of arrival."""
        sorted_: defaultdict[str, Arrivals] = defaultdict(Arrivals)
        for topic, payload, retained in messages:
            match = self._match_cached if len(topic) <= 256 else self._match
            for name, read in self._own.get(topic) or match(topic):
                try:
                    read(payload, retained, sorted_[name])
                except Exception as error:
                    # A message that ended the runner would be delivered again at every restart.
                    log.exception("the decoder failed on a message")
                    reason = f"the decoder failed with {type(error).__name__}"
                    sorted_[name].rewards.append(RejectedItem(code="json", reason=reason))
        return sorted_

    def _match(self, topic: str) -> list[tuple[str, Reader]]:
        """Return the experiments whose sources read `topic`."""
        if is_reserved(self._prefix, topic):
            return []
        return [(name, read) for name, s in self._sources.items() if (read := s.at(topic))]

"""Which experiment each message is for."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from paho.mqtt.client import topic_matches_sub

from streamcatoni.runner.config import Config
from streamcatoni.runner.wire import items as wire
from streamcatoni.runner.wire.items import Item, Kind, Message, RejectedItem
from streamcatoni.runner.wire.sources import Source
from streamcatoni.runner.wire.topics import Topics, disjoint, is_reserved

_NO_ID = "an item needs an id, or a producer and a seq, unless at_least_once = true is set"

log = logging.getLogger("streamcatoni.runner")


@dataclass
class Arrivals:
    """What one batch holds for one experiment. `replayed` counts retained items without an id."""

    exposures: list[Item] = field(default_factory=list)
    rewards: list[Item] = field(default_factory=list)
    replayed: int = 0


class _Route(NamedTuple):
    experiment: str
    kind: Kind
    source: Source | None
    at_least_once: bool
    unused: tuple[str, ...] = ()


class Router:
    """Decodes messages and sorts their items by experiment.

    Attributes
    ----------
    filters
        What to subscribe to.

    """

    def __init__(self, config: Config) -> None:
        self._prefix = config.broker.prefix
        self._own: dict[str, tuple[_Route]] = {}
        self._sources: list[_Route] = []
        filters = []
        for experiment in config.experiments:
            name, topics = experiment.name, Topics(self._prefix, experiment.name)
            # One filter for rewards, exposures and probes keeps them in order on every broker.
            filters.append(topics.of("+"))
            for kind in ("rewards", "exposures"):
                unused = wire.unused_fields(kind, windowed=experiment.window is not None)
                route = _Route(name, kind, None, experiment.at_least_once, unused)
                self._own[topics.of(kind)] = (route,)
            for source in experiment.build_sources():
                given = source.config
                filters.append(given.topic)
                self._sources.append(_Route(name, given.kind, source, given.at_least_once))
        self.filters = disjoint(filters)
        self._match_cached = lru_cache(maxsize=2**14)(self._match)

    def sort(self, messages: Iterable[Message]) -> dict[str, Arrivals]:
        """Return each experiment's items, in their order of arrival."""
        sorted_: defaultdict[str, Arrivals] = defaultdict(Arrivals)
        for topic, payload, retained in messages:
            match = self._match_cached if len(topic) <= 256 else self._match
            for name, kind, source, at_least_once, unused in self._own.get(topic) or match(topic):
                arrivals = sorted_[name]
                items = _decode(source, topic, payload, unused)
                kept = arrivals.rewards if kind == "rewards" else arrivals.exposures
                for item in items:
                    if (
                        item.id is not None
                        or (item.producer and (item.seq is not None or item.holds_from is not None))
                        or type(item) is RejectedItem
                    ):
                        kept.append(item)
                    elif not at_least_once:
                        kept.append(wire.refuse(item, "id", _NO_ID))
                    elif retained:
                        # Every subscription replays it, and nothing tells whether it was counted.
                        arrivals.replayed += 1
                    else:
                        kept.append(item)
        return sorted_

    def _match(self, topic: str) -> tuple[_Route, ...]:
        """Return, for each experiment and kind, the first source whose filter matches."""
        if not self._sources or is_reserved(self._prefix, topic):
            return ()
        found: dict[tuple[str, Kind], _Route] = {}
        for route in self._sources:
            if route.source and topic_matches_sub(route.source.config.topic, topic):
                found.setdefault((route.experiment, route.kind), route)
        return tuple(found.values())


def _decode(
    source: Source | None, topic: str, payload: bytes, unused: tuple[str, ...]
) -> list[Item]:
    try:
        return source.decode(topic, payload) if source else wire.decode(payload, unused)
    except Exception as error:
        # A message that ended the runner would be delivered again at every restart.
        log.exception("the decoder failed on a message")
        return [RejectedItem(code="json", reason=f"the decoder failed with {type(error).__name__}")]

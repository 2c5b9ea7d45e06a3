"""Which experiment each message is for."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec
from paho.mqtt.client import topic_matches_sub

from streamcatoni.runner.config import Config
from streamcatoni.runner.storage.records import Routes
from streamcatoni.runner.storage.saved import SavedExperiment
from streamcatoni.runner.wire import items as wire
from streamcatoni.runner.wire.items import Arrivals, Kind, Message, RejectedItem
from streamcatoni.runner.wire.sources import Reader, SourceConfig, Sources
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


def routes_of(config: Config) -> Routes:
    encoded = {e.name: msgspec.json.encode(e.sources) for e in config.experiments if e.sources}
    # Through JSON, so that it equals what was stored.
    tables = {name: msgspec.json.decode(sources) for name, sources in encoded.items()}
    return Routes(config.broker.prefix, tables)


class Router:
    """Decodes messages and sorts their items by experiment.

    Parameters
    ----------
    routes
        Those in force, and then earlier ones, by which the broker may still hold messages.

    Attributes
    ----------
    filters
        What to subscribe to.

    """

    def __init__(
        self, routes: Sequence[Routes], experiments: Mapping[str, SavedExperiment]
    ) -> None:
        prefix = routes[0].prefix
        self._prefixes = list(dict.fromkeys(each.prefix for each in routes))
        self.former_prefixes = self._prefixes[1:]
        self._own: dict[str, list[tuple[str, Reader]]] = {}
        self._sources: defaultdict[str, list[Sources]] = defaultdict(list)
        for name, saved in experiments.items():
            no_id = None if saved.state.operation.at_least_once else _NO_ID
            windowed, arms = saved.state.window is not None, list(map(str, saved.experiment.arms))
            for kind in ("rewards", "exposures"):
                read = _OwnTopic(kind, wire.unused_fields(kind, windowed=windowed), no_id)
                self._own |= {Topics(p, name).of(kind): [(name, read)] for p in self._prefixes}
            for tables in filter(None, (each.sources.get(name) for each in routes)):
                configs = msgspec.convert(tables, list[SourceConfig])
                sources = Sources(configs, arms, windowed=windowed, columns=saved.columns)
                self._sources[name].append(sources)
        # One filter for rewards, exposures and probes keeps them in order on every broker.
        own = [Topics(prefix, name).of("+") for name in experiments]
        mapped = [table["topic"] for tables in routes[0].sources.values() for table in tables]
        self.filters = disjoint(own + mapped)
        former = [t["topic"] for r in routes[1:] for tables in r.sources.values() for t in tables]
        self._accounted = self.filters + disjoint(former)
        self._match_cached = lru_cache(maxsize=2**14)(self._match)

    def sort(self, messages: Iterable[Message]) -> tuple[dict[str, Arrivals], int]:
        """Return each experiment's items in their order of arrival, and how many had no route."""
        sorted_: defaultdict[str, Arrivals] = defaultdict(Arrivals)
        unrouted = 0
        for topic, payload, retained in messages:
            match = self._match_cached if len(topic) <= 256 else self._match
            readers = self._own.get(topic) or match(topic)
            if readers is None:
                if not unrouted:
                    log.warning("no experiment reads the topic %.200r", topic)
                unrouted += max(1, payload.count(b"{"))
                continue
            for name, read in readers:
                try:
                    read(payload, retained, sorted_[name])
                except Exception as error:
                    # A message that ended the runner would be delivered again at every restart.
                    log.exception("the decoder failed on a message")
                    reason = f"the decoder failed with {type(error).__name__}"
                    sorted_[name].rewards.append(RejectedItem(code="json", reason=reason))
        return sorted_, unrouted

    def _match(self, topic: str) -> list[tuple[str, Reader]] | None:
        """Return the experiments whose sources read `topic`, or None if nothing accounts for it.

        A filter may be wider than the sources that it covers; what only that matches is not meant.
        """
        if any(is_reserved(prefix, topic) for prefix in self._prefixes):
            return []
        readers = [
            (name, read)
            for name, candidates in self._sources.items()
            if (read := next(filter(None, (sources.at(topic) for sources in candidates)), None))
        ]
        meant = readers or any(topic_matches_sub(each, topic) for each in self._accounted)
        return readers if meant else None

"""Devices as they are: items from topics and payloads that were not designed for the runner."""

import reprlib
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime, tzinfo
from functools import lru_cache, partial
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from paho.mqtt.matcher import MQTTMatcher

from streamcatoni.checks import listing, one_of
from streamcatoni.runner.wire import fields
from streamcatoni.runner.wire import items as wire
from streamcatoni.runner.wire.fields import InvalidValue
from streamcatoni.runner.wire.items import Arrivals, Item, Kind, RejectedItem, SkippedItem
from streamcatoni.runner.wire.paths import ABSENT, Condition, Indexes, Path
from streamcatoni.runner.wire.payloads import MAX_ITEMS, json_values
from streamcatoni.runner.wire.topics import MAX_NAME, MAX_TOPIC, check_filter, is_covered

Reader = Callable[[bytes, bool, Arrivals], None]
"""Adds the items of a payload, retained or not, to a batch."""

_FIELDS = ("producer", "seq", "arm", "reward", "unit", "ts")
_TOO_MANY = InvalidValue("limit", f"a message may give {MAX_ITEMS} items")
_CLOCK_WAS_SET = 1e9
"""September 2001. A device that has yet to learn the time counts from 1970 or from 2000."""


class SourceConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A topic filter, and where in its messages each field is.

    A field is `topic[1]` (a level, from 0, or from the end if negative), `$.stats.rtt` (a JSON
    field), `$.values[*].v` (one in each element of an array) or `$` (the whole payload). `arm` may
    also be the name of an arm, and `id` a list.

    Parameters
    ----------
    where
        Which messages are meant: for each such field, a value, a list of values, `{not = ...}` or
        `{exists = ...}`. All must hold.
    independent
        That no two readings share a device, or anything else. Without it `unit` is needed.
    metric
        The further metric or denominator that `reward` feeds.
    values
        Where each further value is: an exposure's covariates, or the rest of a reward's row.
    ts_unit
        `"s"`, `"ms"`, `"us"` or `"ns"`. By default the size of a `ts` tells.
    timezone
        The zone of a `ts` that is written without one, such as `"Europe/Oslo"` or `"+02:00"`.
    at_least_once
        Whether items without an id are accepted.

    """

    topic: str
    kind: Kind = "rewards"
    where: dict[str, Any] | None = None
    arm: str | None = None
    reward: str | None = None
    unit: str | None = None
    independent: bool = False
    metric: str | None = None
    values: dict[str, str] | None = None
    ts: str | None = None
    ts_unit: str | None = None
    timezone: str | None = None
    id: str | tuple[str, ...] = ()
    producer: str | None = None
    seq: str | None = None
    at_least_once: bool = False

    def __post_init__(self) -> None:
        check_filter(self.topic)
        one_of("kind", self.kind, ("rewards", "exposures"))
        if faults := list(self._faults()):
            raise ValueError(f"the source {self.topic!r} must {'; and '.join(faults)}")

    def _faults(self) -> Iterator[str]:
        exposures = self.kind == "exposures"
        if self.unit is None and (exposures or not self.independent):
            yield "say where `unit` is, so that a device is one sample" + (
                "" if exposures else ", or set independent = true if no two readings share one"
            )
        if self.arm is None and (exposures or self.independent):
            yield "say where `arm` is"
        if self.reward is None and not exposures:
            yield "say where `reward` is"
        if self.metric is not None and exposures:
            yield "not name a `metric`, since it gives exposures; covariates go in `values`"
        if (self.producer is None) != (self.seq is None):
            yield "give `producer` and `seq` together"
        if not (self.id or self.seq or self.at_least_once):
            yield (
                "say where `id` is, or have at_least_once = true in its own [[experiment.source]] "
                "table, which accepts that a redelivered message counts twice"
            )
        if self.ts is None and (self.ts_unit or self.timezone):
            yield "say where `ts` is, since it has a ts_unit or a timezone"


class Sources:
    """The sources of one experiment.

    A message gives at most one exposure, one reward and one value of each metric, or that for each
    element of an array. Each comes from the first source of it whose filter and `where` match.

    Examples
    --------
    >>> config = SourceConfig(topic="fleet/+", unit="topic[1]", reward="$", at_least_once=True)
    >>> read, batch = Sources([config], ["v1", "v2"], windowed=True).at("fleet/d7"), Arrivals()
    >>> read(b"12.5", False, batch)
    >>> batch.rewards[0].unit, batch.rewards[0].reward
    ('d7', 12.5)

    """

    def __init__(
        self,
        configs: Sequence[SourceConfig],
        arms: Collection[str],
        *,
        windowed: bool,
        columns: Collection[str] = (),
    ) -> None:
        self.filters = [config.topic for config in configs]
        self._matcher: Any = MQTTMatcher()  # type: ignore[no-untyped-call]
        for text in self.filters:
            self._matcher[text] = text
        self._feeds: dict[tuple[Kind, str | None], list[_Source]] = {}
        # A fleet has many topics, which match few sets of filters.
        self._feeds_of = lru_cache(maxsize=1024)(self._narrow)
        opening = windowed and all(config.kind == "rewards" for config in configs)
        for position, config in enumerate(configs, 1):
            earlier = self._feeds.setdefault((config.kind, config.metric), [])
            before = [s.config.topic.split("/") for s in earlier if s.takes_all_of(config)]
            try:
                _check_fit(config, windowed, columns)
                if is_covered(config.topic.split("/"), before):
                    raise ValueError(
                        f"it would never be read: a message goes to the first source of "
                        f"{config.metric or config.kind} that matches, and earlier ones match all "
                        "its topics; put it first, narrow them or remove it"
                    )
                earlier.append(_Source(config, arms, windowed, opening))
            except ValueError as error:
                raise ValueError(f"source {position}, {config.topic!r}: {error}") from None

    def at(self, topic: str) -> Reader | None:
        """Return what reads the messages of `topic`, or None if no filter matches it."""
        filters = tuple(self._matcher.iter_match(topic))
        return partial(_read, self._feeds_of(filters), topic, topic.split("/")) if filters else None

    def _narrow(self, filters: tuple[str, ...]) -> list[list["_Source"]]:
        feeds = ([s for s in feed if s.config.topic in filters] for feed in self._feeds.values())
        return [feed for feed in feeds if feed]


def _check_fit(config: SourceConfig, windowed: bool, columns: Collection[str]) -> None:
    if windowed and config.unit is None:
        raise ValueError("its experiment has a window, so it must say where `unit` is")
    if not windowed and (config.kind == "exposures" or not config.independent):
        raise ValueError(
            "it names a `unit`, so its experiment needs a `window`: the seconds in which a "
            "unit's rewards make one sample"
        )
    if not windowed and config.metric is not None:
        raise ValueError("`metric` needs a window; without one a row's metrics go in `values`")
    named = [*(config.values or ()), *([] if config.metric is None else [config.metric])]
    if unknown := [name for name in named if name not in columns]:
        raise ValueError(
            f"its experiment has no {listing(unknown)}; its further metrics, denominators and "
            f"covariates are {listing(columns) or 'none'}"
        )


def _read(
    feeds: list[list["_Source"]],
    topic: str,
    levels: list[str],
    payload: bytes,
    retained: bool,
    arrivals: Arrivals,
) -> None:
    given: list[tuple[_Source, list[Item]]] = []
    count = 0
    for position, value in enumerate(_values(topic, payload)):
        before = count
        for sources in feeds:
            for source in sources:
                items = source.read(topic, levels, value, position)
                if items is not None:
                    given.append((source, items))
                    count += len(items)
                    break
        if count == before:
            given.append((feeds[0][0], [feeds[0][0].skip(levels, value)]))
        elif count > MAX_ITEMS * len(feeds):
            given = [(sources[0], [sources[0].reject(levels, _TOO_MANY)]) for sources in feeds]
            break
        elif count > before + 1:
            _share_numbers(given, count - before)
    for source, items in given:
        arrivals.add(source.config.kind, items, retained, source.no_id)


def _values(topic: str, payload: bytes) -> list[Any]:
    if len(topic) > MAX_TOPIC:
        return [InvalidValue("limit", f"a topic may hold {MAX_TOPIC} characters")]
    values = json_values(payload)
    if values and type(values[0]) is InvalidValue and len(payload) <= MAX_NAME:
        # Devices send words such as "online" bare. That is a message without fields, not a fault.
        word = payload.decode(errors="replace").strip(" \t\r\n\0")
        if not word or (word[0].isalpha() and word.replace(" ", "_").isidentifier()):
            return [word]
    return values


def _share_numbers(given: list[tuple["_Source", list[Item]]], count: int) -> None:
    """Leave a `seq` to only one of the last `count` items, and make it an id of the others."""
    latest = (item for _, items in reversed(given) for item in reversed(items))
    taken = set()
    for place, item in enumerate(islice(latest, count)):
        if item.seq is not None and (number := (item.producer, item.seq)) in taken:
            item.id = item.id or msgspec.json.encode([item.seq, item.producer, place]).decode()
            item.producer = item.seq = None
        elif item.seq is not None:
            taken.add(number)


class _Source:
    """A `SourceConfig` with its paths parsed. With `opening`, no other source gives exposures."""

    def __init__(
        self, config: SourceConfig, arms: Collection[str], windowed: bool, opening: bool
    ) -> None:
        topic, self.config = config.topic, config
        self.no_id = None
        if not config.at_least_once:
            self.no_id = (
                f"the message has no id where the source {topic!r} says, and that source does "
                "not have at_least_once = true"
            )
        self._fields = {
            field: Path.parse(field, text, topic, arms if field == "arm" else ())
            for field in _FIELDS
            if (text := getattr(config, field)) is not None
        }
        for field in wire.unused_fields(config.kind, windowed=windowed):
            if not (field == "arm" and opening):
                self._fields.pop(field, None)
        self._opens = opening and "arm" in self._fields
        self._further = {n: Path.parse(n, text, topic) for n, text in (config.values or {}).items()}
        parts = [config.id] if isinstance(config.id, str) else config.id
        self._id = [Path.parse("id", text, topic) for text in parts]
        self._id_is_in_topic = all(part.level is not None for part in self._id)
        self._where = [Condition(key, x, topic) for key, x in (config.where or {}).items()]
        # A message that lacks this field is not meant.
        self._needed = "reward" if config.kind == "rewards" else "arm"
        self._spread = self._fields["reward" if config.kind == "rewards" else "unit"]
        self._stars = self._spread.stars
        others = [*self._fields.values(), *self._further.values(), *self._id]
        if any(path.stars > self._stars for path in [*others, *(c.path for c in self._where)]):
            raise ValueError(
                f"no path may have more [*] than `{'reward' if config.reward else 'unit'}` has"
            )
        self._id_needs_indexes = all(part.stars < self._stars for part in self._id)
        self._ticks = None
        if config.ts_unit is not None:
            self._ticks = fields.TICKS[one_of("ts_unit", config.ts_unit, fields.TICKS)]
        self._zone = None if config.timezone is None else _zone(config.timezone)
        self._advice = f'give the source {topic!r} a timezone, such as timezone = "Europe/Oslo"'
        self._readers = {**wire.READERS, "ts": self._moment}

    def takes_all_of(self, later: SourceConfig) -> bool:
        """Tell whether `where` leaves nothing to a later source on the same topics."""
        return (self.config.where or {}).items() <= (later.where or {}).items()

    def read(self, topic: str, levels: list[str], value: Any, position: int) -> list[Item] | None:
        """Return the items in one JSON value, or None if `where` leaves it to other sources."""
        if type(value) is InvalidValue:
            by_topic = (c for c in self._where if c.path.level is not None)
            meant = all(c.holds(c.path.pick(levels, None)) for c in by_topic)
            return [self.reject(levels, value)] if meant else None
        spread = [*islice(self._spread.spread(value), MAX_ITEMS + 1)] if self._stars else [()]
        if len(spread) > MAX_ITEMS:
            return [self.reject(levels, _TOO_MANY)]
        items, meant = [], False
        for indexes in spread:
            for condition in self._where:
                if not condition.holds(condition.path.pick(levels, value, indexes)):
                    break
            else:
                meant = True
                if item := self._item(topic, levels, value, position, indexes):
                    items.append(item)
        return items if meant else None

    def _item(
        self, topic: str, levels: list[str], value: Any, position: int, indexes: Indexes
    ) -> Item | None:
        given = {}
        for field, path in self._fields.items():
            if (picked := path.pick(levels, value, indexes)) is not ABSENT:
                given[field] = picked
        if self._needed not in given:
            return None
        if self._further:
            further = {n: path.pick(levels, value, indexes) for n, path in self._further.items()}
            given["values"] = {n: None if x is ABSENT else x for n, x in further.items()}
        opens = self._opens and given.get("arm") is not None
        item = wire.from_fields(given, self._readers, wire.Reading if opens else Item)
        item.metric = self.config.metric
        if not self._id:
            return item
        # Devices count for themselves, so an id is unique within its topic only.
        id: list[Any] = [topic, position] if self._id_is_in_topic else [topic]
        for part in self._id:
            if (picked := part.pick(levels, value, indexes)) is ABSENT or picked is None:
                return item
            try:
                id.append(fields.name("id", picked))
            except InvalidValue as error:
                return item if type(item) is RejectedItem else wire.refuse(item, "id", str(error))
        if item.metric is not None or self._id_needs_indexes:
            id.append([item.metric, *(indexes if self._id_needs_indexes else ())])
        item.id = msgspec.json.encode(id).decode()
        return item

    def _moment(self, field: str, value: Any) -> float | None:
        moment = fields.moment(field, value, self._ticks, self._zone, self._advice)
        # The time of receipt says more than a clock that was never set.
        return moment if self._ticks or moment is None or moment >= _CLOCK_WAS_SET else None

    def skip(self, levels: list[str], value: Any) -> SkippedItem:
        """Return what stands in for a value that is not meant."""
        known = self._known(("producer", "seq"), levels, value)
        return SkippedItem(producer=known.producer, seq=known.seq)

    def reject(self, levels: list[str], error: InvalidValue) -> RejectedItem:
        """Return what stands in for a value that cannot be read, with the unit of its topic."""
        known = self._known(("unit",), levels, ABSENT)
        known.metric = self.config.metric
        return wire.refuse(known, error.code, str(error))

    def _known(self, names: tuple[str, ...], levels: list[str], value: Any) -> Item:
        paths = {n: path for n, path in self._fields.items() if n in names and not path.stars}
        given = {name: path.pick(levels, value) for name, path in paths.items()}
        return wire.from_fields(given, unused=names)


def _zone(text: str) -> tzinfo | None:
    try:
        return datetime.strptime(text, "%z").tzinfo if text[:1] in "+-" else ZoneInfo(text)
    except (ValueError, LookupError, OSError):
        raise ValueError(
            "timezone must be a name in this system's zone database, such as 'Europe/Oslo' or "
            f"'UTC', or an offset such as '+02:00', got {reprlib.repr(text)}"
        ) from None

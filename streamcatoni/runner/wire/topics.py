"""Topic names and topic filters."""

import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from paho.mqtt.client import topic_matches_sub

MAX_NAME = 200
"""The most characters in an experiment, arm, unit, id or producer."""

MAX_TOPIC = 1024

_LEAVES = ("rewards", "exposures", "state", "events", "probe", "acks")


def is_level(text: str) -> bool:
    """Tell whether `text` can stand as exactly one level of a topic."""
    # Brokers drop a client that publishes to a topic with a control character or a non-character.
    return 0 < len(text) <= MAX_NAME and text.isprintable() and not any(c in text for c in "/+#")


def check_level(what: str, text: str) -> str:
    """Return `text` if it can stand as one level of a topic."""
    if not isinstance(text, str) or not is_level(text):
        raise ValueError(
            f"{what} must be 1 to {MAX_NAME} printable characters without '/', '+' or '#', "
            f"got {reprlib.repr(text)}"
        )
    return text


@dataclass(frozen=True)
class Topics:
    """The topics of one experiment.

    Examples
    --------
    >>> topics = Topics("streamcatoni", "checkout")
    >>> topics.of("state"), topics.acks("shop-1")
    ('streamcatoni/checkout/state', 'streamcatoni/checkout/acks/shop-1')

    """

    prefix: str
    experiment: str

    def of(self, leaf: str) -> str:
        return f"{self.prefix}/{self.experiment}/{leaf}"

    def acks(self, producer: str) -> str:
        return self.of(f"acks/{producer}")


def is_reserved(prefix: str, topic: str) -> bool:
    """Tell whether `topic` is one of the topics of some experiment under `prefix`."""
    if not topic.startswith(f"{prefix}/"):
        return False
    levels = topic[len(prefix) + 1 :].split("/")
    return len(levels) > 1 and levels[1] in _LEAVES


def check_filter(text: str) -> None:
    """Refuse anything but an MQTT topic filter that delivers every matching message."""
    levels = text.split("/")
    if (
        not 0 < len(text) <= MAX_TOPIC
        or not text.isprintable()
        or "#" in levels[:-1]
        or any(len(level) > 1 and ("+" in level or "#" in level) for level in levels)
    ):
        raise ValueError(
            f"topic must be an MQTT filter of up to {MAX_TOPIC} characters, with '+' as a whole "
            f"level and '#' only as the last, got {reprlib.repr(text)}"
        )
    if levels[0] == "$share":
        raise ValueError(f"topic {text!r} is a shared subscription; an experiment has one runner")


def is_covered(pattern: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Tell whether every topic that matches `pattern` also matches one of `others`.

    Examples
    --------
    >>> is_covered(["fleet", "v2"], [["fleet", "+"]]), is_covered(["fleet", "#"], [["fleet", "+"]])
    (True, False)

    """
    # As a level, "+" stands for a name that no filter spells out, which is the hardest to match.
    hardest = [list(pattern)]
    if pattern[-1] == "#":
        longest = max(map(len, others), default=0)
        hardest = [[*pattern[:-1], *"+" * extra] for extra in range(longest + 2)]
    filters, topics = [*map("/".join, others)], map("/".join, filter(None, hardest))
    return all(any(topic_matches_sub(other, topic) for other in filters) for topic in topics)


def disjoint(filters: Iterable[str]) -> list[str]:
    """Cover `filters` with filters of which no two match the same topic.

    A broker may deliver a message once for each subscription that it matches, and a message
    without an id would then count twice.

    Examples
    --------
    >>> disjoint(["fleet/+/rtt", "fleet/v2/+", "shop/#", "shop/orders"])
    ['fleet/+/+', 'shop/#']

    """
    kept: list[list[str]] = []
    waiting = [text.split("/") for text in filters]
    while waiting:
        pattern = waiting.pop()
        for other in kept:
            if joined := _join(pattern, other):
                kept.remove(other)
                waiting.append(joined)
                break
        else:
            kept.append(pattern)
    return sorted("/".join(pattern) for pattern in kept)


def _join(first: list[str], second: list[str]) -> list[str] | None:
    """Return the narrowest filter that covers two overlapping ones, or None if they are apart."""
    if first[0].startswith("$") != second[0].startswith("$"):
        return None
    joined: list[str] = []
    for a, b in zip_longest(first, second):
        if "#" in (a, b):
            return [*joined, "#"]
        if a is None or b is None or (a != b and "+" not in (a, b)):
            return None
        joined.append(a if a == b else "+")
    return joined

"""How an experiment is being run, and how much longer it will take."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamcatoni.checks import listing
from streamcatoni.experiment.figures import percent, printable, roughly
from streamcatoni.runner.wire.snapshot import Point, Snapshot

_UNITS = (("second", 1), ("minute", 60), ("hour", 3600), ("day", 86400))
_DAY = 86400


class Gauge(NamedTuple):
    """One line of the outlook. `done` is the share of a limit that has been reached."""

    label: str
    text: str
    done: float | None = None


def outlook(snapshot: Snapshot, history: Sequence[Point], now: float) -> list[Gauge]:
    """Who is served what and, while it is undecided, what is left."""
    gauges = [Gauge("Traffic", printable(_traffic(snapshot)))]
    if not snapshot.done and snapshot.mode != "stopped":
        gauges += _progress(snapshot, history, now)
    return gauges


def rate(history: Sequence[Point], now: float) -> float | None:
    """Samples a second lately, or None if it is too soon to say.

    Lately is the last quarter of the test, or a whole day once that evens out a daily cycle.
    """
    if len(history) < 2 or (age := now - history[0].time) <= 0:
        return None
    since = now - (_DAY if age >= _DAY else age / 4)
    start = next((point for point in reversed(history) if point.time <= since), history[0])
    return (history[-1].samples - start.samples) / (now - start.time)


def seconds_left(snapshot: Snapshot, history: Sequence[Point], now: float) -> float | None:
    """The time to a decision at the present rate, if one can be forecast."""
    remaining, pace = snapshot.verdict.remaining, rate(history, now)
    if remaining is None or not pace or snapshot.mode != "running" or snapshot.done:
        return None
    return max(remaining / pace, (snapshot.min_duration or 0) - _age(snapshot, now))


def duration(seconds: float) -> str:
    """A length of time in the largest unit of which it has two.

    Examples
    --------
    >>> duration(1), duration(90), duration(7 * 86400)
    ('1 second', '90 seconds', '7 days')
    """
    name, size = max(
        (u for u in _UNITS if seconds >= 2 * u[1]), key=lambda u: u[1], default=_UNITS[0]
    )
    count = round(seconds / size)
    return f"{count:,} {name}{'s' * (count != 1)}"


def _traffic(snapshot: Snapshot) -> str:
    served = snapshot.assign
    if len(served) == 1:
        split = f"get {served[0]!r}"
    elif snapshot.weights and len(served) <= 6:
        total = sum(snapshot.weights[arm] for arm in served)
        shares = [f"{percent(snapshot.weights[arm] / total)} {arm!r}" for arm in served]
        split = f"are split {', '.join(shares)}"
    else:
        split = f"are split among {listing(served)}"
    if snapshot.mode != "running":
        return f"{snapshot.mode.capitalize()}: all units {split}"
    if snapshot.traffic < 1:
        return f"{percent(snapshot.traffic)} of units take part, and {split}"
    return f"All units {split}"


def _progress(snapshot: Snapshot, history: Sequence[Point], now: float) -> Iterator[Gauge]:
    verdict, limit = snapshot.verdict, snapshot.max_samples
    if snapshot.mode == "running" and verdict.samples:
        if (pace := rate(history, now)) is not None:
            yield Gauge("Rate", _pace(pace))
        yield Gauge("Still needed", _needed(snapshot, seconds_left(snapshot, history, now)))
    if limit:
        yield Gauge("max_samples", f"{verdict.samples:,} of {limit:,}", verdict.samples / limit)
    if least := snapshot.min_duration:
        age = min(_age(snapshot, now), least)
        left = f"{duration(least - age)} left of {duration(least)}"
        yield Gauge(
            "min_duration", left if age < least else f"{duration(least)}, over", age / least
        )


def _pace(per_second: float) -> str:
    if not per_second:
        return "No samples lately"
    name, size = next((unit for unit in _UNITS if per_second * unit[1] >= 2), _UNITS[-1])
    return f"{roughly(per_second * size)} samples per {name}"


def _needed(snapshot: Snapshot, seconds: float | None) -> str:
    verdict = snapshot.verdict
    if verdict.remaining is None:
        held = any(finding.voids and finding.holds for finding in verdict.findings)
        return "No forecast while the warning stands" if held else "No forecast yet"
    text = f"About {roughly(verdict.remaining)} samples"
    if snapshot.max_samples and verdict.samples + verdict.remaining > snapshot.max_samples:
        return f"{text}, more than max_samples leaves"
    return text if seconds is None else f"{text}; {duration(seconds)} to go at this rate"


def _age(snapshot: Snapshot, now: float) -> float:
    return 0.0 if snapshot.started is None else max(now - snapshot.started, 0.0)

"""Experiments with windows, and their traffic."""

from itertools import count

from tests.runner.harness import experiment

_IDS = count()


def windowed(name="test", **changes):
    return experiment(name, **{"window": 100, "grace": 10} | changes)


def expose(b, units, arm=None, **fields):
    """Even units get `a` and odd ones `b`, unless `arm` names one or is a function of the unit."""
    pick = arm if callable(arm) else lambda unit: arm or "ab"[unit % 2]
    items = [{"id": next(_IDS), "unit": unit, "arm": pick(unit), **fields} for unit in units]
    b.send(*_arrays(items), to="exposures")


def pay(b, units, value, **fields):
    """`value` is a number, or a function of the unit."""
    of = value if callable(value) else lambda _: value
    b.send(*_arrays([{"id": next(_IDS), "unit": u, "reward": of(u), **fields} for u in units]))


def rows(b, arms, rewards, **fields):
    """Send rewards without a window."""
    pairs = zip(arms, rewards, strict=True)
    b.send(*_arrays([{"id": next(_IDS), "arm": a, "reward": x, **fields} for a, x in pairs]))


def _arrays(items):
    return [items[start : start + 10_000] for start in range(0, len(items), 10_000)]

"""An experiment's serialised form. Any change to it, or to `Progress`, needs a new version."""

from __future__ import annotations

import dataclasses
from array import array
from typing import Any

import msgspec

from streamcatoni.estimators.buffer import EXACT, Buffer, StoredBuffer
from streamcatoni.estimators.storage import Format, floats_from_bytes, floats_to_bytes
from streamcatoni.estimators.timeline import Timeline
from streamcatoni.experiment.paper import PaperRule
from streamcatoni.experiment.progress import Progress
from streamcatoni.experiment.settings import Arm, FixedRule, Settings
from streamcatoni.experiment.track import Track

_OWN_RULE = "own"


class _Track(msgspec.Struct):
    buffer: StoredBuffer
    fresh: bytes
    timeline: tuple[int, int, float, float, bytes]
    tested: StoredBuffer | None
    queue: bytes
    overflow: int


class _Experiment(msgspec.Struct):
    arms: list[Arm]
    options: dict[str, Any]
    progress: Progress
    tracks: list[_Track]


_FORMAT = Format("Experiment", _Experiment)


def dump(settings: Settings, progress: Progress, tracks: dict[Arm, Track]) -> bytes:
    options = settings.options
    if type(settings.rule) is PaperRule:
        options["rule"] = dataclasses.asdict(settings.rule)
    elif not isinstance(settings.rule, str):
        options["rule"] = _OWN_RULE
    stored = [_dump_track(track) for track in tracks.values()]
    return _FORMAT.pack(_Experiment(list(settings.arms), options, progress, stored))


def load(data: bytes, rule: FixedRule | None) -> tuple[Settings, Progress, dict[Arm, Track]]:
    stored = _FORMAT.unpack(data)
    options = stored.options
    if isinstance(options.get("rule"), dict):
        options["rule"] = PaperRule(**options["rule"])
    elif options.get("rule") == _OWN_RULE:
        if rule is None:
            raise ValueError("this experiment was stored with a rule of its own: pass it as rule=")
        options["rule"] = rule
    settings = Settings(tuple(stored.arms), **options)
    pairs = zip(settings.arms, stored.tracks, strict=True)
    return settings, stored.progress, {arm: _load_track(t, settings, arm) for arm, t in pairs}


def _dump_track(track: Track) -> _Track:
    if len(track.fresh) > EXACT // 2:
        track = track.settled(with_queue=True)
    line = track.timeline
    return _Track(
        track.buffer.stored(),
        floats_to_bytes(track.fresh),
        (line.n, line.block, line.origin, line.radius, floats_to_bytes(line.sums)),
        None if track.tested is None else track.tested.stored(),
        floats_to_bytes(track.queue),
        track.overflow,
    )


def _load_track(stored: _Track, settings: Settings, arm: Arm) -> Track:
    track = Track(settings.assumptions[arm], lockstep=False)
    track.buffer = Buffer.restored(stored.buffer, settings.bounds)
    if stored.tested is not None:
        track.tested = Buffer.restored(stored.tested, settings.bounds)
    track.fresh = array("d", floats_from_bytes(stored.fresh).tobytes())
    track.queue = array("d", floats_from_bytes(stored.queue).tobytes())
    track.overflow = stored.overflow
    n, block, origin, radius, sums = stored.timeline
    track.timeline = Timeline(n, block, origin, radius, floats_from_bytes(sums).reshape(2, -1))
    return track

"""All that a verdict needs of some rows: one buffer for each arm. Those of parts add up."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from streamcatoni.estimators.assumptions import Pair
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.files.batch import Batch


@dataclass(frozen=True)
class Request:
    """The columns to read and the range to clip to. Without `arm`, all rows are of the arm ""."""

    reward: str | None = None
    arm: str | None = None
    unit: str | None = None
    bounds: Pair | None = None


@dataclass
class ArmBuffers:
    """The buffers by arm, and how many rows were left out for an empty cell."""

    buffers: dict[Any, Buffer] = field(default_factory=dict)
    skipped: int = 0

    @classmethod
    def of(cls, batches: Iterable[Batch], bounds: Pair | None, skipped: int = 0) -> ArmBuffers:
        """Fold batches. An arm that is named but has no reward gets an empty buffer."""
        buffers: dict[Any, Buffer] = {}
        for batch in batches:
            for name in batch.names[len(buffers) :]:
                buffers[name] = Buffer(bounds)
            for name, values in batch.by_arm().items():
                buffers[name].extend(values)
        return cls(buffers, skipped)

    @classmethod
    def merged(cls, parts: Sequence[ArmBuffers]) -> ArmBuffers:
        """As if one fold had seen every part's rows."""
        buffers: dict[Any, Buffer] = {}
        for part in parts:
            for name, buffer in part.buffers.items():
                buffers[name] = buffers[name] + buffer if name in buffers else buffer
        return cls(buffers, sum(part.skipped for part in parts))

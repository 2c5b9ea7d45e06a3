"""The bounded, mergeable store of a stream's values."""

from __future__ import annotations

from array import array

import msgspec
import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.estimators.assumptions import Pair
from streamcatoni.estimators.storage import floats_from_bytes, floats_to_bytes
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.folding import fold

# Up to this many values, every result is computed from the values themselves.
EXACT = 2048
# Values wait until there are this many, which spreads the fixed cost of folding thin.
PENDING = 32768
_STORED_RAW = 4096
_BLOCK = 1 << 17
_NOTHING = Buckets.exact(np.empty(0))


class StoredBuffer(msgspec.Struct):
    """A buffer's serialised form: at most 48,000 bytes of buckets, or 32,768 of values."""

    buckets: bytes
    pending: bytes
    settled: int


class Buffer:
    """Up to 1,500 buckets, and the latest values as they came.

    It knows nothing of the scale or the contamination, so either can be corrected later. Reading
    never changes it. All values must be finite floats.

    Parameters
    ----------
    bounds
        The range that `view` clips to.

    Attributes
    ----------
    settled
        The count after the last change other than adding one value.
    """

    __slots__ = ("bounds", "folded", "folded_n", "pending", "settled")

    def __init__(self, bounds: Pair | None = None) -> None:
        self.bounds = bounds
        self.folded = _NOTHING
        self.folded_n = self.settled = 0
        self.pending = array("d")

    @property
    def n(self) -> int:
        return self.folded_n + len(self.pending)

    @property
    def raw_mean(self) -> float:
        """The plain mean of the values before clipping; 0.0 when empty."""
        return self.unclipped().mean

    @property
    def clipping_warning(self) -> str | None:
        """Says so if the bounds cut off more than a cap on outliers would."""
        if not self.bounds:
            return None
        raw = self.unclipped()
        clipped = raw[(raw.means < self.bounds[0]) | (raw.means > self.bounds[1])].n
        if clipped <= 10 + 0.1 * raw.n:
            return None
        return (
            f"{clipped:,} of {raw.n:,} values are outside bounds={self.bounds}, and the mean is "
            "that of the clipped values"
        )

    def add(self, x: float) -> None:
        self.pending.append(x)
        if len(self.pending) >= PENDING:
            self.spill()

    def spill(self) -> None:
        """Fold after values were appended to `pending`, at the count at which `add` would have."""
        if len(self.pending) >= PENDING:
            rest = self.pending[PENDING:]
            self._replace(self._summary(self.folded_n + PENDING))
            self.pending = rest

    def extend(self, values: Floats) -> None:
        if not len(values):
            return
        if len(self.pending) + len(values) < PENDING:
            self.pending.frombytes(values.tobytes())
            self.settled = self.n
            return
        folded, waiting = self.folded, np.array(self.pending)
        for block in np.array_split(values, 1 + len(values) // _BLOCK):
            block = np.concatenate([waiting, block]) if len(waiting) else block
            folded, waiting = fold([folded], block, self.bounds or ()), waiting[:0]
        self._replace(folded)

    def compact(self) -> None:
        """Fold the pending values now, unless all values are still read exactly."""
        if self.pending and self.n > EXACT:
            self._replace(self._summary(self.n))

    def view(self, n: int | None = None) -> Buckets:
        """The summary of all values, or of the first `n`, which must not be below `settled`."""
        summary = self._summary(self.n if n is None else n)
        return summary.clipped(*self.bounds) if self.bounds else summary

    def copy(self) -> Buffer:
        other = Buffer(self.bounds)
        other.folded, other.folded_n, other.settled = self.folded, self.folded_n, self.settled
        other.pending = self.pending[:]
        return other

    def __add__(self, other: Buffer) -> Buffer:
        if self.bounds != other.bounds:
            raise ValueError(f"cannot merge bounds {self.bounds} with bounds {other.bounds}")
        merged = self.copy()
        if other.folded_n:
            values = np.array(self.pending + other.pending)
            merged._replace(fold([self.folded, other.folded], values, self.bounds or ()))
        else:
            merged.extend(np.array(other.pending))
        return merged

    def stored(self) -> StoredBuffer:
        source = self
        if len(self.pending) > (0 if self.folded_n else _STORED_RAW):
            source = self.copy()
            source.compact()
        return StoredBuffer(
            floats_to_bytes(source.folded.columns), floats_to_bytes(source.pending), source.settled
        )

    @classmethod
    def restored(cls, stored: StoredBuffer, bounds: Pair | None) -> Buffer:
        buffer = cls(bounds)
        buffer._replace(Buckets(*floats_from_bytes(stored.buckets).reshape(4, -1)))
        buffer.pending.frombytes(floats_from_bytes(stored.pending).tobytes())
        buffer.settled = stored.settled
        return buffer

    def unclipped(self) -> Buckets:
        """The summary of all values as they came, whatever the bounds."""
        return Buckets.pooled([self.folded, Buckets.exact(np.array(self.pending))])

    def _summary(self, n: int) -> Buckets:
        values = np.array(self.pending)[: n - self.folded_n]
        if n <= EXACT and not self.folded_n:
            return Buckets.exact(values)
        return fold([self.folded], values, self.bounds or ()) if len(values) else self.folded

    def _replace(self, folded: Buckets) -> None:
        self.folded, self.pending = folded, array("d")
        self.folded_n = self.settled = folded.n

"""Telling the totals rows of a spreadsheet from rewards."""

import math
import re

import numpy as np
from numpy.typing import NDArray

from streamcatoni.files.batch import Batch

_TOTAL = re.compile(
    r"\b((sub)?totals?|totale|totaal|sum|summe|suma|gesamt\w*|average|avg|mean)\b|合计|合計|итого",
    re.IGNORECASE,
)
_FOOTER_ROWS = 5


class TotalsWatch:
    """A row is a total if it alone bears a label that says so, or is last and sums the others."""

    def __init__(self) -> None:
        self._sum = self._largest = self._last = 0.0
        self._nonzero = self._named = 0
        self._rows: list[int] = []
        self._labels: list[str] = []
        self._suspects: dict[int, list[int]] = {}

    def add(self, batch: Batch, start: int, rows: NDArray[np.intp], labels: list[str]) -> None:
        """Take a batch that came from the rows `start + rows`, with the last rows' labels."""
        before = batch.rewards[:-1]
        with np.errstate(over="ignore", invalid="ignore"):
            self._sum += self._last + float(before.sum())
        self._largest = max(self._largest, abs(self._last), float(np.abs(before).max(initial=0)))
        if self._nonzero <= 10:
            self._nonzero += int(np.count_nonzero(batch.rewards))
        self._last = float(batch.rewards[-1])
        self._rows = (self._rows + (start + rows[-_FOOTER_ROWS:]).tolist())[-_FOOTER_ROWS:]
        self._labels = self._labels[-200:] + labels
        # Subtotals stand anywhere, as arms with a single row.
        for code in range(self._named, len(batch.names)):
            if _TOTAL.search(batch.names[code]):
                self._suspects[code] = []
        self._named = len(batch.names)
        for code, seen in self._suspects.items():
            if len(seen) < 2:
                seen += (start + rows[batch.codes == code][:2]).tolist()

    def found(self) -> int | None:
        """The index of a totals row, once all rows have been added."""
        found = [seen[0] for seen in self._suspects.values() if len(seen) == 1]
        if self._named == 1:
            footer = zip(reversed(self._rows), reversed(self._labels), strict=False)
            found += [
                row
                for row, label in footer
                if _TOTAL.search(label) and self._labels.count(label) == 1
            ]
        # Among a few rewards, or for a sum that does not stand out, a match can be chance.
        if (
            self._nonzero > 10
            and abs(self._last) > self._largest
            and math.isclose(self._last, self._sum, rel_tol=1e-5)
        ):
            found.append(self._rows[-1])
        return min(found, default=None)

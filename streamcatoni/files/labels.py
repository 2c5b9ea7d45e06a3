"""Labels as they stand in a table: the names of arms, segments and units."""

import reprlib
import unicodedata
from collections.abc import Iterable
from typing import Any

from streamcatoni.files.numbers import BadCell

# More than these mean that a column of users or times was taken for the arms or the segments.
MOST = {"arm": 5000, "segment": 100}

# The database uses these two as well, so they keep to RE2's syntax. The first is an id that a
# spreadsheet has turned into 1.15292E+18; the other a whole number that was saved as a float.
ROUNDED = r"-?\d([.,]\d+)?[eE]\+\d+|-?(\d{17,}|9\d{15})[.,]0+"
WHOLE = r"^(-?\d+)[.,]0+$"
INEXACT = (
    "is a floating-point number too large to be exact, so different labels may have become one; "
    "load or save the column as text or as integers"
)


def check_count(count: int, kind: str, column: str) -> None:
    """Refuse a column with too many different values to be the arms, or the segments."""
    if count > MOST[kind]:
        raise ValueError(
            f"column {column!r} has more than {MOST[kind]:,} different values; "
            f"is it the one that names the {kind}s?"
        )


def in_sorted_order(names: Iterable[Any]) -> list[Any]:
    """A table's order of rows must not show in the order of its arms or segments."""
    return sorted(names, key=lambda x: (0, x) if isinstance(x, int | float) else (1, str(x)))


class Names:
    """Gives each arm or segment a code. Names stay text: NA, 007 and true are like any other."""

    def __init__(self, kind: str) -> None:
        self.names: list[str] = []
        self._kind = kind
        self._codes: dict[str, int] = {}
        self._spellings: dict[str, str] = {}

    def code(self, cell: str) -> int:
        """The label's position in `names`, or -1 for an empty cell."""
        if cell not in self._codes:
            name = unicodedata.normalize("NFC", cell.replace("\u00a0", " "))
            self._codes[cell] = self._new(name.strip("\0").strip())
        return self._codes[cell]

    def _new(self, name: str) -> int:
        if not name:
            return -1
        if any(unicodedata.category(letter) == "Cc" for letter in name):
            raise BadCell("has a line break or another control character; correct the cell")
        loose = "".join(
            letter
            for letter in " ".join(unicodedata.normalize("NFKC", name).casefold().split())
            if unicodedata.category(letter) != "Cf"
        )
        first = self._spellings.setdefault(loose.rstrip("."), name)
        if first != name:
            raise BadCell(
                f"may be the same {self._kind} as {reprlib.repr(first)}; "
                "spell them alike, or give them clearly different names"
            )
        if name not in self.names:
            self.names.append(name)
        return self.names.index(name)

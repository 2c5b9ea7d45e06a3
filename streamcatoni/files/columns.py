"""Finding a column by the name that a person would call it."""

import re
import unicodedata
from collections.abc import Sequence

from streamcatoni.checks import listing


def fold(name: str) -> str:
    """A name without its letter case, stray spaces and choice of word separator."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def find_columns(wanted: Sequence[str | None], header: Sequence[str]) -> list[int]:
    """The position of each wanted column. None asks for the only column there is.

    Examples
    --------
    >>> find_columns(["order_value", "arm"], [" Arm", "Order Value"])
    [1, 0]
    """
    known = set(map(fold, header))
    if absent := [name for name in wanted if name is not None and fold(name) not in known]:
        names = " or ".join(map(repr, dict.fromkeys(absent)))
        raise ValueError(f"there is no column {names}; the columns are {listing(header, 50)}")
    return [_find(name, header) for name in wanted]


def _find(name: str | None, header: Sequence[str]) -> int:
    if name is None:
        if len(header) != 1:
            raise ValueError(f"name the column to read: the columns are {listing(header, 50)}")
        return 0
    found = [i for i, column in enumerate(header) if column == name]
    found = found or [i for i, column in enumerate(header) if fold(column) == fold(name)]
    if len(found) > 1:
        twins = listing([header[i] for i in found])
        raise ValueError(f"several columns could be {name!r}: {twins}; rename all but one")
    return found[0]

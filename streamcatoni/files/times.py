"""Times as exports spell them, read one way throughout a column or not at all."""

import contextlib
import functools
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime

from streamcatoni.files.numbers import MISSING, BadCell

_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?")
_SHORT_DATE = re.compile(r"(?<![\d:])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d:])")
# The database searches for this one, so it keeps to RE2's syntax: a day that cannot be a month.
_TELLING = r"^\D*((1[3-9]|[23]\d)[-/]\d\d?|\d\d?[-/](1[3-9]|[23]\d))[-/]"
_PAST_THE_HOUR = re.compile(r"(?<=\d):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?(?![:\d])")
# dateutil reads GMT+1 as an hour behind, as POSIX does. Exports mean an hour ahead.
_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[+-]\d)|\(.*\)\s*$")
_ZONES = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONES |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_NO_DATE = datetime(4, 1, 1)
_ORDERS = "--dates dmy, --dates mdy or --dates ymd"

NO_TIME = "is no time, which every row needs; fill the cell in or remove the row"


def seconds(moment: datetime) -> float:
    """Since 1970. A time without a zone is taken as UTC, which keeps the order."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING or cell == "NaT"


def counts_time(cell: str) -> bool:
    """Whether the cell is a plain number, such as seconds since 1970 or a spreadsheet's days."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def _zone(name: str | None, offset: int | None) -> int:
    if offset is None and name is not None and name not in _ZONES:
        raise BadCell(f"has the unknown time zone {name}; write an offset such as +02:00")
    return 3600 * _ZONES.get(name or "", 0) if offset is None else offset


class TimeStyle:
    """Turns the cells of one column into numbers in the same order.

    Parameters
    ----------
    stated
        The order of a date such as 01/02/03, if the user gave it.
    numbers
        Whether the column holds plain numbers, not dates.
    search
        Gives the column's first cell that matches a regular expression, or None.

    Examples
    --------
    >>> style = TimeStyle(None, numbers=False, search=lambda pattern: "31/01/2024")
    >>> style.read("01/02/2024 1:30 PM") - style.read("Feb 1, 2024")
    48600.0
    """

    def __init__(
        self, stated: str | None, numbers: bool, search: Callable[[str], str | None]
    ) -> None:
        self.numbers = numbers
        self._order = stated
        self._search = search
        self._because = f"--dates is {stated}"
        # A general parser is slow, so it sees each hour once.
        self._hour = functools.lru_cache(1 << 16)(self._parse)

    def read(self, cell: str) -> float:
        """The cell's time, or NaN if it is missing."""
        if is_missing(cell):
            return math.nan
        if counts_time(cell) != self.numbers:
            kind = "numbers" if self.numbers else "dates"
            raise BadCell(f"is unlike the first times, which are {kind}; write them one way")
        if self.numbers:
            if math.isinf(number := float(cell.replace(",", "."))):
                raise BadCell("is not a finite number; correct the cell")
            return number
        if cell[4:5] == "-":
            with contextlib.suppress(ValueError):
                return seconds(datetime.fromisoformat(cell))
        if (past := _PAST_THE_HOUR.search(cell)) is None:
            return self._hour(cell)
        hour = self._hour(f"{cell[: past.start()]}:00{cell[past.end() :]}")
        return hour + 60 * int(past[1]) + float((past[2] or "0").replace(",", "."))

    def _parse(self, cell: str) -> float:
        from dateutil.parser import parse

        text = _SHORT_DATE.sub(self._in_full, _BEFORE_OFFSET.sub("", cell), count=1)
        try:
            moment = parse(text, default=_NO_DATE, tzinfos=_zone)
            if moment.date() != _NO_DATE.date():
                return seconds(moment)
        except BadCell:
            raise
        except (ValueError, OverflowError):
            pass
        raise BadCell("is not a date; write it like 2024-01-31 or 2024-01-31 17:30:00")

    def _in_full(self, date: re.Match[str]) -> str:
        """A date of three numbers with its year first."""
        first, _, second, third = date.groups()
        if self._order is None:
            self._learn(date)
        parts = dict(zip(str(self._order), map(int, (first, second, third)), strict=True))
        if parts["m"] > 12 or parts["d"] > 31:
            raise BadCell(
                f"does not fit the order {self._order}, which was taken because {self._because}; "
                f"write the column one way, and state it with {_ORDERS}"
            )
        year = parts["y"] if parts["y"] >= 100 else 1969 + (parts["y"] - 69) % 100
        return f"{year}-{parts['m']:02}-{parts['d']:02}"

    def _learn(self, date: re.Match[str]) -> None:
        if date[2] != "." and max(int(date[1]), int(date[3])) <= 12:
            telling = _SHORT_DATE.search(self._search(_TELLING) or "")
            if telling is None:
                raise BadCell(f"may begin with the day or the month; state which with {_ORDERS}")
            date = telling
        # Where dates are written with points, the day comes first.
        self._order = "mdy" if int(date[3]) > 12 else "dmy"
        self._because = f"of {date[0]!r}"

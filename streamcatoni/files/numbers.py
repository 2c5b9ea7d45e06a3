"""Numbers as people write them, read one way throughout a column or not at all."""

import math
import re
from collections.abc import Callable
from decimal import Decimal

# "-" is not among them: accounting formats write zero that way.
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n"})
# Databases write t and f, and a spreadsheet writes its truth values in its own language.
_TRUE = "true t yes y wahr ja vrai oui verdadero sí si vero sì verdadeiro sim waar"
_FALSE = "false f no n falsch nein faux non falso não onwaar nee"
_TRUTH = dict.fromkeys(_TRUE.split(), 1.0) | dict.fromkeys(_FALSE.split(), 0.0)
PLAIN_NUMBER = re.compile(r"-?\d{1,99}(\.\d+)?(e-\d+)?")
_CURRENCY = re.compile(r"[$€£¥₹]")
_PLAIN = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"})
_OTHER = {".": ",", ",": "."}
_WORD = {".": "point", ",": "comma"}

# These are searched for by the database, so they keep to RE2's syntax. The first finds a mark
# that cannot be a thousands separator, or a second mark; the next a proven thousands separator.
_TELLING = r"[.,](\d{0,2}(\D|$)|\d{4}|\d{3}[eE.,])|(^|\D)0?[.,]|\d{4}[.,]|\d[^\d.,]\d{3}[.,]"
_GROUPED = r"[.,]\d{2,3}[.,]"
_NOT_PERCENT = r"^[^%]*[1-9][^%]*$"


class BadCell(ValueError):
    """What is wrong with one cell. The reader puts the row, the column and the cell in front."""


def _grammar(mark: str) -> re.Pattern[str]:
    # Groups of two before the last group of three are the Indian way.
    groups = r"(?:\d{3}(?P=s))*|(?:\d\d(?P=s))+"
    grouped = rf"[1-9]\d{{0,2}}(?P<s>[{_OTHER[mark]} '])(?:{groups})\d{{3}}"
    return re.compile(rf"[+-]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_GRAMMAR = {mark: _grammar(mark) for mark in _OTHER}


def _bare(cell: str) -> str:
    """Without its currency or percent sign. Accountants put a negative amount in brackets."""
    text = _CURRENCY.sub("", cell.translate(_PLAIN), count=1).strip().removesuffix("%").strip()
    return f"-{text[1:-1].strip()}" if text[:1] == "(" and text[-1] == ")" else text


def _readings(text: str) -> dict[str, float]:
    """The value of `text` under each decimal mark that makes it a number."""
    return {
        mark: float((text.replace(match["s"], "") if match["s"] else text).replace(",", "."))
        for mark, grammar in _GRAMMAR.items()
        if (match := grammar.fullmatch(text))
    }


def is_number(cell: str) -> bool:
    """Whether the cell is a number under some convention."""
    return bool(_readings(_bare(cell)))


class NumberStyle:
    """The decimal mark and currency of one column, learnt from cells that leave no doubt.

    Parameters
    ----------
    stated
        The decimal mark, if the user gave it.
    implies_point
        Tells whether the format decides "1.234". Nothing but the column decides "1,234".
    search
        Gives the column's first cell that matches a regular expression, or None.

    Examples
    --------
    >>> style = NumberStyle(None, implies_point=lambda: False, search=lambda pattern: None)
    >>> style.read("1.234,5"), style.read("1.234"), style.read("n/a")
    (1234.5, 1234.0, nan)
    """

    def __init__(
        self,
        stated: str | None,
        implies_point: Callable[[], bool],
        search: Callable[[str], str | None],
    ) -> None:
        self.mark = stated
        self._implies_point = implies_point
        self._search = search
        self._because = f"--decimal is '{stated}'"
        self._grouped = stated is not None
        self._currency: str | None = None
        self._percent = False

    def read(self, cell: str) -> float:
        """The cell's value, or NaN if it is missing."""
        if self.mark == "." and PLAIN_NUMBER.fullmatch(cell):
            return float(cell)
        word = cell.strip().lower()
        if word in MISSING:
            return math.nan
        if word in _TRUTH:
            return _TRUTH[word]
        text = _bare(cell)
        readings = _readings(text)
        if not readings:
            raise BadCell("is not a finite number; correct the cell or leave it empty")
        self._check_currency(cell)
        value = self._choose(text, readings) if "." in text or "," in text else readings["."]
        if math.isinf(value):
            raise BadCell("is beyond 1e308; correct the cell or leave it empty")
        return self._share(value) if "%" in cell else value

    def _share(self, percent: float) -> float:
        """80% is 0.8, as in the spreadsheet that wrote it."""
        if not self._percent and (plain := self._search(_NOT_PERCENT)) is not None:
            raise BadCell(f"is a percentage, but {plain!r} is not; write the column one way")
        self._percent = True
        return float(Decimal(repr(percent)).scaleb(-2))

    def _check_currency(self, cell: str) -> None:
        if found := _CURRENCY.search(cell):
            self._currency = self._currency or found[0]
            if found[0] != self._currency:
                raise BadCell(f"is not in {self._currency} like the others; use one currency")

    def _choose(self, text: str, readings: dict[str, float]) -> float:
        if self.mark is None:
            self._learn(text, readings)
        if self.mark is not None and self.mark not in readings:
            raise BadCell(
                f"does not fit a decimal {_WORD[self.mark]}, which was taken because "
                f"{self._because}; write the column one way, and state it with --decimal"
            )
        if self.mark is not None and _OTHER[self.mark] in text and not self._grouped:
            # A lone "1,234" among decimal points may be a slip, unless the column groups digits.
            self._grouped = len(readings) == 1 or self._search(_GROUPED) is not None
        if self.mark is None or not (self.mark in text or self._grouped):
            low, high = sorted(readings.values(), key=abs)
            raise BadCell(
                f"could be {low:g} or {high:g}; state the decimal mark with "
                "--decimal . or --decimal ,"
            )
        return readings[self.mark]

    def _learn(self, text: str, readings: dict[str, float]) -> None:
        marks = list(readings)
        if len(marks) == 2 and "." in text and self._implies_point():
            marks = ["."]
        elif len(marks) == 2:
            text = self._search(_TELLING) or text
            marks = list(_readings(_bare(text)))
        if len(marks) == 1:
            self.mark = marks[0]
            self._because = f"of {text!r}"

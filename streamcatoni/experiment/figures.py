"""Numbers and names as a reader should see them."""

import math
import re
import unicodedata

from streamcatoni.experiment.results import Difference

# Sentences quote names with repr, which spells out what joins emoji and shapes Persian words.
_SPELT_OUT = re.compile(r"(?<=[^\0-\x7f])(?:\\u200[cd]|(?<=🏴)(?:\\U000e00[2-7][0-9a-f])+)+")
_CHARACTER_OR_JOINED = re.compile(
    r"🏴[\U000e0020-\U000e007f]+|(?<=[^\0-\x7f])[\u200c\u200d]+|(.)", re.S
)
_UNSAFE = ("Cc", "Cf", "Cs", "Zl", "Zp")


def printable(text: object) -> str:
    r"""Text that cannot drive a terminal or reorder a line: its control characters are escaped.

    Examples
    --------
    >>> print(printable("a\x1b\u202e"), printable(repr("👩\u200d💻")) == "'👩\u200d💻'")
    a\x1b\u202e True
    """
    text = str(text)
    if text.isascii() and text.isprintable():
        return text
    text = _SPELT_OUT.sub(lambda found: found[0].encode().decode("unicode_escape"), text)
    return _CHARACTER_OR_JOINED.sub(_escaped, text)


def _escaped(found: re.Match[str]) -> str:
    unsafe = found[1] and unicodedata.category(found[1]) in _UNSAFE
    return repr(found[0])[1:-1] if unsafe else found[0]


def figure(value: float, width: float, sign: str = "") -> str:
    """A number with the digits that an interval of this width leaves meaningful."""
    if math.isinf(width):
        return short(value, sign)
    if not width > 1e-9 or not abs(value) < 1e15:
        return f"{value:{sign}z.6g}"
    decimals = 2 - math.floor(math.log10(width))
    # An estimate far below the width of its interval would otherwise read as 0.
    if 1e-9 < abs(value) < 100 and width > 100:
        decimals = 1
    return f"{value:{sign}z.{max(0, decimals)}f}"


def short(value: float, sign: str = "") -> str:
    """A number of unknown precision, to four digits or to the unit."""
    return f"{value:{sign}z,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:{sign}z.4g}"


def percent(share: float) -> str:
    """A share as a percentage with up to three digits, never rounded up."""
    if not share:
        return "0%"
    decimals = 2 - math.floor(math.log10(100 * share))
    return f"{math.floor(100 * share * 10**decimals + 1e-9) / 10**decimals:g}%"


def level(value: float, width: float, rate: bool = False) -> str:
    """A mean, as a percentage if it is a rate."""
    return f"{figure(100 * value, min(100 * width, 99))}%" if rate else figure(value, width)


def interval(lower: float, upper: float, rate: bool = False) -> str:
    """An interval, in words where it lacks an end.

    Examples
    --------
    >>> interval(0.0412, 0.0533, rate=True), interval(2, math.inf)
    ('[4.12%, 5.33%]', '2 or more')
    """
    if rate:
        lower, upper = max(lower, 0), min(upper, 1)
    return _ends(lower, upper, *(level(end, upper - lower, rate) for end in (lower, upper)))


def change(gap: Difference, rate: bool = False) -> str:
    """A difference and its interval. Rates differ by percentage points."""
    scale, unit = (100, " pt") if rate else (1, "")
    width = scale * (gap.upper - gap.lower)
    low, middle, high = (
        figure(scale * x, width, "+") for x in (gap.lower, gap.estimate, gap.upper)
    )
    return _with_ends(middle + unit, gap.lower, gap.upper, low, high)


def relative_change(gap: Difference) -> str:
    """A difference and its interval as shares of the control."""
    if gap.relative is None:
        return "-"
    ends = gap.relative_lower, gap.relative_upper
    if 5 < ends[1] - ends[0] < math.inf and ends[0] < 0 < ends[1]:
        return f"{gap.relative:+z.1%} (very uncertain)"
    middle, low, high = (
        f"{x:+z.1%}" if abs(x) < 1e4 else f"{100 * x:+.3g}%" for x in (gap.relative, *ends)
    )
    return _with_ends(middle, *ends, low, high)


def _with_ends(middle: str, lower: float, upper: float, low: str, high: str) -> str:
    ends = _ends(lower, upper, low, high)
    return f"{middle} {ends}" if ends.startswith("[") else f"{middle} ({ends})"


def _ends(lower: float, upper: float, low: str, high: str) -> str:
    if math.isinf(lower):
        return "unbounded" if math.isinf(upper) else f"{high} or less"
    return f"{low} or more" if math.isinf(upper) else f"[{low}, {high}]"


def roughly(count: float) -> str:
    """A forecast, to two digits."""
    return f"{float(f'{count:.2g}'):,.0f}" if count >= 10 else f"{count:.2g}"

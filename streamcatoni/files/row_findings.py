"""What a reader of the verdict should know about a table's units and rows."""

from collections.abc import Iterator, Mapping
from typing import Any

from streamcatoni.checks import listing
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Settings
from streamcatoni.files.labels import in_sorted_order
from streamcatoni.files.request import Remarks, skipped_note

# An arm with fewer rows than this, and under a hundredth of two others', is probably a slip.
_STRAY = 100


def unit_findings(
    remarks: Remarks, counts: Mapping[Any, int], settings: Settings, unit: str | None
) -> Iterator[Finding]:
    if columns := remarks.repeats.units():
        text = (
            f"Values of {listing(columns)} repeat{f' across values of {unit!r}' if unit else ''}, "
            "each within one arm, as units of assignment do; samples that share a unit can fake a "
            f"winner. Pass --unit {columns[0]!r} (unit= in Python), or --independent if they are "
            "independent all the same."
        )
        yield Finding("repeated_units", text)
    if remarks.moved_example is None:
        return
    share = max(moved / max(counts[arm], moved) for arm, moved in remarks.moved.items())
    allowed = min(metric.contamination or 0 for metric in settings.measured.values())
    seen = "unit {!r} is in both {!r} and {!r}".format(*remarks.moved_example)
    seen += f"; such units are {remarks.moved.total():,} in all, and up to {share:.2%} of an arm"
    if share > allowed:
        raise ValueError(
            f"{seen}. A unit belongs to one arm: check the unit's column, or raise contamination "
            f"from {allowed:g} to cover them"
        )
    text = f"The {seen}. Each counts for the arm of its first row, and against the contamination."
    yield Finding("units_moved", text)


def row_findings(remarks: Remarks, counts: Mapping[Any, int], chosen: bool) -> Iterator[Finding]:
    if left_out := +remarks.left_out:
        rows = "1 row" if left_out.total() == 1 else f"{left_out.total():,} rows"
        text = f"Left out {rows} of other arms: {listing(in_sorted_order(left_out))}."
        yield Finding("stray_arms", text)
    second = sorted(counts.values())[-2]
    strays = [arm for arm in in_sorted_order(counts) if counts[arm] < min(_STRAY, second / _STRAY)]
    if strays and not chosen:
        rest = ",".join(str(arm) for arm in in_sorted_order(counts) if arm not in strays)
        text = (
            f"Too few rows to judge {listing(strays)}, and an arm wins only by beating all. "
            f"To leave them out, pass --arms {rest!r} (arms= in Python)."
        )
        yield Finding("stray_arms", text)
    if remarks.skipped:
        yield Finding("skipped_rows", skipped_note(remarks.skipped))

"""The counts of an experiment's intake that are worth showing."""

from streamcatoni.runner.wire.snapshot import Snapshot

_ALWAYS = ("accepted", "duplicates", "rejected", "missing")
_WINDOWS = ("open_windows", "empty_windows", "late", "early", "unmatched", "conflicts")


def labelled_counts(snapshot: Snapshot) -> dict[str, int]:
    """The counts by label. Those about windows are left out of an experiment that has none."""
    names = _ALWAYS if snapshot.window is None else _ALWAYS + _WINDOWS
    return {name.replace("_", " "): getattr(snapshot.counts, name) for name in names}

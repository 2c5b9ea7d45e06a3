"""A report to keep: the page as one HTML file that needs nothing else."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from importlib.resources import files
from pathlib import Path

from streamcatoni.experiment.verdict import Verdict
from streamcatoni.extras import needs
from streamcatoni.reports import page
from streamcatoni.runner.wire.snapshot import Point, Snapshot

STATIC = Path(__file__).with_name("static")


def save_report(
    path: str | Path,
    experiments: Mapping[str, Verdict | Snapshot],
    histories: Mapping[str, Sequence[Point]] | None = None,
    *,
    notes: Sequence[str] = (),
) -> None:
    """Save verdicts as one HTML file, to read, print or send on.

    Parameters
    ----------
    path
        The file to write.
    experiments
        Each title's verdict, or a runner's snapshot.
    histories
        The snapshots' intervals over time. Their charts need the extra `web`.
    notes
        Sentences for the top of the report.
    """
    now, cards = time.time(), []
    for name, entry in experiments.items():
        snapshot, verdict = (entry, entry.verdict) if isinstance(entry, Snapshot) else (None, entry)
        cards.append(page.Card(name, verdict, snapshot, (histories or {}).get(name, ()), now))
    Path(path).write_bytes(b"".join(report_parts(cards, notes)))


def report_parts(cards: Sequence[page.Card], notes: Sequence[str]) -> list[bytes]:
    """The report in pieces, of which the chart library is shared by all who download one."""
    text = page.TEMPLATES.get_template("report.html").render(
        title=page.title(cards),
        overview=page.overview(cards),
        cards=[card.html(live=False) for card in cards],
        notes=notes,
        written=datetime.now().astimezone(),
        static=lambda name: (STATIC / name).read_text(encoding="utf-8"),
    )
    body, tag, end = text.encode().rpartition(b"</body>")
    charted = any(card.history for card in cards)
    return [body, *([b"<script>", _library(), b"</script>"] if charted else []), tag + end]


def chart_library() -> Path:
    """plotly.js, in the installed plotly package."""
    with needs("web"):
        return Path(str(files("plotly")), "package_data", "plotly.min.js")


@cache
def _library() -> bytes:
    return chart_library().read_bytes()

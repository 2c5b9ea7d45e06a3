"""A verdict's read-out, laid out for a terminal or a notebook."""

import html
import textwrap

from streamcatoni.experiment import readout
from streamcatoni.experiment.figures import printable
from streamcatoni.experiment.results import Results

Table = list[dict[str, str]]

_WORDS = ("metric", "arm", "segment", "verdict", "reading", "state")


def as_text(verdict: Results) -> str:
    lead, tables, notes = _parts(verdict)
    blocks = [f"{readout.headline(verdict)}\n{_wrapped(lead)}", *map(_aligned, tables)]
    return "\n\n".join(filter(None, [*blocks, _wrapped(notes)]))


def as_html(verdict: Results) -> str:
    def tags(tag: str, texts: list[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    lead, tables, notes = _parts(verdict)
    parts = [f"<p>{tags('strong', [readout.headline(verdict)])}</p>", tags("p", lead)]
    for table in tables:
        body = "".join(f"<tr>{tags('td', [*row.values()])}</tr>" for row in table)
        head = f"<thead><tr>{tags('th', [*table[0]])}</tr></thead>"
        parts.append(f"<table>{head}<tbody>{body}</tbody></table>")
    # Notebooks would typeset what stands between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}{tags("p", notes)}</div>'


def _parts(verdict: Results) -> tuple[list[str], list[Table], list[str]]:
    """The sentences that go before the tables, the tables, and the sentences after them."""
    tables = [_metrics(verdict), readout.arm_table(verdict), readout.segment_table(verdict)]
    return readout.lead(verdict), [*filter(None, tables)], readout.notes(verdict)


def _metrics(verdict: Results) -> Table:
    rows = []
    for line in readout.metric_lines(verdict):
        row = {"metric": line.metric, "arm": printable(line.arm), "value": line.value}
        if verdict.control is not None:
            row[f"vs {printable(verdict.control)}"] = line.control_value
            row |= {"difference": line.change, "relative": line.relative, "reading": line.reading}
        rows.append(row)
    return rows


def _width(cell: str) -> int:
    """The columns that text takes in a terminal."""
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)


def _aligned(table: Table) -> str:
    rows = [{title: title for title in table[0]}, *table]
    widths = {title: max(_width(row[title]) for row in rows) for title in table[0]}

    def padded(title: str, cell: str) -> str:
        room = " " * (widths[title] - _width(cell))
        return cell + room if title in _WORDS else room + cell

    return "\n".join("  ".join(padded(*cell) for cell in row.items()).rstrip() for row in rows)


def _wrapped(sentences: list[str]) -> str:
    return "\n".join(textwrap.fill(text, 80, break_on_hyphens=False) for text in sentences)

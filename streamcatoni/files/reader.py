"""The one file reader: CSV, JSON Lines, Parquet or a workbook, of any size, as checked rows."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from streamcatoni.extras import needs
from streamcatoni.files.batch import Batch
from streamcatoni.files.progress import progress_bar
from streamcatoni.files.repeats import sampled_rows
from streamcatoni.files.request import Remarks, Request, skipped_note
from streamcatoni.files.selection import completed

with needs("files"):
    from streamcatoni.files.scan import Scan
    from streamcatoni.files.tables import open_table
    from streamcatoni.files.unpack import plain_file


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Put the file's name in front of whatever is wrong with it."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{name}: the text is in another encoding than expected; save it as UTF-8, "
            "or pass its --encoding, such as cp1252 or utf-16"
        ) from error
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    except RuntimeError as error:
        # This is how DuckDB reports Ctrl-C.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def read_file(file: str | Path, request: Request, remarks: Remarks) -> Iterator[Batch]:
    """The rows or units of a file, or of standard input if it is "-", in their order.

    A fault raises ValueError when the pass reaches it. Temporary files go when the iterator ends or
    is closed.
    """
    with (
        tempfile.TemporaryDirectory(prefix="streamcatoni-") as folder,
        _blaming("standard input" if file == "-" else str(file)),
    ):
        scratch, count = Path(folder), 0
        path = plain_file(file, request.dialect.encoding, scratch)
        with closing(open_table(path, scratch, request)) as table, progress_bar("Reading") as bar:
            stream = Scan(table, request, remarks).rows(bar)
            if request.unit is not None:
                from streamcatoni.files.file_units import by_unit

                stream = by_unit(stream, request, remarks, scratch)
            for batch, _, others in stream:
                if others:
                    rows = sampled_rows(count, len(batch))
                    remarks.repeats.add(batch, rows, {name: x[rows] for name, x in others.items()})
                batch = completed(batch, request, remarks)
                count += len(batch)
                yield batch
        if not (count or remarks.left_out):
            raise ValueError(f"there are no rewards. {skipped_note(remarks.skipped)}".rstrip())

"""The one file reader: CSV, TSV, JSON Lines or Parquet, of any size, as checked rewards."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from streamcatoni.checks import integer
from streamcatoni.extras import needs
from streamcatoni.files.batch import Batch, skipped_note
from streamcatoni.files.dialect import Dialect
from streamcatoni.files.progress import progress_bar

with needs("files"):
    from streamcatoni.files.cells import CellReader
    from streamcatoni.files.spill import UnitTotals, shuffle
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


class Rewards:
    """The rewards of an open file. They can be read any number of times, in flat memory.

    A fault in the file raises ValueError when a pass reaches it, and a totals row only at the
    end. Call `scan` first if nothing may be done with the rewards of a faulty file.
    """

    def __init__(self, name: str, cells: CellReader, by_unit: bool, scratch: Path) -> None:
        self._name = name
        self._cells = cells
        self._by_unit = by_unit
        self._scratch = scratch
        self._units: UnitTotals | None = None
        self._arms: tuple[str, ...] = ()
        self._count = 0

    def scan(self) -> None:
        """Check the whole file, unless a pass has already ended."""
        if not self._count:
            for _ in self.batches(progress=True):
                pass

    @property
    def arms(self) -> tuple[str, ...]:
        """The arms' names, sorted."""
        self.scan()
        return self._arms

    @property
    def count(self) -> int:
        """The number of usable rewards, or of units."""
        self.scan()
        return self._count

    @property
    def skipped(self) -> int:
        """The number of rows left out because a cell was empty or NA."""
        self.scan()
        return self._cells.skipped

    def batches(self, progress: bool = False) -> Iterator[Batch]:
        """The rewards in the file's order, with a bar on a terminal if `progress`."""
        count = 0
        with _blaming(self._name), progress_bar("Reading", progress) as advance:
            checked = self._cells.read(advance)
            if self._by_unit and self._units is None:
                self._units = UnitTotals(checked, self._scratch)
            for batch in self._units or (batch for batch, _ in checked):
                count += len(batch.values)
                yield batch
            if not count:
                note = skipped_note(self._cells.skipped)
                raise ValueError(f"there are no rewards. {note}".rstrip())
        self._arms, self._count = tuple(sorted(batch.names)), count

    def shuffled(self, seed: int) -> Iterator[Batch]:
        """The rewards in a uniformly random order that depends on `seed` and the rows alone."""
        seed = integer("seed", seed)
        return shuffle(self.batches(progress=True), self.count, seed, self._scratch)


@contextmanager
def open_rewards(
    file: str | Path,
    *,
    reward: str | None,
    arm: str | None = None,
    unit: str | None = None,
    dialect: Dialect | None = None,
) -> Iterator[Rewards]:
    """Open a file of rewards. Its temporary files are removed when the block ends.

    Parameters
    ----------
    file
        A path, or "-" for standard input.
    reward
        The column of rewards. None will do for a file with one column.
    arm
        The column that names each row's arm. Without it all rows are of the arm "".
    unit
        A column such as the user. The rewards of one unit are summed into one sample.
    dialect
        What the file itself leaves open.
    """
    name = "standard input" if file == "-" else str(file)
    dialect = dialect or Dialect()
    wanted = [reward, *(column for column in (arm, unit) if column is not None)]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="streamcatoni-")))
        with _blaming(name):
            path = plain_file(file, dialect.encoding, scratch)
            table = stack.enter_context(closing(open_table(path, scratch, wanted, dialect)))
        cells = CellReader(table, arm is not None, unit is not None, dialect.decimal)
        yield Rewards(name, cells, unit is not None, scratch)

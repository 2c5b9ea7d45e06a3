"""The state file: its transactions, and the lock that admits one runner."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec

from streamcatoni.runner.storage.schema import SCHEMA, migrate


def as_json(names: Iterable[str]) -> str:
    """Pack names for `json_each`, so that one statement handles a whole batch."""
    return msgspec.json.encode(list(names)).decode()


class Store:
    """A state file opened by its one runner. Use it from the thread that opened it."""

    def __init__(self, path: Path) -> None:
        self.path = path = Path(path).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, explained(path):
            stack.enter_context(closing(_take_lock(path)))
            self.db = stack.enter_context(closing(sqlite3.connect(path, isolation_level=None)))
            if _is_blank(self.db):
                self.db.executescript(SCHEMA)
            with self.transaction():
                migrate(self.db, path)
            self.db.execute("PRAGMA journal_mode = WAL")
            self.db.execute("PRAGMA journal_size_limit = 67108864")
            self.db.execute("PRAGMA cache_size = -16384")
            # An acknowledgement promises that the commit survives a power cut.
            self.db.execute("PRAGMA synchronous = FULL")
            self.db.execute("PRAGMA fullfsync = ON")
            self.client_id, filters = self.db.execute("SELECT * FROM session").fetchone()
            self.filters = msgspec.json.decode(filters, type=list[str])
            self._open = stack.pop_all()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all that the block writes, or none of it."""
        with explained(self.path):
            if self.db.in_transaction:  # The last rollback failed too.
                self.db.rollback()
            self.db.execute("BEGIN")
            try:
                with self.db:
                    yield
            except sqlite3.OperationalError:
                # A full disk may leave room to reuse the log once it has been copied to the file.
                with suppress(sqlite3.Error):
                    self.db.execute("PRAGMA wal_checkpoint(PASSIVE)")
                raise

    def save_filters(self, filters: list[str]) -> None:
        self.db.execute("UPDATE session SET filters = ?", (as_json(filters),))
        self.filters = filters

    def close(self) -> None:
        # Out of WAL mode the state is one file, which can be read without the right to write.
        with suppress(sqlite3.Error):
            self.db.execute("PRAGMA busy_timeout = 0")
            self.db.execute("PRAGMA journal_mode = DELETE")
        self._open.close()


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a state file read-only, as of one commit."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no state at {path}; `streamcatoni run` creates it")
    with explained(path), closing(_read_only(path, timeout=5)) as db:
        db.execute("BEGIN")
        migrate(db, path)
        yield db


def is_locked(path: Path) -> bool:
    """Tell whether a runner has the state file open."""
    try:
        with closing(_read_only(_lock_path(path), timeout=0)) as lock:
            _is_blank(lock)
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into built-in ones that name the file."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(f"cannot use the state file {path}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path} is damaged or not a streamcatoni state file: {error}") from error


def _lock_path(path: Path) -> Path:
    return Path(f"{path.resolve()}.lock")


def _take_lock(path: Path) -> sqlite3.Connection:
    # SQLite's lock on an empty file works on every platform, and dies with its process.
    lock = sqlite3.connect(_lock_path(path), isolation_level=None, timeout=1)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        lock.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise OSError(f"another runner is using {path}; a state file has one runner") from None
        raise
    return lock


def _read_only(path: Path, timeout: float) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?mode=ro"
    return sqlite3.connect(uri, uri=True, isolation_level=None, timeout=timeout)


def _is_blank(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master").fetchone() is None

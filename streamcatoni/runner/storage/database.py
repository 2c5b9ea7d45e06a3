"""The state file: its transactions, and the lock that admits one runner."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec

from streamcatoni.runner.storage.records import Routes
from streamcatoni.runner.storage.schema import SCHEMA, migrate, pending


def as_json(names: Iterable[str]) -> str:
    """Pack names for `json_each`, so that one statement handles a whole batch."""
    return msgspec.json.encode(list(names)).decode()


class Store:
    """A state file opened by its one runner. Use it from the thread that opened it.

    Attributes
    ----------
    client_id, filters, subscribed
        The runner's session, and whether the broker should hold it: None if that is not known.

    """

    def __init__(self, path: Path) -> None:
        self.path = path = Path(path).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, explained(path):
            stack.enter_context(closing(_take_lock(path)))
            if not path.exists():
                _create(path)
            _check_not_empty(path)
            self._identity = path.stat()
            self.db = stack.enter_context(closing(sqlite3.connect(path, isolation_level=None)))
            with self.transaction():
                migrate(self.db, path)
                _check_indexes(self.db)
            self.db.execute("PRAGMA journal_mode = WAL")
            self.db.execute("PRAGMA journal_size_limit = 67108864")
            self.db.execute("PRAGMA cache_size = -16384")
            # An acknowledgement promises that the commit survives a power cut.
            self.db.execute("PRAGMA synchronous = FULL")
            self.db.execute("PRAGMA fullfsync = ON")
            session = self.db.execute("SELECT client_id, filters, subscribed FROM session")
            self.client_id, filters, subscribed = session.fetchone()
            self.subscribed = None if subscribed is None else bool(subscribed)
            self.filters = msgspec.json.decode(filters, type=list[str])
            self._open = stack.pop_all()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all that the block writes, or none of it."""
        with explained(self.path):
            self._check_in_place()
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

    def _check_in_place(self) -> None:
        """SQLite would go on writing to a file that no later runner can open."""
        with suppress(FileNotFoundError):
            if (found := self.path.stat()).st_size and os.path.samestat(found, self._identity):
                return
        raise OSError(
            f"the state file {self.path} was deleted, emptied or replaced while in use; move it "
            "back, or stop the runner"
        )

    def save_session(self, filters: list[str], subscribed: bool | None) -> None:
        with self.transaction():
            row = (as_json(filters), subscribed)
            self.db.execute("UPDATE session SET filters = ?, subscribed = ?", row)
        self.filters, self.subscribed = filters, subscribed

    def routes(self) -> list[Routes]:
        """Return the routes in force, and then those whose backlog may not have been read."""
        [routes] = self.db.execute("SELECT routes FROM session").fetchone()
        return msgspec.json.decode(routes, type=list[Routes])

    def save_routes(self, routes: list[Routes]) -> None:
        self.db.execute("UPDATE session SET routes = ?", (msgspec.json.encode(routes).decode(),))

    def close(self) -> None:
        # Out of WAL mode the state is one file, which can be read without the right to write.
        with suppress(sqlite3.Error, OSError):
            self._check_in_place()
            self.db.execute("PRAGMA busy_timeout = 0")
            self.db.execute("PRAGMA journal_mode = DELETE")
        self._open.close()


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a state file read-only, as of one commit."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no state at {path}; `streamcatoni run` creates it")
    _check_not_empty(path)
    with explained(path), closing(_read_only(path, timeout=5)) as db:
        db.execute("BEGIN")
        if not pending(db, path):
            yield db
            return
        # A database without a name is a temporary file.
        with closing(sqlite3.connect("")) as copy:
            db.backup(copy)
            migrate(copy, path)
            yield copy


def is_locked(path: Path) -> bool:
    """Tell whether a runner has the state file open."""
    try:
        with closing(_read_only(_lock_path(path), timeout=0)) as lock:
            lock.execute("SELECT 1 FROM sqlite_master")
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
    except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError) as error:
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


def _create(path: Path) -> None:
    """Put a new file in place whole, so that an empty one is always a damaged one."""
    draft = Path(f"{path}.new")
    # The log of a deleted file would be applied to this one.
    for leftover in (draft, f"{draft}-journal", f"{path}-wal", f"{path}-shm", f"{path}-journal"):
        Path(leftover).unlink(missing_ok=True)
    with closing(sqlite3.connect(draft, isolation_level=None)) as db:
        db.executescript(SCHEMA)
    draft.rename(path)


def _check_not_empty(path: Path) -> None:
    if not path.stat().st_size:
        raise ValueError(
            f"the state file {path} is empty, so what it held is lost; restore a backup, or "
            "delete it to start every experiment again"
        )


def _check_indexes(db: sqlite3.Connection) -> None:
    """A damaged key would hide a unit or a reward, which no checksum of its value can show."""
    for table in ("units", "unmatched"):
        [fault] = db.execute(f"PRAGMA integrity_check({table})").fetchone()
        if fault != "ok":
            raise sqlite3.DatabaseError(fault)

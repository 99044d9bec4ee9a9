"""Opens, creates and replaces map files, and runs transactions on them."""

import contextlib
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

from mroi_jax.atomic import replace_file, replacing
from mroi_jax.errors import MroiError
from mroi_jax.formats.names import VIDEO_SUFFIXES
from mroi_jax.formats.sources import IMAGE_SUFFIXES
from mroi_jax.mapping.layout import APPLICATION_ID, FORMAT_VERSION, SCHEMA, Header

Item = TypeVar("Item")

_LOCK_WAIT_SECONDS = 60
_FEWEST_FOR_TWO_THREADS = 64
_NOT_A_MAP = "{path} is not a map; name a file that `mroi build` made"
_DAMAGED = "{path} is damaged ({error}); restore a copy or build it again"
_FAILURES = {
    sqlite3.SQLITE_NOTADB: _NOT_A_MAP,
    sqlite3.SQLITE_BUSY: "another program keeps {path} locked; try again when it has finished",
    sqlite3.SQLITE_FULL: "the disk that holds {path} is full; free some space and run this again",
    sqlite3.SQLITE_READONLY: "{path} or its folder is read-only; copy it to a writable folder",
    sqlite3.SQLITE_READONLY_DBMOVED: "{path} was replaced or moved while open; open it again",
    sqlite3.SQLITE_CANTOPEN: "cannot open {path}; check its permissions and its folder's",
    sqlite3.SQLITE_IOERR: "cannot read or write {path} ({error}); check the disk and its space",
}


class Database:
    """A connection to a map, which threads may share.

    It keeps SQLite's rollback journal: with a write-ahead log, a copy of the one file could lack
    committed places.
    """

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise MroiError(f"there is no map at {path}; make one with `mroi build`")
        if not path.is_file():
            raise MroiError(_NOT_A_MAP.format(path=path))
        self.path = path
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._connection, self._lock = _connect(path), threading.Lock()
        # Opened now, so that it reads the same file even if another takes its name later.
        self._second, self._second_lock = _connect(path), threading.Lock()
        try:
            self.header = self._read_header()
        except BaseException:
            self.close()
            raise

    @classmethod
    def temporary(cls, header: Header) -> Self:
        """An empty map that is deleted when closed, and so never waits for the disk."""
        folder = tempfile.TemporaryDirectory(prefix="mroi.")
        path = Path(folder.name, "temporary.mroi")
        create_database(path, header, finished=True)
        opened = cls(path)
        opened._folder = folder
        opened._connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
        return opened

    def close(self) -> None:
        self._connection.close()
        self._second.close()
        if self._folder is not None:
            self._folder.cleanup()

    @contextlib.contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Commits the block's work, or none of it. A writer waits for other writers first."""
        with self._lock, _naming_failures(self.path), self._connection:
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield self._connection

    def read_each(
        self, read: Callable[[sqlite3.Connection, Item], None], items: Sequence[Item]
    ) -> None:
        """Calls `read` on every item: if they are many, in two threads and two transactions.

        SQLite copies a large value page by page, at a quarter of the speed of a plain read.
        """
        half = len(items) // 2 if len(items) >= _FEWEST_FOR_TWO_THREADS else 0

        def read_the_first_half() -> None:
            with self._second_lock, _naming_failures(self.path), self._second:
                self._second.execute("BEGIN")
                for item in items[:half]:
                    read(self._second, item)

        with ThreadPoolExecutor(1) as pool:
            others = [pool.submit(read_the_first_half)] if half else []
            with self.transaction() as database:
                for item in items[half:]:
                    read(database, item)
        for other in others:
            other.result()

    def damaged(self, cause: object) -> MroiError:
        return MroiError(_DAMAGED.format(path=self.path, error=cause))

    def _read_header(self) -> Header:
        with self.transaction() as database:
            if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise MroiError(_NOT_A_MAP.format(path=self.path))
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version != FORMAT_VERSION:
                raise MroiError(
                    f"{self.path} has map format {version}, but this release reads format "
                    f"{FORMAT_VERSION}; upgrade mroi_jax"
                )
            try:
                return Header.read(database)
            except (TypeError, ValueError) as error:
                raise self.damaged(error) from error


def looks_like_map(path: Path) -> bool:
    """Whether a file starts as a map does, whatever its version or state."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(72)[68:] == APPLICATION_ID.to_bytes(4)  # Its place in SQLite's header.


def check_target(path: Path, *, overwrite: bool) -> None:
    """Raises unless a new map may be written at `path`."""
    if not path.exists():
        return
    if not path.is_file() or path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        raise MroiError(
            f"{path} is a folder, an image or a video; name the map first, then its sources"
        )
    if not overwrite:
        other_cure = "extend it with `mroi add`" if looks_like_map(path) else "choose another name"
        raise MroiError(f"{path} already exists; {other_cure}, or replace it with --overwrite")


def create_database(path: Path, header: Header, *, finished: bool) -> None:
    """Writes an empty map, which appears at `path` whole or not at all."""
    with replacing(path) as draft, _naming_failures(path):
        with contextlib.closing(sqlite3.connect(draft)) as database, database:
            database.executescript(SCHEMA)
            header.write(database)
            database.execute("INSERT INTO state VALUES (?)", (finished,))
        _drop_journal(path)


def move_database(source: Path, target: Path) -> None:
    """Puts a closed map in the place of another."""
    _drop_journal(target)
    replace_file(source, target)


def _connect(path: Path) -> sqlite3.Connection:
    with _naming_failures(path):
        # mode=rw never creates a file, and still opens a write-protected one for reading.
        return sqlite3.connect(
            f"{path.absolute().as_uri()}?mode=rw",
            uri=True,
            timeout=_LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )


def _drop_journal(path: Path) -> None:
    """SQLite would roll a killed writer's journal back into the file that replaces its own."""
    Path(f"{path.resolve()}-journal").unlink(missing_ok=True)


@contextlib.contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.ProgrammingError:  # Such as using a closed map: the file is not at fault.
        raise
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0)  # Its low byte is the general kind.
        message = _FAILURES.get(code) or _FAILURES.get(code & 0xFF, _DAMAGED)
        raise MroiError(message.format(path=path, error=error)) from error

"""Opens, creates and replaces map files, and runs transactions on them."""

import contextlib
import functools
import os
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePath
from typing import NamedTuple, Self, TypeVar

from mroi_jax.atomic import replace_file, replacing
from mroi_jax.errors import MroiError
from mroi_jax.extraction.recipes import UnknownMethodError
from mroi_jax.frames.names import IMAGE_SUFFIXES, RECORDING_SUFFIXES
from mroi_jax.mapfile import format_1, journal
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.places import place_count
from mroi_jax.mapfile.points import refresh_points
from mroi_jax.mapfile.schema import (
    APPLICATION_ID,
    FORMAT_VERSION,
    PAGE_BYTES,
    SCHEMA,
    Connection,
    Damage,
    format_of,
    record_dtype,
)

Item = TypeVar("Item")

_LOCK_WAIT_SECONDS = 60
_PRAGMAS = """
PRAGMA trusted_schema = OFF;  -- These two are SQLite's advice for a file from a stranger.
PRAGMA cell_size_check = ON;
PRAGMA cache_spill = 65536;  -- Pages. A writer that spills shuts readers out until it commits.
"""
_MOVED = "{path} was replaced or moved while open; open it again"
_FEWEST_FOR_TWO_THREADS = 64
_STEPS_OF_A_PEEK = 10_000
_NOT_A_MAP = "{path} is not a map; name a file that `mroi build` made"
_DAMAGED = "{path} is damaged ({error}); restore a copy or build it again"
_OTHER_FAILURE = (
    f"SQLite {sqlite3.sqlite_version} cannot use {{path}} ({{error}}); "
    "try a copy on a local disk, or a Python with a newer SQLite"
)
_FAILURES = {
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _NOT_A_MAP,
    sqlite3.SQLITE_BUSY: "another program keeps {path} locked; try again when it has finished",
    sqlite3.SQLITE_FULL: "the disk that holds {path} is full; free some space and run this again",
    sqlite3.SQLITE_READONLY: "{path} or its folder is read-only; copy it to a writable folder",
    sqlite3.SQLITE_READONLY_DBMOVED: _MOVED,
    sqlite3.SQLITE_READONLY_ROLLBACK: (
        "{path} is read-only and a write to it was interrupted; "
        "copy it with its -journal file to a writable folder"
    ),
    sqlite3.SQLITE_CANTOPEN: "cannot open {path}; check its permissions and its folder's",
    sqlite3.SQLITE_IOERR: "cannot read or write {path} ({error}); check the disk and its space",
}


class _Format(NamedTuple):
    schema: dict[str, str]
    read_header: Callable[[Connection], Header]


_FORMATS = {1: _Format(format_1.SCHEMA, format_1.read_header), 2: _Format(SCHEMA, Header.read)}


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
        if journal.is_foreign(path, lambda: _peek(path, "SELECT writing FROM state")):
            raise MroiError(
                f"{journal.journal_of(path)} was left by a write to another copy of {path}, and "
                "would damage this one; delete the journal, or put that copy back"
            )
        self.path = path
        self._real_path, self._file = path.resolve(), path.stat()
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
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        """Commits the block's work, or none of it. A writer waits for other writers first.

        A map of an older format is upgraded as part of its first write.
        """
        with self._lock, naming_failures(self.path), self._connection as database:
            self._begin(database, write=write)
            if write:  # It comes first, since journal.py looks for it at the start of the journal.
                (tokens,) = database.execute("SELECT writing FROM state").fetchone()
                database.execute("UPDATE state SET writing = ?", (journal.next_tokens(tokens),))
                if format_of(database) == 1:
                    format_1.upgrade(database)
                    refresh_points(database, range(place_count(database)))
            yield database

    def format_version(self) -> int:
        with self.transaction() as database:
            return format_of(database)

    def read_each(self, read: Callable[[Connection, Item], None], items: Sequence[Item]) -> None:
        """Calls `read` on every item: if they are many, in two threads and two transactions.

        SQLite copies a large value page by page, at a quarter of the speed of a plain read.
        """

        def read_all(database: Connection, lock: threading.Lock, some: Sequence[Item]) -> None:
            with lock, naming_failures(self.path), database:
                self._begin(database, write=False)
                for item in some:
                    read(database, item)

        if len(items) < _FEWEST_FOR_TWO_THREADS:
            return read_all(self._connection, self._lock, items)
        half = len(items) // 2
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(read_all, self._second, self._second_lock, items[:half])
            read_all(self._connection, self._lock, items[half:])
            return first.result()

    def _begin(self, database: Connection, *, write: bool) -> None:
        # SQLite finds a journal by its name. It would take that of the file that has replaced
        # this one for a crashed writer's, roll it back into this one, and delete it.
        with contextlib.suppress(FileNotFoundError):
            if not os.path.samestat(self._real_path.stat(), self._file):
                raise MroiError(_MOVED.format(path=self.path))
        database.execute("BEGIN IMMEDIATE" if write else "BEGIN")

    def _read_header(self) -> Header:
        with self.transaction() as database:
            if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise MroiError(_NOT_A_MAP.format(path=self.path))
            version = format_of(database)
            if version not in _FORMATS:
                raise MroiError(
                    f"{self.path} has map format {version}, but this release reads up to format "
                    f"{FORMAT_VERSION}; upgrade mroi_jax"
                )
            # A view or a trigger could change what a statement does, or never end.
            if _schema_of(database) != _own_schema(version):
                raise Damage("its tables are not those of a map")
            try:
                states = database.execute("SELECT typeof(removals) FROM state").fetchmany(2)
                if states != [("integer",)]:
                    raise Damage("its state cannot be read")
                header = _FORMATS[version].read_header(database)
                needed = place_count(database) * record_dtype(header.recipe.method).itemsize
            except UnknownMethodError as error:
                raise MroiError(f"cannot open {self.path}: {error}") from error
            except (TypeError, ValueError, LookupError, ArithmeticError, RecursionError) as error:
                raise Damage(str(error).partition(";")[0][:200]) from error
            if not 0 <= needed <= self.path.stat().st_size:  # The count later sizes arrays.
                raise Damage("it is too small for its places")
        return header


def looks_like_map(path: Path) -> bool:
    """Whether a file starts as a map does, whatever its version or state."""
    return path.is_file() and _peek(path, "PRAGMA application_id") == APPLICATION_ID


def _peek(path: Path, query: str) -> object:
    """One value from the file as it lies, with no lock or rollback. False if it cannot be read."""
    # Through SQLite, since to close the file in any other way drops this process's locks on it.
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect(_uri(path, "immutable=1"), uri=True)) as database,
    ):
        # The schema is not checked yet, and a stranger's view might never end.
        database.set_progress_handler(lambda: True, _STEPS_OF_A_PEEK)
        database.execute("PRAGMA writable_schema = ON")  # It then accepts a file that is cut off.
        return (database.execute(query).fetchone() or (False,))[0]
    return False


def check_target(path: Path, *, overwrite: bool, extender: str = "add") -> None:
    """Raises unless a new map may be written at `path`. `extender` would keep the old one."""
    if not path.exists():
        return
    if not path.is_file() or path.suffix.lower() in IMAGE_SUFFIXES | RECORDING_SUFFIXES:
        raise MroiError(
            f"{path} is a folder, an image or a video; name the map first, then its sources"
        )
    if not overwrite:
        cure = (
            f"extend it with `mroi {extender}`" if looks_like_map(path) else "choose another name"
        )
        raise MroiError(f"{path} already exists; {cure}, or discard it with --overwrite")


def create_database(
    path: Path, header: Header, *, finished: bool, command: bytes | None = None
) -> None:
    """Writes an empty map, which appears at `path` whole or not at all."""
    with contextlib.ExitStack() as until_replaced, replacing(path) as draft:
        with naming_failures(path), contextlib.closing(sqlite3.connect(draft)) as database:
            database.executescript(
                f"""PRAGMA journal_mode = MEMORY; PRAGMA page_size = {PAGE_BYTES}; BEGIN;
                PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
                {";".join(SCHEMA.values())}"""
            )
            header.write(database)
            state = (finished, command, journal.next_tokens())
            database.execute("INSERT INTO state VALUES (?, 0, ?, ?)", state)
            database.commit()
        until_replaced.enter_context(_retiring(path))


def move_database(source: Path, target: Path, last_check: Callable[[], None]) -> None:
    """Puts a closed map in the place of another. Nothing is written to that after `last_check`."""
    with _retiring(target):
        last_check()
        replace_file(source, target)


@contextlib.contextmanager
def _retiring(path: Path) -> Iterator[None]:
    """Leaves a file without a journal, which SQLite would roll back into the one that replaces it.

    Taking the write lock waits for a live writer's journal, and rolls back a killed one's.
    """
    with contextlib.ExitStack() as stack, naming_failures(path):
        try:
            old = sqlite3.connect(_uri(path, "mode=rw"), uri=True, timeout=_LOCK_WAIT_SECONDS)
            stack.enter_context(contextlib.closing(old)).execute("BEGIN IMMEDIATE")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:  # Else it is no map, or not there.
                raise
        journal.journal_of(path).unlink(missing_ok=True)
        if os.name == "nt":  # Windows replaces no file that is open.
            stack.close()
        yield


def _connect(path: Path) -> Connection:
    with naming_failures(path):
        # mode=rw never creates a file, and still opens a write-protected one for reading.
        database = sqlite3.connect(
            _uri(path, "mode=rw"),
            uri=True,
            timeout=_LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            factory=Connection,
        )
        database.map_folder = path.resolve().parent
        database.executescript(_PRAGMAS)
        return database


def _uri(path: Path, parameter: str) -> str:
    return f"{sqlite_uri(path.absolute())}?{parameter}"


def sqlite_uri(path: PurePath) -> str:
    """SQLite refuses a host name, so a Windows share is written file:////nas/maps and not file://nas."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _schema_of(database: sqlite3.Connection) -> set[tuple[str, str]]:
    query = "SELECT name, sql FROM sqlite_master"
    return {(name, " ".join(str(sql).split())) for name, sql in database.execute(query)}


@functools.cache
def _own_schema(version: int) -> set[tuple[str, str]]:
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript(";".join(_FORMATS[version].schema.values()))
        return _schema_of(database)


@contextlib.contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """Turns SQLite's errors into one line that names the map, the cause and the cure."""
    try:
        yield
    except sqlite3.ProgrammingError:  # Such as using a closed map: the file is not at fault.
        raise
    except sqlite3.DatabaseError as error:
        # An error without a code is about content: our own `Damage`, or text that is not UTF-8.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
        kind = code & 0xFF
        message = _FAILURES.get(code) or _FAILURES.get(kind, _OTHER_FAILURE)
        raise MroiError(message.format(path=path, error=error)) from error

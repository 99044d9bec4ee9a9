"""Tells whether the journal beside a map is that map's own.

SQLite knows a journal only by its name, and would roll a killed writer's back into a backup that
has been restored since. So each commit of a writer counts up a number that follows its mark in
`state`, and the journal holds that row as it was before the commit.
"""

import os
import struct
from collections.abc import Callable
from pathlib import Path

MARK_BYTES = 32

_COUNT_BYTES = 8
_MAGIC = bytes.fromhex("d9d505f920a163d7")  # SQLite writes it just before it changes the map.
# The pages saved, the map's pages, and the bytes of this header and of a page.
_HEADER = struct.Struct(">8xI4xIII")
_STATE_PAGE = (3).to_bytes(4)  # The schema's second table.
_START_BYTES = 2**17  # The state's page is saved first, after a header of up to 64 kB.
_PAGES_OF_A_MARK = 2  # The first page and the state's.


def begun(mark: bytes) -> bytes:
    """A writer's first `state.writing`. Its count is random, so that no earlier backup has it."""
    return mark + os.urandom(_COUNT_BYTES)


def counted_on(writing: bytes, commits: int = 1) -> bytes:
    """What `state.writing` is so many commits later."""
    count = (int.from_bytes(writing[MARK_BYTES:]) + commits) % 256**_COUNT_BYTES
    return writing[:MARK_BYTES] + count.to_bytes(_COUNT_BYTES)


def journal_of(path: Path) -> Path:
    return Path(f"{path.resolve()}-journal")


def is_foreign(path: Path, read_writing: Callable[[], object]) -> bool:
    """Whether a journal waits to undo a commit that was made to another state of the map.

    `read_writing` reads the file as it lies, and gives anything but bytes or None if it cannot.
    """
    start = _start_of(journal_of(path))
    if not start.startswith(_MAGIC) or len(start) < _HEADER.size:
        return False
    saved, pages, header_bytes, page_bytes = _HEADER.unpack_from(start)
    if not start.startswith(_STATE_PAGE, header_bytes):  # Another program's, which has no count.
        return False
    size, writing = path.stat().st_size, read_writing()
    if _start_of(journal_of(path)) != start:  # Its writer is alive.
        return False
    if saved <= _PAGES_OF_A_MARK:  # Perhaps the commit that sets or clears the mark.
        return size != pages * page_bytes
    if isinstance(writing, bytes):
        return writing not in start and counted_on(writing, -1) not in start
    return writing is None


def _start_of(journal: Path) -> bytes:
    try:
        with journal.open("rb") as file:
            return file.read(_START_BYTES)
    except OSError:  # Mostly there is none. SQLite reports one that it cannot read.
        return b""

"""Scratch space for downloads and checkpoints, which take their names only once they are whole."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

DRAFT, LOCK = ".mroi-draft", ".mroi-lock"


@contextlib.contextmanager
def drafting_in(folder: Path) -> Iterator[Path]:
    """Yields an empty folder inside `folder`, to one process at a time.

    Its name is fixed, so that the next run frees the space that a killed one has taken.
    """
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        shutil.rmtree(folder / DRAFT, ignore_errors=True)
        (folder / DRAFT).mkdir()
        try:
            yield folder / DRAFT
        finally:
            shutil.rmtree(folder / DRAFT, ignore_errors=True)

"""Scratch space for downloads and checkpoints, which take their names only once they are whole."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from mroi_jax.atomic import locked

DRAFT, LOCK = ".mroi.draft", ".mroi.lock"
_NO_TIMEOUT = -1  # A download may take any time.


@contextlib.contextmanager
def drafting_in(folder: Path) -> Iterator[Path]:
    """Yields an empty folder inside `folder`, to one process at a time.

    Its name is fixed, so that the next run frees the space that a killed one has taken.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "mroi", "lock", _NO_TIMEOUT):
        shutil.rmtree(folder / DRAFT, ignore_errors=True)
        (folder / DRAFT).mkdir()
        try:
            yield folder / DRAFT
        finally:
            shutil.rmtree(folder / DRAFT, ignore_errors=True)

"""Where the images of a traverse lie. A "folder" may also be a video, which holds its frames.

A map records each folder twice: by its absolute path, and by the way to it from the map. So the
images are found when the map moves alone, and when both move together.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from mroi_jax.errors import UnreadableImageError
from mroi_jax.frames.images import file_digest
from mroi_jax.frames.names import name_in_traverse, split_frame_name
from mroi_jax.mapfile.schema import Connection

FolderRow = tuple[bytes, bytes]  # The absolute path, and the relative one or nothing.

_PLACES_LOOKED_FOR = 16  # At each end of a traverse.


def origin_of(folder: Path | None) -> bytes:
    """Stands for the path that a traverse was first added from, without giving that path away."""
    return hashlib.sha256(os.fsencode(folder)).digest()[:16] if folder else b""


def image_path(folder: Path, place_name: str) -> Path:
    """The file that would hold the place's image."""
    return folder if split_frame_name(place_name) else folder / name_in_traverse(place_name)


def is_plain_file(path: Path) -> bool:
    """Reading a pipe or a device may never end, nor may one of the sizeless files in /proc."""
    return os.path.isfile(path) and os.path.getsize(path) > 0


def is_recording(path: Path) -> bool:
    """Whether a video or a bag may lie there. A ROS 2 bag is a folder."""
    return is_plain_file(path) or is_plain_file(path / "metadata.yaml")


def relative_to_map(database: Connection, folder: Path) -> bytes:
    with contextlib.suppress(ValueError):  # On Windows, no way leads to another drive.
        real = Path(os.path.realpath(folder.parent), folder.name)
        return os.fsencode(Path(os.path.relpath(real, database.map_folder)).as_posix())
    return b""


def record_folders(database: Connection, traverse_id: int, folders: Iterable[Path]) -> None:
    """Adds to the folders that the traverse has. A later copy never displaces an earlier one."""
    rows = [(traverse_id, os.fsencode(x), relative_to_map(database, x)) for x in folders]
    database.executemany("INSERT OR IGNORE INTO folders VALUES (?, ?, ?)", rows)


def present_folders(
    database: Connection, traverse_id: int, rows: Iterable[FolderRow]
) -> tuple[Path, ...]:
    """Where to look for the traverse's images now. Those that moved with the map come first."""
    moved, recorded = [], []
    for stored, relative in rows:
        absolute = Path(os.fsdecode(stored))
        beside = Path(os.path.normpath(database.map_folder / os.fsdecode(relative)))
        has_moved = (
            bool(relative)
            and not _is_same(beside, absolute)
            and _holds_images_of(database, traverse_id, beside)
        )
        moved += [beside] * has_moved
        recorded += [absolute] * (not has_moved or os.path.exists(absolute))
    if len(recorded) > 1:  # One that is gone stays, since its disk may only be unplugged.
        recorded.sort(key=lambda folder: not os.path.exists(folder))
    return tuple(dict.fromkeys(moved + recorded))


def _is_same(first: Path, second: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return first == second or first.samefile(second)
    return False


def _holds_images_of(database: Connection, traverse_id: int, folder: Path) -> bool:
    """A map that moved alone may have landed beside another folder of the same name."""
    query = (
        "SELECT CAST(name AS TEXT), digest FROM places WHERE traverse = ? ORDER BY frame {} LIMIT ?"
    )
    return os.path.exists(folder) and any(
        _holds(folder, *place)
        for order in ("ASC", "DESC")
        for place in database.execute(query.format(order), (traverse_id, _PLACES_LOOKED_FOR))
    )


def _holds(folder: Path, place_name: str, digest: bytes) -> bool:
    """Cameras repeat their file names, so a photo must also have the right content."""
    path = image_path(folder, place_name)
    if path == folder:
        return is_recording(path)
    with contextlib.suppress(UnreadableImageError):
        return is_plain_file(path) and file_digest(path) == digest
    return False

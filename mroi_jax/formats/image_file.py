"""The record of one image or video frame, known before any pixel is decoded."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.formats.images import file_digest
from mroi_jax.formats.positions import Position
from mroi_jax.formats.video_index import VideoFrame


@dataclasses.dataclass(frozen=True, slots=True)
class ImageFile:
    """An image on disk, or a frame of a video.

    Attributes:
        path: Where the image or the video is, from the root.
        name: Its path from the parent of the folder given, or its file name if given alone.
            A frame's name ends in "#" and its number.
        frame: Its number in its traverse, or None if the order is no route: for an image given
            alone, and for @utm@ names.
        position: Where it was taken, if known.
        time: When it was taken, in ISO 8601, if known.
        seconds: The time into its video, or its stamp in a KITTI or TUM sequence.
        video_frame: How to decode it, or None for an image.
    """

    path: Path
    name: str
    frame: int | None
    position: Position | None = None
    time: str | None = None
    seconds: float | None = None
    video_frame: VideoFrame | None = dataclasses.field(default=None, repr=False)

    @property
    def traverse(self) -> Path:
        """Its folder, or its video."""
        return self.path if self.video_frame else self.path.parent


def digest_of(file: ImageFile) -> bytes:
    """The digest that its picture will carry, without decoding."""
    return file.video_frame.digest if file.video_frame else file_digest(file.path)


def by_traverse(files: Iterable[ImageFile]) -> list[list[ImageFile]]:
    """The files of each traverse, in their order."""
    traverses: dict[Path, list[ImageFile]] = {}
    for file in files:
        traverses.setdefault(file.traverse, []).append(file)
    return list(traverses.values())


def require_one_route(files: Sequence[ImageFile], needed_by: str) -> None:
    """Refuses several traverses, and images in no order. `needed_by` starts the message."""
    first, *others = by_traverse(files)
    if others:
        raise MroiError(
            f"{needed_by} fits one traverse, but there are {len(others) + 1}, such as "
            f"{first[0].traverse} and {others[0][0].traverse}; give one at a time"
        )
    for file in files:
        if file.frame is None:
            raise MroiError(
                f"{needed_by} needs frames in order, and {file.name} has no place in one; "
                "name a video, or a folder without @utm@ names"
            )

"""`Frame`: one image of a source, as it is known before any pixel is decoded."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jax.typing import ArrayLike
from PIL import Image

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position
from mroi_jax.frames.descriptors import NoPixels, is_vector
from mroi_jax.frames.names import traverse_of
from mroi_jax.frames.pixels import ArrayReader, FileReader, PixelReader
from mroi_jax.frames.times import Time

AnyImage = ArrayLike | Image.Image | str | os.PathLike[str]


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """An image with its name. Sources yield these, and so can your own code.

    Attributes:
        name: Such as "walk/17". What comes before the last slash names its traverse.
        pixels: RGB or grey uint8, a PIL image, the path of an image file, or a `PixelReader`.
            A frame that has no image may have its descriptor here.
        time: When it was taken: ISO 8601 text, a `datetime`, or seconds as in a ROS stamp.
        position: Where it was taken.
        heading: Which way the camera looked, in degrees clockwise from north, or from local +y.
        placed_by: Where the position came from, in a few words: "EXIF", or the name of a track.
        number: Its number in its traverse. An image that was named alone has none, and nor has
            one with an @utm@ name. Frames from a caller are numbered as they come.
        seconds: The time into its video, or its stamp in a KITTI or TUM sequence.
        folder: The folder or the video that holds it, as an absolute path.
        may_be_utc: Whether its video claims UTC for the time that is given here in another zone.
        descriptor: Its vector from your own model, for a map of such vectors.
    """

    name: str
    pixels: AnyImage | PixelReader = dataclasses.field(repr=False)
    time: Time | None = None
    position: Position | None = None
    _: dataclasses.KW_ONLY
    heading: float | None = None
    placed_by: str | None = None
    number: int | None = None
    seconds: float | None = None
    folder: Path | None = None
    may_be_utc: bool = False
    descriptor: ArrayLike | None = dataclasses.field(default=None, repr=False)

    @property
    def vector(self) -> Any:
        """Its descriptor, whether that came beside its pixels or in their place, or None."""
        return (
            self.pixels if self.descriptor is None and is_vector(self.pixels) else self.descriptor
        )

    @property
    def path(self) -> Path | None:
        """Its image file, if it has one to itself."""
        return self.pixels if isinstance(self.pixels, Path) else None

    @property
    def is_in_recording(self) -> bool:
        """Whether it shares a file, such as a video, with the other frames of its traverse."""
        return self.folder is not None and self.path is None

    @property
    def traverse(self) -> Path | str:
        """Equal for the frames of one traverse."""
        return self.folder or traverse_of(self.name)

    @property
    def reader(self) -> PixelReader:
        if isinstance(self.pixels, PixelReader):
            return self.pixels
        if isinstance(self.pixels, str | os.PathLike):
            return FileReader(self.path or Path(self.pixels))
        return NoPixels(self.vector) if is_vector(self.pixels) else ArrayReader(self.pixels)

    def placed(self, position: Position | None, heading: float | None, by: str) -> "Frame":
        """This frame with a new position, or with none, in place of all that it had."""
        if position is None:
            return dataclasses.replace(self, position=None, heading=None, placed_by=None)
        return dataclasses.replace(self, position=position, heading=heading, placed_by=by)

    def digest(self) -> bytes:
        """The SHA-256 by which a map knows this image."""
        return self.reader.digest()


def by_traverse(frames: Iterable[Frame]) -> list[list[Frame]]:
    """The frames of each traverse, in their order."""
    traverses: dict[object, list[Frame]] = {}
    for frame in frames:
        traverses.setdefault(frame.traverse, []).append(frame)
    return list(traverses.values())


def require_one_route(frames: Sequence[Frame], needed_by: str) -> None:
    """Refuses several traverses, and images in no order. `needed_by` starts the message."""
    first, *others = by_traverse(frames)
    if others:
        raise MroiError(
            f"{needed_by} fits one traverse, but there are {len(others) + 1}, such as "
            f"{first[0].traverse} and {others[0][0].traverse}; give one at a time"
        )
    for frame in frames:
        if frame.number is None:
            raise MroiError(
                f"{needed_by} needs frames in order, and {frame.name} has no place in one; "
                "name a video, or a folder without @utm@ names"
            )

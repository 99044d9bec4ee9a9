"""What a user can say about a source, beyond its path."""

import dataclasses
import datetime
import math
import os
from typing import Any

from mroi_jax.errors import MroiError


@dataclasses.dataclass(frozen=True, eq=False)
class InMemory:
    """A caller's arrays. They compare by identity, since `==` would compare them value by value."""

    value: Any = dataclasses.field(repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InMemory) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """Where positions and times come from, and which frames of each traverse to keep.

    Attributes:
        positions: A table, a track, or a list of poses. It replaces EXIF and @utm@ names.
        columns: Which of the table's columns is which, such as "name=key,latitude=3".
        units: The table's units, such as "mm" or "time=ms,heading=rad", whatever its header says.
        crs: The table's coordinate system: "local", or a code such as "EPSG:32756".
        clock_offset: Seconds to add to the camera's clock to get the track's.
        start_time: When the first frame was taken, in place of what the files say.
        time_zone: The zone of times that carry none, such as "+02:00" or "Europe/Berlin".
        max_gap: The longest pause between two fixes, in seconds, across which a track is followed.
        capture_rate: How many frames a time-lapse video took each second.
        topic: Which of a bag's image topics to read.
        position_topic: Which of a bag's topics gives the positions.
        read_exif: False takes no positions from photos or recordings. Times still order a folder.
        first_frame: Drops the frames with a lower number.
        last_frame: Drops the frames with a higher number.
        every_nth: Keeps the first of every n frames.
        every_seconds: Keeps the first frame of each interval of this length.
        every_metres: Keeps a frame once it is this far from the last one kept.
        sample: Keeps at most this many frames, evenly spaced.
        descriptors: One vector an image from your own model: a .npy, .npz or HDF5 file, an array
            with a row for each listed image in natural order, or a dict of vectors by name.
    """

    positions: str | os.PathLike[str] | None = None
    columns: str | None = None
    units: str | None = None
    crs: str | None = None
    clock_offset: float = 0.0
    start_time: str | datetime.datetime | None = None
    time_zone: str | None = None
    max_gap: float | None = None
    capture_rate: float | None = None
    topic: str | None = None
    position_topic: str | None = None
    read_exif: bool = True
    first_frame: int | None = None
    last_frame: int | None = None
    every_nth: int | None = None
    every_seconds: float | None = None
    every_metres: float | None = None
    sample: int | None = None
    descriptors: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.descriptors, str | os.PathLike | InMemory | None):
            object.__setattr__(self, "descriptors", InMemory(self.descriptors))
        thinning = ("every_nth", "every_seconds", "every_metres", "sample")
        for name in ("max_gap", "capture_rate", *thinning):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise MroiError(f"--{name} is {value}; give a number above 0")
        for name in ("columns", "units", "crs"):
            value = getattr(self, name)
            if value is not None and not isinstance(value, str):
                raise MroiError(f"{name} is {value!r}; give the text that --{name} takes")
            if value and self.positions is None:
                raise MroiError(f"--{name} describes a table of positions; add --positions")
        if not math.isfinite(self.clock_offset):
            raise MroiError(f"--clock_offset is {self.clock_offset}; give a number of seconds")

    @property
    def needs_exif(self) -> bool:
        needs = (self.positions, self.start_time, self.every_seconds, self.every_metres)
        return self.read_exif or any(needs)

    @property
    def needs_all_frames(self) -> bool:
        """Whether any option places or thins frames, which takes a whole traverse at once."""
        return self != SourceOptions(read_exif=self.read_exif)

"""The arguments that name sources, place their frames and thin them."""

import argparse
from typing import Any

SOURCE_OPTIONS: dict[str, tuple[type, str, str]] = {
    "positions": (str, "FILE", "a table, a track, or a list of poses"),
    "columns": (str, "LIST", "which of a table's columns is which, such as name=key,latitude=3"),
    "units": (str, "LIST", "of a table, such as mm or time=ms,heading=rad"),
    "crs": (str, "CODE", "of a table's coordinates: local, or a code such as EPSG:32756"),
    "clock_offset": (float, "SECONDS", "to add to the camera's clock to get the track's"),
    "start_time": (str, "TIME", "of the first frame, such as 2026-05-01T14:30:00+02:00"),
    "time_zone": (str, "ZONE", "of times that carry none, such as +02:00 or Europe/Berlin"),
    "max_gap": (float, "SECONDS", "the longest pause across which a track is followed"),
    "capture_rate": (float, "FRAMES", "that a time-lapse video took each second"),
    "topic": (str, "NAME", "of a bag's images, if it has several"),
    "position_topic": (str, "NAME", "of a bag's positions, if it has several"),
    "first_frame": (int, "N", "drop the frames before this one"),
    "last_frame": (int, "N", "drop the frames after this one"),
    "every_nth": (int, "N", "keep one frame in N"),
    "every_seconds": (float, "SECONDS", "keep one frame in this time"),
    "every_metres": (float, "METRES", "keep one frame in this distance"),
    "sample": (int, "N", "keep N frames, evenly spaced"),
}


def add_descriptors(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--descriptors",
        metavar="FILE",
        help="one vector an image from your own model, in a .npy, an .npz or hloc's HDF5",
    )


def add_sources(parser: argparse.ArgumentParser, count: int | str = "+") -> None:
    parser.add_argument(
        "sources", metavar="SOURCE", nargs=count, help="an image, a video, a bag, or a folder"
    )
    group = parser.add_argument_group("positions, and which frames to keep")
    for name, (kind, metavar, meaning) in SOURCE_OPTIONS.items():
        group.add_argument(f"--{name}", type=kind, metavar=metavar, help=meaning)
    group.add_argument(
        "--ignore_exif", action="store_true", help="take no positions from photos or recordings"
    )


def source_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The fields of `SourceOptions` that the flags set."""
    options = {name: getattr(arguments, name) for name in SOURCE_OPTIONS}
    options["descriptors"] = getattr(arguments, "descriptors", None)
    options["read_exif"] = False if arguments.ignore_exif else None
    return {name: value for name, value in options.items() if value is not None}

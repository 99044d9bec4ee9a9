"""Reads the oxts folder of KITTI's raw data, which has a file for each reading of its GPS."""

import re
from collections.abc import Sequence
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Geographic, checked
from mroi_jax.frames.frame import Frame
from mroi_jax.positions.columns import PositionTable
from mroi_jax.positions.tables import Row, read_table

MAX_PACKETS = 200_000  # Half an hour of unsynchronised readings.
MAX_PACKET_BYTES = 4096

_PACKET_NAME = re.compile(r"[0-9]{1,18}\.txt")
_PACKET_WIDTH = 30
_LATITUDE, _LONGITUDE, _YAW = 0, 1, 5


def read_oxts(folder: Path, frames: Sequence[Frame]) -> PositionTable:
    """A table by frame number if the drive is synchronised, and by time if not."""
    packets = folder / "data" if (folder / "data").is_dir() else folder
    files = _packet_files(packets)
    stamps = packets.absolute().with_name("timestamps.txt")
    # A synchronised drive has a packet for each image, and any other about ten.
    if max(files) == max(frame.number or 0 for frame in frames):
        column, keys = "frame", list(map(str, files))
    elif stamps.is_file() and max(files) < len(times := _times(stamps)):
        column, keys = "time", [times[number] for number in files]
    else:
        raise MroiError(
            f"the {len(files)} packets in {folder} do not number as the {len(frames)} frames do; "
            f"give the drive's own images, or a line for each packet in {stamps}"
        )
    rows = [
        Row(number + 1, [key, *_packet(path)])
        for key, (number, path) in zip(keys, files.items(), strict=True)
    ]
    columns = {column: 0, "latitude": 1, "longitude": 2, "yaw": 3}
    notes = {"latitude": "deg", "yaw": "rad"}
    return PositionTable(folder, columns, rows, ",", Row(0, []), [], notes=notes)


def _packet_files(folder: Path) -> dict[int, Path]:
    files = {}
    try:
        for path in folder.iterdir():
            if _PACKET_NAME.fullmatch(path.name):
                files[int(path.stem)] = path
            if len(files) > MAX_PACKETS:
                raise MroiError(
                    f"{folder} has more than the limit of {MAX_PACKETS:,} packets; split it"
                )
    except OSError as error:
        raise MroiError(f"cannot list {folder} ({error.strerror}); check the path") from error
    if not files:
        raise MroiError(
            f"{folder} is a folder, but not KITTI's oxts; give --positions a table or a track"
        )
    return dict(sorted(files.items()))


def _times(path: Path) -> list[str]:
    return [" ".join(row.cells).strip() for row in read_table(path).rows]


def _packet(path: Path) -> list[str]:
    """Its latitude, longitude and yaw, as text."""
    if path.is_file() and path.stat().st_size > MAX_PACKET_BYTES:
        raise MroiError(f"{path} is larger than the limit of {MAX_PACKET_BYTES:,} bytes; check it")
    table = read_table(path)
    if (len(table.rows), table.width) != (1, _PACKET_WIDTH):
        raise MroiError(f"{path} is not one line of {_PACKET_WIDTH} numbers; restore the file")
    latitude, longitude, yaw = (table.numbers(x)[0] for x in (_LATITUDE, _LONGITUDE, _YAW))
    if latitude is None or longitude is None:
        return ["", "", ""]
    checked(Geographic(latitude, longitude), str(path))
    return [str(latitude), str(longitude), str(yaw)]

"""Reads the GPS in GPMF, the telemetry that GoPro cameras store beside the pictures.

A video has a payload for about each second. A payload is a tree of entries: devices, their
streams, and each stream's settings and samples. https://github.com/gopro/gpmf-parser describes it.
"""

import datetime
import struct
from collections.abc import Iterator
from typing import NamedTuple

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Geographic, checked
from mroi_jax.frames.times import DAY

PAYLOAD_START = b"DEVC"
MAX_PAYLOAD_BYTES = 2**20  # A camera writes about 10 kB.

_HEADER = struct.Struct(">4scBH")  # Key, type, bytes in a sample, number of samples.
_GPS5 = struct.Struct(">2i12x")  # Latitude and longitude, then height and two speeds.
_GPS9 = struct.Struct(">2i12x2i2H")  # The same, then day, time of day, dilution and lock.
_GPS9_EPOCH = datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC).timestamp()
_LOCKS = (2, 3)  # In two or three dimensions. Without one, a receiver repeats an old position.
_WORST_DILUTION = 10  # Of precision. Cameras claim a lock with values up to 99.99.


class GpsSample(NamedTuple):
    """A position with a lock.

    Attributes:
        share: How far into its payload it lies, from 0 to 1.
        unix_seconds: The receiver's time. GPS5 gives it only for a payload's first sample.
    """

    share: float
    position: Geographic
    unix_seconds: float | None


def read_payload(payload: bytes) -> list[GpsSample]:
    """The locked samples of one payload. Raises `MroiError` if it is damaged."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise _damaged(f"a payload is larger than the limit of {MAX_PAYLOAD_BYTES >> 20} MB")
    streams = [
        dict(_entries(stream))
        for key, device in _entries(payload)
        if key == PAYLOAD_START
        for key, stream in _entries(device)
        if key == b"STRM" and b"GPS" in stream
    ]
    try:
        # Some cameras write both. GPS9 has a lock and a time for each sample.
        for key, read_samples in ((b"GPS9", _gps9), (b"GPS5", _gps5)):
            for stream in streams:
                if key in stream:
                    return [sample for sample in read_samples(stream) if any(sample.position)]
    except (KeyError, IndexError, ValueError, ZeroDivisionError, struct.error) as error:
        raise _damaged("its GPS stream cannot be read") from error
    return []


def _entries(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The key and the value of each entry on one level."""
    offset = 0
    while offset + _HEADER.size <= len(content):
        key, _, sample_bytes, count = _HEADER.unpack_from(content, offset)
        start, length = offset + _HEADER.size, sample_bytes * count
        if start + length > len(content):
            raise _damaged("an entry runs past its end")
        yield key, content[start : start + length]
        offset = start + length + -length % 4


def _gps5(stream: dict[bytes, bytes]) -> Iterator[GpsSample]:
    (lock,) = struct.unpack(">I", stream[b"GPSF"])
    (dilution,) = struct.unpack(">H", stream.get(b"GPSP", bytes(2)))
    if not _is_locked(lock, dilution / 100):
        return
    time = None
    if stamp := stream.get(b"GPSU"):
        time = datetime.datetime.strptime(f"{stamp.decode()}Z", "%y%m%d%H%M%S.%f%z").timestamp()
    rows, scales = list(_GPS5.iter_unpack(stream[b"GPS5"])), _scales(stream, 5)
    for index, (north, east) in enumerate(rows):
        position = _position(north / scales[0], east / scales[1])
        yield GpsSample(index / len(rows), position, None if index else time)


def _gps9(stream: dict[bytes, bytes]) -> Iterator[GpsSample]:
    rows, scales = list(_GPS9.iter_unpack(stream[b"GPS9"])), _scales(stream, 9)
    for index, (north, east, day, time_of_day, dilution, lock) in enumerate(rows):
        if _is_locked(lock / scales[8], dilution / scales[7]):
            time = _GPS9_EPOCH + DAY * day / scales[5] + time_of_day / scales[6]
            yield GpsSample(index / len(rows), _position(north / scales[0], east / scales[1]), time)


def _scales(stream: dict[bytes, bytes], fields: int) -> tuple[int, ...]:
    """What to divide each field by."""
    scales = struct.unpack(f">{fields}i", stream[b"SCAL"])
    if scales[0] != scales[1]:
        raise ValueError("latitude and longitude have different scales")
    return scales


def _is_locked(lock: float, dilution: float) -> bool:
    return lock in _LOCKS and dilution <= _WORST_DILUTION


def _position(latitude: float, longitude: float) -> Geographic:
    checked(position := Geographic(latitude, longitude))
    return position


def _damaged(cause: str) -> MroiError:
    return MroiError(f"the GoPro telemetry is damaged ({cause}); copy the video again")

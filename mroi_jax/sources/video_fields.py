"""Tells which packets of interlaced H.264 are the two halves of one frame.

Camcorders code the even and the odd lines as separate pictures, called fields. FFmpeg gives each
its own packet, but decodes a pair into one frame. Only the stream's own headers tell them apart
without decoding. Their syntax is in sections 7.3.2.1.1 and 7.3.3 of ITU-T H.264.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

_START_CODE = b"\0\0\1"
_SLICES, _SEQUENCE = (1, 5), 7  # Types of unit.
_HEADER_BYTES = 512  # Of a unit. A sequence's header with all its scaling lists is shorter.
_MOST_UNITS = 64  # That are searched in a packet. A few come before its first slice.
_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}


class _Field(NamedTuple):
    frame_number: int
    is_reference: bool
    is_bottom: bool


class FieldPairs:
    """Follows the packets of one stream in order. `extradata` is FFmpeg's copy of its header."""

    def __init__(self, extradata: bytes) -> None:
        self._first: _Field | None = None
        self._number_bits: int | None = None  # None while the stream has no fields.
        self._length_bytes = 0  # MP4 and Matroska put a length before each unit, not a start code.
        if len(extradata) > 6 and extradata[0] == 1:
            self._length_bytes = 1 + extradata[4] % 4
            self._field(_units(extradata[6:], length_bytes=2, count=1))
        else:
            self._field(_units(extradata, length_bytes=0))

    @property
    def awaits_field(self) -> bool:
        """Whether the last packet began with a field that no other packet has completed."""
        return self._first is not None

    def completes_frame(self, packet: bytes) -> bool:
        """Whether this packet holds the second field of the frame that the last one began."""
        field = self._field(_units(packet, self._length_bytes))
        is_second = field is not None and self._first == field._replace(
            is_bottom=not field.is_bottom
        )
        self._first = None if is_second else field
        return is_second

    def _field(self, units: Iterator[bytes]) -> _Field | None:
        """The field that the first slice belongs to. Notes a sequence's header on the way."""
        with contextlib.suppress(IndexError):
            for unit in units:
                kind = unit[0] % 32
                if kind == _SEQUENCE:
                    self._number_bits = _frame_number_bits(_Bits(unit))
                elif kind in _SLICES:
                    return _field_of(unit, self._number_bits) if self._number_bits else None
        return None


def _field_of(unit: bytes, number_bits: int) -> _Field | None:
    bits = _Bits(unit)
    bits.skip_codes(3)  # The first macroblock, the slice's type, and its parameter set.
    frame_number = bits.read(number_bits)
    is_field = bits.read(1)
    return _Field(frame_number, unit[0] >= 32, bool(bits.read(1))) if is_field else None


class _Bits:
    """Reads a unit after its first byte. Raises IndexError at the end."""

    def __init__(self, unit: bytes) -> None:
        content = unit[1:].replace(b"\0\0\3", b"\0\0")  # The 3 only keeps start codes out.
        self._value, self._left = int.from_bytes(content), 8 * len(content)

    def read(self, count: int) -> int:
        if count > self._left:
            raise IndexError("the unit ends early")
        self._left -= count
        return (self._value >> self._left) % (1 << count)

    def code(self) -> int:
        """An Exp-Golomb code: as many zeros as there are bits after the leading one."""
        zeros = 0
        while not self.read(1):
            zeros += 1
        return (1 << zeros) - 1 + self.read(zeros)

    def skip_codes(self, count: int) -> None:
        for _ in range(count):
            self.code()


def _units(content: bytes, length_bytes: int, count: int = _MOST_UNITS) -> Iterator[bytes]:
    """The start of each unit."""
    start = end = 0
    for _ in range(count):
        if length_bytes:
            start = end + length_bytes
            end = start + int.from_bytes(content[end:start])
        elif (found := content.find(_START_CODE, start)) >= 0:
            start = found + len(_START_CODE)
        else:
            return
        yield content[start : start + _HEADER_BYTES]


def _frame_number_bits(bits: _Bits) -> int | None:
    """The width of a slice's frame number, from a sequence's header that allows fields."""
    profile = bits.read(8)
    bits.read(16)  # Constraints and level.
    bits.skip_codes(1)  # Its id.
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        is_444 = bits.code() == 3
        if is_444 and bits.read(1):  # Separate colour planes, which FFmpeg does not decode.
            return None
        bits.skip_codes(2)  # Bit depths.
        bits.read(1)  # Lossless coding.
        if bits.read(1):
            _skip_scaling_lists(bits, 12 if is_444 else 8)
    number_bits = 4 + bits.code()
    order_type = bits.code()
    if order_type == 0:
        bits.skip_codes(1)
    elif order_type == 1:
        bits.read(1)
        bits.skip_codes(2)
        bits.skip_codes(bits.code())
    bits.skip_codes(1)  # The number of reference frames.
    bits.read(1)  # Whether frame numbers may have gaps.
    bits.skip_codes(2)  # Width and height.
    has_only_frames = bits.read(1)
    return None if has_only_frames else number_bits


def _skip_scaling_lists(bits: _Bits, count: int) -> None:
    for index in range(count):
        if bits.read(1):
            scale = 8
            for _ in range(16 if index < 6 else 64):
                code = bits.code()
                scale = (scale + (code + 1) // 2 * (1 if code % 2 else -1)) % 256
                if scale == 0:  # The rest repeat the last.
                    break

"""Writes field-coded H.264, which camcorders do and no encoder in FFmpeg can.

Each macroblock is stored raw (I_PCM), and each frame is one grey level, as in `clips.scene`.
"""

import fractions

import av

RATE = 25
_COLUMNS, _FIELD_ROWS = 4, 2  # In macroblocks of 16 pixels.
_KEY_EVERY = 6


def _code(value):
    return f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1)


def _unit(header, bits):
    bits += "1" + "0" * (-(len(bits) + 1) % 8)
    content = int(bits, 2).to_bytes(len(bits) // 8)
    escaped = bytearray()
    for byte in content:
        if escaped[-2:] == b"\0\0" and byte < 4:
            escaped.append(3)
        escaped.append(byte)
    return b"\0\0\0\1" + bytes([header]) + escaped


def _parameter_sets():
    """High profile with one scaling list, 4 bits of frame number and 8 of picture order."""
    scaling = "1" + "1" + _code(3) + _code(20) + "0" * 7
    sequence = f"{100:08b}{0:08b}{40:08b}" + _code(0) + _code(1) + _code(0) * 2 + "0" + scaling
    sequence += _code(0) + _code(0) + _code(4) + _code(2) + "0"
    sequence += _code(_COLUMNS - 1) + _code(_FIELD_ROWS - 1) + "0010"
    timing = "1" + f"{1:032b}{2 * RATE:032b}" + "1"
    reordering = "11" + _code(0) * 2 + _code(9) * 2 + _code(1) + _code(3)
    sequence += "1" + "0000" + timing + "000" + reordering
    picture = _code(0) * 2 + "00" + _code(0) * 3 + "000" + _code(0) * 3 + "000"
    return _unit(0x67, sequence) + _unit(0x68, picture)


def _slice(number, frame_number, order, is_key, is_reference, field):
    """`field` is 0 for the top one, 1 for the bottom one, and None for a whole frame."""
    bits = _code(0) + _code(7) + _code(0) + f"{frame_number:04b}"
    bits += "0" if field is None else f"1{field}"
    bits += (_code(number) if is_key else "") + f"{order:08b}"
    bits += "00" if is_key else "0" if is_reference else ""
    bits += _code(0)
    luma = round(16 + (20 + 5 * number) * 219 / 255)
    for _ in range(_COLUMNS * _FIELD_ROWS * (2 if field is None else 1)):
        bits += _code(25)
        bits += "0" * (-len(bits) % 8) + f"{luma:08b}" * 256 + f"{128:08b}" * 128
    return _unit(0x65 if is_key else 0x41 if is_reference else 0x01, bits)


def _pictures(frames, whole_frames, bottom_first):
    """Each frame's number and pictures, in the order of storage: 0 3 1 2 5 4, and so on."""
    for key in range(0, frames, _KEY_EVERY):
        references = 0
        for step in (0, 3, 1, 2, 5, 4):
            number, is_reference = key + step, step in (0, 3, 5)
            fields = [None] if number in whole_frames else [1, 0] if bottom_first else [0, 1]
            pictures = []
            for half, field in enumerate(fields):
                is_key = step == half == 0
                coded = _slice(number, references, 2 * step + half, is_key, is_reference, field)
                pictures.append(_unit(9, "111") + (_parameter_sets() if is_key else b"") + coded)
            yield number, pictures
            references += is_reference


def write_interlaced(path, frames=18, *, whole_frames=(), bottom_first=False, joined=False):
    """With `joined`, the two fields of a frame are written as one packet."""
    tick = fractions.Fraction(1, 2 * RATE)
    container_format = "mpegts" if path.suffix.lower() == ".mts" else None
    with av.open(str(path), "w", format=container_format) as container:
        stream = container.add_stream("h264", rate=RATE, width=64, height=64)
        stream.time_base = tick
        stored = _pictures(frames, whole_frames, bottom_first)
        for index, (number, pictures) in enumerate(stored):
            for half, content in enumerate([b"".join(pictures)] if joined else pictures):
                packet = av.Packet(content)
                packet.stream, packet.time_base = stream, tick
                packet.pts, packet.dts = 2 * number + half + 2, 2 * index + half
                packet.is_keyframe = number % _KEY_EVERY == half == 0
                packet.duration = 2 if joined or len(pictures) == 1 else 1
                container.mux(packet)
    return path

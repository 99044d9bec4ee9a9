"""Small videos whose frames show their own numbers."""

import fractions

import av
import numpy as np

SIZE = (48, 64)
FRAMES = 40
RATE = 10
_STEP = 5


def scene(number):
    """The number as a grey level in the middle, and a red corner that shows which way is up."""
    pixels = np.full((*SIZE, 3), 20 + _STEP * number, np.uint8)
    pixels[-8:] = np.random.default_rng(number).integers(0, 128, (8, SIZE[1], 1))
    pixels[:16, :16] = (255, 0, 0)
    return pixels


def number_shown(picture):
    height, width, _ = picture.pixels_rgb.shape
    return round((picture.pixels_rgb[height // 2, width // 2].mean() - 20) / _STEP)


def write_clip(
    path,
    codec="libx264",
    *,
    tags=None,
    turn=None,
    stamps=range(FRAMES),
    options=None,
    settings=None,
    stream_tags=None,
    rate=RATE,
    extra=None,
):
    """`extra` is another stream: its codec, and the start, duration and bytes of each packet."""
    flags = {"movflags": "faststart+use_metadata_tags"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=flags) as container:
        container.metadata.update(tags or {})
        quality = {"crf": "10"} if codec.startswith("lib") else {"qmax": "2"}
        stream = container.add_stream(codec, rate=rate, options=quality | (options or {}))
        stream.codec_context.height, stream.codec_context.width = SIZE
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.gop_size = 10
        stream.codec_context.max_b_frames = 0 if codec == "mjpeg" else 2
        for name, value in (settings or {}).items():
            setattr(stream.codec_context, name, value)
        stream.metadata.update(stream_tags or {})
        if turn:
            stream.set_display_rotation(*turn)
        if extra:
            _add_packets(container, *extra)
        for number, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(scene(number))
            frame.pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def _add_packets(container, codec, packets):
    add = container.add_data_stream if codec == "bin_data" else container.add_mux_stream
    stream = add(codec)
    stream.time_base = tick = fractions.Fraction(1, 1000)
    for seconds, duration, content in packets:
        packet = av.Packet(content)
        packet.stream, packet.time_base = stream, tick
        packet.pts = packet.dts = round(1000 * seconds)
        packet.duration = round(1000 * duration)
        container.mux(packet)

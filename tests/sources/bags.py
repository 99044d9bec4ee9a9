"""Pictures for small ROS bags, and a bag of a short drive."""

import io

import numpy as np
from PIL import Image

from experiments.bag_writing import recording

START = 1_700_000_000  # 2023-11-14 22:13:20 UTC.
SIZE = (32, 48)


def scene(number):
    """Smooth colours, which survive compression and mosaics, and differ for each number."""
    coarse = np.random.default_rng(number).integers(30, 220, (3, 4, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(SIZE[::-1], Image.Resampling.BICUBIC))


def file_bytes(pixels, file_format="JPEG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, file_format, quality=95)
    return file.getvalue()


def write_drive(folder, kind="ros1", compression=None, *, frames=4, first=0):
    """Frame n is taken at n + 0.5 s, between fixes that go north by 0.0001° a second."""
    path = folder / ("drive.bag" if kind == "ros1" else "drive")
    with recording(path, kind, compression) as bag:
        for number in range(first, first + frames):
            bag.fix(START + number, 48 + number * 1e-4)
            bag.image(START + number + 0.5, scene(number))
        bag.fix(START + first + frames, 48 + (first + frames) * 1e-4)
    return path

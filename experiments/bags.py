"""Builds maps from ROS bags, and from the same frames as files, and compares time and memory.

    python -m experiments.bags [--frames 10000] [--recipe default] [--raw] [--rounds 1]

Each build is the `mroi` command in a new process. A bag has a satellite fix for every tenth frame,
and the files get the same fixes from a table. A bag must take at most 10% longer than the files,
and at most 10% more memory than a bag with a tenth of the frames.
`--recipe seqslam` has no network, so it shows the cost of reading most clearly.
"""

import io
import shutil
import tempfile
from pathlib import Path

import numpy as np
from absl import flags
from PIL import Image

from experiments import common, runner
from experiments.bag_writing import KINDS, recording
from experiments.sweep import measuring

_FRAMES = flags.DEFINE_integer("frames", 10_000, "How many frames the long bags have.")
_KINDS = flags.DEFINE_list("kinds", list(KINDS), "The kinds of bag to write.")
_RAW = flags.DEFINE_bool("raw", False, "Raw 320x180 images against PNG files, in place of JPEG.")
_ROUNDS = flags.DEFINE_integer("rounds", 1, "How often each is built. The quickest build counts.")

_SLACK = 1.1
_START = 1_700_000_000
_RATE = 10  # Frames a second, and so for each fix.


class Drive:
    """The photos of Gardens Point, repeated along a straight road."""

    def __init__(self, frames: int) -> None:
        paths = common.image_paths(common.gardens("day_right"))[:frames]
        self._contents = [path.read_bytes() for path in paths]
        self._pixels: list[np.ndarray] = []
        if _RAW.value:
            self._pixels = [np.asarray(Image.open(path).resize((320, 180))) for path in paths]
            self._contents = list(map(_as_png, self._pixels))

    def write_bag(self, folder: Path, kind: str, frames: int) -> list[object]:
        """Returns the command's words for it, as `write_files` does."""
        path = folder / f"{kind}_{frames}{'.bag' * (kind == 'ros1')}"
        with recording(path, kind) as bag:
            for number in range(frames):
                seconds, index = _START + number / _RATE, number % len(self._contents)
                if number % _RATE == 0:
                    bag.fix(seconds, _latitude(number))
                if self._pixels:
                    bag.image(seconds, self._pixels[index])
                else:
                    bag.compressed(seconds, self._contents[index])
        return [path]

    def write_files(self, folder: Path, frames: int) -> list[object]:
        (images := folder / "images").mkdir()
        for number in range(frames):
            name = f"{_START + number / _RATE:.6f}.{'png' if self._pixels else 'jpg'}"
            (images / name).write_bytes(self._contents[number % len(self._contents)])
        rows = [f"{_START + x // _RATE},{_latitude(x)},11" for x in range(0, frames, _RATE)]
        (table := folder / "fixes.csv").write_text("\n".join(["time,latitude,longitude", *rows]))
        return [images, "--positions", table]


def _as_png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _latitude(number: int) -> float:
    return 48 + number * 1e-5


def build(folder: Path, source: list[object]) -> measuring.Cost:
    """Also deletes the source, so that the disk holds only one at a time."""

    def words() -> list[object]:
        (path := folder / "map.mroi").unlink(missing_ok=True)
        return ["build", path, *source, "--recipe", common.RECIPE.value]

    cost = min(measuring.command(words) for _ in range(_ROUNDS.value))
    shutil.rmtree(folder)
    folder.mkdir()
    return cost


def main() -> None:
    frames = runner.unless_quick(_FRAMES, 40)
    drive, rows = Drive(frames), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = build(folder, drive.write_files(folder, frames))
        rows.append(["files", files.milliseconds / 1000, 1.0, "", "", files.megabytes, ""])
        for kind in _KINDS.value:
            short, long = (
                build(folder, drive.write_bag(folder, kind, x)) for x in (frames // 10, frames)
            )
            ratio = long.milliseconds / files.milliseconds
            time = [long.milliseconds / 1000, ratio, runner.verdict(ratio <= _SLACK)]
            is_flat = long.megabytes <= _SLACK * short.megabytes
            rows.append([kind, *time, short.megabytes, long.megabytes, runner.verdict(is_flat)])
    memory = [f"MB at {frames // 10:,}", f"MB at {frames:,}", "Memory"]
    title = f"`mroi build` of {frames:,} frames with {common.RECIPE.value}"
    runner.table(["Source", "Seconds", "Over files", "Time", *memory], rows, title)


if __name__ == "__main__":
    runner.run(main, "rosbags", obeys=lambda: [common.DATA, common.RECIPE, runner.QUICK])

"""The default recipe's speed beside `transformers`, its start-up time, and the size of a map.

python -m experiments.speed          (needs the `peers` extra)
"""

import functools
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from mroi_jax.formats.sources import list_images
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL

_TURNS = flags.DEFINE_integer("turns", 7, "How many turns each contender gets.")

FRAME_SIZE = (360, 640)
MAX_BYTES_A_PLACE = 8000


def forward_pass(dtype: torch.dtype, batch: int, size: tuple[int, int]) -> Callable[[], object]:
    """The network alone, on a tensor that is ready."""
    source = common.WEIGHTS.value or DINOV2_SMALL.repository
    model = transformers.AutoModel.from_pretrained(source, dtype=dtype).eval()
    return torch.inference_mode()(functools.partial(model, torch.randn(batch, 3, *size).to(dtype)))


def time_localize(path: Path) -> None:
    frames = itertools.cycle(common.read_frames(common.gardens("night_right"), FRAME_SIZE))
    with mroi.PlaceMap.open(path, weights=common.WEIGHTS.value) as places:
        size = places.extractor.recipe.image_size
        ours = f"`localize`, 640x360 frame, {len(places)} places"
        calls = {
            ours: lambda: places.localize(next(frames)),
            "`transformers` forward pass, float32": forward_pass(torch.float32, 1, size),
            "`transformers` forward pass, bfloat16": forward_pass(torch.bfloat16, 1, size),
        }
        times = common.time_in_turns(calls, turns=_TURNS.value, repeats=15)
    runner.table(["One image", "ms"], times.items())
    localize, float32, _ = times.values()
    ratio = float32.median / localize.median
    print(f"\n{ratio:.2f} times the float32 pass's speed; target 1: {runner.verdict(ratio >= 1)}")


def time_build(folder: Path) -> None:
    source = common.gardens("day_right")
    images = len(list_images(source))
    extractor = mroi.load_extractor(weights=common.WEIGHTS.value)

    def build() -> None:
        with mroi.PlaceMap.create(folder / "timed.mroi", extractor, overwrite=True) as places:
            places.add(source)

    def as_many_passes(dtype: torch.dtype, batch: int) -> Callable[[], object]:
        forward = forward_pass(dtype, batch, extractor.recipe.image_size)
        return lambda: [forward() for _ in range(images // batch)]

    calls = {
        "Building a map from 960x540 JPEG files": build,
        "`transformers` forward pass, float32, batch 1": as_many_passes(torch.float32, 1),
        "`transformers` forward pass, float32, batch 8": as_many_passes(torch.float32, 8),
        "`transformers` forward pass, bfloat16, batch 8": as_many_passes(torch.bfloat16, 8),
    }
    times = common.time_in_turns(calls, turns=-(-_TURNS.value // 2), per=images)
    runner.table(
        [f"{images} images", "ms an image", "Images a second"],
        ([name, time, f"{1000 / time.median:.0f}"] for name, time in times.items()),
    )
    ours, *float32, _ = (time.median for time in times.values())
    ratio = min(float32) / ours
    print(f"\n{ratio:.2f} times the best float32 pass; target 2: {runner.verdict(ratio >= 2)}")


def time_start(path: Path) -> None:
    image = list_images(common.gardens("night_right"))[0].path
    commands: dict[str, list[str | Path]] = {
        "`mroi query` on one image, run before": ["-m", "mroi_jax", "query", path, image],
        '`python -c "import jax"`': ["-c", "import jax"],
    }
    calls = {
        name: functools.partial(
            subprocess.run, [sys.executable, *map(str, words)], check=True, capture_output=True
        )
        for name, words in commands.items()
    }
    times = common.time_in_turns(calls, turns=_TURNS.value, per=1000)
    runner.table(["Whole process", "Seconds"], times.items())
    query, bare = (time.median for time in times.values())
    print(f"\nTarget {4 * bare + 2:.2f} seconds: {runner.verdict(query <= 4 * bare + 2)}")


def measure_size(path: Path) -> None:
    sizes, counts = [], []
    with mroi.PlaceMap.open(path, weights=common.WEIGHTS.value) as places:
        for traverses in ([], ["day_left"], ["night_right"]):
            for traverse in traverses:
                places.add(common.gardens(traverse))
            sizes.append(path.stat().st_size)
            counts.append(len(places))
    runner.table(["Places", "Bytes"], zip(counts, sizes, strict=True))
    worst = (np.diff(sizes) / np.diff(counts)).max()
    print(
        f"\nAt most {worst:.0f} bytes a further place; "
        f"target {MAX_BYTES_A_PLACE}: {runner.verdict(worst <= MAX_BYTES_A_PLACE)}"
    )


def main() -> None:
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "day_right.mroi")
        mroi.build_map(path, common.gardens("day_right"), weights=common.WEIGHTS.value)
        time_localize(path)
        time_build(Path(folder))
        time_start(path)
        measure_size(path)


if __name__ == "__main__":
    runner.run(main, "torch", "transformers")

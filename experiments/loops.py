"""Loop closure, on two walks that go twice round and on four that never come back.

python -m experiments.loops [--recipe NAME]
"""

from pathlib import Path

import numpy as np
from PIL import Image

import mroi_jax as mroi
from experiments import common, runner
from experiments.traverses import Traverses
from mroi_jax.extraction.batching import joined

_TOLERANCE = 5  # Further off, a loop on Gardens Point counts as false.


def row(
    extractor: mroi.Extractor, name: str, frames: mroi.Features, recent: int, truth: np.ndarray
) -> list[object]:
    right: list[mroi.Match] = []
    wrong: list[mroi.Match] = []
    with mroi.LoopDetector(extractor, exclude_recent=recent) as detector:
        for frame in range(frames.images):
            for match in detector.add_features(frames[[frame]], str(frame)):
                (right if truth[frame, int(match.place)] else wrong).append(match)
    accepted = [sum(match.accepted for match in kind) for kind in (right, wrong)]
    highest = max(match.confidence for match in wrong)
    return [name, recent, int(truth.any(axis=1).sum()), *accepted, highest]


def main() -> None:
    codes = Traverses(common.load(common.RECIPE.value))
    bitmap = Image.open(Path(common.DATA.value, "rtabmap_loop", "ground_truth.bmp"))
    lap = np.arange(200)
    second_lap = np.pad(abs(lap[:, None] - lap) <= _TOLERANCE, ((200, 0), (0, 200)))
    both = joined([codes["day_right"], codes["day_left"]])
    walks = [
        ("indoors", codes["indoors"], 10, np.asarray(bitmap.convert("L")) == 255),
        ("day_right, then day_left", both, 30, second_lap),
    ]
    for name in ("dash camera", "day_left", "day_right", "night_right"):
        never = np.zeros((codes[name].images,) * 2, bool)
        walks.append((name, codes[name], 75 if name == "dash camera" else 30, never))
    header = ["Route", "Frames barred", "Loops", "Found", "False", "Highest false confidence"]
    runner.table(header, [row(codes.extractor, *walk) for walk in walks])


if __name__ == "__main__":
    runner.run(main, obeys=lambda: [common.DATA, *common.recipe_flags()])

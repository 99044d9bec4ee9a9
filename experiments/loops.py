"""Loop closure: an indoor walk that has 44 loops, and four routes that have none.

python -m experiments.loops [--recipe NAME]
"""

from pathlib import Path

import numpy as np
from PIL import Image

import mroi_jax as mroi
from experiments import common, runner
from experiments.traverses import Traverses

EXCLUDE_RECENT = {
    "indoors": 10,
    "dash camera": 75,
    "day_left": 30,
    "day_right": 30,
    "night_right": 30,
}


def main() -> None:
    codes = Traverses(common.load(common.RECIPE.value))
    bitmap = Image.open(Path(common.DATA.value, "rtabmap_loop", "ground_truth.bmp"))
    rows = []
    for name, recent in EXCLUDE_RECENT.items():
        frames = codes[name].images
        truth = (
            np.asarray(bitmap.convert("L")) == 255 if name == "indoors" else np.zeros((frames,) * 2)
        )
        with mroi.LoopDetector(codes.extractor, exclude_recent=recent) as detector:
            answers = [
                (frame, match)
                for frame in range(frames)
                for match in detector.add_features(
                    codes[name][[frame]], mroi.Place(str(frame), b"-")
                )
            ]
        right = [match for frame, match in answers if truth[frame, int(match.place)]]
        wrong = [match for frame, match in answers if not truth[frame, int(match.place)]]
        accepted = [sum(match.accepted for match in kind) for kind in (right, wrong)]
        highest = max(match.confidence for match in wrong)
        rows.append([name, recent, int(truth.any(axis=1).sum()), *accepted, highest])
        print(
            [
                (f, m.place, round(m.confidence, 1))
                for f, m in answers
                if m.confidence > 1 or name == "indoors"
            ]
        )  # TEMP
    header = ["Route", "Frames barred", "Loops", "Found", "False", "Highest false confidence"]
    runner.table(header, rows)


if __name__ == "__main__":
    runner.run(main)

"""Recall@1 under distortions, with distractors, across shapes of frame, and on Nordland.

python -m experiments.hard_cases [--recipe NAME]
"""

from collections.abc import Callable

import cv2
import numpy as np

import mroi_jax as mroi
from experiments import common, runner
from experiments.traverses import Traverses, best_places, percent_within
from mroi_jax.extraction.batching import joined

HEIGHT, WIDTH = 360, 640


def turned(degrees: float, zoom: float) -> Callable[[np.ndarray], np.ndarray]:
    move = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), degrees, zoom)
    return lambda frame: cv2.warpAffine(frame, move, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)


def barrel(frame: np.ndarray) -> np.ndarray:
    camera = np.array([[WIDTH / 2, 0, WIDTH / 2], [0, WIDTH / 2, HEIGHT / 2], [0, 0, 1]])
    return cv2.undistort(frame, camera, np.array([0.25, 0, 0, 0]))


def portrait(frame: np.ndarray) -> np.ndarray:
    left = (WIDTH - HEIGHT * 3 // 4) // 2
    return frame[:, left : WIDTH - left]


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Zoom of 1.4": turned(0, 1.4),
    "Roll of 12°": turned(12, 1),
    "Barrel distortion": barrel,
    "The lower right 75%": lambda frame: frame[HEIGHT // 4 :, WIDTH // 4 :],
    "Blur of 4 pixels": lambda frame: cv2.GaussianBlur(frame, (0, 0), 4),
    "Fog, leaving 30% of the contrast": lambda frame: (0.3 * frame + 140).astype(np.uint8),
    "Portrait crop, 3:4": portrait,
}


def main() -> None:
    codes = Traverses(common.load(common.RECIPE.value))

    def recall(places: mroi.Features, queries: mroi.Features, tolerance: int = 2) -> float:
        best = best_places(codes.extractor.recipe, places, queries).place_ids
        return percent_within(np.asarray(best), tolerance)

    def changed(traverse: str, change: Callable[[np.ndarray], np.ndarray]) -> mroi.Features:
        frames = common.read_frames(common.gardens(traverse), (HEIGHT, WIDTH))
        return codes.of_frames(list(map(change, frames)))

    names, day = ("day_left", "night_right"), codes["day_right"]
    rows = [
        [label, *(recall(day, changed(x, change)) for x in names)]
        for label, change in CHANGES.items()
    ]
    maps = {
        "A map of portrait crops": changed("day_right", portrait),
        "Scenes as distractors": joined([day, codes["scenes"]]),
    }
    rows += [[label, *(recall(places, codes[x]) for x in names)] for label, places in maps.items()]
    runner.table(["Change", *names], rows, "Recall@1 within 2 frames, with day_right as the map")
    nordland = recall(codes["summer"], codes["winter"], tolerance=1)
    runner.table(["Route", "Recall@1 within 1 frame"], [["Nordland, summer / winter", nordland]])


if __name__ == "__main__":
    runner.run(main)

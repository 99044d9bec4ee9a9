"""Recall@1 under distortions, with distractors, across shapes of frame, and on Nordland.

python -m experiments.hard_cases [--recipe NAME] [--map FOLDER --queries FOLDER ...]

The distractors and Nordland are left out on your own routes.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import cv2
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, routes, runner, traverses

Change = Callable[[np.ndarray], np.ndarray]

HEIGHT, WIDTH = 360, 640


def turned(degrees: float, zoom: float) -> Change:
    move = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), degrees, zoom)
    return lambda frame: cv2.warpAffine(frame, move, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)


def barrel(frame: np.ndarray) -> np.ndarray:
    camera = np.array([[WIDTH / 2, 0, WIDTH / 2], [0, WIDTH / 2, HEIGHT / 2], [0, 0, 1]])
    return cv2.undistort(frame, camera, np.array([0.25, 0, 0, 0]))


def portrait(frame: np.ndarray) -> np.ndarray:
    left = (WIDTH - HEIGHT * 3 // 4) // 2
    return frame[:, left : WIDTH - left]


CHANGES: dict[str, Change] = {
    "Zoom of 1.4": turned(0, 1.4),
    "Roll of 12°": turned(12, 1),
    "Barrel distortion": barrel,
    "The lower right 75%": lambda frame: frame[HEIGHT // 4 :, WIDTH // 4 :],
    "Blur of 4 pixels": lambda frame: cv2.GaussianBlur(frame, (0, 0), 4),
    "Fog, leaving 30% of the contrast": lambda frame: (0.3 * frame + 140).astype(np.uint8),
    "Portrait crop, 3:4": portrait,
}


def changed(frames: list[mroi.Frame], change: Change) -> list[mroi.Frame]:
    """The frames at 360x640 and changed, with their names and positions."""
    photos = common.read_frames(frames, (HEIGHT, WIDTH))
    return [replace(x, pixels=change(photo)) for x, photo in zip(frames, photos, strict=True)]


def cases(pair: routes.Pair) -> Iterator[tuple[str, routes.Pair]]:
    for label, change in CHANGES.items():
        yield label, replace(pair, queries=changed(pair.queries, change))
    yield "A map of portrait crops", replace(pair, places=changed(pair.places, portrait))
    if not routes.are_given():
        # They are numbered far past the route, so that none counts as a right place.
        numbered = enumerate(traverses.frames_of("scenes"), start=10**6)
        scenes = [mroi.Frame(f"scenes/{number}", frame.pixels) for number, frame in numbered]
        yield "Scenes as distractors", replace(pair, places=pair.places + scenes)


def main() -> None:
    pairs, extractor = routes.pairs(common.GARDENS_PAIRS[:2]), common.load(common.RECIPE.value)

    def recall(pair: routes.Pair) -> float:
        return round(pair.evaluate(extractor).recall_percent[1], 1)

    columns = [{label: recall(case) for label, case in cases(pair)} for pair in pairs]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    title = f"Recall@1, with {pairs[0].rule_in_words}"
    runner.table(["Change", *(pair.name for pair in pairs)], rows, title)
    if not routes.are_given():
        summer, winter = (routes.as_frames(x, traverses.nordland(x)) for x in ("summer", "winter"))
        nordland = routes.Pair("Nordland, summer / winter", summer, winter, {"tolerance": 1})
        runner.table(["Route", "Recall@1 within 1 frame"], [[nordland.name, recall(nordland)]])


def obeyed() -> runner.Flags:
    of_our_data = [] if routes.are_given() else [traverses.SCENES_STEP, *traverses.NORDLAND_FLAGS]
    return [*routes.obeyed(), *common.recipe_flags(), *of_our_data]


if __name__ == "__main__":
    flags.set_default(routes.TOLERANCE, 2)
    runner.run(main, obeys=obeyed)

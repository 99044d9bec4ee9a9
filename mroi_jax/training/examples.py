"""Finds, without labels, which frames show the same place, and holds some places out."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

from mroi_jax.frames.coordinates import to_metres
from mroi_jax.frames.frame import Frame

Pairs = Bool[np.ndarray, "images frames"]

# As shares of the radius within which a place is right.
_SAME_PLACE, _OTHER_PLACE = 0.6, 1.6
# In steps along a traverse, for frames without positions.
_RIGHT_STEPS, _OTHER_STEPS = 2, 8
_HELD_OUT_SHARE = 0.2


@dataclasses.dataclass(frozen=True)
class Examples:
    """The images are the frames, followed by warped and relit views of some of them.

    Attributes:
        frame_of: For each image, the frame that it shows.
        is_right: Whether the column's frame is a right answer to the row's image.
        is_close: Whether it is near enough to be trained on as the same place.
        is_wrong: Whether it is surely another place.
        is_searched: Whether the row's image is looked for among it. A frame is not looked for in
            its own traverse, where its neighbours would be too easy to find.
        is_held_out: For each image, whether it is kept for judging and never trained on.
    """

    frame_of: np.ndarray
    is_right: Pairs
    is_close: Pairs
    is_wrong: Pairs
    is_searched: Pairs
    is_held_out: Bool[np.ndarray, " images"]

    @classmethod
    def of(cls, frames: Sequence[Frame], viewed: np.ndarray, radius: float) -> Self:
        """`viewed` lists the frames that have a view. `radius` is in metres."""
        traverses, steps = _traverses_and_steps(frames)
        points, is_other = _points(frames), traverses[:, None] != traverses
        metres = np.sqrt(sum(np.square(axis[:, None] - axis) for axis in points.T))
        apart = np.where(is_other, np.inf, abs(steps[:, None] - steps))
        np.fill_diagonal(apart, 0)
        is_placed = ~np.isnan(metres)
        is_right = np.where(is_placed, metres <= radius, apart <= _RIGHT_STEPS)
        is_close = np.where(is_placed, metres <= _SAME_PLACE * radius, apart <= 1)
        is_wrong = np.where(is_placed, metres > _OTHER_PLACE * radius, apart > _OTHER_STEPS)

        frame_of = np.r_[np.arange(len(frames)), viewed]
        is_searched = np.vstack([is_other, np.ones((len(viewed), len(frames)), bool)])
        return cls(
            frame_of,
            is_right[frame_of] & is_searched,
            is_close[frame_of] & is_searched,
            is_wrong[frame_of],
            is_searched,
            _held_out(points, traverses)[frame_of],
        )

    @property
    def frames(self) -> int:
        return self.is_right.shape[1]

    def queries(self, *, held_out: bool) -> tuple[np.ndarray, np.ndarray]:
        """The frames, and then the views, on that side that have the same place on that side."""
        is_ours = self.is_held_out == held_out
        has_partner = is_ours & (self.is_close & is_ours[: self.frames]).any(axis=1)
        found = np.flatnonzero(has_partner)
        return found[found < self.frames], found[found >= self.frames]


def frames_to_view(frames: Sequence[Frame], count: int) -> np.ndarray:
    """A random sample. Those without a position come first, since views are all they have."""
    order = np.random.RandomState(0).permutation(len(frames))
    is_placed = np.array([frames[index].position is not None for index in order])
    return np.sort(order[np.argsort(is_placed, kind="stable")][:count])


def _traverses_and_steps(frames: Sequence[Frame]) -> tuple[np.ndarray, np.ndarray]:
    """An image that has no order is a traverse by itself."""
    labels: dict[object, int] = {}
    keys = (frame if frame.number is None else frame.traverse for frame in frames)
    traverses = np.array([labels.setdefault(key, len(labels)) for key in keys])
    return traverses, np.arange(len(frames), dtype=np.float32)


def _points(frames: Sequence[Frame]) -> Float[np.ndarray, "frames 3"]:
    """Metres from their mean, or NaN for a frame without a position."""
    points = np.full((len(frames), 3), np.nan, np.float32)
    if placed := [index for index, frame in enumerate(frames) if frame.position is not None]:
        metres = to_metres([frame.position for frame in frames if frame.position is not None])
        points[placed] = metres - metres.mean(axis=0)
    return points


def _held_out(points: np.ndarray, traverses: np.ndarray) -> np.ndarray:
    """One end of the area that has positions, and the end of each traverse that has none."""
    is_placed, is_held_out = ~np.isnan(points[:, 0]), np.zeros(len(points), bool)
    if is_placed.any():
        placed = points[is_placed]
        along = placed @ np.linalg.eigh(placed.T @ placed)[1][:, -1]
        along *= np.sign(along[abs(along).argmax()])  # LAPACK leaves the direction open.
        is_held_out[is_placed] = along > np.quantile(along, 1 - _HELD_OUT_SHARE)
    sizes = np.bincount(traverses)
    groups = np.where(sizes[traverses] > 1, traverses, -1)  # Single images go together.
    for group in np.unique(groups[~is_placed]):
        own = np.flatnonzero((groups == group) & ~is_placed)
        is_held_out[own[round(len(own) * (1 - _HELD_OUT_SHARE)) :]] = True
    return is_held_out

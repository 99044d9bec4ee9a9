"""What an extractor returns."""

from typing import Any

import jax
from flax import struct
from jaxtyping import Array, Bool, Float, UInt8, UInt16, UInt32


@struct.dataclass
class Features:
    """The description of a batch of images, as a pytree. A field that is absent is None.

    Attributes:
        global_code: One code for the whole image, which the shortlist is found by.
        landmark_codes: One code a region. The default recipe's regions are the cells of its
            grid, row by row, and overlapping landmarks share them.
        mask: False for regions that must not be matched, such as all those of a blank frame.
        descriptors: Each region's projected values, of length 1. `landmark_codes` are their signs.
        boxes_xyxy: Each region's box in the caller's pixels, 0-based and inclusive.
        relative_boxes: The outer edges of those boxes, as shares of the image. Cells have none.
        grid: The (rows, columns) of the cells.
        weights: How much each region counts in matching, from 1 to 31, if they differ.
        scenes: With a scene classifier, each class's probability.
        is_featureless: Whether the image could be anywhere, as sky, a bare wall or noise could.
    """

    global_code: UInt32[Array, "*batch global_words"] | None = None
    landmark_codes: UInt32[Array, "*batch regions words"] | None = None
    mask: Bool[Array, "*batch regions"] | None = None
    descriptors: Float[Array, "*batch regions values"] | None = None
    boxes_xyxy: Float[Array, "*batch regions 4"] | None = None
    relative_boxes: Float[Array, "*batch regions 4"] | None = None
    grid: UInt16[Array, "*batch 2"] | None = None
    scenes: Float[Array, "*batch classes"] | None = None
    weights: UInt8[Array, "*batch regions"] | None = None
    is_featureless: Bool[Array, " *batch"] | None = None

    @property
    def images(self) -> int:
        """The length of the batch."""
        return len(jax.tree.leaves(self)[0])

    __iter__ = None  # JAX clamps indices, so iteration by them would never end.

    def __getitem__(self, images: Any) -> "Features":
        """Indexes the batch."""
        return jax.tree.map(lambda field: field[images], self)

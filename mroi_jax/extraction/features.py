"""What an extractor returns."""

from flax import struct
from jaxtyping import Array, Bool, Float, UInt32


@struct.dataclass
class Features:
    """The description of a batch of images, as a pytree. A field that is absent is None.

    Attributes:
        global_code: One code for the whole image, which the shortlist is found by.
        landmark_codes: One code a region. The default recipe's regions are the cells of its
            grid, row by row, and overlapping landmarks share them.
        mask: False for regions that must not be matched, such as all those of a blank frame.
        descriptors: The floats whose signs are `landmark_codes`. Maps do not keep them.
        boxes_xyxy: Each region's box in the caller's pixels, 0-based and inclusive.
    """

    global_code: UInt32[Array, "*batch global_words"] | None = None
    landmark_codes: UInt32[Array, "*batch regions words"] | None = None
    mask: Bool[Array, "*batch regions"] | None = None
    descriptors: Float[Array, "*batch regions values"] | None = None
    boxes_xyxy: Float[Array, "*batch regions 4"] | None = None

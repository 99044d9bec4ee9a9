"""SeqSLAM's description of an image, as a network without weights."""

import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from mroi_jax.kernels.seqslam import normalize_patches

LAYER = "patches"
_GREY_FROM_RGB = (0.299, 0.587, 0.114)


class Patches(nn.Module):
    """Returns the grey image, normalised patch by patch."""

    def __call__(
        self, images_rgb: Float[Array, "batch height width 3"]
    ) -> dict[str, Float[Array, "batch height width 1"]]:
        grey = (images_rgb * np.array([[[_GREY_FROM_RGB]]], np.float32)).sum(axis=-1)
        return {LAYER: normalize_patches(grey)[..., None]}

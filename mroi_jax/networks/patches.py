"""A network without weights, whose one layer is the grey image, normalised patch by patch."""

import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from mroi_jax.errors import MroiError
from mroi_jax.kernels.resize import Size
from mroi_jax.kernels.seqslam import PATCH, normalize_patches
from mroi_jax.networks.network import Network

LAYER = "patches"
_GREY_FROM_RGB = (0.299, 0.587, 0.114)


class Patches(nn.Module):
    """The preprocessing of Milford and Wyeth (2012), which evens out the lighting."""

    def __call__(
        self, images_rgb: Float[Array, "batch height width 3"]
    ) -> dict[str, Float[Array, "batch height width 1"]]:
        grey = (images_rgb * np.array([[[_GREY_FROM_RGB]]], np.float32)).sum(axis=-1)
        return {LAYER: normalize_patches(grey)[..., None]}


def load_patches(
    weights: object, *, layers: tuple[str, ...], image_sizes: tuple[Size, ...], dtype: np.dtype
) -> Network:
    if weights is not None:
        raise MroiError("seqslam has no network to load; leave out --weights")
    if unknown := [layer for layer in layers if layer != LAYER]:
        raise MroiError(
            f"seqslam has no network, and its patches have no layer {unknown[0]}; "
            "leave out --layers and --network"
        )
    if any(side % PATCH for size in image_sizes for side in size):
        raise MroiError(f"seqslam's image_size must be multiples of {PATCH}, such as 32x64")
    return Network.loaded(Patches(), params={}, strides={LAYER: 1}, digest="none", location=None)

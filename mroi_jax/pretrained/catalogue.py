"""The networks that a recipe can name."""

from collections.abc import Callable
from typing import NamedTuple

from mroi_jax.networks.dinov2 import CELL_PIXELS
from mroi_jax.networks.network import Network
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL_DIGEST, load_dinov2


class CatalogueEntry(NamedTuple):
    """How to load a network, the pixels between its cells, and its published weights' digest."""

    load: Callable[..., Network]
    stride: int
    published_digest: str


NETWORKS = {"dinov2-small": CatalogueEntry(load_dinov2, CELL_PIXELS, DINOV2_SMALL_DIGEST)}

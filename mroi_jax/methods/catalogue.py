"""Every method by name. A class enters itself when it is defined, so ours are imported here."""

from mroi_jax.methods import boxes, cells, seqslam, vectors, weighted_cells, whole  # noqa: F401
from mroi_jax.methods.method import METHODS

__all__ = ["METHODS"]

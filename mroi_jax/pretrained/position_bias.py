"""What DINOv2's cells hold merely for being where they are. experiments.position_bias fits it."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

PATH = Path(__file__).with_suffix(".npz")
GRID = (11, 20)
LAYERS = ("attention8", "block8", "final")


def load_position_bias(layers: tuple[str, ...]) -> Float[np.ndarray, "rows columns fused"]:
    """For the fused layers. It is zero for a layer that has none fitted."""
    with np.load(PATH) as fitted:
        parts = [fitted.get(layer, np.zeros_like(fitted[LAYERS[0]])) for layer in layers]
    return np.concatenate(parts, axis=-1, dtype=np.float32)

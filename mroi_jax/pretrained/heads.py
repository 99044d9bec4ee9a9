"""The heads that were fitted for DINOv2-small's layers. `python -m experiments.heads` fits them."""

from pathlib import Path

import numpy as np

PATH = Path(__file__).with_suffix(".npz")
BIAS_GRID = (13, 17)
ARRAYS = ("heads", "head_bias")


def load_heads(layer: str) -> dict[str, np.ndarray] | None:
    """None for a layer that has none fitted."""
    with np.load(PATH) as fitted:
        if f"{layer}/heads" not in fitted:
            return None
        return {name: fitted[f"{layer}/{name}"].astype(np.float32) for name in ARRAYS}

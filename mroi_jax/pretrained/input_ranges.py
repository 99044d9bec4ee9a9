"""The values that enter DINOv2-small's linear layers. experiments.input_ranges measures them."""

from pathlib import Path
from typing import Any

import numpy as np

from mroi_jax.kernels.int8 import quantize

PATH = Path(__file__).with_suffix(".npz")


def in_int8(blocks: dict[str, Any]) -> dict[str, Any]:
    """Rounds the linear layers of the published blocks, given by name in float32."""
    with np.load(PATH) as measured:
        return {
            block: {
                name: _rounded(layer, measured[f"{block}/{name}"]) if "kernel" in layer else layer
                for name, layer in layers.items()
            }
            for block, layers in blocks.items()
        }


def _rounded(layer: dict[str, np.ndarray], ranges: np.ndarray) -> dict[str, Any]:
    return quantize(layer["kernel"], layer["bias"], ranges.astype(np.float32))._asdict()

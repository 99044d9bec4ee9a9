"""Chooses the precision of a network's matrix products."""

from pathlib import Path
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from mroi_jax.errors import MroiError

Precision = Literal["auto", "bfloat16", "float32"]


def operand_dtype(precision: Precision) -> np.dtype:
    """Resolves "auto" to bfloat16 where the hardware multiplies it, and to float32 elsewhere."""
    if precision == "auto":
        precision = "bfloat16" if _multiplies_bfloat16() else "float32"
    if precision not in ("bfloat16", "float32"):
        raise MroiError(f"precision must be auto, bfloat16 or float32, not {precision!r}")
    return jnp.dtype(precision)


def _multiplies_bfloat16() -> bool:
    device = jax.devices()[0]
    if device.platform == "cpu":
        cpuinfo = Path("/proc/cpuinfo")
        return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()
    capability = str(getattr(device, "compute_capability", ""))
    return not capability.startswith(("5.", "6.", "7."))  # NVIDIA added it with 8.0, Ampere.

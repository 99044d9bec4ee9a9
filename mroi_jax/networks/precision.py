"""Chooses the precision of a network's matrix products."""

import functools
import os
import re
from pathlib import Path
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np

from mroi_jax.errors import MroiError

Precision = Literal["auto", "int8", "bfloat16", "float32"]

# The values of XLA's flag --xla_cpu_max_isa that keep it from using each feature.
_CAPS_WITHOUT = {
    "avx512_vnni": ("SSE4_2", "AVX", "AVX2", "AVX512"),
    "avx512_bf16": ("SSE4_2", "AVX", "AVX2", "AVX512", "AVX512_VNNI"),
}


def network_dtype(precision: Precision) -> np.dtype:
    """The dtype of a network's weights. "auto" gives int8 if the CPU gains by it."""
    is_int8 = precision == "int8" or (precision == "auto" and multiplies_int8())
    return np.dtype(np.int8) if is_int8 else operand_dtype(precision)


def operand_dtype(precision: Precision) -> np.dtype:
    """The float type for products. "auto" and "int8" give bfloat16 if the hardware has it."""
    if precision not in get_args(Precision):
        raise MroiError(f"precision must be auto, int8, bfloat16 or float32, not {precision!r}")
    if precision in ("auto", "int8"):
        precision = "bfloat16" if _multiplies_bfloat16() else "float32"
    return jnp.dtype(precision)


def float_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype for those of a network's weights that cannot run in int8."""
    return operand_dtype("auto") if dtype == np.int8 else dtype


def multiplies_int8() -> bool:
    """Whether products of bytes are the quickest on this device."""
    return _cpu_has("avx512_vnni")


def _multiplies_bfloat16() -> bool:
    device = jax.devices()[0]
    if device.platform == "cpu":
        return _cpu_has("avx512_bf16")
    capability = str(getattr(device, "compute_capability", ""))
    return not capability.startswith(("5.", "6.", "7."))  # NVIDIA added it with 8.0, Ampere.


def _cpu_has(feature: str) -> bool:
    """False if JAX does not compute on the CPU, or if XLA_FLAGS forbids the feature."""
    caps = re.findall(r"--xla_cpu_max_isa=['\"]?(\w*)", os.environ.get("XLA_FLAGS", ""))
    if caps and caps[-1].upper() in _CAPS_WITHOUT[feature]:
        return False
    return jax.default_backend() == "cpu" and feature in _cpuinfo()


@functools.cache  # A search asks for each query.
def _cpuinfo() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""

"""The peak memory of a call, beyond the weights and the map that are held before it."""

import ctypes
import re
from collections.abc import Callable
from pathlib import Path

import torch


def host_megabytes(call: Callable[[], object]) -> float:
    """How far the resident set grows, which counts every library alike. It needs Linux."""
    ctypes.CDLL(None).malloc_trim(0)  # Else the call reuses freed pages that are still resident.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _peak_kibibytes()
    call()
    return (_peak_kibibytes() - before) * 1024 / 1e6


def cuda_megabytes(call: Callable[[], object]) -> float:
    """What PyTorch allots on the card. A CUDA graph's pool is held before the call."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def _peak_kibibytes() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

"""Localizes frames that are on the host, and brings the answers back there."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import SingleDeviceSharding

from mroi_jax.extraction.extractor import Extractor
from mroi_jax.kernels.transfers import uploaded
from mroi_jax.search.acceptance import Ranking
from mroi_jax.search.device_map import DeviceMap
from mroi_jax.search.ranking import OPTIONS, localize_frames


def localize_from_host(
    extractor: Extractor, places: DeviceMap, images_rgb: np.ndarray, **options: Any
) -> Ranking:
    """`localize_frames` from NumPy to NumPy, with the quickest trip to a GPU and back."""
    mesh = extractor.mesh or places.mesh
    if mesh or jax.default_backend() == "cpu":
        return jax.device_get(localize_frames(extractor, places, images_rgb, **options))
    (device,) = places.count.devices()
    ranking = _into_pinned_memory(device)(extractor, places, uploaded(images_rgb, mesh), **options)
    return Ranking(*map(np.array, ranking))


@functools.cache
def _into_pinned_memory(device: Any) -> Callable[..., Ranking]:
    """The program then ends with the copies, each of which would else be a trip of its own."""
    pinned = SingleDeviceSharding(device, memory_kind="pinned_host")
    return jax.jit(localize_frames, static_argnames=OPTIONS, out_shardings=pinned)

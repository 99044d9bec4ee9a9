"""A converted Caffe network on the host, and its way to the device."""

import dataclasses
import functools
import json
from typing import Any, Self

import jax
import numpy as np

from mroi_jax.networks.caffe import CaffeNet
from mroi_jax.networks.caffe_graph import Layer, path_to, stride_of
from mroi_jax.networks.network import Network
from mroi_jax.pretrained.digest import weights_digest

Params = dict[str, dict[str, np.ndarray]]


@dataclasses.dataclass(frozen=True)
class CaffeModel:
    """Layers, float32 weights in Flax's layout, and the mean to subtract.

    Attributes:
        params: By layer: a `bias`, and a `kernel` of (height, width, in, out) or (in, out).
        mean_source: Where the mean came from, in words.
    """

    graph: tuple[Layer, ...]
    params: Params = dataclasses.field(repr=False)
    mean_bgr: tuple[float, ...]
    mean_source: str

    def settings(self) -> dict[str, Any]:
        """All but the weights, ready for JSON."""
        graph = [dataclasses.asdict(layer) for layer in self.graph]
        return {"graph": graph, "mean_bgr": self.mean_bgr, "mean_source": self.mean_source}

    @classmethod
    def from_settings(cls, settings: dict[str, Any], params: Params) -> Self:
        def frozen(value: Any) -> Any:
            return tuple(value) if isinstance(value, list) else value

        graph = tuple(
            Layer(**{key: frozen(x) for key, x in layer.items()}) for layer in settings["graph"]
        )
        return cls(graph, params, tuple(settings["mean_bgr"]), settings["mean_source"])

    @functools.cached_property
    def digest(self) -> str:
        # Defaults are left out, so that a later release can add a field to Layer.
        defaults = {field.name: field.default for field in dataclasses.fields(Layer)}
        graph = [
            {key: value for key, value in vars(layer).items() if value != defaults[key]}
            for layer in self.graph
        ]
        tensors = {
            f"{layer}.{name}": tensor
            for layer, pair in self.params.items()
            for name, tensor in pair.items()
        }
        return weights_digest(tensors, json.dumps([graph, self.mean_bgr], sort_keys=True))

    def network(
        self, layers: tuple[str, ...], dtype: np.dtype, location: str | None = None
    ) -> Network:
        """Puts on the device only the weights that lead to `layers`."""
        paths = [path_to(self.graph, name) for name in layers]
        needed = {layer.name for path in paths for layer in path}
        params = {
            name: {"kernel": pair["kernel"].astype(dtype), "bias": pair["bias"]}
            for name, pair in self.params.items()
            if name in needed
        }
        return Network(
            module=CaffeNet(self.graph, layers, self.mean_bgr, dtype),
            params=jax.device_put(params),
            strides=tuple(map(stride_of, paths)),
            digest=self.digest,
            location=location,
        )

"""A converted Caffe network on the host, and its way to the device."""

import dataclasses
import functools
import json
from typing import Any, Self

import numpy as np

from mroi_jax.kernels.int8 import Int8Kernel
from mroi_jax.networks.caffe import CaffeNet
from mroi_jax.networks.caffe_graph import Layer, is_never_negative, path_to, stride_of
from mroi_jax.networks.network import Network
from mroi_jax.networks.precision import float_dtype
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
        """Puts on the device only the weights that lead to `layers`.

        int8 is for the convolutions that follow a ReLU. The rest get the device's best float.
        """
        paths = [path_to(self.graph, name) for name in layers]
        leading_to = {x.name: (x, path[:at]) for path in paths for at, x in enumerate(path)}
        floats = float_dtype(dtype)

        def weights(layer: Layer, before: list[Layer]) -> dict[str, Any]:
            pair = self.params[layer.name]
            if dtype == np.int8 and layer.kind == "convolution" and is_never_negative(before):
                levels, scale = Int8Kernel.of(pair["kernel"], floats)
                return pair | {"kernel": levels, "scale": scale}
            return pair | {"kernel": pair["kernel"].astype(floats)}

        params = {name: weights(*leading_to[name]) for name in self.params if name in leading_to}
        return Network.loaded(
            module=CaffeNet(self.graph, layers, self.mean_bgr, floats),
            params=params,
            strides=dict(zip(layers, map(stride_of, paths), strict=True)),
            digest=self.digest,
            location=location,
        )

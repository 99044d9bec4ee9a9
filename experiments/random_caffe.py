"""Writes a published architecture with random weights, for timing and for parity tests.

python -m experiments.random_caffe --network vggm --output vggm_random.caffemodel

The graphs and the file's encoding are spelt out here, apart from the package's reader, so that
each checks the other.
"""

import dataclasses
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from mroi_jax.networks.caffe_graph import INPUT, Layer

Weights = dict[str, tuple[np.ndarray, np.ndarray]]  # In Caffe's layout.


@dataclasses.dataclass
class Net:
    """A chain of layers, with random weights, built a layer at a time."""

    channels: int = 3
    graph: list[Layer] = dataclasses.field(default_factory=list)
    weights: Weights = dataclasses.field(default_factory=dict)
    groups: dict[str, int] = dataclasses.field(default_factory=dict)

    def add(self, name: str, kind: Any, blob: str | None = None, **settings: Any) -> None:
        source = self.graph[-1].name if self.graph else INPUT
        pairs: dict[str, Any] = {
            key: (x, x)
            for key, x in settings.items()
            if key in ("window", "stride", "pad", "dilation")
        }
        self.graph.append(Layer(name, kind, source, blob or name, **settings | pairs))

    def conv(self, name: str, outputs: int, window: int, groups: int = 1, **settings: int) -> None:
        self.add(name, "convolution", None, window=window, **settings)
        self.groups[name] = groups
        self._draw(name, (outputs, self.channels // groups, window, window))

    def dense(self, name: str, outputs: int, cells: int = 1) -> None:
        self.add(name, "inner_product")
        self._draw(name, (outputs, self.channels * cells))

    def _draw(self, name: str, shape: tuple[int, ...]) -> None:
        random = np.random.default_rng(len(self.graph))
        weight = random.standard_normal(shape, np.float32) * float(2 / np.prod(shape[1:])) ** 0.5
        self.weights[name] = (weight, random.standard_normal(shape[0], np.float32))
        self.channels = shape[0]
        self.add(f"relu_{name}", "relu", blob=name)


def published(name: str) -> Net:
    """AlexNet, Places205 (CaffeNet's layers) or VGG-M1024, with all their inner products."""
    net, is_vgg = Net(), name == "vggm"
    groups = 1 if is_vgg else 2

    def pool_and_normalize(number: int) -> None:
        net.add(
            f"norm{number}",
            "lrn",
            None,
            **({"alpha": 5e-4, "k": 2.0} if is_vgg else {"alpha": 1e-4}),
        )
        net.add(f"pool{number}", "max_pool", window=3, stride=2)
        if name == "places205":
            norm, pool = net.graph[-2:]
            net.graph[-2:] = [
                dataclasses.replace(pool, source=norm.source),
                dataclasses.replace(norm, source=pool.name),
            ]

    net.conv("conv1", 96, 7 if is_vgg else 11, stride=2 if is_vgg else 4)
    pool_and_normalize(1)
    net.conv("conv2", 256, 5, groups, stride=2 if is_vgg else 1, pad=1 if is_vgg else 2)
    pool_and_normalize(2)
    net.conv("conv3", 512 if is_vgg else 384, 3, pad=1)
    net.conv("conv4", 512 if is_vgg else 384, 3, groups, pad=1)
    net.conv("conv5", 512 if is_vgg else 256, 3, groups, pad=1)
    net.add("pool5", "max_pool", window=3, stride=2)
    net.dense("fc6", 4096, cells=36)
    net.dense("fc7", 1024 if is_vgg else 4096)
    net.dense("fc8", 205 if name == "places205" else 1000)
    return net


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def message(*fields: tuple[int, int | float | str | bytes]) -> bytes:
    """Protobuf's wire format, for pairs of a field number and a value."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number * 8), _varint(value)]
        elif isinstance(value, float):
            parts += [_varint(number * 8 + 5), struct.pack("<f", value)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(number * 8 + 2), _varint(len(content)), content]
    return b"".join(parts)


# By kind: the type in V0, V1 and V2, and the number of the settings' field in V1 and V2.
_TYPES: dict[str, tuple[str, int, str, int, int]] = {
    "convolution": ("conv", 4, "Convolution", 10, 106),
    "inner_product": ("innerproduct", 14, "InnerProduct", 17, 117),
    "lrn": ("lrn", 15, "LRN", 18, 118),
    "max_pool": ("pool", 17, "Pooling", 19, 121),
    "mean_pool": ("pool", 17, "Pooling", 19, 121),
    "relu": ("relu", 18, "ReLU", 30, 123),
}


def _settings(net: Net, layer: Layer) -> Sequence[tuple[int, int, int | float]]:
    """Each value, after its field number in V0 and in the later versions."""
    outputs = len(net.weights[layer.name][1]) if layer.name in net.weights else 0
    window, stride, pad = (layer.window or (0, 0))[0], layer.stride[0], layer.pad[0]
    match layer.kind:
        case "convolution":
            sizes = [(7, 3, pad), (8, 4, window), (10, 6, stride), (99, 18, layer.dilation[0])]
            return [(3, 1, outputs), (9, 5, net.groups[layer.name]), *sizes]
        case "inner_product":
            return [(3, 1, outputs)]
        case "lrn":
            return [
                (13, 1, layer.lrn_size),
                (14, 2, layer.alpha),
                (15, 3, layer.beta),
                (22, 5, layer.k),
            ]
        case "relu":
            return [(99, 1, layer.negative_slope)]
    return [(11, 1, int(layer.kind == "mean_pool")), (8, 2, window), (10, 3, stride), (7, 4, pad)]


def _blob(values: np.ndarray, version: int) -> bytes:
    if version == 2:
        return message((5, values.tobytes()), (7, message(*((1, side) for side in values.shape))))
    four_axes = (1,) * (4 - values.ndim) + values.shape
    return message(*enumerate(four_axes, start=1), (5, values.tobytes()))


def encode(net: Net, version: int = 2) -> bytes:
    """A `.caffemodel` with V0, V1 or V2 layers."""
    blob_of = {INPUT: "data"} | {layer.name: layer.blob for layer in net.graph}
    layers = []
    for layer in net.graph:
        v0_type, v1_type, v2_type, v1_field, v2_field = _TYPES[layer.kind]
        name, bottom, top = layer.name, blob_of[layer.source], layer.blob
        settings = [(old if version == 0 else new, x) for old, new, x in _settings(net, layer)]
        blobs = [((50, 6, 7)[version], _blob(x, version)) for x in net.weights.get(name, ())]
        if version == 0:
            inner = message((1, name), (2, v0_type), *settings, *blobs)
            layers.append((2, message((1, inner), (2, bottom), (3, top))))
        elif version == 1:
            fields = message((2, bottom), (3, top), (4, name), (5, v1_type), *blobs)
            layers.append((2, fields + message((v1_field, message(*settings)))))
        else:
            fields = message((1, name), (2, v2_type), (3, bottom), (4, top), *blobs)
            layers.append((100, fields + message((v2_field, message(*settings)))))
    return message(*layers)


if __name__ == "__main__":
    network = flags.DEFINE_enum("network", "vggm", ["alexnet", "places205", "vggm"], "Which one.")
    output = flags.DEFINE_string("output", "vggm_random.caffemodel", "The file to write.")

    def main(_: list[str]) -> None:
        Path(output.value).write_bytes(encode(published(network.value)))

    app.run(main)

"""Translates Caffe's layer messages into our graph, and refuses what we would get wrong."""

import math
from typing import Any

from mroi_jax.errors import MroiError
from mroi_jax.networks.caffe_graph import INPUT, Layer

MAX_WINDOW = 256  # For a kernel, a stride, a padding or a dilation. Networks use 11 or so.

_TRAINING_ONLY = ("loss", "accuracy", "silence", "hdf5output")


def translate(net: Any) -> list[tuple[Layer, Any]]:
    """Returns each layer that inference runs, with the message that it came from."""
    messages = [m for m in net.layer if m.bottom and not _kind(m).endswith(_TRAINING_ONLY)]
    # Data layers name their images and labels freely, so follow the first real layer.
    first = next((m for m in messages if _kind(m) not in ("split", "slice")), None)
    producers = dict.fromkeys(net.input[:1] or (first.bottom[:1] if first else ()), INPUT)
    layers: list[tuple[Layer, Any]] = []
    names = {INPUT}
    for message in messages:
        kind = _kind(message)
        source = producers.get(message.bottom[0])
        if source is None and kind in ("split", "slice"):  # It handles labels.
            continue
        if source is not None and kind == "split":
            producers |= dict.fromkeys(message.top, source)
            continue
        settings = _settings(kind, message)
        _check_numbers(message.name, settings)
        if source is None or len(message.top) != 1:
            raise MroiError(f"layer {message.name} must read an earlier layer and have one output")
        if message.name in names:
            raise MroiError(f"two layers are named {message.name}; pass a deploy --prototxt")
        names.add(message.name)
        layers.append(
            (Layer(message.name, source=source, blob=message.top[0], **settings), message)
        )
        producers[message.top[0]] = message.name
    return layers


def _kind(message: Any) -> str:
    """The type, spelt alike for V0, V1 and V2."""
    return str(message.type).replace("_", "").lower()


def input_shape(net: Any) -> tuple[int, ...] | None:
    """The (channels, height, width) that a net declares, if it does."""
    shapes = [
        *net.input_shape,
        *(shape for layer in net.layer for shape in layer.input_param.shape),
    ]
    dimensions = shapes[0].dim if shapes else net.input_dim[:4]
    return tuple(dimensions[1:]) if len(dimensions) == 4 else None


def _settings(kind: str, message: Any) -> dict[str, Any]:
    def require(is_supported: bool, what: str) -> None:
        if not is_supported:
            raise MroiError(
                f"layer {message.name} is not supported ({what}); pass a --prototxt that ends "
                "before it"
            )

    match kind:
        case "convolution":
            param = message.convolution_param
            require(
                param.axis == 1 and len(param.kernel_size) <= 2, "a convolution that is not 2-D"
            )
            dilation = [*param.dilation] or [1]
            window = _window(message.name, param)
            require(min(dilation) > 0, "a dilation of 0")
            return {"kind": "convolution", "dilation": (dilation[0], dilation[-1]), **window}
        case "pooling":
            param = message.pooling_param
            require(param.pool < 2, "stochastic pooling")
            window = {} if param.global_pooling else _window(message.name, param)
            kind = "mean_pool" if param.pool else "max_pool"
            return {"kind": kind, "rounds_up": param.round_mode == 0, **window}
        case "innerproduct":
            require(message.inner_product_param.axis == 1, "an inner product on another axis")
            return {"kind": "inner_product"}
        case "lrn":
            param = message.lrn_param
            require(param.norm_region == 0, "LRN within a channel")
            require(param.local_size % 2 == 1, "LRN of even size")
            constants = {name: getattr(param, name) for name in ("alpha", "beta", "k")}
            return {"kind": "lrn", "lrn_size": param.local_size, **constants}
        case "roipooling":
            param = message.roi_pooling_param
            bins = (param.pooled_h, param.pooled_w)
            require(min(bins) > 0, "RoI pooling with settings from another fork of Caffe")
            return {"kind": "roi_pool", "window": bins, "spatial_scale": param.spatial_scale}
        case "relu":
            return {"kind": "relu", "negative_slope": message.relu_param.negative_slope}
        case "dropout":
            require(message.dropout_param.scale_train, "dropout that scales at test time")
            return {"kind": "identity"}
    require(kind in ("softmax", "flatten"), f"type {message.type}")
    return {"kind": kind}


def _check_numbers(name: str, settings: dict[str, Any]) -> None:
    """A few damaged bytes could otherwise ask for terabytes, or make every value NaN."""
    for setting, value in settings.items():
        for number in value if isinstance(value, tuple) else [value]:
            is_vast = isinstance(number, int) and number > MAX_WINDOW
            if is_vast or (isinstance(number, float) and not math.isfinite(number)):
                raise MroiError(f"layer {name} has a {setting} of {number}; check the file")


def _window(name: str, param: Any) -> dict[str, tuple[int, int]]:
    def pair(both: Any, axis_name: str, default: int) -> tuple[int, int]:
        if param.HasField(f"{axis_name}_h") or param.HasField(f"{axis_name}_w"):
            return getattr(param, f"{axis_name}_h"), getattr(param, f"{axis_name}_w")
        return (both[0], both[-1]) if both else (default, default)

    window, stride = pair(param.kernel_size, "kernel", 0), pair(param.stride, "stride", 1)
    if min(*window, *stride) < 1:
        raise MroiError(f"layer {name} has no kernel size or no stride; pass its --prototxt")
    return {"window": window, "stride": stride, "pad": pair(param.pad, "pad", 0)}

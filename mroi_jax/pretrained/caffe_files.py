"""Reads Caffe's files, and brings its three generations of layers into the newest form."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from mroi_jax.errors import MroiError
from mroi_jax.pretrained.caffe_proto import new_message

MAX_BYTES = {"prototxt": 4 * 2**20, "mean file": 256 * 2**20, "caffemodel": 2**31}
MAX_LAYERS = 10_000

_V0_TYPES = {"conv": "convolution", "pool": "pooling", "images": "image_data"}
_SETTINGS = ("convolution_param", "inner_product_param", "lrn_param", "pooling_param", "relu_param")


def read_net(path: Path, *, is_text: bool) -> tuple[Any, dict[str, list[Any]]]:
    """Returns a net whose layers are all V2, and each layer's blobs by its name."""
    kind = "prototxt" if is_text else "caffemodel"
    _check_size(path, kind)
    net = _parse(path, "Net", kind, is_text)
    if len(net.layer) + len(net.layers) > MAX_LAYERS:
        raise MroiError(f"{path} has more than the limit of {MAX_LAYERS:,} layers; check the file")
    # Blobs stay where they are, since a copy would double the memory.
    holders = [*net.layer, *(old.layer if old.HasField("layer") else old for old in net.layers)]
    if not holders:
        raise MroiError(f"{path} holds no layers, so it is not a {kind}; check the file")
    texts = [
        *(text for layer in (*net.layer, *net.layers) for text in (*layer.bottom, *layer.top)),
        *(text for layer in holders for text in (layer.name, layer.type)),
    ]
    if any(isinstance(text, bytes) for text in texts):  # Protobuf's way to give what is not UTF-8.
        raise MroiError(f"the names of the layers in {path} are damaged; replace it")
    net.layer.extend(_upgraded(net.layers))
    return net, {layer.name: layer.blobs for layer in holders}


def read_mean(path: Path) -> tuple[float, ...]:
    """The mean of each channel of a mean image, in Caffe's order (BGR)."""
    _check_size(path, "mean file")
    try:
        if path.suffix.lower() == ".npy":
            image = np.load(path)
        else:
            image = blob_values(_parse(path, "Blob", "mean file", is_text=False))
        channels = 3 if image.size == 3 else image.shape[-3]
        means = image.reshape(channels, -1).mean(axis=1, dtype=np.float64)
    except Exception as error:  # NumPy reports a foreign file with errors of many types.
        raise MroiError(
            f"cannot read {path} as a mean image; name a whole .binaryproto or .npy file"
        ) from error
    return tuple(round(float(mean), 3) for mean in means)


def blob_values(blob: Any) -> np.ndarray:
    """A blob as float32. It is emptied of all but its values on the way."""
    shape = tuple(blob.shape.dim) or (blob.num, blob.channels, blob.height, blob.width)
    field, dtype = (
        ("double_data", np.dtype("<f8")) if blob.double_data else ("data", np.dtype("<f4"))
    )
    count = len(getattr(blob, field))
    if count == 0 or min(shape) < 1 or count != math.prod(shape):
        raise MroiError(f"a blob of shape {shape} holds {count} values")
    # Written out packed, the values end the message. Reading them one by one takes seconds.
    for other, _ in blob.ListFields():
        if other.name != field:
            blob.ClearField(other.name)
    blob.DiscardUnknownFields()
    packed = blob.SerializeToString()
    values = np.frombuffer(packed, dtype, offset=len(packed) - count * dtype.itemsize)
    return values.astype(np.float32).reshape(shape)


def _check_size(path: Path, kind: str) -> None:
    if not path.is_file():
        raise MroiError(f"there is no {kind} at {path}; check the path")
    if path.stat().st_size > MAX_BYTES[kind]:
        raise MroiError(
            f"{path} is larger than the limit of {MAX_BYTES[kind] >> 20:,} MB for a {kind}; "
            "check that it is the right file"
        )


def _parse(path: Path, message_name: str, kind: str, is_text: bool) -> Any:
    message = new_message(message_name)
    try:
        if is_text:
            text_format.Parse(path.read_text(encoding="utf-8-sig", errors="replace"), message)
        else:
            message.ParseFromString(path.read_bytes())
    except text_format.ParseError as error:
        cause = str(error).rpartition(" : ")[2][-200:]  # It may quote a line of any length.
        raise MroiError(
            f"{path}, line {error.GetLine()}, is not a prototxt of supported layers ({cause}); "
            "correct that line, or end the file before its layer"
        ) from error
    except DecodeError as error:
        raise MroiError(
            f"{path} is cut off or is not a {kind}; replace it with a whole one"
        ) from error
    return message


def _upgraded(old_layers: Any) -> list[Any]:
    layers = []
    padded: dict[str, tuple[str, int]] = {}
    for old in old_layers:
        layer = new_message("Layer", bottom=old.bottom, top=old.top)
        if not old.HasField("layer"):
            types = old.DESCRIPTOR.fields_by_name["type"].enum_type
            layer.name, layer.type = old.name, types.values_by_number[old.type].name
            for settings in _SETTINGS:
                getattr(layer, settings).CopyFrom(getattr(old, settings))
        elif old.layer.type == "padding" and old.top and old.bottom:
            padded[old.top[0]] = (old.bottom[0], old.layer.pad)  # For the layer that reads it.
            continue
        else:
            pad = old.layer.pad
            if old.bottom and old.bottom[0] in padded:
                layer.bottom[0], pad = padded[old.bottom[0]]
            _copy_v0_settings(old.layer, pad, layer)
        layers.append(layer)
    return layers


def _copy_v0_settings(old: Any, pad: int, layer: Any) -> None:
    """V0 has one set of fields for all types of layer, so each V2 type gets its share."""
    layer.name, layer.type = old.name, _V0_TYPES.get(old.type, old.type)
    window = {"kernel_size": [old.kernelsize], "stride": [old.stride], "pad": [pad]}
    outputs = {"num_output": old.num_output, "bias_term": old.biasterm}
    lrn = {name: getattr(old, name) for name in ("local_size", "alpha", "beta", "k")}
    layer.MergeFrom(
        new_message(
            "Layer",
            convolution_param={**window, **outputs, "group": old.group},
            pooling_param={**window, "pool": old.pool},
            inner_product_param=outputs,
            lrn_param=lrn,
        )
    )

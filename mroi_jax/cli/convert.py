"""Convert Caffe weights to an Orbax checkpoint."""

import argparse

from mroi_jax.pretrained.caffe import convert_caffe
from mroi_jax.pretrained.published import PUBLISHED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=f"a .caffemodel, or {', '.join(PUBLISHED)}")
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="the folder to write")
    parser.add_argument("--prototxt", metavar="FILE", help="layers, in place of the model's own")
    parser.add_argument("--mean", metavar="FILE", help="a mean image, as .binaryproto or .npy")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing checkpoint")


def run(arguments: argparse.Namespace) -> int:
    model = convert_caffe(
        arguments.model,
        arguments.checkpoint,
        prototxt=arguments.prototxt,
        mean=arguments.mean,
        overwrite=arguments.overwrite,
    )
    weights = sum(tensor.size for pair in model.params.values() for tensor in pair.values())
    print(f"Wrote {weights:,} weights to {arguments.checkpoint}")
    print(f"Layers: {' '.join(dict.fromkeys(layer.blob for layer in model.graph))}")
    print(f"Mean (BGR): {' '.join(map(str, model.mean_bgr))}; {model.mean_source}")
    return 0

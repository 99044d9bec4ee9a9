"""Figure 1: what each layer makes of one scene.

python -m experiments.sunderhauf.feature_maps [--image FILE]
"""

import math

import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from experiments.sunderhauf import paper
from mroi_jax.sources.listing import list_frames

_IMAGE = flags.DEFINE_string("image", None, "A photo; by default, Gardens Point's first.")
_LAYERS = flags.DEFINE_list("layers", [], "By default, all of the paper's that the weights have.")

_SIDE = 4  # Of the mosaic of channels.


def mosaic(layer: np.ndarray) -> np.ndarray:
    """The most active channels, each scaled to its own peak. An fc layer is shown whole."""
    rows, columns, channels = layer.shape
    if rows * columns == 1:
        side = math.isqrt(channels)
        return layer.ravel()[: side * side].reshape(side, side)
    chosen = layer.transpose(2, 0, 1)[np.argsort(-layer.mean(axis=(0, 1)))[: _SIDE**2]]
    chosen /= np.maximum(chosen.max(axis=(1, 2), keepdims=True), 1e-9)
    tiles = np.pad(chosen, ((0, _SIDE**2 - len(chosen)), (0, 1), (0, 1)), constant_values=np.nan)
    return np.vstack([np.hstack(list(row)) for row in np.split(tiles, _SIDE)])


def main() -> None:
    weights = common.weights_for("holistic") or "alexnet"
    names = tuple(paper.layers_of(weights, _LAYERS.value))
    files = list_frames(_IMAGE.value or common.gardens("day_right"))[:1]
    frames = common.read_frames(files, mroi.get_recipe("holistic").image_size)
    layers = mroi.load_caffe_model(weights).network(names, np.dtype(np.float32))(frames)

    drawn, (first, *plots) = runner.figure(columns=1 + len(names), size=3)
    first.imshow(frames[0])
    first.set_axis_off()
    rows = []
    for name, axes in zip(names, plots, strict=True):
        layer = np.asarray(layers[name][0])
        axes.imshow(mosaic(layer))
        axes.set_title(name)
        axes.set_axis_off()
        rows.append([name, "x".join(map(str, layer.shape)), layer.size, float(np.mean(layer > 0))])
    runner.table(["Layer", "Rows x columns x channels", "Values", "Share above 0"], rows)
    runner.save(drawn)


if __name__ == "__main__":
    runner.run(
        main,
        obeys=lambda: [
            *common.flags_for("holistic"),
            runner.QUICK,
            *[common.DATA] * (not _IMAGE.value),
        ],
    )

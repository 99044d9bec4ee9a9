"""Fits mroi_jax/pretrained/position_bias.npz: the mean centred cell at each position of a frame.

python -m experiments.position_bias

It averages over the photos of `scenes`, which show none of the routes that recall is measured on.
"""

from pathlib import Path

import jax
import numpy as np

import mroi_jax as mroi
from experiments import common, runner
from mroi_jax.methods.cells import centred_cells
from mroi_jax.networks.network import Network
from mroi_jax.networks.precision import operand_dtype
from mroi_jax.pretrained import position_bias
from mroi_jax.pretrained.dinov2 import load_dinov2


@jax.jit
def cells_of(network: Network, frame: jax.Array) -> jax.Array:
    layers = network(frame[None].astype(np.float32))
    return centred_cells([layers[name] for name in position_bias.LAYERS])[0]


def main() -> None:
    recipe, names = mroi.get_recipe(), position_bias.LAYERS
    network = load_dinov2(
        common.WEIGHTS.value, layers=names, image_sizes=recipe.sizes, dtype=operand_dtype("auto")
    )
    frames = common.read_frames(Path(common.DATA.value, "scenes"), recipe.image_size)
    mean = sum(np.asarray(cells_of(network, frame)) for frame in frames) / len(frames)
    parts = np.split(np.reshape(mean, (*recipe.grids[0], -1)).astype(np.float16), len(names), -1)
    np.savez_compressed(runner.path(".npz"), **dict(zip(names, parts, strict=True)))  # type: ignore[arg-type]
    lengths = [float(np.linalg.norm(part.astype(float), axis=-1).mean()) for part in parts]
    runner.table(["Layer", "Mean length of the bias"], zip(names, lengths, strict=True))
    runner.say(f"To ship it, copy {runner.path('.npz')} to mroi_jax/pretrained/.")


if __name__ == "__main__":
    runner.run(main, obeys=lambda: [common.DATA, common.WEIGHTS])

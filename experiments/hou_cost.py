"""Hou 2017's Table 5: the time and memory that each method takes to describe 100 boxes.

python -m experiments.hou_cost

As in the paper, the table's first columns leave out the proposals and the projection. Memory is
what XLA allots to the network and post-processing: weights, input, output and scratch space.
"""

import functools
from collections.abc import Callable

import jax
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from mroi_jax.methods.method import Batch
from mroi_jax.sources.listing import list_frames

_IMAGE = flags.DEFINE_string("image", None, "A photo; by default, Gardens Point's first.")
_TURNS = flags.DEFINE_integer("turns", 7, "How many turns each stage gets.")

METHODS = ("mroi", "fast-rcnn", "crops-single", "crops")
FRAME_SIZE = (540, 960)


def pooled(extractor: mroi.Extractor, pixels: jax.Array, boxes: jax.Array) -> list[jax.Array]:
    """The network and the pooling alone, from resized frames and their boxes."""
    recipe, method = extractor.recipe, extractor.recipe.method
    assert isinstance(method, mroi.Boxes)
    batch = Batch(pixels, recipe.image_size, None, extractor.network, recipe.layers)
    if method.crop_side:
        return method.pool_crops(batch, pixels, boxes)
    return common.pool_rois(extractor, batch.layers(), boxes)


def stages(name: str, frame: np.ndarray) -> tuple[dict[str, Callable[[], object]], float]:
    """The stages of a recipe, ready to call, and its memory in MB."""
    extractor = common.load(name)
    size = extractor.recipe.image_size

    pixels = mroi.resize_area(frame, size)
    boxes = extractor(np.round(pixels).astype(np.uint8)).boxes_xyxy
    inputs = (extractor, pixels, boxes)
    calls = {
        "pre": common.ready(functools.partial(mroi.resize_area, size=size), frame),
        "network": common.ready(pooled, *inputs),
        "post": common.ready(mroi.fuse_layers, jax.jit(pooled)(*inputs)),
        "all": common.ready(
            lambda extractor, frame: extractor(frame).descriptors, extractor, frame
        ),
    }
    return calls, common.megabytes(lambda *inputs: mroi.fuse_layers(pooled(*inputs)), *inputs)


def main() -> None:
    frame = common.read_frames(
        list_frames(_IMAGE.value or common.gardens("day_right"))[:1], FRAME_SIZE
    )
    for network in common.NETWORKS.value:
        calls: dict[str, Callable[[], object]] = {}
        memory = {}
        for method in METHODS:
            by_stage, memory[method] = stages(f"{method}-{network}", frame)
            calls |= {f"{method} {stage}": call for stage, call in by_stage.items()}
        times = common.time_in_turns(calls, turns=_TURNS.value, repeats=2)
        ms = {
            method: [times[f"{method} {stage}"].median for stage in ("pre", "network", "post")]
            for method in METHODS
        }
        runner.table(
            ["Recipe", "Memory, MB", "Pre, ms", "Network", "Post", "Total", "With BING and GRP"],
            (
                [
                    f"{method}-{network}",
                    *(f"{x:.4g}" for x in (memory[method], *ms[method], sum(ms[method]))),
                    times[f"{method} all"],
                ]
                for method in METHODS
            ),
        )
        ratio = sum(ms["crops"]) / sum(ms["mroi"])
        whole = times["crops all"].median / times["mroi all"].median
        print(
            f"\nMRoI is {ratio:.1f} times as fast as batched crops, and {whole:.1f} times with "
            f"BING and GRP; target 5: {runner.verdict(min(ratio, whole) >= 5)}"
        )


def obeyed() -> runner.Flags:
    recipes = [f"{x}-{network}" for network in common.NETWORKS.value for x in METHODS]
    return [common.NETWORKS, *common.flags_for(*recipes), *[common.DATA] * (not _IMAGE.value)]


if __name__ == "__main__":
    runner.run(main, obeys=obeyed)

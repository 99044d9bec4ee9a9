"""`default` against what a user might pick in its place: VLAD over a large DINOv2."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from absl import flags
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from experiments import common, recall
from experiments.benchmark import contenders, inputs
from experiments.benchmark.agreement import same_answers, same_places
from experiments.benchmark.contenders import peer
from experiments.benchmark.contest import Claim, Contest
from experiments.peers import dinov2, images
from experiments.peers.anyloc import AnyLoc, fit_vocabulary, vlad
from experiments.peers.style import Style
from experiments.traverses import percent_within
from mroi_jax.atomic import replacing

_MODEL = flags.DEFINE_string("anyloc_model", "facebook/dinov2-large", "Small, base or large.")
_BLOCK = flags.DEFINE_integer("anyloc_block", 20, "Whose values are taken, counting from 0.")
_GRID = flags.DEFINE_list("anyloc_grid", "16,28", "The rows and columns of cells of 14 pixels.")
_CACHE = flags.DEFINE_string("cache", "results/cache", "Keeps the AnyLoc-style peer's cells.")

_NAME = "AnyLoc-style"


def contests() -> Iterator[Contest]:
    extractor, tensors = inputs.load("default"), _tensors()
    features = common.describe_source(extractor, common.gardens("day_right"))
    centres, table = _map_of("day_right")
    paths = inputs.photos("night_right", 2)[1:]

    def answer(model: AnyLoc) -> np.ndarray:
        queries = [vlad(model.cells(images.read_frame(x, _size())[None]), centres) for x in paths]
        return torch.stack((torch.cat(queries) @ table.T).max(dim=1)[::-1], dim=1).numpy()

    work = f"`default` against {_NAME} VLAD, JPEG to answer among {len(table)}"
    claim = Claim("another method", 8, work, ("default", _NAME), needs_recall=True)
    with inputs.place_map(extractor, features, len(table)) as places:
        ours = contenders.one_by_one(claim, places, paths)
        yield Contest(
            work,
            [dataclasses.replace(ours, agreement=same_places(len(table)))],
            [peer(x, answer, AnyLoc(tensors, _BLOCK.value, x)) for x in inputs.peer_styles()],
            same_answers(len(table)),
            len(paths),
        )


def recalls() -> dict[str, list[float]]:
    map_of, found = functools.cache(_map_of), []
    for mapped, queries in common.GARDENS_PAIRS:
        centres, table = map_of(mapped)
        best = (vlad(_cells(queries), centres) @ table.T).argmax(dim=1)
        found.append(percent_within(best.numpy(), recall.TOLERANCE))
    return {_NAME: found}


def _map_of(traverse: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The vocabulary that is fitted on a traverse, and its images' descriptors."""
    cells = _cells(traverse)
    centres = fit_vocabulary(cells)
    return centres, vlad(cells, centres)


def _cells(traverse: str) -> torch.Tensor:
    """They take minutes on a CPU, so they are kept."""
    height, width = _size()
    name = f"{Path(_MODEL.value).name}_{_BLOCK.value}_{height}x{width}_{traverse}.pt"
    file = Path(_CACHE.value, name)
    if not file.exists():
        model = AnyLoc(_tensors(), _BLOCK.value, Style(device=inputs.device()))
        paths = common.image_paths(common.gardens(traverse))
        cells = torch.cat([model.cells(x).cpu() for x in images.read_batches(paths, _size(), 2)])
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as partial:
            torch.save(cells, partial)
    return torch.load(file)


def _tensors() -> dinov2.Tensors:
    rows, columns = map(int, _GRID.value)
    published = load_file(hf_hub_download(_MODEL.value, "model.safetensors"))
    return dinov2.prepare(published, (rows, columns), _BLOCK.value + 1)


def _size() -> tuple[int, int]:
    height, width = (int(side) * dinov2.CELL_PIXELS for side in _GRID.value)
    return height, width

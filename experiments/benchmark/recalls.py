"""Recall@1 on the pairs of Gardens Point, of the recipes that stand beside a shortcut's ratio."""

import functools

import numpy as np

import mroi_jax as mroi
from experiments import common
from experiments.benchmark import inputs
from experiments.peers.images import read_frame
from experiments.recall import gardens_recall, recall_of_codes


def of_default() -> dict[str, list[float]]:
    """The plain recipe decodes in full, as the peer does."""
    plain = inputs.load_plain("default")

    @functools.cache
    def codes(traverse: str) -> mroi.Features:
        paths = common.image_paths(common.gardens(traverse))
        frames = [read_frame(path, plain.recipe.image_size) for path in paths]
        return common.describe(plain, np.stack(frames))

    return {
        "default": gardens_recall(inputs.load("default")),
        "plain": recall_of_codes(plain.recipe, codes),
    }


def of_mroi() -> dict[str, list[float]]:
    ours = {x: gardens_recall(inputs.load(x)) for x in ("mroi-alexnet", "mroi-lsh-alexnet")}
    return ours | {"plain mroi-alexnet": gardens_recall(inputs.load_plain("mroi-alexnet"))}

"""Recall@1 on the pairs of Gardens Point, of the recipes that stand beside a shortcut's ratio."""

from experiments.benchmark import inputs
from experiments.recall import gardens_recall


def of_default() -> dict[str, list[float]]:
    extractors = {"default": inputs.load("default"), "plain": inputs.load_plain("default")}
    return {name: gardens_recall(extractor) for name, extractor in extractors.items()}


def of_mroi() -> dict[str, list[float]]:
    return {x: gardens_recall(inputs.load(x)) for x in ("mroi-alexnet", "mroi-lsh-alexnet")}

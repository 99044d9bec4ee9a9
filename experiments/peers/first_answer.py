"""Answers one query from a fresh process, with no JAX.

python -m experiments.peers.first_answer FOLDER IMAGE [CHECKPOINT]

FOLDER is from `save`. With CHECKPOINT, the network is `transformers`' own, as people write it.
"""

import sys
from pathlib import Path
from typing import Any

import faiss
import torch

from experiments.peers.cells import Places, TorchCells
from experiments.peers.hamming import flat_index, search_by_index
from experiments.peers.images import read_frame
from experiments.peers.style import Style


def save(folder: Path, model: dict[str, Any], places: Places) -> None:
    """Stores everything in the form in which it runs."""
    network = {name: tensor.bfloat16() for name, tensor in model["network"].items()}
    torch.save(model | {"network": network, "places": tuple(places)}, folder / "model.pt")
    faiss.write_index_binary(flat_index(places.codes.numpy()), str(folder / "index.faiss"))


def layers_by_transformers(model: TorchCells, frames: torch.Tensor, source: str) -> torch.Tensor:
    """It returns only whole blocks, so hooks catch the tokens after each attention."""
    from transformers import AutoModel

    network, layers = AutoModel.from_pretrained(source), []
    for name in model.settings["layers"]:
        norm = network.encoder.layer[int(name.removeprefix("attention")) - 1].norm2
        norm.register_forward_pre_hook(lambda _, inputs: layers.append(inputs[0][:, 1:]))
    network(((frames - model.dinov2.mean) / model.dinov2.std).permute(0, 3, 1, 2))
    return torch.stack(layers)


@torch.inference_mode()
def main(folder: str, image: str, checkpoint: str | None = None) -> None:
    saved = torch.load(Path(folder, "model.pt"), mmap=True)
    index = faiss.read_index_binary(str(Path(folder, "index.faiss")), faiss.IO_FLAG_MMAP_IFC)
    model = TorchCells(saved, Style(torch.float32 if checkpoint else torch.bfloat16))
    frames = torch.from_numpy(read_frame(Path(image), model.settings["image_size"]))[None]
    layers = (
        layers_by_transformers(model, frames, checkpoint) if checkpoint else model.network(frames)
    )
    answers = model.answer_layers(layers, search_by_index(index), Places(*saved["places"]))
    print(f"place,score\n{answers[0, 0]:.0f},{answers[0, 1]}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Answers one query from a fresh process, with no JAX.

python -m experiments.peers.first_answer FOLDER IMAGE [CHECKPOINT]

FOLDER is from `save`. With CHECKPOINT, the network is `transformers`' own, as people write it.
"""

import sys
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import torch

from experiments.peers.cells import TorchCells
from experiments.peers.hamming import as_words, flat_index, search_by_index
from experiments.peers.images import read_frame
from experiments.peers.style import Style


def save(folder: Path, model: dict[str, Any], codes: np.ndarray, landmarks: np.ndarray) -> None:
    """Stores everything in the form in which it runs."""
    network = {name: tensor.bfloat16() for name, tensor in model["network"].items()}
    saved = model | {"network": network, "landmarks": as_words(landmarks, "cpu")}
    torch.save(saved, folder / "model.pt")
    faiss.write_index_binary(flat_index(codes), str(folder / "index.faiss"))


@torch.inference_mode()
def main(folder: str, image: str, checkpoint: str | None = None) -> None:
    saved = torch.load(Path(folder, "model.pt"), mmap=True)
    index = faiss.read_index_binary(str(Path(folder, "index.faiss")), faiss.IO_FLAG_MMAP_IFC)
    model = TorchCells(saved, Style(torch.float32 if checkpoint else torch.bfloat16))
    frames = torch.from_numpy(read_frame(Path(image), model.settings["image_size"]))[None]
    if checkpoint:
        from transformers import AutoModel

        pixels = ((frames - model.dinov2.mean) / model.dinov2.std).permute(0, 3, 1, 2)
        outputs = AutoModel.from_pretrained(checkpoint)(pixels, output_hidden_states=True)
        layers = outputs.hidden_states[model.settings["depth"]][None, :, 1:]
    else:
        layers = model.network(frames)
    answers = model.answer_cells(model.describe(layers), search_by_index(index), saved["landmarks"])
    print(f"place,score\n{answers[0, 0]:.0f},{answers[0, 1]}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

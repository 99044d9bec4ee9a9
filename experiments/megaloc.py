"""MegaLoc's memory, and its time beside the same model in PyTorch.

python -m experiments.megaloc [--compiled] [--file FILE] [--batch 8]     (needs the `peers` extra)

Without --file, the weights have the published shapes and random values. The goals are a peak
within 2 GB above the file's size, and no more time than the quickest PyTorch.
"""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import torch
from absl import flags
from safetensors.torch import load_file

import mroi_jax as mroi
from experiments import common, runner
from experiments.peers.megaloc import MegaLoc
from experiments.peers.style import Style
from experiments.random_megaloc import PUBLISHED_SHAPES, SMALL_SHAPES, write_random_weights
from mroi_jax.networks.precision import operand_dtype

_FILE = flags.DEFINE_string("file", None, "MegaLoc's model.safetensors; by default, random values.")
_COMPILED = flags.DEFINE_bool("compiled", False, "Also time torch.compile, which takes minutes.")
_BATCH = flags.DEFINE_integer("batch", 1, "How many images a call describes.", lower_bound=1)
_TURNS = flags.DEFINE_integer("turns", 5, "How often each contender is timed.", lower_bound=1)

_MEGABYTES_ALLOWED = 2000
_LEAST_COSINE = 0.99  # Between our descriptor and a peer's, even in bfloat16.
_LOAD_AND_RUN = """
import re, sys
import numpy as np
import mroi_jax as mroi
extractor = mroi.load_extractor("megaloc", weights=sys.argv[1])
extractor(np.zeros((int(sys.argv[2]), 322, 322, 3), np.uint8)).descriptors.block_until_ready()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def measure_memory(path: Path) -> None:
    """The peak of a whole process that loads the file and describes one batch, on Linux."""
    command = [sys.executable, "-c", _LOAD_AND_RUN, str(path), str(_BATCH.value)]
    peak = int(subprocess.check_output(command)) * 1024 / 1e6
    size = path.stat().st_size / 1e6
    row = (size, peak, peak - size, runner.verdict(peak - size <= _MEGABYTES_ALLOWED))
    runner.table(("File", "Peak", "Above the file", "Goal"), [row], "Memory, in MB")


def measure_time(path: Path) -> None:
    """From resized frames to descriptors. Ours also hashes them."""
    extractor = mroi.load_extractor("megaloc", weights=path)
    size = extractor.recipe.image_size
    frames = np.random.RandomState(0).randint(0, 256, (_BATCH.value, *size, 3), np.uint8)
    ours = f"mroi_jax, {operand_dtype('auto')}"
    calls = {ours: lambda: jax.device_get(extractor(frames)).descriptors[:, 0]}
    for style in _styles():
        program = style.pipeline(style.program(MegaLoc(load_file(path), size, style)))
        calls[str(style)] = functools.partial(_describe, program, frames)

    found = {name: call() for name, call in calls.items()}
    cosines = {name: float((x * found[ours]).sum(axis=1).min()) for name, x in found.items()}
    times = common.time_in_turns(calls, turns=_TURNS.value, per=_BATCH.value)
    rows = [(name, str(times[name]), f"{cosines[name]:.6f}") for name in calls]
    runner.table(("Contender", "ms an image", "Cosine with ours"), rows, f"Batch {_BATCH.value}")
    speed = min(times[name].median for name in calls if name != ours) / times[ours].median
    is_met = speed >= 1 and min(cosines.values()) >= _LEAST_COSINE
    runner.say(f"{speed:.2f} times as fast as the quickest PyTorch: {runner.verdict(is_met)}")


def _styles() -> list[Style]:
    """bfloat16 takes part only where the hardware has it."""
    device = "cpu" if jax.default_backend() == "cpu" else "cuda"
    quickest = getattr(torch, operand_dtype("auto").name)
    eager = [Style(dtype, device) for dtype in dict.fromkeys((torch.float32, quickest))]
    return [*eager, Style(quickest, device, is_compiled=True)] if _COMPILED.value else eager


def _describe(program: torch.nn.Module, frames: np.ndarray) -> np.ndarray:
    with torch.inference_mode():
        return program(torch.from_numpy(frames)).cpu().numpy()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(_FILE.value or Path(folder, "model.safetensors"))
        if not _FILE.value:
            write_random_weights(path, SMALL_SHAPES if runner.QUICK.value else PUBLISHED_SHAPES)
        measure_memory(path)
        measure_time(path)


if __name__ == "__main__":
    runner.run(main, "torch", obeys=lambda: [runner.QUICK])

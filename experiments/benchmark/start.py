"""From the start of a process to its first answer, with caches warm."""

import csv
import dataclasses
import functools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from experiments import common
from experiments.benchmark import cells, inputs
from experiments.benchmark.agreement import same_answers, same_places
from experiments.benchmark.contenders import OURS
from experiments.benchmark.contest import SHORTCUTS, Claim, Contender, Contest
from experiments.peers import first_answer
from experiments.peers.export import export_cells, export_places
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL

# A child inherits its parent's peak memory, so a small process has to be the parent.
_PEAK_KIBIBYTES = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def contests() -> Iterator[Contest]:
    extractor = inputs.load("default")
    features, photo = cells.mapped(extractor), inputs.photos("night_right", 2)[1]
    with inputs.map_file(extractor, features, features.images) as path:
        _save_for_the_peer(path.parent)
        lean = ["-m", first_answer.__name__, path.parent, photo]
        checkpoint = common.WEIGHTS.value or DINOV2_SMALL.repository
        work = "Process start to first answer"
        yield Contest(
            work,
            [
                dataclasses.replace(
                    _process(OURS, "-m", "mroi_jax", "query", path, photo),
                    claim=Claim(SHORTCUTS, 2, work, ("default", "plain")),
                    agreement=same_places(features.images),
                )
            ],
            [
                _process("`transformers` and faiss, float32", *lean, checkpoint),
                _process("PyTorch and faiss, bfloat16, from saved tensors", *lean),
            ],
            same_answers(features.images),
            is_slow=True,
        )


def _save_for_the_peer(folder: Path) -> None:
    plain = inputs.load_plain("default")
    features = cells.mapped(plain)
    first_answer.save(folder, export_cells(plain), export_places(features.global_code, features))


def _process(name: str, *arguments: object) -> Contender:
    command = [sys.executable, *map(str, arguments)]

    def megabytes(_: object) -> float:
        measuring = [sys.executable, "-c", _PEAK_KIBIBYTES, *command]
        return int(subprocess.check_output(measuring, stderr=subprocess.DEVNULL)) * 1024 / 1e6

    return Contender(name, functools.partial(_first_answer, command), megabytes=megabytes)


def _first_answer(command: list[str]) -> list[list[float]]:
    """Reads one row of CSV. The interpreter's slow way out is no part of the wait."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        assert process.stdout is not None
        row = next(csv.DictReader(process.stdout), None)
        if row is None:
            raise RuntimeError(f"{command} gave no answer: {process.communicate()[1]}")
        process.kill()
    return [[int(Path(row["place"]).name), float(row["score"])]]

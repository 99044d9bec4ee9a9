"""How much longer an answer takes through `mroi query MAP -` than from `PlaceMap.localize`.

python -m experiments.live [--recipe NAME]
"""

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import mroi_jax as mroi
from experiments import common, runner

_MOST_MILLISECONDS = 2


def timings(map_path: Path, queries: list[Path]) -> dict[str, common.Timing]:
    """Both read the same files. The pipe's time runs from writing a path to parsing its answer."""
    command = [sys.executable, "-m", "mroi_jax", "query", str(map_path), "-", "--format=jsonl"]
    for_pipe, for_call = itertools.cycle(queries), itertools.cycle(queries)
    with (
        mroi.PlaceMap.open(map_path) as places,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as pipe,
    ):

        def ask() -> None:
            assert pipe.stdout is not None
            print(path := next(for_pipe), file=pipe.stdin, flush=True)
            if not json.loads(pipe.stdout.readline())["place"]:
                raise mroi.MroiError(f"{path} got no answer")

        calls = {"Through the pipe": ask, "`localize`": lambda: places.localize(next(for_call))}
        return common.time_in_turns(calls, turns=2 if runner.QUICK.value else 40, repeats=10)


def main() -> None:
    count = 12 if runner.QUICK.value else None
    mapped, queries = (common.image_paths(common.gardens(x)) for x in ("day_right", "night_right"))
    with tempfile.TemporaryDirectory() as folder:
        map_path = Path(folder, "day.mroi")
        mroi.build_map(map_path, mapped[:count], extractor=common.load(common.RECIPE.value))
        times = timings(map_path, queries[:count])
    runner.table(["One answer", "Median (quartiles), ms"], [[x, str(times[x])] for x in times])
    extra = times["Through the pipe"].median - times["`localize`"].median
    verdict = runner.verdict(extra <= _MOST_MILLISECONDS)
    runner.say(f"The pipe adds {extra:.2f} ms. At most {_MOST_MILLISECONDS} ms: {verdict}.")


if __name__ == "__main__":
    runner.run(main, obeys=lambda: [common.DATA, *common.recipe_flags(), runner.QUICK])

"""Time and peak memory at rising sizes, and whether either grows faster than the work.

python -m experiments.sweep [--parts maps,video] [--scale 0.1] [--alexnet PATH --bing_model DIR]

The largest map takes 8 GB in the temporary folder, which TMPDIR chooses.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from absl import flags

from experiments import common, runner
from experiments.sweep import commands, functions
from experiments.sweep.inputs import Inputs
from experiments.sweep.measuring import Case

_CASES = {
    "photos": commands.photos,
    "boxes": commands.boxes,
    "video": commands.video,
    "queries": commands.queries,
    "maps": commands.maps,
    "place_map": functions.place_map,
    "kernels": functions.kernels,
    "metrics": functions.metrics,
}
_GROWTH = ("constant", "linear", "quadratic")
_QUICK_SCALE = 0.01

_PARTS = flags.DEFINE_list("parts", list(_CASES), "Which to run.")
_SCALE = flags.DEFINE_float("scale", 1, "Multiplies the numbers of images, frames and places.", 0)
flags.register_validator(_PARTS, set(_CASES).issuperset, f"choose from {', '.join(_CASES)}")


def rows_of(cases: Iterator[Case], missed: list[str]) -> Iterator[list[str]]:
    for case in cases:
        print(f"{case.name}: {case.unit}", file=sys.stderr)
        costs = list(map(case.measure, case.sizes))
        verdicts = ["", ""]
        if len(costs) > 1:
            are_met, powers = case.is_in_proportion(costs), (case.time_power, case.memory_power)
            verdicts = [
                f"{_GROWTH[power]}: {runner.verdict(is_met)}"
                for power, is_met in zip(powers, are_met, strict=True)
            ]
            missed += [] if all(are_met) else [f"{case.name} ({case.unit})"]
        times, memory = (" / ".join(map(_figure, values)) for values in zip(*costs, strict=True))
        sizes = " / ".join(f"{size:,}" for size in case.sizes)
        yield [case.name, f"{sizes} {case.unit}", times, memory, *verdicts]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def main() -> None:
    header = ["Work", "Sizes", "Time, ms", "Peak memory, MB", "Time at most", "Memory at most"]
    missed: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(Path(folder), runner.unless_quick(_SCALE, _QUICK_SCALE))
        for part in _PARTS.value:
            runner.table(header, rows_of(_CASES[part](inputs), missed), part)
    runner.say(
        f"No time or memory grows faster than its work: {runner.verdict(not missed)}"
        + "".join(f"\n- {name}" for name in missed)
    )


if __name__ == "__main__":
    runner.run(
        main,
        obeys=lambda: [common.DATA, runner.QUICK, *common.flags_for("default", "mroi-alexnet")],
    )

"""Times every recipe beside PyTorch and faiss, stage by stage and end to end.

python -m experiments.benchmark [--parts NAME,...] [--quick]          (needs the `peers` extra)

Each part leaves a JSON file in `--output`. The tables and the plot cover all that are there, so
parts may run one by one, and `--parts=` only draws.
"""

from absl import flags

from experiments import common, runner
from experiments.benchmark import parts, report

_PARTS = flags.DEFINE_list(
    "parts", None, f"Any of {', '.join(parts.PARTS)}. By default, all that suit the device."
)


def main() -> None:
    parts.run(parts.for_this_device() if _PARTS.value is None else _PARTS.value)
    report.write(parts.load())


if __name__ == "__main__":
    runner.run(
        main,
        *parts.PEERS,
        obeys=lambda: [
            common.DATA,
            common.WEIGHTS,
            *common.CAFFE_WEIGHTS.values(),
            common.BING_MODEL,
            runner.QUICK,
        ],
    )

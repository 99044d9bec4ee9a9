"""BING beside OpenCV's, and image to descriptors beside OpenCV's BING plus PyTorch.

python -m experiments.mroi_speed          (needs the `peers` extra, and see opencv_peer.py)
"""

import collections
import functools
import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from experiments.opencv_peer import opencv
from experiments.torch_mroi import TorchMroi

_TURNS = flags.DEFINE_integer("turns", 7, "How many turns each contender gets.")

FRAME_SIZE = (360, 640)
BOXES = 100

Proposer = Callable[[np.ndarray], np.ndarray]


def share_in_common(ours: np.ndarray, theirs: np.ndarray) -> float:
    first, second = (collections.Counter(map(tuple, boxes.tolist())) for boxes in (ours, theirs))
    return (first & second).total() / len(theirs)


def on_frames(call: Callable[[np.ndarray], object], frames: np.ndarray) -> Callable[[], object]:
    cycle = itertools.cycle(frames)
    return lambda: call(next(cycle))


def compare_bing(frames: np.ndarray, opencv_bing: Proposer) -> None:
    bing = mroi.Bing.load(common.BING_MODEL.value)
    calls: dict[str, Proposer] = {
        "Ours": lambda frame: np.asarray(bing(frame, BOXES)),
        "OpenCV": opencv_bing,
    }
    same = np.mean([share_in_common(*(call(frame) for call in calls.values())) for frame in frames])
    timed = {name: on_frames(call, frames) for name, call in calls.items()}
    times = common.time_in_turns(timed, turns=_TURNS.value, repeats=8)
    runner.table(["BING, 640x360", "ms"], times.items())
    ratio = times["OpenCV"].median / times["Ours"].median
    print(f"\n{same:.2%} equal on {len(frames)} photos: {runner.verdict(same >= 0.99)}")
    print(f"{ratio:.1f} times OpenCV's speed; target 5: {runner.verdict(ratio >= 5)}")


def compare_descriptors(network: str, frames: np.ndarray, opencv_bing: Proposer) -> None:
    extractor = common.load(f"mroi-{network}")
    models = {
        "eager": TorchMroi(extractor, "cpu", None),
        "compiled": TorchMroi(extractor, "cpu", "default"),
    }
    fixed_boxes = opencv_bing(frames[0])

    def ours(propose: Proposer | None, frame: np.ndarray) -> np.ndarray:
        boxes = propose(frame) if propose else None
        return np.asarray(extractor(frame, boxes_xyxy=boxes).descriptors)

    @torch.inference_mode()
    def peer(model: TorchMroi, propose: Proposer, frame: np.ndarray) -> np.ndarray:
        boxes = torch.tensor(propose(frame))[None]
        return model.describe(torch.from_numpy(frame)[None], boxes)[0].float().numpy()

    cosines = (ours(None, frames[0]) * peer(models["compiled"], opencv_bing, frames[0])).sum(-1)
    if np.median(cosines) < 0.99:
        raise RuntimeError(f"PyTorch's descriptors differ from ours: cosine {np.median(cosines)}")
    for title, our_boxes, their_boxes in (
        ("with BING", None, opencv_bing),
        ("boxes given", lambda _: fixed_boxes, lambda _: fixed_boxes),
    ):
        calls = {"Ours": functools.partial(ours, our_boxes)} | {
            f"PyTorch, {mode}": functools.partial(peer, model, their_boxes)
            for mode, model in models.items()
        }
        timed = {name: on_frames(call, frames) for name, call in calls.items()}
        times = common.time_in_turns(timed, turns=_TURNS.value, repeats=8)
        runner.table([f"mroi-{network}, {title}", "ms"], times.items())
        first, *others = (time.median for time in times.values())
        ratio = min(others) / first
        target = "" if our_boxes else f"; target 2: {runner.verdict(ratio >= 2)}"
        print(f"\n{ratio:.2f} times the peer's best{target}")


def main() -> None:
    frames = common.read_frames(Path(common.DATA.value, "gardens_point"), FRAME_SIZE)[::12]
    with opencv() as call:

        def opencv_bing(frame_rgb: np.ndarray) -> np.ndarray:
            # The trip between the processes adds under 1 ms.
            return call("bing", frame_rgb[..., ::-1].copy(), Path(common.BING_MODEL.value or ""))[
                :BOXES
            ]

        compare_bing(frames, opencv_bing)
        for network in common.NETWORKS.value:
            compare_descriptors(network, frames, opencv_bing)


if __name__ == "__main__":
    flags.mark_flag_as_required(common.BING_MODEL)
    runner.run(main, "torch")

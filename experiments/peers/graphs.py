"""Replays PyTorch code as one CUDA graph, so that launching its kernels costs nothing."""

import contextvars
from collections.abc import Callable
from typing import Any

import torch

_BYTES_A_PIECE = 2**22

_is_recording = contextvars.ContextVar("is_recording", default=False)


class Graphed:
    """Records a function once for each shape of its tensors, and each value of its other inputs.

    Called from another one, it becomes a part of that graph. Wait for each result.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._replays: dict[tuple, Callable[..., Any]] = {}

    def __call__(self, *inputs: Any) -> Any:
        if _is_recording.get():
            return self._function(*inputs)
        key = tuple((x.shape, x.dtype) if torch.is_tensor(x) else x for x in inputs)
        if key not in self._replays:
            self._replays[key] = contextvars.copy_context().run(self._record, inputs)
        return self._replays[key](inputs)

    def _record(self, inputs: tuple) -> Callable[[tuple], Any]:
        _is_recording.set(True)
        held = [x.to("cuda", copy=True) if torch.is_tensor(x) else x for x in inputs]
        fillers = {at: _filler(held[at], x) for at, x in enumerate(inputs) if torch.is_tensor(x)}
        for _ in range(2):  # Compiling and tuning cannot be recorded.
            self._function(*held)
        graph = torch.cuda.CUDAGraph()
        # JAX's threads may call CUDA meanwhile.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            result = self._function(*held)

        def replay(inputs: tuple) -> Any:
            for at, fill in fillers.items():
                fill(inputs[at])
            graph.replay()
            # The next replay overwrites the result.
            return result.clone() if torch.is_tensor(result) else tuple(map(torch.clone, result))

        return replay


def _filler(held: torch.Tensor, like: torch.Tensor) -> Callable[[torch.Tensor], object]:
    """From the host, each piece travels from pinned memory while the next is copied there."""
    if like.is_cuda:
        return held.copy_
    count = -(-like.nbytes // _BYTES_A_PIECE)
    pieces = list(zip(held.chunk(count), like.pin_memory().chunk(count), strict=True))

    def fill(values: torch.Tensor) -> None:
        for (on_card, pinned), piece in zip(pieces, values.chunk(count), strict=True):
            on_card.copy_(pinned.copy_(piece), non_blocking=True)

    return fill

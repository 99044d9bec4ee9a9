"""The ways to run a PyTorch program, from the usual to the quickest."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import torch


@dataclasses.dataclass(frozen=True)
class Style:
    dtype: torch.dtype = torch.bfloat16
    device: str = "cpu"
    is_compiled: bool = False

    def __str__(self) -> str:
        precision = str(self.dtype).removeprefix("torch.")
        return f"PyTorch, {precision}, {'compiled' if self.is_compiled else 'eager'}"

    def tensor(self, values: Any) -> torch.Tensor:
        """Copies an array of any kind of float."""
        return torch.tensor(np.asarray(values, np.float32)).to(self.device, self.dtype)

    def weight(self, values: torch.Tensor) -> torch.nn.Parameter:
        """Only parameters are frozen."""
        return torch.nn.Parameter(values.to(self.device, self.dtype), requires_grad=False)

    def program(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compiles `function`, if this style does. Call the result under `inference_mode`."""
        if not self.is_compiled:
            return function
        if self.device == "cuda":
            graph = torch.compile(function, mode="reduce-overhead", dynamic=False)
            # The next replay of a CUDA graph overwrites its result.
            return lambda *inputs: _cloned(graph(*inputs))
        # Freezing packs the weights for oneDNN and fuses the activations into its products.
        # Dynamo reads this setting too, so it cannot be one of `torch.compile`'s options.
        from torch._inductor import config

        config.freezing = True
        return torch.compile(function, dynamic=False)


def _cloned(result: Any) -> Any:
    return result.clone() if torch.is_tensor(result) else tuple(map(torch.clone, result))


def styles(device: str) -> list[Style]:
    """First as people write it, then the two of which either may be the quicker."""
    return [
        Style(torch.float32, device),
        Style(torch.bfloat16, device),
        Style(torch.bfloat16, device, is_compiled=True),
    ]

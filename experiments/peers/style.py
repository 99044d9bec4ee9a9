"""The ways to run a PyTorch program, from the usual to the quickest."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from experiments.peers.graphs import Graphed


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
            return Graphed(torch.compile(function, dynamic=False))
        # Freezing packs the weights for oneDNN and fuses the activations into its products.
        # Dynamo reads this setting too, so it cannot be one of `torch.compile`'s options.
        from torch._inductor import config

        config.freezing = True
        return torch.compile(function, dynamic=False)

    def pipeline(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Gives `function` tensors from the host. Compiled, its programs form one CUDA graph."""
        if self.is_compiled and self.device == "cuda":
            return Graphed(function)
        return lambda *inputs: function(
            *(x.to(self.device) if torch.is_tensor(x) else x for x in inputs)
        )


def styles(device: str) -> list[Style]:
    """First as people write it, then the two of which either may be the quicker."""
    torch.backends.cudnn.benchmark = True  # It tries each way to convolve, as XLA does.
    return [
        Style(torch.float32, device),
        Style(torch.bfloat16, device),
        Style(torch.bfloat16, device, is_compiled=True),
    ]

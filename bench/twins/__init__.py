"""Twins: Ingot's networks in PyTorch, written to be as fast as PyTorch can make them."""

from collections.abc import Callable, Sequence

import torch

Update = Callable[[], None]  # the part of a training step that follows the backward pass


def update_with(optimizer: torch.optim.Optimizer, clipped: Sequence[torch.Tensor] = ()) -> Update:
    """The update first clips the gradients of `clipped` to nnU-Net's total norm of 12."""

    def update() -> None:
        if clipped:
            torch.nn.utils.clip_grad_norm_(clipped, 12, foreach=True)
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)

    return update

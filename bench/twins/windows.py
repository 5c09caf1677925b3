"""nnU-Net's sliding windows, all on the device. A GPU takes the mirrors as one batch."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MIRRORS = [axes for n in range(4) for axes in itertools.combinations((2, 3, 4), n)]


def window_starts(size: int, patch: int) -> list[int]:
    gaps = math.ceil((size - patch) / (patch / 2))
    return [round((size - patch) * i / max(gaps, 1)) for i in range(gaps + 1)]


class Windows:
    """`plan` is the description of a model for CT, and `network` gives a batch's logits."""

    def __init__(
        self, network: Callable[[Tensor], Tensor], plan: dict[str, Any], device: str
    ) -> None:
        self.network, self.plan, self.device = network, plan, device
        patch = self.patch = plan["patch"]
        self.window = torch.zeros(1, 1, *patch, device=device)
        d, h, w = (
            torch.exp(-(((torch.arange(n, device=device) - n // 2) / (n / 8)) ** 2) / 2)
            for n in patch
        )
        self.gaussian = d[:, None, None] * h[:, None] * w
        # The caller may replace this with a compiled or captured version.
        self.run: Callable[[], Tensor] = self.weighted_logits

    def weighted_logits(self) -> Tensor:
        mirrored = [self.window.flip(axes) for axes in MIRRORS]
        # The CPU gains nothing from a batch.
        logits = (
            map(self.network, mirrored)
            if self.device == "cpu"
            else self.network(torch.cat(mirrored)).split(1)
        )
        back = (one.flip(axes).float() for one, axes in zip(logits, MIRRORS, strict=True))
        return functools.reduce(torch.Tensor.add_, back)[0] * self.gaussian

    def segment(self, voxels: Tensor) -> Tensor:
        """Input and output are on the host. The arg-max needs no division by the weights."""
        (ct,) = self.plan["normalisation"]
        image = voxels.to(self.device).clamp(ct["lowest"], ct["highest"])
        image = (image - ct["mean"]) / ct["deviation"]
        sums = torch.zeros(len(self.plan["labels"]), *image.shape, device=self.device)
        for start in itertools.product(*map(window_starts, image.shape, self.patch)):
            box = tuple(slice(s, s + n) for s, n in zip(start, self.patch, strict=True))
            self.window.copy_(image[box])
            sums[:, *box] += self.run()
        return sums.max(0).indices.to(torch.uint8).cpu()

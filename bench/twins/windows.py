"""nnU-Net's sliding windows, with all of the work on the device and the mirrors as one batch."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from twins.unet import UNet

MIRRORS = [axes for n in range(4) for axes in itertools.combinations((2, 3, 4), n)]


def window_starts(size: int, patch: int) -> list[int]:
    gaps = math.ceil((size - patch) / (patch / 2))
    return [round((size - patch) * i / max(gaps, 1)) for i in range(gaps + 1)]


class Windows:
    def __init__(self, network: UNet, patch: Sequence[int], device: str, bf16: bool) -> None:
        self.network, self.patch, self.device, self.bf16 = network, patch, device, bf16
        self.window = torch.zeros(1, 1, *patch, device=device)
        d, h, w = (
            torch.exp(-(((torch.arange(n, device=device) - n // 2) / (n / 8)) ** 2) / 2)
            for n in patch
        )
        self.gaussian = d[:, None, None] * h[:, None] * w
        # The caller may replace this with a compiled or captured version.
        self.run: Callable[[], Tensor] = self.weighted_logits

    def weighted_logits(self) -> Tensor:
        batch = torch.cat([self.window.flip(axes) for axes in MIRRORS])
        with torch.autocast(self.device, torch.bfloat16, self.bf16, cache_enabled=False):
            logits = self.network(batch, heads=1)[0]
        back = [one.flip(axes).float() for one, axes in zip(logits.split(1), MIRRORS, strict=True)]
        return sum(back[1:], back[0])[0] * self.gaussian

    def segment(self, voxels: Tensor, classes: int) -> Tensor:
        """Input and output are on the host. The arg-max needs no division by the weights."""
        image = voxels.to(self.device)
        image = (image - image.mean()) / image.std(correction=0)
        sums = torch.zeros(classes, *image.shape, device=self.device)
        for start in itertools.product(*map(window_starts, image.shape, self.patch)):
            box = tuple(slice(s, s + n) for s, n in zip(start, self.patch, strict=True))
            self.window.copy_(image[box])
            sums[:, *box] += self.run()
        return sums.max(0).indices.to(torch.uint8).cpu()

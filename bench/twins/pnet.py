"""DeepIGeoS's P-Net, its loss and its update, under upstream's parameter names."""

import torch
from torch import Tensor, nn

from twins import Update, update_with

PLANAR_CONVOLUTIONS = (1, 1, 2, 2, 2)


class PNet(nn.Module):
    def __init__(self, inputs: int, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        for index, planar in enumerate(PLANAR_CONVOLUTIONS):
            d = 2**index
            first = nn.Conv3d(width if index else inputs, width, 3, padding=d, dilation=d)
            block = nn.Sequential(first, nn.ReLU())
            for _ in range(planar):
                flat = nn.Conv3d(width, width, (3, 3, 1), padding=(d, d, 0), dilation=(d, d, 1))
                block.extend([flat, nn.ReLU()])
            side = nn.Sequential(nn.Conv3d(width, width // 4, 1), nn.ReLU())
            self.add_module(f"block{index + 1}", block)
            self.add_module(f"block{index + 1}_downsample", side)
        self.block6 = nn.Sequential(
            nn.Dropout(dropout),
            nn.Conv3d(len(PLANAR_CONVOLUTIONS) * (width // 4), width, 1),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Conv3d(width, classes, 3, padding=1),
        )

    def forward(self, x: Tensor) -> Tensor:
        sides = []
        for index in range(len(PLANAR_CONVOLUTIONS)):
            x = self.get_submodule(f"block{index + 1}")(x)
            sides.append(self.get_submodule(f"block{index + 1}_downsample")(x).movedim(1, -1))
        # Joined along the last axis, so that the result stays channels-last.
        logits: Tensor = self.block6(torch.cat(sides, -1).movedim(-1, 1))
        return logits

    def loss(self, image: Tensor, label: Tensor) -> Tensor:
        logits = self(image).movedim(1, -1).float()
        classes = torch.arange(logits.shape[-1], device=label.device, dtype=label.dtype)
        total: Tensor = (logits.log_softmax(-1) * (label[..., None] == classes)).sum()
        return -total / label.numel()


def make_update(network: PNet) -> Update:
    optimizer = torch.optim.SGD(network.parameters(), 1e-3, 0.99, weight_decay=5e-4, fused=True)
    return update_with(optimizer)

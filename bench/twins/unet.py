"""nnU-Net's PlainConvUNet, its loss and its update, under upstream's parameter names."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twins import Update, update_with

Triple = Sequence[int]


class InstanceNorm(nn.Module):
    """The stock kernel is the faster one in eager mode, but it copies to channels-first.

    `var_mean` and arithmetic keep the layout, and fuse when they are compiled.
    """

    def __init__(self, channels: int, stock: bool) -> None:
        super().__init__()
        self.stock = stock
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        if self.stock:
            y = F.instance_norm(x, weight=self.weight, bias=self.bias)
            # The CPU's kernel misreads a channels-last gradient of one sample.
            if y.is_cpu and y.requires_grad:
                y.register_hook(Tensor.contiguous)
            return y
        wide = x.movedim(1, -1).float()
        variance, mean = torch.var_mean(wide, dim=(1, 2, 3), correction=0, keepdim=True)
        scale = torch.rsqrt(variance + 1e-5) * self.weight
        return (wide * scale + (self.bias - mean * scale)).to(x.dtype).movedim(-1, 1)


class Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: Triple, stock_norm: bool) -> None:
        super().__init__()
        self.conv = nn.Conv3d(inputs, outputs, 3, tuple(stride), padding=1)
        self.norm = InstanceNorm(outputs, stock_norm)

    def forward(self, x: Tensor) -> Tensor:
        # The norm cancels the bias, so the twin skips it, as Ingot does.
        x = F.conv3d(x, self.conv.weight, None, self.conv.stride, 1)
        return F.leaky_relu(self.norm(x), 0.01)


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: Triple, stock_norm: bool) -> None:
        super().__init__()
        self.convs = nn.Sequential(
            Unit(inputs, outputs, stride, stock_norm), Unit(outputs, outputs, (1, 1, 1), stock_norm)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.convs(x)


class UNet(nn.Module):
    def __init__(
        self,
        channels: int,
        features: Sequence[int],
        strides: Sequence[Triple],
        classes: int,
        stock_norm: bool,
    ) -> None:
        super().__init__()
        down = list(zip([channels, *features], features, strides, strict=False))
        up = down[:0:-1]
        self.encoder, self.decoder = nn.Module(), nn.Module()
        self.encoder.stages = nn.ModuleList(nn.Sequential(Stage(*s, stock_norm)) for s in down)
        self.decoder.transpconvs = nn.ModuleList(
            nn.ConvTranspose3d(deep, f, tuple(s), tuple(s)) for f, deep, s in up
        )
        self.decoder.stages = nn.ModuleList(
            Stage(2 * f, f, (1, 1, 1), stock_norm) for f, _, _ in up
        )
        self.decoder.seg_layers = nn.ModuleList(nn.Conv3d(f, classes, 1) for f, _, _ in up)
        for module in self.modules():
            if isinstance(module, nn.Conv3d | nn.ConvTranspose3d):
                nn.init.kaiming_normal_(module.weight, a=0.01)
                nn.init.zeros_(module.bias)

    def forward(self, x: Tensor, heads: int | None = None) -> list[Tensor]:
        """Return the logits of all heads, or of the first `heads`, from full resolution down."""
        skips, logits, decoder = [], [], self.decoder
        for stage in self.encoder.stages:
            skips.append(x)
            x = stage(x)
        for upsample, stage, head in zip(
            decoder.transpconvs, decoder.stages, decoder.seg_layers, strict=True
        ):
            # Joining along the last axis gives a channels-last result from any layouts.
            parts = [upsample(x).movedim(1, -1), skips.pop().movedim(1, -1)]
            x = stage(torch.cat(parts, dim=-1).movedim(-1, 1))
            if heads is None or len(skips) <= heads:  # `skips` also holds the input image
                logits.append(head(x))
        return logits[::-1]

    def loss(self, image: Tensor, label: Tensor) -> Tensor:
        return deep_supervision_loss(self(image), label, batch_dice=False)


def deep_supervision_loss(heads: Sequence[Tensor], label: Tensor, batch_dice: bool) -> Tensor:
    weights = [2.0**-s for s in range(max(len(heads) - 1, 1))]
    terms = []
    for weight, logits in zip(weights, heads, strict=False):
        d, h, w = (n // m for n, m in zip(label.shape[1:], logits.shape[2:], strict=True))
        target = label[:, d // 2 :: d, h // 2 :: h, w // 2 :: w]
        terms.append(weight / sum(weights) * dice_ce_loss(logits, target, batch_dice))
    return sum(terms)


def dice_ce_loss(logits: Tensor, label: Tensor, batch_dice: bool) -> Tensor:
    classes = torch.arange(logits.shape[1], device=label.device, dtype=label.dtype)
    target = label.flatten(1)[..., None] == classes
    log_p = logits.movedim(1, -1).flatten(1, -2).float().log_softmax(-1)
    p = log_p.exp()
    axes = (0, 1) if batch_dice else (1,)
    dice = (2 * (p * target).sum(axes) + 1e-5) / ((p + target).sum(axes) + 1e-5)
    return -(log_p * target).sum(axes).sum() / label.numel() - dice[..., 1:].mean()


def make_update(network: UNet, recipe: str) -> Update:
    parameters = list(network.parameters())
    if recipe == "unet-tiny":
        optimizer = torch.optim.AdamW(
            parameters, 3e-3, weight_decay=3e-5, fused=True, capturable=parameters[0].is_cuda
        )
    else:
        optimizer = torch.optim.SGD(
            parameters, 0.01, 0.99, weight_decay=3e-5, nesterov=True, fused=True
        )
    return update_with(optimizer, parameters)

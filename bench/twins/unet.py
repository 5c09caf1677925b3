"""nnU-Net's two U-Nets in 2D and 3D, their loss and update, under upstream's parameter names."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twins import Update, update_with

Triple = Sequence[int]
Sides = tuple[int, ...]  # two or three of them
CONVS = {2: nn.Conv2d, 3: nn.Conv3d}
TRANSPOSED_CONVS = {2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}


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
        axes = tuple(range(1, x.dim() - 1))
        variance, mean = torch.var_mean(wide, dim=axes, correction=0, keepdim=True)
        scale = torch.rsqrt(variance + 1e-5) * self.weight
        return (wide * scale + (self.bias - mean * scale)).to(x.dtype).movedim(-1, 1)


class Unit(nn.Module):
    """A convolution and its norm. That cancels the bias, so the twin skips it, as Ingot does."""

    def __init__(
        self, inputs: int, outputs: int, stride: Sides, stock_norm: bool, kernel: int = 3
    ) -> None:
        super().__init__()
        self.conv = CONVS[len(stride)](
            inputs, outputs, kernel, stride, kernel // 2, bias=kernel > 1
        )
        self.norm = InstanceNorm(outputs, stock_norm)

    def forward(self, x: Tensor) -> Tensor:
        convolve = F.conv3d if x.dim() == 5 else F.conv2d
        return self.norm(convolve(x, self.conv.weight, None, self.conv.stride, self.conv.padding))


class Stage(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, stride: Sides, count: int, stock_norm: bool
    ) -> None:
        super().__init__()
        self.convs = nn.ModuleList([Unit(inputs, outputs, stride, stock_norm)])
        self.convs.extend(
            Unit(outputs, outputs, (1,) * len(stride), stock_norm) for _ in range(count - 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        for unit in self.convs:
            x = F.leaky_relu(unit(x), 0.01)
        return x


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: Sides, stock_norm: bool) -> None:
        super().__init__()
        ones = (1,) * len(stride)
        self.conv1 = Unit(inputs, outputs, stride, stock_norm)
        self.conv2 = Unit(outputs, outputs, ones, stock_norm)
        self.skip = nn.Sequential()
        if stride != ones:
            self.skip.append((nn.AvgPool3d if len(stride) == 3 else nn.AvgPool2d)(stride))
        if inputs != outputs:
            self.skip.append(Unit(inputs, outputs, ones, stock_norm, kernel=1))

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(self.conv2(F.leaky_relu(self.conv1(x), 0.01)) + self.skip(x), 0.01)


class ResidualStage(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, stride: Sides, count: int, stock_norm: bool
    ) -> None:
        super().__init__()
        self.blocks = nn.Sequential(ResidualBlock(inputs, outputs, stride, stock_norm))
        self.blocks.extend(
            ResidualBlock(outputs, outputs, (1,) * len(stride), stock_norm)
            for _ in range(count - 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(x)


class UNet(nn.Module):
    def __init__(
        self, channels: int, plan: dict[str, Any], classes: int, stock_norm: bool, axes: int = 3
    ) -> None:
        """`plan` has the keys of a model's description."""
        super().__init__()
        features, ones = plan["features"], (1,) * axes
        strides = [tuple(stride[-axes:]) for stride in plan["strides"]]
        blocks = plan.get("encoder_blocks", [2] * len(features))
        convolutions = plan.get("decoder_convs", blocks[1:])
        self.encoder, self.decoder = nn.Module(), nn.Module()
        if plan.get("residual"):
            down = list(zip([features[0], *features], features, strides, blocks, strict=False))
            self.encoder.stem = Stage(channels, features[0], ones, 1, stock_norm)
            self.encoder.stages = nn.ModuleList(ResidualStage(*s, stock_norm) for s in down)
        else:
            down = list(zip([channels, *features], features, strides, blocks, strict=False))
            self.encoder.stem = nn.Identity()
            self.encoder.stages = nn.ModuleList(nn.Sequential(Stage(*s, stock_norm)) for s in down)
        up = down[:0:-1]
        self.decoder.transpconvs = nn.ModuleList(
            TRANSPOSED_CONVS[axes](deep, f, s, s) for f, deep, s, _ in up
        )
        self.decoder.stages = nn.ModuleList(
            Stage(2 * f, f, ones, count, stock_norm)
            for (f, *_), count in zip(up, convolutions, strict=True)
        )
        self.decoder.seg_layers = nn.ModuleList(CONVS[axes](f, classes, 1) for f, *_ in up)
        for module in self.modules():
            if isinstance(module, CONVS[axes] | TRANSPOSED_CONVS[axes]):
                nn.init.kaiming_normal_(module.weight, a=0.01)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def forward(self, x: Tensor, heads: int | None = None) -> list[Tensor]:
        """Return the logits of all heads, or of the first `heads`, from full resolution down."""
        skips, logits, decoder = [], [], self.decoder
        x = self.encoder.stem(x)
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
        return deep_supervision_loss(self(image), label, batch_dice=image.dim() == 4)


def deep_supervision_loss(heads: Sequence[Tensor], label: Tensor, batch_dice: bool) -> Tensor:
    weights = [2.0**-s for s in range(max(len(heads) - 1, 1))]
    terms = []
    for weight, logits in zip(weights, heads, strict=False):
        steps = (n // m for n, m in zip(label.shape[1:], logits.shape[2:], strict=True))
        target = label[(slice(None), *(slice(step // 2, None, step) for step in steps))]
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

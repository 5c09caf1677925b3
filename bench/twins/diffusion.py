"""AnimeDiffusion's U-Net, its pre-training loss and its update, under upstream's names."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twins import Update, update_with

Tensors = dict[str, Tensor]
Norm = Callable[[int], nn.Module]

INPUTS, OUTPUTS = 7, 3
ALIGNMENT = 8  # tensor cores need a multiple of 8 channels


class GroupNorm(nn.GroupNorm):
    """The stock kernel is one call in eager mode. `var_mean` and arithmetic fuse when compiled."""

    def __init__(self, groups: int, channels: int, stock: bool) -> None:
        super().__init__(groups, channels)
        self.stock = stock

    def forward(self, x: Tensor) -> Tensor:
        if self.stock:
            with torch.autocast(x.device.type, enabled=False):  # autocast would use float32
                weight, bias = self.weight.to(x.dtype), self.bias.to(x.dtype)
                return F.group_norm(x, self.num_groups, weight, bias, self.eps)
        wide = x.movedim(1, -1).to(self.weight.dtype)
        # By channel first, so that the large reduction reads memory in order.
        moments = torch.var_mean(wide, dim=(1, 2), correction=0, keepdim=True)
        variances, means = (part.unflatten(-1, (self.num_groups, -1)) for part in moments)
        spread, mean = torch.var_mean(means, dim=-1, correction=0, keepdim=True)
        variance = variances.mean(-1, keepdim=True) + spread
        scale = torch.rsqrt(variance + self.eps) * self.weight.view(self.num_groups, -1)
        shift = self.bias - (mean * scale).flatten(-2)
        return (wide * scale.flatten(-2) + shift).to(x.dtype).movedim(-1, 1)


def pointwise(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A 1 x 1 convolution as a matrix product, which adds the bias without another pass."""
    return F.linear(x.movedim(1, -1), weight.flatten(1), bias).movedim(-1, 1)


class Cbam(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = channels // 16
        layers = nn.Linear(channels, hidden, False), nn.ReLU(), nn.Linear(hidden, channels, False)
        self.channel_attention = nn.ModuleDict({"fc": nn.Sequential(*layers)})
        self.spatial_attention = nn.ModuleDict({"conv": nn.Conv2d(2, 1, 7, padding=3, bias=False)})

    def forward(self, x: Tensor) -> Tensor:
        peak, mean = self.channel_attention.fc(torch.stack([x.amax((2, 3)), x.mean((2, 3))]))
        x = x * (peak + mean).sigmoid()[..., None, None]
        maps = torch.stack([x.amax(1), x.mean(1)], dim=-1).movedim(-1, 1)
        return x * self.spatial_attention.conv(maps).sigmoid()


class Residual(nn.Module):
    """Upstream's numbered layers. Those without parameters are left out."""

    def __init__(
        self, inputs: int, outputs: int, time: int, norm: Norm, cbam: bool = False
    ) -> None:
        super().__init__()
        self.time_emb = nn.ModuleDict({"1": nn.Linear(time, outputs)})
        self.conv1 = nn.ModuleDict({"0": norm(inputs), "2": nn.Conv2d(inputs, outputs, 3)})
        self.conv2 = nn.ModuleDict({"0": norm(outputs), "3": nn.Conv2d(outputs, outputs, 3)})
        self.attention = nn.Sequential(*[Cbam(outputs)] if cbam else [])
        self.skip_connection = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else None

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        """Each 3 x 3 convolution's bias joins a term that is added anyway, where there is one."""
        (norm1, conv1), (norm2, conv2) = self.conv1.values(), self.conv2.values()
        embed, skip = self.time_emb["1"], self.skip_connection
        h = F.conv2d(F.silu(norm1(x)), conv1.weight, padding=1)
        h = h + F.linear(time, embed.weight, embed.bias + conv1.bias)[..., None, None]
        h = F.silu(norm2(self.attention(h)))
        if skip is None:
            return x + F.conv2d(h, conv2.weight, conv2.bias, padding=1)
        x = pointwise(x, skip.weight, skip.bias + conv2.bias)
        return x + F.conv2d(h, conv2.weight, padding=1)


class Attention(nn.Module):
    def __init__(self, channels: int, heads: int, norm: Norm) -> None:
        super().__init__()
        self.heads = heads
        self.attention = nn.ModuleList([norm(channels), nn.Conv1d(channels, 3 * channels, 1)])

    def forward(self, x: Tensor, _time: Tensor) -> Tensor:
        norm, project = self.attention
        tokens = pointwise(norm(x), project.weight, project.bias).movedim(1, -1).flatten(1, 2)
        q, k, v = tokens.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return x + mixed.unflatten(1, x.shape[2:]).movedim(-1, 1)


class Pool(nn.Module):
    def forward(self, x: Tensor, _time: Tensor) -> Tensor:
        return F.avg_pool2d(x, 2)


class Upsample(nn.Module):
    def forward(self, x: Tensor, _time: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return F.interpolate(x, scale_factor=2)


class Chain(nn.Sequential):
    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        for block in self:
            x = block(x, time)
        return x


class UNet(nn.Module):
    def __init__(self, shape: dict[str, Any], stock_norm: bool) -> None:
        super().__init__()
        width, blocks = shape["width"], shape["blocks"]
        widths, time = [width * factor for factor in shape["multipliers"]], 4 * width
        norm = partial(GroupNorm, shape["groups"], stock=stock_norm)
        residual = partial(Residual, time=time, norm=norm)

        frequencies = torch.exp(-math.log(1000) * torch.arange(width // 2) / (width // 2))
        self.register_buffer("frequencies", frequencies, persistent=False)
        # The last SiLU is the one that every block would apply.
        self.time_embedding = nn.Sequential(
            nn.Linear(width, time), nn.SiLU(), nn.Linear(time, time), nn.SiLU()
        )
        self.input = nn.ModuleList([nn.Conv2d(INPUTS, width, 1)])

        self.encoder_block = nn.ModuleList()
        channels, skips = width, []
        for level, outputs in enumerate(widths):
            if level:
                self.encoder_block.append(Pool())
                skips.append(channels)
            for _ in range(blocks):
                self.encoder_block.append(residual(channels, outputs))
                skips.append(channels := outputs)

        attention = Attention(channels, shape["heads"], norm)
        self.bottom_block = Chain(
            residual(channels, channels), attention, residual(channels, channels)
        )

        self.decoder_block = nn.ModuleList()
        for level, outputs in reversed(list(enumerate(widths))):
            for _ in range(blocks):
                block = residual(channels + skips.pop(), outputs, cbam=shape["cbam"])
                self.decoder_block.append(block)
                channels = outputs
            if level:
                block = residual(channels + skips.pop(), outputs)
                self.decoder_block.append(Chain(block, Upsample()))
        self.output = nn.ModuleDict({"0": norm(width), "2": nn.Conv2d(width, OUTPUTS, 1)})

    def forward(self, image: Tensor, timestep: Tensor) -> Tensor:
        angles = timestep[:, None] * self.frequencies
        time = self.time_embedding(torch.cat([angles.cos(), angles.sin()], dim=-1))
        (stem,), spare = self.input, (0, ALIGNMENT - INPUTS)
        padded = F.pad(image.movedim(1, -1), spare).movedim(-1, 1)
        x = pointwise(padded, F.pad(stem.weight.flatten(1), spare), stem.bias)

        skips = []
        for block in self.encoder_block:
            skips.append(x := block(x, time))
        x = self.bottom_block(x, time)
        for block in self.decoder_block:
            x = block(torch.cat([x, skips.pop()], dim=1), time)

        (norm, head), spare = self.output.values(), (0, ALIGNMENT - OUTPUTS)
        weight, bias = F.pad(head.weight.flatten(1), (0, 0, *spare)), F.pad(head.bias, spare)
        return pointwise(F.silu(norm(x)), weight, bias)[:, :OUTPUTS].to(image.dtype)


def schedule(noise: dict[str, Any]) -> Tensors:
    """Training reads only `gammas`, but a checkpoint holds them all."""
    steps = noise["steps"]
    first, last = (1000 / steps * noise[key] for key in ("first_beta", "last_beta"))
    betas = torch.linspace(first, last, steps)
    gammas = (1 - betas).cumprod(0)
    before = torch.cat([gammas.new_ones(1), gammas[:-1]])
    variance = betas * (1 - before) / (1 - gammas)
    return {
        "gammas": gammas,
        "sqrt_reciprocal_gammas": gammas.reciprocal().sqrt(),
        "sqrt_reciprocal_gammas_m1": (gammas.reciprocal() - 1).sqrt(),
        "posterior_variance": variance,
        "posterior_log_variance": variance.clamp_min(1e-20).log(),
        "posterior_mean_coef1": betas * before.sqrt() / (1 - gammas),
        "posterior_mean_coef2": (1 - before) * (1 - betas).sqrt() / (1 - gammas),
    }


class Diffusion(nn.Module):
    def __init__(self, shape: dict[str, Any], noise: dict[str, Any], stock_norm: bool) -> None:
        super().__init__()
        self.denoise_fn = UNet(shape, stock_norm)
        for name, values in schedule(noise).items():
            self.register_buffer(name, values)

    def loss(self, batch: Tensors) -> Tensor:
        """`reference` is the clean picture, `condition` its lines, and `distorted` the guide."""
        gamma = self.gammas[batch["t"]][:, None, None, None]
        noisy = gamma.sqrt() * batch["reference"] + (1 - gamma).sqrt() * batch["noise"]
        parts = [x.movedim(1, -1) for x in (noisy, batch["condition"], batch["distorted"])]
        predicted = self.denoise_fn(torch.cat(parts, dim=-1).movedim(-1, 1), batch["t"])
        return F.mse_loss(predicted, batch["noise"], reduction="sum")


def random_batch(network: Diffusion, batch: int, height: int, width: int) -> Tensors:
    """Return an argument for `Diffusion.loss`."""

    def picture(channels: int) -> Tensor:
        return (2 * torch.rand(batch, height, width, channels) - 1).movedim(-1, 1)

    clean = picture(OUTPUTS)
    return {
        "reference": clean,
        "condition": picture(1),
        "distorted": picture(OUTPUTS),
        "noise": torch.randn_like(clean),
        "t": torch.randint(len(network.gammas), (batch,)),
    }


def make_update(network: Diffusion) -> Update:
    optimizer = torch.optim.AdamW(
        network.parameters(), 1e-4, weight_decay=0.01, fused=True, capturable=network.gammas.is_cuda
    )
    return update_with(optimizer)

"""PHTrans, its loss and its update, under upstream's parameter names."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twins import Update, update_with
from twins.unet import InstanceNorm, Triple, deep_supervision_loss

Settings = dict[str, Any]  # a recipe's `network` section


def to_windows(x: Tensor, window: Triple) -> Tensor:
    """[samples, d, h, w, channels] to [samples * windows, tokens, channels]."""
    n, d, h, w, c = x.shape
    a, b, e = window
    x = x.reshape(n, d // a, a, h // b, b, w // e, e, c)
    return x.permute(0, 1, 3, 5, 2, 4, 6, 7).reshape(-1, a * b * e, c)


def from_windows(x: Tensor, window: Triple, shape: torch.Size) -> Tensor:
    n, d, h, w, c = shape
    x = x.reshape(n, d // window[0], h // window[1], w // window[2], *window, c)
    return x.permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(shape)


def positions(size: Triple) -> Tensor:
    return torch.cartesian_prod(*map(torch.arange, size))


def drop(x: Tensor, rate: float, axes: int) -> Tensor:
    """One draw for each index of the leading axes: 1 gives drop path, and 2 channel dropout."""
    if rate == 0:
        return x
    draws = torch.rand(*x.shape[:axes], *[1] * (x.ndim - axes), device=x.device)
    return x * ((draws >= rate) / (1 - rate)).to(x.dtype)


class Attention(nn.Module):
    def __init__(self, channels: int, heads: int, window: Triple) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(channels, 3 * channels, bias=False)
        self.proj = nn.Linear(channels, channels)
        spans = [2 * side - 1 for side in window]
        table = 0.02 * torch.randn(math.prod(spans), heads)
        self.relative_position_bias_table = nn.Parameter(table)
        gaps = positions(window)[:, None] - positions(window) + torch.tensor(window) - 1
        index = (gaps[..., 0] * spans[1] + gaps[..., 1]) * spans[2] + gaps[..., 2]
        self.register_buffer("relative_position_index", index)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        windows, tokens, channels = x.shape
        width = channels // self.heads
        qkv = self.qkv(x).view(windows, tokens, 3, self.heads, width)
        if width % 8:  # PyTorch's fused attention takes only multiples of 8
            qkv = F.pad(qkv, (0, -width % 8))
        q, k, v = (part.transpose(1, 2) for part in qkv.unbind(2))
        index = self.relative_position_index.flatten()
        bias = self.relative_position_bias_table.t().index_select(1, index)
        bias = bias.view(1, self.heads, tokens, tokens)
        if mask is not None:
            bias = bias + mask.repeat(windows // mask.shape[0], 1, 1)[:, None]
        x = F.scaled_dot_product_attention(q, k, v, bias.to(q.dtype), scale=width**-0.5)
        return self.proj(x.transpose(1, 2)[..., :width].reshape(windows, tokens, channels))


class SwinBlock(nn.Module):
    def __init__(
        self, channels: int, heads: int, size: Triple, window: Triple, shifted: bool, rate: float
    ) -> None:
        super().__init__()
        self.window, self.rate = window, rate
        self.shift = [side // 2 for side in window] if shifted else []
        self.norm1, self.norm2 = nn.LayerNorm(channels), nn.LayerNorm(channels)
        self.attn = Attention(channels, heads, window)
        self.mlp = nn.ModuleDict({name: nn.Linear(channels, channels) for name in ("fc1", "fc2")})
        mask = None
        if shifted:
            wrapped = positions(size) >= torch.tensor(size) - torch.tensor(self.shift)
            wrapped = to_windows(wrapped.view(1, *size, 3), window)
            mask = -100.0 * (wrapped[:, :, None] != wrapped[:, None]).any(-1)
        self.register_buffer("attn_mask", mask)

    def forward(self, x: Tensor) -> Tensor:
        rate = self.rate if self.training else 0
        y = self.norm1(x).to(x.dtype)
        if self.shift:
            y = y.roll([-by for by in self.shift], (1, 2, 3))
        y = self.attn(to_windows(y, self.window), self.attn_mask)
        y = from_windows(y, self.window, x.shape)
        if self.shift:
            y = y.roll(self.shift, (1, 2, 3))
        x = x + drop(y, rate, 1)
        return x + drop(self.mlp["fc2"](F.gelu(self.mlp["fc1"](self.norm2(x)))), rate, 1)


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, rate: float, stock_norm: bool) -> None:
        super().__init__()
        self.rate = rate
        self.conv = nn.Conv3d(inputs, outputs, 3, padding=1)
        self.instnorm = InstanceNorm(outputs, stock_norm)

    def forward(self, x: Tensor) -> Tensor:
        # The norm cancels the bias, so the twin skips it, as Ingot does.
        x = F.conv3d(x, self.conv.weight, None, 1, 1)
        return F.gelu(self.instnorm(drop(x, self.rate if self.training else 0, 2)))


class FirstConv(nn.Conv3d):
    """With one input channel this is a broadcast, which fuses and stays channels-last."""

    def forward(self, x: Tensor) -> Tensor:
        device = x.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
        y = x.movedim(1, -1).to(dtype) * self.weight.flatten().to(dtype) + self.bias.to(dtype)
        return y.movedim(-1, 1)


def width_of(settings: Settings, stage: int) -> int:
    return int(min(settings["features"] * settings["growth"] ** stage, settings["most_features"]))


def swin_blocks(settings: Settings, stage: int) -> nn.Sequential | None:
    index = stage - settings["convolution_only_stages"]
    if index < 0:
        return None
    depths, size = settings["depths"], [side >> stage for side in settings["size"]]
    rates = torch.linspace(0, settings["drop_path"], sum(depths))[sum(depths[:index]) :].tolist()
    shape = (width_of(settings, stage), settings["heads"][index], size, settings["window"])
    return nn.Sequential(*(SwinBlock(*shape, i % 2 == 1, rates[i]) for i in range(depths[index])))


class Stage(nn.Module):
    def __init__(self, settings: Settings, stage: int, decodes: bool, stock_norm: bool) -> None:
        super().__init__()
        width, rate = width_of(settings, stage), settings["channel_dropout"]
        self.frist_conv = None if decodes or stage > 0 else FirstConv(1, width, 1)
        if self.frist_conv is None:
            kind, before = (nn.ConvTranspose3d, stage + 1) if decodes else (nn.Conv3d, stage - 1)
            resample = kind(width_of(settings, before), width, 2, 2, bias=False)
            self.down_or_upsample = nn.Sequential(resample, InstanceNorm(width, stock_norm))
        self.conv_blocks = nn.Sequential(
            ConvBlock(2 * width if decodes else width, width, rate, stock_norm),
            ConvBlock(width, width, rate, stock_norm),
        )
        self.swin_blocks = swin_blocks(settings, stage)

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        x = self.down_or_upsample(x) if self.frist_conv is None else self.frist_conv(x)
        joined = x
        if skip is not None:
            joined = torch.cat([x.movedim(1, -1), skip.movedim(1, -1)], dim=-1).movedim(-1, 1)
        if self.swin_blocks is not None:
            tokens = (x if skip is None else x + skip).movedim(1, -1).contiguous()
            x = self.swin_blocks(tokens).movedim(-1, 1)
        return self.conv_blocks(joined) + x


class PHTrans(nn.Module):
    """Kernels, strides and the MLP are fixed as in the recipes. Sizes and depths may vary."""

    def __init__(self, settings: Settings, classes: int, stock_norm: bool) -> None:
        super().__init__()
        stages = range(len(settings["strides"]) + 1)
        self.down_layers = nn.ModuleList(Stage(settings, s, False, stock_norm) for s in stages)
        self.up_layers = nn.ModuleList(Stage(settings, s, True, stock_norm) for s in stages[-2::-1])
        self.seg_outputs = nn.ModuleList(
            nn.ModuleDict({"proj": nn.Conv3d(width_of(settings, s), classes, 1, bias=False)})
            for s in stages[:-1]
        )
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=0.02)
            elif isinstance(module, nn.Conv3d | nn.ConvTranspose3d):
                nn.init.kaiming_normal_(module.weight, a=0.02)
            if getattr(module, "bias", None) is not None:
                nn.init.zeros_(module.bias)

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return each head's logits, from full resolution down."""
        skips, heads = [], []
        for stage in self.down_layers:
            skips.append(x)
            x = stage(x)
        for stage, head in zip(self.up_layers, self.seg_outputs[::-1], strict=True):
            x = stage(x, skips.pop())
            heads.append(head["proj"](x))
        return heads[::-1]

    def loss(self, image: Tensor, label: Tensor) -> Tensor:
        return deep_supervision_loss(self(image), label, batch_dice=True)


def make_update(network: PHTrans) -> Update:
    parameters = list(network.parameters())
    groups: list[Settings] = [{"params": [], "weight_decay": decay} for decay in (0.01, 0.0)]
    for name, parameter in network.named_parameters():
        groups[parameter.ndim == 1 or name.endswith("bias_table")]["params"].append(parameter)
    optimizer = torch.optim.AdamW(groups, 5e-4, fused=True, capturable=parameters[0].is_cuda)
    return update_with(optimizer, parameters)

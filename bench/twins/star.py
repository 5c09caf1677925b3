"""STAR's stacked hourglass, its losses and its update, under upstream's parameter names."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twins import Update

EPSILON = 1e-5


class Conv(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, bn_relu: bool = False
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
        self.bn = nn.BatchNorm2d(outputs) if bn_relu else None

    def convolve(self, x: Tensor, bias: Tensor | None) -> Tensor:
        return F.conv2d(x, self.conv.weight, bias, self.conv.stride, self.conv.padding)

    def into(self, bn: nn.BatchNorm2d, x: Tensor) -> Tensor:
        """In training the norm cancels the bias, so it only moves the running mean, as in Ingot."""
        if self.training:
            bn.running_mean.add_(self.conv.bias.detach(), alpha=bn.momentum / (1 - bn.momentum))
        return F.relu(bn(self.convolve(x, None if self.training else self.conv.bias)))

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve(x, self.conv.bias) if self.bn is None else self.into(self.bn, x)


class CoordConv(Conv):
    def __init__(self, size: int, inputs: int, outputs: int, is_stem: bool = False) -> None:
        super().__init__(inputs, outputs, 7 if is_stem else 1, 2 if is_stem else 1, is_stem)
        y, x = torch.meshgrid(2 * [torch.linspace(-1, 1, size)], indexing="ij")
        grid = torch.stack([y, x, ((x * x + y * y) / 2).sqrt()], dim=-1)
        self.register_buffer("grid", grid, persistent=False)

    def convolve(self, x: Tensor, bias: Tensor | None) -> Tensor:
        padding = (0, x.shape[1] - self.conv.in_channels)
        weight = F.pad(self.conv.weight.movedim(1, -1), padding).movedim(-1, 1)
        return F.conv2d(x, weight, bias, self.conv.stride, self.conv.padding)

    def forward(self, x: Tensor, gate: Tensor | None = None) -> Tensor:
        device = x.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
        grid = self.grid.to(dtype).expand(x.shape[0], -1, -1, -1)
        gated = [] if gate is None else [grid[..., :2] * gate[..., None]]
        # Tensor cores need a multiple of 8 channels, and padding is free in a concatenation.
        zeros = grid.new_zeros(*grid.shape[:3], -self.conv.in_channels % 8)
        parts = [x.to(dtype).movedim(1, -1), grid, *gated, zeros]
        return super().forward(torch.cat(parts, dim=-1).movedim(-1, 1))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        middle = outputs // 2
        self.projects = inputs != outputs
        self.bn1, self.conv1 = nn.BatchNorm2d(inputs), Conv(inputs, middle)
        self.bn2, self.conv2 = nn.BatchNorm2d(middle), Conv(middle, middle, 3)
        self.bn3, self.conv3 = nn.BatchNorm2d(middle), Conv(middle, outputs)
        self.skip_layer = Conv(inputs, outputs).requires_grad_(self.projects)

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv2.into(self.bn3, self.conv1.into(self.bn2, F.relu(self.bn1(x))))
        return self.conv3(y) + (self.skip_layer(x) if self.projects else x)


class Hourglass(nn.Module):
    def __init__(self, levels: int, width: int, coordconv: CoordConv | None = None) -> None:
        super().__init__()
        self.coordconv = coordconv  # the caller applies it, so all stacks share one compiled graph
        self.up1, self.low1, self.low3 = (Residual(width, width) for _ in range(3))
        self.low2 = Hourglass(levels - 1, width) if levels > 1 else Residual(width, width)

    def forward(self, x: Tensor) -> Tensor:
        up = self.up1(x).movedim(1, -1)
        low = self.low3(self.low2(self.low1(F.max_pool2d(x, 2)))).movedim(1, -1)
        n, h, w, c = low.shape
        # A broadcast, since CUDA's autocast widens `F.interpolate` to float32.
        joined = up.reshape(n, h, 2, w, 2, c) + low[:, :, None, :, None]
        return joined.reshape(up.shape).movedim(-1, 1)


def instance_norm(x: Tensor, stock: bool) -> Tensor:
    """The stock kernel is the faster one in eager mode, and arithmetic once it is compiled."""
    if stock:
        return F.instance_norm(x)
    wide = x.movedim(1, -1).float()
    variance, mean = torch.var_mean(wide, dim=(1, 2), correction=0, keepdim=True)
    return ((wide - mean) * torch.rsqrt(variance + EPSILON)).to(x.dtype).movedim(-1, 1)


def star_loss(fused: Tensor, target: Tensor) -> Tensor:
    """`fused` is [sample, row, column, point]. The eigenvectors are in closed form."""

    def total(x: Tensor) -> Tensor:
        return x.sum((1, 2), keepdim=True)

    def smooth_l1(z: Tensor) -> Tensor:
        return torch.where(z.abs() < 0.01, 50 * z * z, z.abs() - 0.005)

    axis = torch.linspace(-1, 1, fused.shape[1], device=fused.device)
    x, y = axis[:, None], axis[:, None, None]
    mass = total(fused)
    scale = (mass >= 1e-6) / mass.clamp_min(1e-6)
    mean_x, mean_y = total(fused * x) * scale, total(fused * y) * scale
    v1, v2 = mass * scale + EPSILON, total(fused * fused) * scale * scale + EPSILON
    dx, dy = x - mean_x, y - mean_y
    a, b, c = (total(fused * m) * scale / (v1 - v2 / v1) for m in (dx * dx, dx * dy, dy * dy))

    half_gap = (a - c) / 2
    r_squared = half_gap * half_gap + b * b
    r = r_squared.clamp_min(1e-24).sqrt()
    angle = torch.atan2(b, torch.where(r_squared < 1e-24, 1.0, half_gap)) / 2
    cos, sin = angle.cos(), angle.sin()
    ex, ey = target[:, None, None, :, 0] - mean_x, target[:, None, None, :, 1] - mean_y
    axes = (((a + c) / 2 - r, cos * ey - sin * ex), ((a + c) / 2 + r, cos * ex + sin * ey))
    terms = [smooth_l1(error) * (value + EPSILON).rsqrt() + value.abs() for value, error in axes]
    return (terms[0] + terms[1]).mean()


def adaptive_wing(prediction: Tensor, target: Tensor, foreground: Tensor) -> Tensor:
    gap, power = (prediction - target).abs(), 2.1 - target
    knee = torch.exp2(-power)
    slope = 2 * power * knee / (1 + knee)
    loss = torch.log1p(gap.clamp_max(0.5) ** power) + slope * F.relu(gap - 0.5)
    return (loss * torch.where(foreground, 11 * 14.0, 14.0)).mean()


class Star(nn.Module):
    REGIONS = ("stem", "add_coordinates", "hourglass", "score", "merge")

    def __init__(
        self, shape: dict[str, Any], points: int, edges: Sequence[Sequence[int]], stock_norm: bool
    ) -> None:
        super().__init__()
        size, stacks, width = shape["size"], shape["stacks"], shape["channels"]
        self.stock_norm = stock_norm
        self.pre = nn.Sequential(
            CoordConv(size, 6, width // 4, is_stem=True),
            Residual(width // 4, width // 2),
            nn.MaxPool2d(2),
            Residual(width // 2, width // 2),
            Residual(width // 2, width),
        )
        self.hgs = nn.ModuleList(
            Hourglass(shape["levels"], width, CoordConv(size // 4, width + (5 if s else 3), width))
            for s in range(stacks)
        )
        self.features = nn.ModuleList(
            nn.Sequential(Residual(width, width), Conv(width, width, bn_relu=True))
            for _ in range(stacks)
        )
        self.maps = {"heatmaps": points}
        if shape["attention"]:
            self.maps |= {"pointmaps": points, "edgemaps": len(edges)}
            on_edge = torch.tensor([[float(p in edge) for edge in edges] for p in range(points)])
            self.e2h_transform = nn.Module()
            self.e2h_transform.register_buffer("weight", on_edge[..., None, None])
            self.e2h_transform.register_buffer("bias", 1 - on_edge.amax(1))
        for name, count in self.maps.items():
            self.add_module(f"out_{name}", nn.ModuleList(Conv(width, count) for _ in range(stacks)))
        for name, count in ({"features": width} | self.maps).items():
            merges = nn.ModuleList(Conv(count, width) for _ in range(stacks - 1))
            self.add_module(f"merge_{name}", merges)

    def stem(self, image: Tensor, targets: Sequence[Tensor]) -> tuple[Tensor, list[list[Tensor]]]:
        """Return the stem's features, and each target map paired with its foreground mask."""
        return self.pre(image), [[t, F.max_pool2d(t, 3, 1, 1) >= 0.2] for t in targets]

    def add_coordinates(self, coordconv: CoordConv, x: Tensor, gate: Tensor | None) -> Tensor:
        return coordconv(x, gate)

    def hourglass(self, hourglass: Hourglass, x: Tensor) -> Tensor:
        return hourglass(x)

    def heads(self, layers: list[nn.Module], x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The fused map, and the features and maps that the next stack merges."""
        features = layers[0](x)
        # The norm cancels the bias.
        heat = F.relu(instance_norm(layers[1].convolve(features, None), self.stock_norm))
        maps = [layer(features).float().sigmoid() for layer in layers[2:]]
        fused = heat.float()
        if maps:
            spread = self.e2h_transform
            fused = maps[0] * F.conv2d(maps[1].to(x.dtype), spread.weight, spread.bias) * heat
        return fused.movedim(1, -1), [features, heat, *maps]

    def score(
        self, layers: list[nn.Module], x: Tensor, landmarks: Tensor, targets: list[list[Tensor]]
    ) -> tuple[Tensor, list[Tensor], Tensor]:
        fused, parts = self.heads(layers, x)
        loss = star_loss(fused, landmarks)
        for prediction, target in zip(parts[2:], targets, strict=True):
            loss = loss + 10 * adaptive_wing(prediction, *target)
        return loss, [part.to(x.dtype) for part in parts], parts[1][:, -1] > 0.05

    def merge(self, layers: list[nn.Module], x: Tensor, parts: list[Tensor]) -> Tensor:
        return sum((layer(part) for layer, part in zip(layers, parts, strict=True)), x)

    def loss(self, image: Tensor, landmarks: Tensor, *target_maps: Tensor) -> Tensor:
        x, targets = self.stem(image, target_maps)
        total, gate = 0.0, None
        for s, hourglass in enumerate(self.hgs):
            y = self.hourglass(hourglass, self.add_coordinates(hourglass.coordconv, x, gate))
            heads = [self.features[s], *(getattr(self, f"out_{name}")[s] for name in self.maps)]
            loss, parts, gate = self.score(heads, y, landmarks, targets)
            total = total / 2 + loss
            if s < len(self.hgs) - 1:
                merges = [getattr(self, f"merge_{name}")[s] for name in ("features", *self.maps)]
                x = self.merge(merges, x, parts)
        return total

    def compile_regions(self) -> None:
        """Each region takes its layers as an argument, so all stacks share its compiled code."""
        torch._dynamo.config.recompile_limit = 64
        for name in self.REGIONS:
            setattr(self, name, torch.compile(getattr(self, name), fullgraph=True, dynamic=False))


def random_batch(network: Star, batch: int, size: int) -> list[Tensor]:
    """Return the arguments of `Star.loss`."""
    points, *counts = network.maps.values()
    maps = [0.22 * torch.rand(batch, count, size // 4, size // 4) for count in counts]
    return [
        2 * torch.rand(batch, 3, size, size) - 1,
        1.6 * torch.rand(batch, points, 2) - 0.8,
        *maps,
    ]


def make_update(network: Star, batch: int) -> Update:
    """Run Adam, and then update the EMA of the weights and of the running statistics."""
    trained = [p for p in network.parameters() if p.requires_grad]
    optimizer = torch.optim.Adam(trained, 1e-3, fused=True, capturable=trained[0].is_cuda)
    running = [buffer for name, buffer in network.named_buffers() if ".running_" in name]
    current = [p.detach() for p in trained] + running
    average = [tensor.clone() for tensor in current]

    def update() -> None:
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        torch._foreach_lerp_(average, current, 1 - 0.5 ** (batch / 10_000))

    return update

"""MonoUNI's heads, its loss and its update, under upstream's parameter names.

It only trains. Every slot is computed and the empty ones are masked, so shapes are static. Past the
neck, channels are the last axis, and heads that read the same input run as one wide layer.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twins import Update, update_with
from twins.monouni_dla import Backbone, Neck
from twins.monouni_sampling import BINS, roi_align, windows

Tensors = dict[str, Tensor]

STRIDE = 4
FRAME_WIDTH, FRAME_HEIGHT = 1920, 1080
HEADING_BINS = 12
DEPTH_MARGIN = 4.5
CELL_HEADS = {"offset_2d": 2, "size_2d": 2}
NORMED_HEADS = {"offset_3d": 2, "size_3d": 3, "heading": 2 * HEADING_BINS}
DEPTH_MAPS = ("vis_depth", "att_depth", "vis_depth_uncer", "att_depth_uncer")


class Head(nn.Module):
    """Upstream's numbered layers, less those without parameters."""

    def __init__(self, inputs: int, width: int, outputs: int, last: int) -> None:
        super().__init__()
        self.last = str(last)
        self.add_module("0", nn.Conv2d(inputs, width, 3))
        self.add_module(self.last, nn.Conv2d(width, outputs, 1))

    @property
    def hidden(self) -> nn.Conv2d:
        return getattr(self, "0")

    @property
    def output(self) -> nn.Conv2d:
        return getattr(self, self.last)


class NormedHead(Head):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__(inputs, width, outputs, 4)
        self.add_module("1", nn.BatchNorm2d(width))

    @property
    def norm(self) -> nn.BatchNorm2d:
        return getattr(self, "1")


def hidden_weight(heads: Sequence[Head]) -> Tensor:
    return torch.cat([head.hidden.weight.movedim(1, -1) for head in heads])


def hidden_bias(heads: Sequence[Head]) -> Tensor:
    return torch.cat([head.hidden.bias for head in heads])


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    weight = F.pad(weight, (0, x.shape[-1] - weight.shape[-1]))
    return F.conv2d(x.movedim(-1, 1), weight.movedim(-1, 1), bias, padding=1).movedim(1, -1)


def read_out(heads: Sequence[Head], x: Tensor) -> list[Tensor]:
    """Each head's last layer on its own part of `x`, widened to the parameters' precision."""
    widths = [head.output.out_channels for head in heads]
    spare = -sum(widths) % 8  # tensor cores need a multiple of 8 channels
    weight = torch.block_diag(*[head.output.weight.flatten(1) for head in heads])
    bias = torch.cat([head.output.bias for head in heads])
    y = F.linear(x, F.pad(weight, (0, 0, 0, spare)), F.pad(bias, (0, spare)))
    return list(y[..., : sum(widths)].to(weight.dtype).split(widths, dim=-1))


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """The mean of `x` over the mask, or zero if the mask is empty."""
    return (x * mask).sum() / mask.expand_as(x).sum().clamp_min(1)


def normed_hidden(heads: Sequence[NormedHead], regions: Tensor, filled: Tensor) -> Tensor:
    """Convolution, batch norm over the filled slots, ReLU and the mean over each region."""
    norms = [head.norm for head in heads]
    # The norm cancels the bias, so it only moves the running mean.
    x = convolve(regions, hidden_weight(heads), None).flatten(1, 2).to(filled.dtype)
    count = filled.sum()
    share = filled.view(-1, 1) / count.clamp_min(1)
    variances, means = torch.var_mean(x, dim=1, correction=0)
    mean = (share * means).sum(0)
    variance = (share * (variances + (means - mean).square())).sum(0)

    with torch.no_grad():
        rate = norms[0].momentum * count.clamp_max(1)
        values = count * x.shape[1]
        seen = torch.stack([mean + hidden_bias(heads), variance * values / (values - 1)])
        for norm, part in zip(norms, seen.chunk(len(norms), dim=1), strict=True):
            norm.running_mean.lerp_(part[0], rate)
            norm.running_var.lerp_(part[1], rate)

    scale = torch.cat([norm.weight for norm in norms]) * torch.rsqrt(variance + norms[0].eps)
    shift = torch.cat([norm.bias for norm in norms]) - mean * scale
    return torch.addcmul(shift, x, scale).relu_().mean(1).view(*filled.shape, -1)


def focal_loss(logits: Tensor, target: Tensor) -> Tensor:
    p = logits.sigmoid().clamp(1e-4, 1 - 1e-4)
    peak = target == 1
    right = torch.where(peak, p, 1 - p)
    weight = torch.where(peak, 1, (1 - target) ** 4)
    return -(weight * (1 - right).square() * right.log()).sum() / peak.sum().clamp_min(1)


def laplace(error: Tensor, log_variance: Tensor, factor: float = 1) -> Tensor:
    return factor * 1.4142 * torch.exp(-log_variance / 2) * error.abs() + log_variance / 2


def depth_loss(out: Tensors, batch: Tensors) -> Tensor:
    filled, active = batch["mask_2d"], batch["depth_bin_ind"]
    slots = filled[..., None, None, None]
    seen = batch["depth_mask"] * slots
    vis = laplace(out["vis_depth"] - batch["vis_depth"], out["vis_depth_uncer"], 40)
    att = laplace(out["att_depth"] - batch["att_depth"], out["att_depth_uncer"])
    ins = laplace(
        out["ins_depth"] - batch["depth"][..., None, None],
        torch.logaddexp(out["vis_depth_uncer"], out["att_depth_uncer"]),
    )
    logits = out["depth_bin"][..., 1::2] - out["depth_bin"][..., ::2]
    bins = F.binary_cross_entropy_with_logits(logits, active, reduction="none")
    return (
        masked_mean(vis + att, seen)
        + masked_mean(ins * active[:, :, None, None], slots)
        + masked_mean(bins.sum(-1), filled)
    )


def loss_terms(out: Tensors, batch: Tensors) -> Tensors:
    filled = batch["mask_2d"][..., None]

    def l1(name: str) -> Tensor:
        return masked_mean((out[name] - batch[name]).abs(), filled)

    logits, residuals = out["heading"].chunk(2, dim=-1)
    heading = (residuals.gather(-1, batch["heading_bin"]) - batch["heading_res"]).abs()
    heading = heading - logits.log_softmax(-1).gather(-1, batch["heading_bin"])
    return {
        "seg_loss": focal_loss(out["heatmap"], batch["heatmap"]),
        "offset2d_loss": l1("offset_2d"),
        "size2d_loss": l1("size_2d"),
        "depth_loss": 10 * depth_loss(out, batch),
        "offset3d_loss": 10 * l1("offset_3d"),
        "size3d_loss": 10 * l1("size_3d"),
        "heading_loss": masked_mean(heading, filled),
    }


class MonoUni(nn.Module):
    def __init__(self, shape: dict[str, Any], classes: int, depth: dict[str, Any]) -> None:
        super().__init__()
        channels, width = shape["channels"], shape["head_channels"]
        self.classes, self.slots, self.size = classes, shape["slots"], shape["size"]
        self.mean_size = nn.Parameter(torch.zeros(classes, 3), requires_grad=False)
        self.backbone, self.feat_up = Backbone(channels), Neck(channels)

        features, bins = channels[2], len(depth["nearest"])
        region = 2 * features + 2 + classes
        for name, outputs in ({"heatmap": classes} | CELL_HEADS).items():
            self.add_module(name, Head(features, width, outputs, 2))
        for name, outputs in NORMED_HEADS.items():
            self.add_module(name, NormedHead(region, width, outputs))
        for name in DEPTH_MAPS:
            self.add_module(name, Head(region, width, bins, 2))
        self.depth_bin = Head(region, width, 2 * bins, 3)

        columns, rows = (side // STRIDE for side in self.size)
        shortest, longest = depth["focal"]
        self.frame_rows_per_cell = FRAME_HEIGHT / rows
        constants = {
            "global_box": [0.0, 0.0, columns - 1.0, rows - 1.0],
            "nearest": [(z - DEPTH_MARGIN) / longest for z in depth["nearest"]],
            "farthest": [(z + DEPTH_MARGIN) / shortest for z in depth["farthest"]],
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def map_heads(self, features: Tensor, cells: Tensor) -> tuple[Tensors, Tensor]:
        """The 2D outputs, and the corners of each slot's predicted box, in cells."""
        heads = [self.heatmap]
        hidden = convolve(features, hidden_weight(heads), hidden_bias(heads))
        (heatmap,) = read_out(heads, F.relu(hidden))

        heads = [getattr(self, name) for name in CELL_HEADS]
        row, column = cells // features.shape[2], cells % features.shape[2]
        around = windows(features, row, column)
        hidden = F.linear(around, hidden_weight(heads).flatten(1), hidden_bias(heads))
        offset, size = read_out(heads, F.relu(hidden))
        centre = torch.stack([column, row], dim=-1) + offset
        boxes = torch.cat([centre - size / 2, centre + size / 2], dim=-1)
        return {"heatmap": heatmap, "offset_2d": offset, "size_2d": size}, boxes

    def region_inputs(
        self, features: Tensor, boxes: Tensor, rays: Sequence[Tensor], classes: Tensor
    ) -> Tensor:
        whole = self.global_box.expand(len(boxes), 1, 4)
        aligned = roi_align(features, torch.cat([boxes, whole], dim=1))
        own, shared = aligned.split([self.slots, 1], dim=1)
        # Classes that never occur pad the channels to a multiple of eight.
        spare = -self.depth_bin.hidden.in_channels % 8
        known = torch.arange(self.classes + spare, device=classes.device)
        parts = [own, shared, *rays, classes[..., None, None, None] == known]
        parts = [part.to(own.dtype).expand(*own.shape[:-1], -1) for part in parts]
        return torch.cat(parts, dim=-1).flatten(0, 1)

    def region_heads(self, regions: Tensor, filled: Tensor) -> Tensors:
        heads = [getattr(self, name) for name in NORMED_HEADS]
        pooled = read_out(heads, normed_hidden(heads, regions, filled))
        out = dict(zip(NORMED_HEADS, pooled, strict=True))

        heads = [*(getattr(self, name) for name in DEPTH_MAPS), self.depth_bin]
        hidden = F.leaky_relu(convolve(regions, hidden_weight(heads), hidden_bias(heads)))
        *maps, bins = read_out(heads, hidden.unflatten(0, filled.shape))
        out.update(zip(DEPTH_MAPS, maps, strict=True))
        # The mean commutes with the last layer, after which it has far less to read.
        return out | {"vis_depth": out["vis_depth"].sigmoid(), "depth_bin": bins.mean((2, 3))}

    def forward(self, batch: Tensors) -> Tensors:
        features = self.feat_up(self.backbone(batch["image"])).movedim(1, -1)
        out, boxes = self.map_heads(features, batch["indices"])

        def rays(axis: int) -> tuple[Tensor, Tensor]:
            """The slope of the ray through each bin, and the box's extent in the frame's pixels."""
            start, end = batch["coord_range"][:, None, :, axis].split(1, dim=-1)
            corners = start + boxes[..., axis::2] * (end - start) / features.shape[2 - axis]
            low, high = corners.split(1, dim=-1)
            steps = torch.linspace(0, 1, BINS, device=boxes.device, dtype=boxes.dtype)
            focal, centre = (batch["calib"][:, axis, k, None, None] for k in (axis, 2))
            return (low + steps * (high - low) - centre) / focal, high - low

        (across, _), (down, frame_rows) = rays(0), rays(1)
        slopes = [across[:, :, None, :, None], down[..., None, None]]
        regions = self.region_inputs(features, boxes, slopes, batch["cls_ids"])
        out |= self.region_heads(regions, batch["mask_2d"])

        zoom = (self.frame_rows_per_cell * out["size_2d"][..., 1:]).clamp_min(1)
        zoom = zoom / frame_rows.clamp_min(1)
        fx, fy = batch["calib"][:, 0, 0, None, None], batch["calib"][:, 1, 1, None, None]
        pixel = (fx**-2 + fy**-2).sqrt() / 1.41421356
        tilt = batch["pitch_cos"][:, None, None] - down * batch["pitch_sin"][:, None, None]
        normalised = self.nearest + out["vis_depth"] * (self.farthest - self.nearest)
        metres = normalised * (tilt * zoom / pixel)[..., None, None]
        return out | {"ins_depth": metres + out["att_depth"]}

    def loss(self, batch: Tensors) -> Tensor:
        return torch.stack(list(loss_terms(self(batch), batch).values())).sum()


def random_batch(network: MonoUni, batch: int, objects: int) -> Tensors:
    """Return an argument for `MonoUni.loss`. All tensors but the image are channels-last."""
    width, height = network.size
    rows, columns, bins = height // STRIDE, width // STRIDE, len(network.nearest)
    slots = (batch, network.slots)
    cells, classes = torch.randint(rows * columns, slots), torch.randint(network.classes, slots)
    heatmap = 0.1 * torch.rand(batch, rows * columns, network.classes)
    heatmap[torch.arange(batch)[:, None], cells[:, :objects], classes[:, :objects]] = 1
    active = F.one_hot(torch.randint(bins, slots), bins).float()
    maps = (*slots, BINS, BINS, bins)
    camera = [[2500, 0, FRAME_WIDTH / 2, 0], [0, 2500, FRAME_HEIGHT / 2, 0], [0, 0, 1, 0]]
    pitch = torch.full((batch,), 0.2)
    return {
        "image": torch.randn(batch, height, width, 3).movedim(-1, 1),
        "calib": torch.tensor(camera).repeat(batch, 1, 1),
        "coord_range": torch.tensor([[0.0, 0.0], [FRAME_WIDTH, FRAME_HEIGHT]]).repeat(batch, 1, 1),
        "pitch_sin": pitch.sin(),
        "pitch_cos": pitch.cos(),
        "heatmap": heatmap.view(batch, rows, columns, -1),
        "mask_2d": (torch.arange(network.slots) < objects).float().repeat(batch, 1),
        "indices": cells,
        "cls_ids": classes,
        "offset_2d": torch.rand(*slots, 2),
        "size_2d": 3 + 20 * torch.rand(*slots, 2),
        "offset_3d": torch.rand(*slots, 2),
        "size_3d": 1 + 3 * torch.rand(*slots, 3),
        "heading_bin": torch.randint(HEADING_BINS, (*slots, 1)),
        "heading_res": 0.5 * torch.rand(*slots, 1) - 0.25,
        "depth": 10 + 140 * torch.rand(*slots, 1),
        "depth_bin_ind": active,
        "depth_mask": (torch.rand(maps) < 0.7) * active[:, :, None, None],
        "vis_depth": torch.rand(maps),
        "att_depth": 2 * torch.rand(maps),
    }


def make_update(network: MonoUni) -> Update:
    trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
    groups = [
        {"params": [p for name, p in trained.items() if "bias" not in name], "weight_decay": 1e-5},
        {"params": [p for name, p in trained.items() if "bias" in name]},
    ]
    optimizer = torch.optim.Adam(groups, 1.25e-3, fused=True, capturable=network.mean_size.is_cuda)
    return update_with(optimizer)

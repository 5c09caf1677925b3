"""Reading a [sample, row, column, channel] map at cells and over boxes, with static shapes."""

import torch
from torch import Tensor

BINS = 7


def windows(features: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """The zero-padded 3 x 3 windows around [sample, slot] cells, each as one vector."""
    batch, height, width, channels = features.shape
    steps = torch.arange(-1, 2, device=features.device)
    y, x = row[..., None, None] + steps[:, None], column[..., None, None] + steps
    inside = ((y >= 0) & (y < height) & (x >= 0) & (x < width)).view(batch, -1, 1)
    cells = (y * width + x).view(batch, -1, 1) * inside
    gathered = features.flatten(1, 2).gather(1, cells.expand(-1, -1, channels))
    return (gathered * inside).view(batch, -1, 9 * channels)


def axis_weights(low: Tensor, high: Tensor, size: int) -> Tensor:
    """The share of each cell in each bin along one axis, as [sample, box, bin, cell].

    A bin takes more samples as the box grows, but they stay over half a cell apart. So at most
    four of them touch any one cell, and only those are computed.
    """

    def count_to(end: int) -> Tensor:
        return torch.arange(end, device=low.device, dtype=low.dtype)

    low, high = low[..., None, None, None], high[..., None, None, None]
    extent = (high - low).clamp_min(1) / BINS
    samples = extent.ceil()
    spacing = extent / samples
    first = low + count_to(BINS)[:, None, None] * extent + spacing / 2
    cell = count_to(size)[:, None]
    k = ((cell - 1 - first) / spacing).ceil().clamp_min(0) + count_to(4)
    position = first + k * spacing
    counts = (k < samples) & (position >= -1) & (position <= size)
    share = (1 - (position.clamp(0, size - 1) - cell).abs()).clamp_min(0)
    return (share * counts / samples).sum(-1)


def roi_align(features: Tensor, boxes: Tensor) -> Tensor:
    """[sample, box, row, column, channel], for [sample, box] corners that take no gradient.

    Rows go first, so that neither product has to transpose the map or the other's result.
    """
    batch, height, width, channels = features.shape
    x1, y1, x2, y2 = boxes.detach().unbind(-1)
    rows = axis_weights(y1, y2, height).to(features.dtype)
    columns = axis_weights(x1, x2, width).to(features.dtype)
    strips = rows.flatten(1, 2) @ features.flatten(2)
    return columns[:, :, None] @ strips.view(batch, -1, BINS, width, channels)

"""MonoUNI's DLA-34 backbone and its neck, under upstream's parameter names."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def named_layer(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    conv, bn = conv_bn(inputs, outputs, kernel)
    return nn.Sequential(OrderedDict(conv=conv, bn=bn, relu=nn.ReLU(inplace=True)))


def numbered_layer(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(*conv_bn(inputs, outputs, kernel, stride), nn.ReLU(inplace=True))


def projection(inputs: int, outputs: int) -> nn.Module:
    return nn.Identity() if inputs == outputs else nn.Sequential(*conv_bn(inputs, outputs, 1))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_bn(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = conv_bn(outputs, outputs, 3)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).add_(skip).relu_()


class Tree(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, extra: int = 0) -> None:
        super().__init__()
        self.tree1, self.tree2 = Block(inputs, outputs, stride), Block(outputs, outputs, 1)
        self.root = named_layer(2 * outputs + extra, outputs, 1)
        self.project = projection(inputs, outputs)

    def forward(self, x: Tensor, pooled: Tensor, *extra: Tensor) -> Tensor:
        """`pooled` is `x` at the output's size. The caller pools, since it often needs that too."""
        first = self.tree1(x, self.project(pooled))
        return self.root(torch.cat([self.tree2(first, first), first, *extra], dim=1))


class DoubleTree(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.tree1 = Tree(inputs, outputs, 2)
        self.tree2 = Tree(outputs, outputs, 1, inputs + outputs)
        # Upstream runs this one and discards the result.
        self.project = projection(inputs, outputs).requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        pooled = F.max_pool2d(x, 2)
        first = self.tree1(x, pooled)
        return self.tree2(first, first, pooled, first)


class Backbone(nn.Module):
    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.base_layer = numbered_layer(3, channels[0], 7)
        self.level0 = numbered_layer(channels[0], channels[0], 3)
        self.level1 = numbered_layer(channels[0], channels[1], 3, 2)
        self.level2 = Tree(channels[1], channels[2], 2)
        self.level3 = DoubleTree(channels[2], channels[3])
        self.level4 = DoubleTree(channels[3], channels[4])
        self.level5 = Tree(channels[4], channels[5], 2, channels[4])
        self.fc = nn.Conv2d(channels[5], 1000, 1).requires_grad_(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        """The maps at strides 4, 8, 16 and 32."""
        level1 = self.level1(self.level0(self.base_layer(image)))
        level2 = self.level2(level1, F.max_pool2d(level1, 2))
        level3 = self.level3(level2)
        level4 = self.level4(level3)
        pooled = F.max_pool2d(level4, 2)
        return [level2, level3, level4, self.level5(level4, pooled, pooled)]


class Aggregation(nn.Module):
    """Merges coarse maps into a fine one in turn, and returns each result."""

    def __init__(self, fine: int, coarse: int, steps: int) -> None:
        super().__init__()
        for j in range(1, steps + 1):
            up = nn.ConvTranspose2d(fine, fine, 4, 2, 1, groups=fine, bias=False)
            self.add_module(f"proj_{j}", named_layer(coarse, fine, 3))
            self.add_module(f"up_{j}", up)
            self.add_module(f"node_{j}", named_layer(2 * fine, fine, 3))

    def forward(self, fine: Tensor, coarse: Sequence[Tensor]) -> list[Tensor]:
        merged = []
        for j, x in enumerate(coarse, 1):
            proj, up, node = (getattr(self, f"{name}_{j}") for name in ("proj", "up", "node"))
            fine = node(torch.cat([fine, up(proj(x))], dim=1))
            merged.append(fine)
        return merged


class Neck(nn.Module):
    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.ida_0 = Aggregation(channels[4], channels[5], 1)
        self.ida_1 = Aggregation(channels[3], channels[4], 2)
        self.ida_2 = Aggregation(channels[2], channels[3], 3)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        level2, level3, level4, level5 = levels
        at_16 = [level4, *self.ida_0(level4, [level5])]
        at_8 = [level3, *self.ida_1(level3, at_16)]
        return self.ida_2(level2, at_8)[-1]

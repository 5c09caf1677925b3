"""MonoUNI's checkpoints, and the DLA-34 that it starts from. Both hold only tensors."""

import json
import re

import numpy as np

from converter.checkpoints import Checkpoint
from converter.checks import Refusal, Tree, integer, listed, shown, unsupported
from converter.model_files import Model, published_settings
from converter.request import Request
from converter.tensors import (
    Shapes,
    Tensors,
    batch_norm,
    fitted,
    layer,
    misfit,
    split_off,
    with_prefix,
)
from converter.torch_files import TorchWriter

FILE = "checkpoint_epoch_0.pth"
BACKBONE_FILE = "dla34.pth"
BACKBONE_PREFIX = "backbone."
NETWORK: Tree = {
    "size": [960, 512],
    "channels": [16, 32, 64, 128, 256, 512],
    "head_channels": 256,
    "slots": 50,
}
CLASSES = [
    ["car", "van"],
    ["big_vehicle", "bus", "truck"],
    ["pedestrian", "barrow"],
    ["cyclist", "motorcyclist", "tricyclist"],
]
DEPTH = {
    "nearest": [0, 30, 60, 90, 120],
    "farthest": [40, 70, 100, 130, 180],
    "focal": [2250, 2800],
}
LONGEST_SIDE = 4096
MAX_CLASSES = 32
# For each level of the backbone, a layer whose outputs give that level's width.
LEVELS = (
    "level0.0",
    "level1.0",
    "level2.root.conv",
    "level3.tree2.root.conv",
    "level4.tree2.root.conv",
    "level5.root.conv",
)
# No output of the backbone depends on these, and timm has dropped the projections.
UNUSED = ("fc.", "level3.project.", "level4.project.")


def conv_and_norm(conv: str, norm: str, inputs: int, outputs: int, kernel: int) -> Shapes:
    return {f"{conv}.weight": (outputs, inputs, kernel, kernel)} | batch_norm(norm, outputs)


def projection(tree_name: str, inputs: int, outputs: int) -> Shapes:
    name = f"{tree_name}.project"
    return conv_and_norm(f"{name}.0", f"{name}.1", inputs, outputs, 1) if inputs != outputs else {}


def tree(name: str, inputs: int, outputs: int, extra: int = 0) -> Shapes:
    """Returns the shapes of a DLA tree, whose root takes `extra` more channels from outside."""
    result: Shapes = {}
    for block, width in ((f"{name}.tree1", inputs), (f"{name}.tree2", outputs)):
        result |= conv_and_norm(f"{block}.conv1", f"{block}.bn1", width, outputs, 3)
        result |= conv_and_norm(f"{block}.conv2", f"{block}.bn2", outputs, outputs, 3)
    result |= conv_and_norm(f"{name}.root.conv", f"{name}.root.bn", 2 * outputs + extra, outputs, 1)
    return result | projection(name, inputs, outputs)


def backbone_shapes(channels: list[int]) -> Shapes:
    result = conv_and_norm("base_layer.0", "base_layer.1", 3, channels[0], 7)
    for level in (0, 1):
        name = f"level{level}"
        result |= conv_and_norm(f"{name}.0", f"{name}.1", channels[0], channels[level], 3)
    result |= tree("level2", channels[1], channels[2])
    for level in (3, 4):
        name, inputs, outputs = f"level{level}", channels[level - 1], channels[level]
        result |= tree(f"{name}.tree1", inputs, outputs)
        result |= tree(f"{name}.tree2", outputs, outputs, inputs + outputs)
        result |= projection(name, inputs, outputs)
    result |= tree("level5", channels[4], channels[5], channels[4])
    return result | layer("fc", 1000, channels[5], 1, 1)


def neck_shapes(channels: list[int]) -> Shapes:
    result: Shapes = {}
    for group in range(3):
        fine, coarse = channels[4 - group], channels[5 - group]
        for step in range(1, group + 2):
            proj, up, node = (f"feat_up.ida_{group}.{p}_{step}" for p in ("proj", "up", "node"))
            result |= conv_and_norm(f"{proj}.conv", f"{proj}.bn", coarse, fine, 3)
            result[f"{up}.weight"] = (fine, 1, 4, 4)
            result |= conv_and_norm(f"{node}.conv", f"{node}.bn", 2 * fine, fine, 3)
    return result


def head_shapes(features: int, width: int, classes: int, bins: int) -> Shapes:
    region = 2 * features + 2 + classes
    result: Shapes = {}
    for name, outputs in {"heatmap": classes, "offset_2d": 2, "size_2d": 2}.items():
        result |= layer(f"{name}.0", width, features, 3, 3)
        result |= layer(f"{name}.2", outputs, width, 1, 1)
    for name, outputs in {"offset_3d": 2, "size_3d": 3, "heading": 24}.items():
        result |= layer(f"{name}.0", width, region, 3, 3) | batch_norm(f"{name}.1", width)
        result |= layer(f"{name}.4", outputs, width, 1, 1)
    for name in ("vis_depth", "att_depth", "vis_depth_uncer", "att_depth_uncer"):
        result |= layer(f"{name}.0", width, region, 3, 3) | layer(f"{name}.2", bins, width, 1, 1)
    result |= layer("depth_bin.0", width, region, 3, 3)
    return result | layer("depth_bin.3", 2 * bins, width, 1, 1)


def shapes(description: Tree) -> Shapes:
    network, classes = description["network"], len(description["classes"])
    channels = listed("channels", network["channels"], len(LEVELS))
    bins = integer("number of depth bins", len(description["depth"]["nearest"]), 1, 8)
    backbone = with_prefix(backbone_shapes(channels), BACKBONE_PREFIX)
    heads = head_shapes(channels[2], network["head_channels"], classes, bins)
    return {"mean_size": (classes, 3)} | backbone | neck_shapes(channels) | heads


def outputs_of(tensors: Tensors, name: str) -> int:
    if f"{name}.weight" not in tensors:
        raise Refusal(
            f"lacks {name}.weight. Give the weights of an unmodified MonoUNI or DLA-34, "
            "which is its only backbone"
        )
    return len(tensors[f"{name}.weight"])


def channels_of(tensors: Tensors, prefix: str = "") -> list[int]:
    channels = [outputs_of(tensors, prefix + name) for name in LEVELS]
    if any(width % 8 or not 8 <= width <= 1024 for width in channels):
        raise unsupported("list of channels", channels, "multiples of 8, up to 1024")
    return channels


def input_size(option: str) -> list[int]:
    match = re.fullmatch(r"([0-9]{1,5}),([0-9]{1,5})", option)
    size = [int(side) for side in match.groups()] if match else []
    if not size or any(side % 32 or not 32 <= side <= LONGEST_SIDE for side in size):
        raise Refusal(
            f"cannot run at {shown(option)}. Pass --input-size WIDTH,HEIGHT in multiples of 32, "
            f"up to {LONGEST_SIDE}"
        )
    return size


def sections_of(tensors: Tensors, request: Request) -> Tree:
    """Infers the sections that the description and settings share, with published defaults."""
    network = NETWORK | {
        "channels": channels_of(tensors, BACKBONE_PREFIX),
        "head_channels": integer("head_channels", outputs_of(tensors, "heatmap.0"), 1, 1024),
    }
    if request.input_size is None:
        width, height = NETWORK["size"]
        request.notes.append(
            f"the input is taken to be {width} by {height} pixels. If not, pass --input-size"
        )
    bins, published = outputs_of(tensors, "vis_depth.2"), len(DEPTH["nearest"])
    if bins != published:
        raise Refusal(
            f"has {bins} depth bins, and does not hold their ranges. Give a checkpoint with the "
            f"published {published}, or keep this model upstream"
        )
    classes = CLASSES
    count = integer("number of classes", outputs_of(tensors, "heatmap.2"), 1, MAX_CLASSES)
    if count != len(CLASSES):
        classes = [[f"class_{index}"] for index in range(count)]
        request.notes.append(
            f"its classes are not Rope3D's {len(CLASSES)}, so they are named class_0 and on"
        )
    return {"network": network, "classes": classes, "depth": DEPTH}


def is_backbone(model: Model) -> bool:
    return model.description.get("part") == "backbone"


def describes(original: Model, tensors: Tensors) -> bool:
    """Whether the stored metadata still fits the tensors, which may have been replaced."""
    if original.family != "monouni" or is_backbone(original):
        return False
    return misfit(tensors, shapes(original.description)) is None


def to_ingot(checkpoint: Checkpoint, request: Request) -> Model:
    tensors, original = checkpoint.tensors, checkpoint.original
    if original and describes(original, tensors):
        description, settings = original.description, original.settings
    else:
        sections = sections_of(tensors, request)
        description = sections | {"tilted": True}
        settings = published_settings("monouni") | sections
    model = Model(fitted(tensors, shapes(description), "MonoUNI's network"), description, settings)
    if request.input_size is None:
        return model
    return model.with_network({"size": input_size(request.input_size)})


def fitted_backbone(tensors: Tensors) -> Tensors:
    expected = backbone_shapes(channels_of(tensors))
    absent = tuple(part for part in UNUSED if not any(name.startswith(part) for name in tensors))
    expected = {name: shape for name, shape in expected.items() if not name.startswith(absent)}
    # The ImageNet file is older than PyTorch's counters.
    counters = {n: np.zeros((), np.int64) for n in expected if n.endswith("num_batches_tracked")}
    return fitted(counters | tensors, expected, "DLA-34")


def backbone_to_ingot(checkpoint: Checkpoint, request: Request) -> Model:
    weights = with_prefix(fitted_backbone(checkpoint.tensors), BACKBONE_PREFIX)
    request.notes.append("this is a backbone alone. Give it to `ingot train monouni --pretrained`")
    return Model(weights, {"part": "backbone"}, published_settings("monouni"))


def departures(description: Tree) -> list[str]:
    """Lists how the model differs from the published network."""
    network = description["network"]
    changes = [f"{key} {network[key]}" for key, usual in NETWORK.items() if network[key] != usual]
    names = [group[0] for group in description["classes"]]
    if names != [group[0] for group in CLASSES]:
        changes.append(f"classes {json.dumps(names)}")
    depth = description["depth"]
    changes += [f"depth.{key} {depth[key]}" for key, usual in DEPTH.items() if depth[key] != usual]
    return changes


def to_upstream(model: Model, request: Request) -> tuple[str, dict[str, bytes]]:
    """Returns the checkpoint's file name for use in a folder, and its contents."""
    request.allow_only()
    writer = TorchWriter()
    if is_backbone(model):
        others, backbone = split_off(model.weights, BACKBONE_PREFIX)
        fitted(others, {}, "a backbone")
        state = writer.state_dict(fitted_backbone(backbone), model.record())
        return BACKBONE_FILE, {"backbone": writer.file(state)}
    weights = fitted(model.weights, shapes(model.description), "its description")
    if changes := departures(model.description):
        request.notes.append(f"upstream must be changed to run this network: {', '.join(changes)}")
    state = writer.state_dict(weights, model.record())
    checkpoint = {"epoch": 0, "model_state": state, "optimizer_state": None}
    return FILE, {"monouni": writer.file(checkpoint)}

"""The network of an nnU-Net configuration: its arguments in the plans, and its tensors."""

import math
from typing import Any

from converter import labels
from converter.checks import Tree, check_arguments, integer, listed, one_of, unsupported
from converter.tensors import Shapes, layer

MODULE = "dynamic_network_architectures.architectures.unet"
PLAIN, RESIDUAL = "PlainConvUNet", "ResidualEncoderUNet"
BLOCKS_KEYS = {PLAIN: "n_conv_per_stage", RESIDUAL: "n_blocks_per_stage"}
MAX_BLOCKS = 64


def layers(axes: int) -> Tree:
    return {
        "conv_op": f"torch.nn.modules.conv.Conv{axes}d",
        "conv_bias": True,
        "norm_op": f"torch.nn.modules.instancenorm.InstanceNorm{axes}d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "dropout_op": None,
        "dropout_op_kwargs": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }


def architecture_of(configuration: Tree, axes: int) -> tuple[str, Tree]:
    """Returns the network's class and arguments. Older plans use other keys, and omit layers."""
    if architecture := configuration.get("architecture"):
        classes = (f"{MODULE}.{name}" for name in BLOCKS_KEYS)
        path = one_of("network", architecture["network_class_name"], *classes)
        return path.removeprefix(f"{MODULE}."), dict(architecture["arch_kwargs"])
    name = one_of("network", configuration["UNet_class_name"], *BLOCKS_KEYS)
    blocks = configuration["n_conv_per_stage_encoder"]
    first = integer("UNet_base_num_features", configuration["UNet_base_num_features"], 1, 4096)
    max_features = configuration["unet_max_num_features"]
    stages = integer("number of stages", len(blocks), 2, 32)
    return name, {
        **layers(axes),
        "n_stages": stages,
        "features_per_stage": [min(first << s, max_features) for s in range(stages)],
        "kernel_sizes": configuration["conv_kernel_sizes"],
        "strides": configuration["pool_op_kernel_sizes"],
        BLOCKS_KEYS[name]: blocks,
        "n_conv_per_stage_decoder": configuration["n_conv_per_stage_decoder"],
    }


def check_layers(network: Tree, axes: int) -> None:
    """Refuses layer types that Ingot's U-Net lacks. Removes the checked keys from `network`."""
    for key, module, name in [
        ("conv_op", "conv", f"Conv{axes}d"),
        ("norm_op", "instancenorm", f"InstanceNorm{axes}d"),
        ("nonlin", "activation", "LeakyReLU"),
    ]:
        one_of(key, network.pop(key, None), f"torch.nn.{name}", f"torch.nn.modules.{module}.{name}")
    norm: Tree = {"eps": 1e-5, "affine": True, "track_running_stats": False}
    defaults = norm | {"affine": False, "momentum": 0.1}
    check_arguments("norm_op_kwargs", network.pop("norm_op_kwargs", None), defaults, norm)
    slope = {"negative_slope": 0.01}
    defaults = slope | {"inplace": False}
    check_arguments("nonlin_kwargs", network.pop("nonlin_kwargs", None), defaults, slope)
    rest: Tree = {"conv_bias": True, "dropout_op": None, "nonlin_first": False}
    rest |= {"stem_channels": None, "bottleneck_channels": None}
    defaults = rest | {"conv_bias": False, "dropout_op_kwargs": None, "deep_supervision": False}
    check_arguments("arch_kwargs", network, defaults, rest)


def stages_from(configuration: Tree, axes: int) -> Tree:
    """Returns the network's part of a description, in which 2D has a leading axis of 1."""
    name, network = architecture_of(configuration, axes)
    count = integer("n_stages", network.pop("n_stages"), 2, 32)
    flat = [1] * (3 - axes)

    def spread(key: str, value: object, length: int) -> list[Any]:
        return [value] * length if isinstance(value, int) else listed(key, value, length)

    def integers(key: str, length: int, highest: int) -> list[int]:
        return [integer(key, n, 1, highest) for n in spread(key, network.pop(key), length)]

    def triples(key: str, *allowed: int) -> list[list[int]]:
        stages = spread(key, network.pop(key), count)
        return [flat + [one_of(key, n, *allowed) for n in spread(key, s, axes)] for s in stages]

    blocks = integers(BLOCKS_KEYS[name], count, MAX_BLOCKS)
    convolutions = integers("n_conv_per_stage_decoder", count - 1, MAX_BLOCKS)
    features = integers("features_per_stage", count, 4096)
    kernels, strides = triples("kernel_sizes", 1, 3), triples("strides", 1, 2)
    one_of("first stride", strides[0][-axes:], [1] * axes)
    check_layers(network, axes)
    patch = flat + [integer("patch_size", n, 1, 1 << 16) for n in configuration["patch_size"]]
    divisors = [math.prod(axis) for axis in zip(*strides, strict=True)]
    if any(side % divisor for side, divisor in zip(patch, divisors, strict=True)):
        raise unsupported("patch_size", patch[-axes:], f"a multiple of {divisors[-axes:]}")
    stages: Tree = {"patch": patch, "features": features, "kernels": kernels, "strides": strides}
    if name == RESIDUAL:
        stages["residual"] = True
    if {*blocks, *convolutions} != {2}:
        stages |= {"encoder_blocks": blocks, "decoder_convs": convolutions}
    return stages


def axes_of(description: Tree) -> int:
    return 2 if description.get("planar") else 3


def block_counts(description: Tree) -> tuple[list[int], list[int]]:
    """Returns the encoder's blocks in each stage, and the decoder's convolutions, deepest first."""
    twos = [2] * len(description["features"])
    return description.get("encoder_blocks", twos), description.get("decoder_convs", twos[1:])


def architecture_for(description: Tree) -> Tree:
    name, axes = RESIDUAL if description.get("residual") else PLAIN, axes_of(description)
    blocks, convolutions = block_counts(description)
    return {
        "network_class_name": f"{MODULE}.{name}",
        "arch_kwargs": {
            "n_stages": len(blocks),
            "features_per_stage": description["features"],
            "kernel_sizes": [kernel[-axes:] for kernel in description["kernels"]],
            "strides": [stride[-axes:] for stride in description["strides"]],
            BLOCKS_KEYS[name]: blocks,
            "n_conv_per_stage_decoder": convolutions,
            **layers(axes),
        },
        "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
    }


def shapes(description: Tree) -> Shapes:
    axes, features = axes_of(description), description["features"]
    kernels, strides = ([s[-axes:] for s in description[key]] for key in ("kernels", "strides"))
    blocks, convolutions = block_counts(description)
    point = [1] * axes
    result: Shapes = {}

    def add_unit(name: str, inputs: int, s: int) -> None:
        result.update(layer(f"{name}.conv", features[s], inputs, *kernels[s]))
        result.update(layer(f"{name}.norm", features[s]))

    def add_units(prefix: str, count: int, inputs: int, s: int) -> None:
        for j in range(count):
            add_unit(f"{prefix}.convs.{j}", features[s] if j else inputs, s)

    def add_residual_blocks(inputs: int, s: int) -> None:
        prefix = f"encoder.stages.{s}.blocks"
        for j in range(blocks[s]):
            add_unit(f"{prefix}.{j}.conv1", features[s] if j else inputs, s)
            add_unit(f"{prefix}.{j}.conv2", features[s], s)
        if inputs != features[s]:
            projection = f"{prefix}.0.skip.{int(strides[s] != point)}"  # it follows any pooling
            result[f"{projection}.conv.weight"] = (features[s], inputs, *point)
            result.update(layer(f"{projection}.norm", features[s]))

    channels = len(description["channel_names"])
    if description.get("cascade"):
        channels += len(labels.values_in(description["labels"])) - 1
    if description.get("residual"):
        add_units("encoder.stem", 1, channels, 0)
        for s, inputs in enumerate([features[0], *features[:-1]]):
            add_residual_blocks(inputs, s)
    else:
        for s, inputs in enumerate([channels, *features[:-1]]):
            add_units(f"encoder.stages.{s}.0", blocks[s], inputs, s)
    outputs = labels.output_count(description["labels"])
    for i, s in enumerate(reversed(range(len(features) - 1))):
        add_units(f"decoder.stages.{i}", convolutions[i], 2 * features[s], s)
        result[f"decoder.transpconvs.{i}.weight"] = (features[s + 1], features[s], *strides[s + 1])
        result[f"decoder.transpconvs.{i}.bias"] = (features[s],)
        result |= layer(f"decoder.seg_layers.{i}", outputs, features[s], *point)
    return result

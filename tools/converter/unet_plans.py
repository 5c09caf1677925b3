"""nnU-Net's plans.json and dataset.json, and the description of Ingot's U-Net.

Whatever would change a prediction is either carried over or refused.
"""

import math
from typing import Any

from converter import labels
from converter.checks import (
    Refusal,
    Tree,
    integer,
    listed,
    number,
    one_of,
    text,
    triple,
    unsupported,
)

CONFIGURATION = "3d_fullres"
NETWORK = "dynamic_network_architectures.architectures.unet.PlainConvUNet"
RESAMPLER = "resample_data_or_seg_to_shape"
READERS = ("SimpleITKIO", "NibabelIO")
REORIENTING_READERS = ("SimpleITKIOWithReorient", "NibabelIOWithReorient")  # both to RAS
SCHEMES = {
    "ZScoreNormalization": "zscore",
    "CTNormalization": "ct",
    "NoNormalization": "nonorm",
    "RescaleTo01Normalization": "rescale_to_0_1",
    "RGBTo01Normalization": "rgb_to_0_1",
}
CT_STATISTICS = {
    "lowest": "percentile_00_5",
    "highest": "percentile_99_5",
    "mean": "mean",
    "deviation": "std",
}
LAYERS: Tree = {
    "conv_op": "torch.nn.modules.conv.Conv3d",
    "conv_bias": True,
    "norm_op": "torch.nn.modules.instancenorm.InstanceNorm3d",
    "norm_op_kwargs": {"eps": 1e-5, "affine": True},
    "dropout_op": None,
    "dropout_op_kwargs": None,
    "nonlin": "torch.nn.LeakyReLU",
    "nonlin_kwargs": {"inplace": True},
}


def resampling(order: int, is_seg: bool = False) -> Tree:
    return {"is_seg": is_seg, "order": order, "order_z": 0, "force_separate_z": None}


def resolved(plans: Tree, name: str) -> Tree:
    configuration: Tree = {}
    seen: list[str] = []
    while name not in seen:
        seen.append(name)
        own: Tree = plans["configurations"][name]
        configuration = own | configuration
        if "inherits_from" not in own:
            return configuration
        name = text("inherits_from", own["inherits_from"])
    raise Refusal(f"its configuration {name} inherits from itself. Correct the plans")


def architecture_of(configuration: Tree) -> Tree:
    """Returns the network's arguments. Older plans use other keys, and omit the layer types."""
    if "architecture" in configuration:
        one_of("network", configuration["architecture"]["network_class_name"], NETWORK)
        return dict(configuration["architecture"]["arch_kwargs"])
    one_of("network", configuration["UNet_class_name"], "PlainConvUNet")
    convolutions = configuration["n_conv_per_stage_encoder"]
    first = integer("UNet_base_num_features", configuration["UNet_base_num_features"], 1, 4096)
    max_features = configuration["unet_max_num_features"]
    stages = integer("number of stages", len(convolutions), 2, 32)
    return {
        **LAYERS,
        "n_stages": stages,
        "features_per_stage": [min(first << s, max_features) for s in range(stages)],
        "kernel_sizes": configuration["conv_kernel_sizes"],
        "strides": configuration["pool_op_kernel_sizes"],
        "n_conv_per_stage": convolutions,
        "n_conv_per_stage_decoder": configuration["n_conv_per_stage_decoder"],
    }


def check_arguments(name: str, given: Tree | None, defaults: Tree, wanted: Tree) -> None:
    """`defaults` are the callee's, which hold where the plans are silent."""
    for key, value in (defaults | (given or {})).items():
        if key not in defaults:
            raise unsupported(f"{name}.{key}", value, "that left out")
        if key in wanted:
            one_of(f"{name}.{key}", value, wanted[key])


def check_layers(network: Tree) -> None:
    """Refuses layer types that Ingot's U-Net lacks. Removes the checked keys from `network`."""
    for key, module, name in [
        ("conv_op", "conv", "Conv3d"),
        ("norm_op", "instancenorm", "InstanceNorm3d"),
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
    defaults = rest | {"conv_bias": False, "dropout_op_kwargs": None, "deep_supervision": False}
    check_arguments("arch_kwargs", network, defaults, rest)


def stages_from(configuration: Tree) -> Tree:
    network = architecture_of(configuration)
    count = integer("n_stages", network.pop("n_stages"), 2, 32)

    def spread(key: str, value: object, length: int) -> list[Any]:
        return [value] * length if isinstance(value, int) else listed(key, value, length)

    def each(key: str, length: int = count) -> list[Any]:
        return spread(key, network.pop(key), length)

    def triples(key: str, *allowed: int) -> list[list[int]]:
        return [[one_of(key, n, *allowed) for n in spread(key, t, 3)] for t in each(key)]

    for key, length in (("n_conv_per_stage", count), ("n_conv_per_stage_decoder", count - 1)):
        one_of(key, each(key, length), [2] * length)
    features = [integer("features_per_stage", n, 1, 4096) for n in each("features_per_stage")]
    kernels, strides = triples("kernel_sizes", 1, 3), triples("strides", 1, 2)
    one_of("first stride", strides[0], [1, 1, 1])
    check_layers(network)
    patch = triple("patch_size", configuration["patch_size"], 1, 1 << 16)
    divisors = [math.prod(axis) for axis in zip(*strides, strict=True)]
    if any(side % divisor for side, divisor in zip(patch, divisors, strict=True)):
        raise unsupported("patch_size", patch, f"a multiple of {divisors}")
    return {"patch": patch, "features": features, "kernels": kernels, "strides": strides}


def normalisation_from(plans: Tree, configuration: Tree, channels: int) -> list[Tree]:
    schemes = listed("normalization_schemes", configuration["normalization_schemes"], channels)
    masks = listed("use_mask_for_norm", configuration["use_mask_for_norm"], channels)
    norms: list[Tree] = []
    for channel, (scheme, masked) in enumerate(zip(schemes, masks, strict=True)):
        norm = {"scheme": SCHEMES[one_of("normalisation", scheme, *SCHEMES)]}
        norms.append(norm | {"masked": bool(masked)})
        if scheme == "CTNormalization":
            # The first releases used the second name.
            by_channel = plans.get("foreground_intensity_properties_per_channel")
            by_channel = by_channel or plans["foreground_intensity_properties_by_modality"]
            statistics = by_channel[str(channel)]
            norms[-1] |= {ours: number(key, statistics[key]) for ours, key in CT_STATISTICS.items()}
    return norms


def check_pipeline(plans: Tree, configuration: Tree, name: str) -> None:
    if len(configuration["patch_size"]) != 3:
        raise Refusal(
            f"{name} is two-dimensional, and Ingot's U-Net is not. Give a 3d_fullres model"
        )
    if configuration.get("previous_stage") is not None:
        raise Refusal(f"{name} ends a cascade, which Ingot does not run. Give a 3d_fullres model")
    one_of("preprocessor_name", configuration["preprocessor_name"], "DefaultPreprocessor")
    one_of("label_manager", plans.get("label_manager", "LabelManager"), "LabelManager")
    # The resampling of labels plays no part in a prediction.
    for key, order in (("resampling_fn_data", 3), ("resampling_fn_probabilities", 1)):
        one_of(key, configuration[key], RESAMPLER)
        wanted = resampling(order) | {"separate_z_anisotropy_threshold": 3}
        defaults = wanted | {"order": 3, "force_separate_z": False}
        check_arguments(f"{key}_kwargs", configuration[f"{key}_kwargs"], defaults, wanted)


def description_from(plans: Tree, dataset: Tree, name: str) -> Tree:
    configuration = resolved(plans, name)
    check_pipeline(plans, configuration, name)
    reader = one_of("reader", plans["image_reader_writer"], *READERS, *REORIENTING_READERS)
    transpose = triple("transpose_forward", plans["transpose_forward"], 0, 2)
    backward = triple("transpose_backward", plans["transpose_backward"], 0, 2)
    if [transpose[axis] for axis in backward] != [0, 1, 2]:
        raise Refusal("its transpose_backward does not undo transpose_forward. Correct the plans")
    channels = dataset["modality" if "modality" in dataset else "channel_names"]
    integer("number of channels", len(channels), 1, 1024)
    spacing = listed("spacing", configuration["spacing"], 3)
    return {
        "channel_names": [text("channel name", channels[key]) for key in sorted(channels, key=int)],
        **labels.from_nnunet(dataset),
        "transpose": transpose,
        "spacing": [number("spacing", side, 1e-9) for side in spacing],
        "normalisation": normalisation_from(plans, configuration, len(channels)),
        "batch_size": integer("batch_size", configuration.get("batch_size", 2), 1, 1 << 20),
        "batch_dice": bool(configuration.get("batch_dice", False)),
        **stages_from(configuration),
        "orientation": "RAS" if reader in REORIENTING_READERS else "",
        # These are only for converting back to nnU-Net.
        "nnunet": {"reader": reader, "file_ending": text("file_ending", dataset["file_ending"])},
    }


def plans_for(description: Tree) -> Tree:
    stages, norms = len(description["features"]), description["normalisation"]
    class_names = {scheme: name for name, scheme in SCHEMES.items()}
    configuration = {
        "data_identifier": f"nnUNetPlans_{CONFIGURATION}",
        "preprocessor_name": "DefaultPreprocessor",
        "batch_size": description["batch_size"],
        "batch_dice": description["batch_dice"],
        "patch_size": description["patch"],
        "spacing": description["spacing"],
        "normalization_schemes": [class_names[norm["scheme"]] for norm in norms],
        "use_mask_for_norm": [norm["masked"] for norm in norms],
        "architecture": {
            "network_class_name": NETWORK,
            "arch_kwargs": {
                "n_stages": stages,
                "features_per_stage": description["features"],
                "kernel_sizes": description["kernels"],
                "strides": description["strides"],
                "n_conv_per_stage": [2] * stages,
                "n_conv_per_stage_decoder": [2] * (stages - 1),
                **LAYERS,
            },
            "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
        },
    }
    for kind, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        configuration[f"resampling_fn_{kind}"] = RESAMPLER
        configuration[f"resampling_fn_{kind}_kwargs"] = resampling(order, kind == "seg")
    return {
        "plans_name": "nnUNetPlans",
        "image_reader_writer": description.get("nnunet", {}).get("reader", READERS[0]),
        "label_manager": "LabelManager",
        "transpose_forward": description["transpose"],
        "transpose_backward": [description["transpose"].index(axis) for axis in range(3)],
        "foreground_intensity_properties_per_channel": {
            str(channel): {key: norm[ours] for ours, key in CT_STATISTICS.items() if ours in norm}
            for channel, norm in enumerate(norms)
        },
        "configurations": {CONFIGURATION: configuration},
    }


def dataset_for(description: Tree, file_ending: str) -> Tree:
    dataset = {
        "channel_names": {str(c): name for c, name in enumerate(description["channel_names"])},
        "labels": labels.for_upstream(description["labels"]),
        "file_ending": file_ending,
    }
    if description["regions_class_order"]:
        dataset["regions_class_order"] = description["regions_class_order"]
    return dataset

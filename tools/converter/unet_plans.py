"""nnU-Net's plans.json and dataset.json, and the description of Ingot's U-Net.

Whatever would change a prediction is either carried over or refused.
"""

from converter import labels, unet_network
from converter.checks import (
    Refusal,
    Tree,
    check_arguments,
    integer,
    listed,
    number,
    one_of,
    text,
    triple,
)

FULLRES, LOWRES, CASCADE = "3d_fullres", "3d_lowres", "3d_cascade_fullres"
RESAMPLER = "resample_data_or_seg_to_shape"
READERS = ("SimpleITKIO", "NibabelIO")
REORIENTING_READERS = ("SimpleITKIOWithReorient", "NibabelIOWithReorient")  # both to RAS
PICTURE_READER, STACK_READER = "NaturalImage2DIO", "Tiff3DIO"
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


def check_pipeline(plans: Tree, configuration: Tree) -> None:
    one_of("preprocessor_name", configuration["preprocessor_name"], "DefaultPreprocessor")
    one_of("label_manager", plans.get("label_manager", "LabelManager"), "LabelManager")
    orders = {"resampling_fn_data": 3, "resampling_fn_probabilities": 1}
    if configuration.get("previous_stage") is not None:  # no other prediction resamples labels
        orders["resampling_fn_seg"] = 1
    for key, order in orders.items():
        one_of(key, configuration[key], RESAMPLER)
        wanted = resampling(order, key.endswith("seg")) | {"separate_z_anisotropy_threshold": 3}
        defaults = wanted | {"is_seg": False, "order": 3, "force_separate_z": False}
        check_arguments(f"{key}_kwargs", configuration[f"{key}_kwargs"], defaults, wanted)


def description_from(plans: Tree, dataset: Tree, name: str) -> Tree:
    configuration = resolved(plans, name)
    check_pipeline(plans, configuration)
    axes = one_of("number of axes", len(configuration["patch_size"]), 2, 3)
    readers = (*READERS, *REORIENTING_READERS, PICTURE_READER, STACK_READER)
    reader = one_of("reader", plans["image_reader_writer"], *readers)
    transpose = triple("transpose_forward", plans["transpose_forward"], 0, 2)
    backward = triple("transpose_backward", plans["transpose_backward"], 0, 2)
    if [transpose[axis] for axis in backward] != [0, 1, 2]:
        raise Refusal("its transpose_backward does not undo transpose_forward. Correct the plans")
    channels = dataset["modality" if "modality" in dataset else "channel_names"]
    integer("number of channels", len(channels), 1, 1024)
    spacing = [1] * (3 - axes) + listed("spacing", configuration["spacing"], axes)
    has_unit_voxels = plans.get("original_median_spacing_after_transp") == [1, 1, 1]
    flags = {
        "planar": axes == 2,
        "in_pixels": reader == PICTURE_READER or (reader == STACK_READER and has_unit_voxels),
        "cascade": configuration.get("previous_stage") is not None,
    }
    orientations = dict.fromkeys(REORIENTING_READERS, "RAS")
    orientations |= dict.fromkeys((PICTURE_READER, STACK_READER), "LPS")  # as Ingot reads them
    return {
        "channel_names": [text("channel name", channels[key]) for key in sorted(channels, key=int)],
        **labels.from_nnunet(dataset),
        "transpose": transpose,
        "spacing": [number("spacing", side, 1e-9) for side in spacing],
        "normalisation": normalisation_from(plans, configuration, len(channels)),
        "batch_size": integer("batch_size", configuration.get("batch_size", 2), 1, 1 << 20),
        "batch_dice": bool(configuration.get("batch_dice", False)),
        **unet_network.stages_from(configuration, axes),
        **{key: True for key, holds in flags.items() if holds},
        "orientation": orientations.get(reader, ""),
        # These are only for converting back to nnU-Net.
        "nnunet": {"reader": reader, "file_ending": text("file_ending", dataset["file_ending"])},
    }


def configuration_name(description: Tree) -> str:
    return "2d" if description.get("planar") else CASCADE if description.get("cascade") else FULLRES


def reader_for(description: Tree, file_ending: str) -> str:
    if reader := description.get("nnunet", {}).get("reader"):
        return str(reader)
    if description.get("in_pixels") and description.get("planar"):
        return PICTURE_READER
    return STACK_READER if file_ending in (".tif", ".tiff") else READERS[0]


def plans_for(description: Tree, name: str, reader: str) -> Tree:
    axes, norms = unet_network.axes_of(description), description["normalisation"]
    class_names = {ours: theirs for theirs, ours in SCHEMES.items()}
    configuration = {
        "data_identifier": f"nnUNetPlans_{name}",
        "preprocessor_name": "DefaultPreprocessor",
        "batch_size": description["batch_size"],
        "batch_dice": description["batch_dice"],
        "patch_size": description["patch"][-axes:],
        "spacing": description["spacing"][-axes:],
        "normalization_schemes": [class_names[norm["scheme"]] for norm in norms],
        "use_mask_for_norm": [norm["masked"] for norm in norms],
        "architecture": unet_network.architecture_for(description),
    }
    if description.get("cascade"):
        configuration["previous_stage"] = LOWRES
    for kind, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        configuration[f"resampling_fn_{kind}"] = RESAMPLER
        configuration[f"resampling_fn_{kind}_kwargs"] = resampling(order, kind == "seg")
    return {
        "plans_name": "nnUNetPlans",
        "image_reader_writer": reader,
        "label_manager": "LabelManager",
        "transpose_forward": description["transpose"],
        "transpose_backward": [description["transpose"].index(axis) for axis in range(3)],
        "foreground_intensity_properties_per_channel": {
            str(channel): {key: norm[ours] for ours, key in CT_STATISTICS.items() if ours in norm}
            for channel, norm in enumerate(norms)
        },
        "configurations": {name: configuration},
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

"""PHTrans's checkpoints. Ingot's fine model may carry a coarse one, which upstream keeps apart."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from converter import labels
from converter.checkpoints import Checkpoint
from converter.checks import (
    Refusal,
    Tree,
    Unchecked,
    integer,
    listed,
    number,
    one_of,
    triple,
    unsupported,
)
from converter.model_files import Model, published_settings
from converter.pickles import Call, as_dict
from converter.request import Request
from converter.tensors import Array, Shapes, Tensors, fitted, layer, misfit, split_off, with_prefix
from converter.torch_files import TorchWriter

FILE = "final_checkpoint.pth"
COARSE_PREFIX = "coarse."
INDEX, MASK = "attn.relative_position_index", "attn_mask"
KEYS = {
    "window": "WINDOW_SIZE",
    "features": "BASE_NUM_FEATURES",
    "growth": "FEAT_MAP_MUL_ON_DOWNSCALE",
    "most_features": "MAX_NUM_FEATURES",
    "strides": "POOL_OP_KERNEL_SIZES",
    "kernels": "CONV_KERNEL_SIZES",
    "convolutions_per_stage": "NUM_CONV_PER_STAGE",
    "convolution_only_stages": "NUM_ONLY_CONV_STAGE",
    "depths": "DEPTHS",
    "heads": "NUM_HEADS",
    "mlp_ratio": "MLP_RATIO",
    "qk_scale": "QK_SCALE",
    "channel_dropout": "DROPOUT_P",
    "dropout": "DROP_RATE",
    "drop_path": "DROP_PATH_RATE",
}
# fmt: off
FLARE_ORGANS = (
    "liver", "right kidney", "spleen", "pancreas", "aorta", "inferior vena cava",
    "right adrenal gland", "left adrenal gland", "gallbladder", "oesophagus", "stomach", "duodenum",
    "left kidney",
)
# fmt: on


def checked(network: Tree) -> Tree:
    """Checks the network against the limits of Ingot's settings, and turns tuples into lists."""
    result = dict(network)

    def each(key: str) -> list[Any]:
        return listed(KEYS[key], network[key])

    for key, lowest, highest in [
        ("features", 1, 1024),
        ("growth", 1, 4),
        ("most_features", 1, 2048),
        ("convolutions_per_stage", 1, 8),
        ("convolution_only_stages", 0, 8),
    ]:
        integer(KEYS[key], network[key], lowest, highest)
    for key in ("channel_dropout", "dropout", "drop_path"):
        number(KEYS[key], network[key], 0, 0.99)
    number(KEYS["mlp_ratio"], network["mlp_ratio"], 0.125, 16)
    if network["qk_scale"] != "auto":
        number(KEYS["qk_scale"], network["qk_scale"], 1e-6, 1e3)
    for key, highest in (("depths", 32), ("heads", 64)):
        result[key] = [integer(KEYS[key], n, 1, highest) for n in each(key)]
    for key, allowed in (("strides", (1, 2)), ("kernels", (1, 3))):
        triples = (triple(KEYS[key], item, 1, 3) for item in each(key))
        result[key] = [[one_of(KEYS[key], n, *allowed) for n in item] for item in triples]
    integer("number of strides", len(result["strides"]), 1, 7)
    result["size"] = triple("SIZE", network["size"], 1, 512)
    result["window"] = triple(KEYS["window"], network["window"], 1, 64)
    integer("number of voxels in a window", math.prod(result["window"]), 1, 512)
    return result


def width_of(network: Tree, s: int) -> int:
    return int(min(network["features"] * network["growth"] ** s, network["most_features"]))


def stages(network: Tree) -> Iterator[tuple[str, int]]:
    deepest = len(network["strides"])
    yield from ((f"down_layers.{s}", s) for s in range(deepest + 1))
    yield from ((f"up_layers.{i}", deepest - 1 - i) for i in range(deepest))


def swin_blocks(network: Tree) -> Iterator[tuple[str, int, list[int] | None]]:
    """Yields each block's name, its stage and, if its windows are shifted, the stage's size."""
    for prefix, s in stages(network):
        if (index := s - network["convolution_only_stages"]) < 0:
            continue
        shrinks = [math.prod(stride[a] for stride in network["strides"][:s]) for a in range(3)]
        size = [side // by for side, by in zip(network["size"], shrinks, strict=True)]
        for i in range(network["depths"][index]):
            yield f"{prefix}.swin_blocks.{i}", s, size if i % 2 else None


def shapes(network: Tree, classes: int) -> Shapes:
    result: Shapes = {}
    for prefix, s in stages(network):
        width, decodes = width_of(network, s), prefix.startswith("up")
        if s == 0 and not decodes:
            result |= layer(f"{prefix}.frist_conv", width, 1, 1, 1, 1)
        else:
            upper = s if decodes else s - 1
            weight = (width_of(network, upper + 1), width_of(network, upper))
            result[f"{prefix}.down_or_upsample.0.weight"] = (*weight, *network["strides"][upper])
            result |= layer(f"{prefix}.down_or_upsample.1", width)
        for j in range(network["convolutions_per_stage"]):
            inputs = 2 * width if decodes and j == 0 else width
            result |= layer(f"{prefix}.conv_blocks.{j}.conv", width, inputs, *network["kernels"][s])
            result |= layer(f"{prefix}.conv_blocks.{j}.instnorm", width)
        if decodes:
            result[f"seg_outputs.{s}.proj.weight"] = (classes, width, 1, 1, 1)

    tokens = math.prod(network["window"])
    offsets = math.prod(2 * side - 1 for side in network["window"])
    for block, s, size in swin_blocks(network):
        width = width_of(network, s)
        heads = network["heads"][s - network["convolution_only_stages"]]
        hidden = int(width * network["mlp_ratio"])
        result |= layer(f"{block}.norm1", width) | layer(f"{block}.norm2", width)
        result |= layer(f"{block}.attn.qkv", 3 * width, width)
        if not network["qkv_bias"]:
            del result[f"{block}.attn.qkv.bias"]
        result |= layer(f"{block}.attn.proj", width, width)
        result |= layer(f"{block}.mlp.fc1", hidden, width)
        result |= layer(f"{block}.mlp.fc2", width, hidden)
        result[f"{block}.attn.relative_position_bias_table"] = (offsets, heads)
        result[f"{block}.{INDEX}"] = (tokens, tokens)
        if size:
            result[f"{block}.{MASK}"] = (math.prod(size) // tokens, tokens, tokens)
    return result


def positions(size: list[int]) -> Array:
    return np.indices(size, np.int64).reshape(3, -1).T


def buffers(network: Tree) -> Tensors:
    """Returns the buffers that upstream's loader requires, and that Ingot derives at run time."""
    window = np.array(network["window"])
    tokens = positions(network["window"])
    gaps = np.moveaxis(tokens[:, None] - tokens + window - 1, -1, 0)
    index = np.ravel_multi_index(tuple(gaps), 2 * window - 1).astype(np.int64, order="C")
    result: Tensors = {}
    for block, _, size in swin_blocks(network):
        result[f"{block}.{INDEX}"] = index
        if size:
            places = positions(list(size // window))[:, None] * window + tokens
            side = (places >= size - window // 2) @ [4, 2, 1]
            apart = side[:, :, None] != side[:, None]
            result[f"{block}.{MASK}"] = np.where(apart, np.float32(-100), np.float32(0))
    return result


def without_buffers(tensors: Tensors) -> Tensors:
    return {name: tensor for name, tensor in tensors.items() if not name.endswith((INDEX, MASK))}


def at(config: object, path: str) -> Unchecked:
    for key in path.split("."):
        items = as_dict(config) or {}
        if key not in items:
            raise KeyError(f"config.{path}")
        config = items[key]
    return config


def network_in(config: object, stage: str, tensors: Tensors) -> Tree:
    one_of("TYPE", at(config, f"MODEL.{stage.upper()}.TYPE"), "phtrans")
    network = {ours: at(config, f"MODEL.{stage.upper()}.{key}") for ours, key in KEYS.items()}
    return checked(
        network
        | {
            "size": at(config, f"DATASET.{stage.upper()}.SIZE"),
            "qk_scale": network["qk_scale"] or "auto",
            # Upstream ignores QKV_BIAS, so only the weights can tell.
            "qkv_bias": any(name.endswith("qkv.bias") for name in tensors),
            "deep_supervision": bool(at(config, "MODEL.DEEP_SUPERVISION")),
        }
    )


def classes_in(config: object, stage: str) -> int:
    return integer("LABEL_CLASSES", at(config, f"DATASET.{stage.upper()}.LABEL_CLASSES"), 2, 256)


def stage_of(config: object, tensors: Tensors) -> str:
    """Finds the stage that the tensors fit, since the config describes both stages."""
    described = [s for s in ("coarse", "fine") if s.upper() in (as_dict(at(config, "MODEL")) or {})]
    faults: dict[str, str | None] = {}
    for stage in described:
        try:
            expected = shapes(network_in(config, stage, tensors), classes_in(config, stage))
            faults[stage] = misfit(tensors, expected)
        except Refusal as refusal:
            faults[stage] = str(refusal).partition(". ")[0]
    fitting = [stage for stage in described if not faults[stage]]
    if len(fitting) > 1:
        raise Refusal("would fit either stage. Pass --stage coarse or --stage fine")
    if not fitting:
        reasons = "".join(f"; as {stage}, {fault}" for stage, fault in faults.items())
        raise Refusal(f"fits no stage of its config{reasons}. Give an unmodified network")
    return fitting[0]


def usual_labels(count: int) -> Tree:
    """Names the classes as Ingot's training does, since a name selects a surface tolerance."""
    numbered = [f"class {value}" for value in range(1, count)]
    names = FLARE_ORGANS if len(numbered) == len(FLARE_ORGANS) else numbered
    return {name: value for value, name in enumerate(["background", *names])}


def check_windows(network: Tree, tensors: Tensors) -> None:
    for _, s, _ in swin_blocks(network):
        if width_of(network, s) % 8:
            raise unsupported(f"width at stage {s}", width_of(network, s), "a multiple of 8")
    for name, derived in buffers(network).items():
        if not np.array_equal(tensors[name], derived):
            raise Refusal(
                f"its {name} is not what its size and window give. "
                "Give the weights of an unmodified network"
            )


def to_ingot(checkpoint: Checkpoint, stage: str | None) -> Model:
    if "config" not in checkpoint.entries:
        raise Refusal("has no config, which gives the network's size. Give the whole checkpoint")
    config, tensors = checkpoint.entries["config"], checkpoint.tensors
    stage = stage or stage_of(config, tensors)
    network, classes = network_in(config, stage, tensors), classes_in(config, stage)
    if stage == "coarse":
        one_of("number of coarse classes", classes, 2)
    weights = fitted(tensors, shapes(network, classes), f"the {stage} network of its config")
    check_windows(network, weights)

    family = f"phtrans-{stage}"
    # A coarse model reads the fine one's labels, and merges them.
    names = usual_labels(classes_in(config, "fine"))
    preprocessing = {"orient": bool(at(config, "DATASET.IS_NORMALIZATION_DIRECTION"))}
    description = {"family": family, "network": network, "preprocessing": preprocessing}
    settings = published_settings(family) | {
        "network": network,
        "preprocessing": preprocessing,
        "data": {
            "classes": len(names),
            "margin_mm": number("EXTEND_SIZE", at(config, "DATASET.EXTEND_SIZE"), 0),
        },
        "prediction": {"largest_components": bool(at(config, "VAL.IS_POST_PROCESS"))},
    }
    model = Model(weights, description | {"labels": names}, settings)
    if (original := checkpoint.original) and config_for(original) == config_for(model):
        return Model(weights, original.description, original.settings)
    return model


def with_coarse(fine: Model, coarse: Model) -> Model:
    if coarse.description["preprocessing"] != fine.description["preprocessing"]:
        raise Refusal("orients its scans otherwise than the fine model. Give two that agree")
    weights = with_prefix(without_buffers(coarse.weights), COARSE_PREFIX)
    return fine.with_stage(coarse, weights, {"coarse": coarse.description})


def stage_in(model: Model) -> str:
    return model.family.removeprefix("phtrans-")


def config_for(model: Model) -> Tree:
    """Returns the config keys that upstream's predictor and model builders read."""
    network, stage = model.description["network"], stage_in(model).upper()
    section = {key: network[ours] for ours, key in KEYS.items()} | {
        "TYPE": "phtrans",
        "QKV_BIAS": network["qkv_bias"],
        "QK_SCALE": None if network["qk_scale"] == "auto" else network["qk_scale"],
        # Upstream has a qkv bias exactly when this is not 0. Inference ignores the rate.
        "DROP_RATE": (network["dropout"] or 1e-9) if network["qkv_bias"] else 0.0,
    }
    dataset: Tree = {
        "COARSE": {"LABEL_CLASSES": 2},
        "FINE": {"LABEL_CLASSES": len(model.description["labels"])},
        "EXTEND_SIZE": model.settings.get("data", {}).get("margin_mm", 20),
        "IS_NORMALIZATION_DIRECTION": model.description["preprocessing"]["orient"],
    }
    dataset[stage]["SIZE"] = network["size"]
    # Upstream filters every class or none.
    filters = model.settings.get("prediction", {}).get("largest_components", True) and (
        stage == "COARSE" or min(model.description.get("smallest_components") or [1]) == 1
    )
    return {
        "DATASET": dataset,
        "MODEL": {"DEEP_SUPERVISION": network["deep_supervision"], stage: section},
        "VAL": {"IS_POST_PROCESS": filters},
    }


def checkpoint_for(model: Model) -> bytes:
    network, config = checked(model.description["network"]), config_for(model)
    expected = shapes(network, classes_in(config, stage_in(model)))
    if sum(map(math.prod, expected.values())) > 1 << 30:
        raise Refusal("its attention masks would take over 4 GB. Keep this model in Ingot")
    weights = fitted(buffers(network) | model.weights, expected, "its description")
    writer = TorchWriter()
    return writer.file(
        {
            "arch": "PHTrans",
            "epoch": 0,
            "state_dict": writer.state_dict(weights, model.record()),
            "config": Call("yacs.config.CfgNode", (config,)),
        }
    )


def to_upstream(model: Model, request: Request) -> dict[str, bytes]:
    request.allow_only("renumber_labels")
    if stage_in(model) == "fine":
        labels.check_gaps(model.description["labels"], request)
    own, carried = split_off(model.weights, COARSE_PREFIX)
    description = dict(model.description)
    coarse = description.pop("coarse", None)
    models = [Model(own, description, model.settings, model.provenance)]
    if coarse:
        shared = {key: coarse[key] for key in ("network", "preprocessing")}
        settings = published_settings("phtrans-coarse") | shared
        models.append(Model(carried, coarse, settings, model.provenance))

    config = config_for(model)
    options = {
        f"DATASET.{stage_in(m).upper()}.SIZE": m.description["network"]["size"] for m in models
    }
    for key in ("DATASET.EXTEND_SIZE", "DATASET.IS_NORMALIZATION_DIRECTION", "VAL.IS_POST_PROCESS"):
        options[key] = at(config, key)
    words = " ".join(f"{key} {str(value).replace(' ', '')}" for key, value in options.items())
    request.notes.append(f"upstream's predict.py takes these from its own options: --opts {words}")
    return {stage_in(each): checkpoint_for(each) for each in models}

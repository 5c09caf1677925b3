"""nnU-Net's checkpoints and results folders."""

import json
import re
from pathlib import Path

import numpy as np

from converter import labels, unet_plans
from converter.checkpoints import Checkpoint
from converter.checks import Refusal, Tree, file_context, integer, listed, read_json, shown, text
from converter.model_files import Model, published_settings
from converter.pickles import as_dict
from converter.request import Request
from converter.tensors import Shapes, Tensors, fitted, layer
from converter.torch_files import TorchWriter

FINAL = "checkpoint_final.pth"
TRAINER = "nnUNetTrainer"
AXES = "zyx"  # in the file's order
Fold = int | str


def fold_of(folder: Path) -> Fold | None:
    if match := re.fullmatch(r"fold_(0|[1-9][0-9]{0,3}|all)", folder.name):
        return "all" if match[1] == "all" else int(match[1])
    return None


def folds_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and fold_of(path) is not None)


def shapes(description: Tree) -> Shapes:
    features, kernels, strides = (description[key] for key in ("features", "kernels", "strides"))
    result: Shapes = {}

    def add_units(prefix: str, inputs: int, s: int) -> None:
        for j, width in enumerate((inputs, features[s])):
            result.update(layer(f"{prefix}.convs.{j}.conv", features[s], width, *kernels[s]))
            result.update(layer(f"{prefix}.convs.{j}.norm", features[s]))

    for s, inputs in enumerate([len(description["channel_names"]), *features[:-1]]):
        add_units(f"encoder.stages.{s}.0", inputs, s)
    outputs = labels.output_count(description["labels"])
    for i, s in enumerate(reversed(range(len(features) - 1))):
        add_units(f"decoder.stages.{i}", 2 * features[s], s)
        result[f"decoder.transpconvs.{i}.weight"] = (features[s + 1], features[s], *strides[s + 1])
        result[f"decoder.transpconvs.{i}.bias"] = (features[s],)
        result |= layer(f"decoder.seg_layers.{i}", outputs, features[s], 1, 1, 1)
    return result


def aliases(name: str) -> list[str]:
    """Every name that nnU-Net's state dict has for a tensor, its own first."""
    in_sequence = name.replace(".conv.", ".all_modules.0.").replace(".norm.", ".all_modules.1.")
    names = list(dict.fromkeys([name, in_sequence]))
    return names + [f"decoder.{each}" for each in names if name.startswith("encoder.")]


def without_aliases(tensors: Tensors, description: Tree) -> Tensors:
    own, expected = dict(tensors), shapes(description)
    for name in expected.keys() & tensors.keys():
        for alias in aliases(name)[1:]:
            # nnU-Net would use whichever it loads last.
            if not np.array_equal(own.pop(alias, own[name]), own[name], equal_nan=True):
                raise Refusal(
                    f"its {alias} differs from {name}, whose alias it is. Make them equal"
                )
    return fitted(own, expected, "the network of its plans")


def plans_and_dataset(checkpoint: Checkpoint, arguments: Tree) -> tuple[Tree, Tree]:
    """A results folder's files come first, since they are what nnU-Net's predictor reads."""
    folder = checkpoint.path.absolute().parent

    def find(name: str, key: str) -> Tree:
        if fold_of(folder) is not None and (folder.parent / name).exists():
            return read_json(folder.parent / name)
        if own := as_dict(arguments.get(key)):
            return own
        if (folder / name).exists():
            return read_json(folder / name)
        raise Refusal(f"does not carry its {name}. Put that beside it, or give its results folder")

    return find("plans.json", "plans"), find("dataset.json", "dataset_json")


def held_out_beside(checkpoint: Checkpoint, ending: str) -> list[str]:
    validation = checkpoint.path.parent / "validation"
    if (summary := validation / "summary.json").exists():
        with file_context(summary):
            cases = read_json(summary)["metric_per_case"]
            files = [re.split(r"[/\\]", case["prediction_file"])[-1] for case in cases]
    else:
        files = [path.name for path in validation.glob("[!.]*")]
    return sorted(name.removesuffix(ending) for name in files if name.endswith(ending))


def mirroring_for(model: Model) -> list[int]:
    """Returns the network's axes along which nnU-Net may mirror at inference."""
    augmentation = model.settings.get("augmentation", {})
    letters = {letter.lower() for letter in augmentation.get("mirror_axes", AXES)}
    if not model.settings.get("prediction", {}).get("mirror", True):
        letters = set()
    if augmentation.get("mirror_pairs") or not model.description.get("lateral_mirroring", True):
        # nnU-Net cannot swap left and right labels, so keep only axes known not to be lateral.
        sides = zip("xyz", model.description["orientation"], strict=False)
        letters &= {letter for letter, side in sides if side not in "LR"}
    return [a for a, axis in enumerate(model.description["transpose"]) if AXES[axis] in letters]


def given_orientation(letters: str, description: Tree) -> str:
    given = letters.upper()
    if len(given) != 3 or not all(set(ends) & set(given) for ends in ("LR", "PA", "SI")):
        raise Refusal(f"--orientation is {shown(letters)}. Give where x, y and z point, as in LPS")
    if description["orientation"] not in ("", given):
        raise Refusal(f"was trained in {description['orientation']}. Leave out --orientation")
    return given


def to_ingot(checkpoint: Checkpoint, request: Request) -> Model:
    arguments = as_dict(checkpoint.entries.get("init_args")) or {}
    plans, dataset = plans_and_dataset(checkpoint, arguments)
    name = text("configuration", arguments.get("configuration", unet_plans.CONFIGURATION))
    description = unet_plans.description_from(plans, dataset, name)
    weights = without_aliases(checkpoint.tensors, description)
    model = Model(weights, description, published_settings("unet"))

    if original := checkpoint.original:
        model.settings = original.settings
        description["orientation"] = (
            description["orientation"] or original.description["orientation"]
        )
        if "lateral_mirroring" in original.description:
            description["lateral_mirroring"] = original.description["lateral_mirroring"]
        written = labels.for_upstream(original.description["labels"])
        if list(written.items()) == list(description["labels"].items()):
            description["labels"] = original.description["labels"]

    if request.orientation is not None:
        description["orientation"] = given_orientation(request.orientation, description)
    if not description["orientation"]:
        request.notes.append(
            "nnU-Net records no orientation, so Ingot will take scans as they are stored. To have "
            "each turned to that of the training data, give it as in --orientation LPS"
        )

    key = "inference_allowed_mirroring_axes"
    axes = sorted({integer(key, a, 0, 2) for a in listed(key, checkpoint.entries.get(key) or [])})
    if not original or axes != mirroring_for(model):
        letters = sorted((AXES[description["transpose"][axis]] for axis in axes), reverse=True)
        model.settings.setdefault("augmentation", {}).update(mirror_axes=letters, mirror_pairs=[])
        description.pop("lateral_mirroring", None)
        model.settings.setdefault("prediction", {})["mirror"] = True

    fold = fold_of(checkpoint.path.absolute().parent)
    fold = arguments.get("fold", "all") if fold is None else fold
    model.settings["fold"] = fold if fold == "all" else integer("fold", fold, 0, 9999)
    if fold != "all":
        model.held_out = held_out_beside(checkpoint, description["nnunet"]["file_ending"])
        if not model.held_out and not (original and (original.provenance or original.held_out)):
            request.notes.append(f"fold {fold} has no validation/, so `--split val` will not work")

    if (trainer := checkpoint.entries.get("trainer_name", TRAINER)) != TRAINER:
        request.notes.append(
            f"the trainer was {shown(trainer)}. It is taken to build the planned network"
        )
    return model


def checkpoints_in(source: Path, request: Request) -> list[Path]:
    """Returns the checkpoints of a results folder, or of one of its folds."""
    name = request.checkpoint or FINAL
    folds = [source] if fold_of(source.absolute()) is not None else folds_in(source)
    found = [fold / name for fold in folds if (fold / name).is_file()]
    if not found:
        others = sorted({path.name for fold in folds for path in fold.glob("*.pth")})
        cure = f"Pass --checkpoint {' or '.join(others)}" if others else "Give a trained model's"
        raise Refusal(f"has no fold with a {name}. {cure}")
    request.notes += [
        f"{fold}: has no {name}, and is left out" for fold in folds if fold / name not in found
    ]
    return found


def file_ending(description: Tree, request: Request) -> str:
    ending = request.file_ending or description.get("nnunet", {}).get("file_ending")
    if not ending:
        request.notes.append("nnU-Net will look for .nii.gz scans. For others, pass --file-ending")
    return "." + (ending or "nii.gz").removeprefix(".")


def arguments_for(model: Model, request: Request) -> Tree:
    description, settings = model.description, model.settings
    labels.check_gaps(description["labels"], request)
    if settings.get("augmentation", {}).get("mirror_pairs"):
        request.notes.append(
            "nnU-Net cannot swap augmentation.mirror_pairs, so it will not mirror left and right, "
            "and its masks will differ a little from Ingot's"
        )
    reader = description.get("nnunet", {}).get("reader")
    if description["orientation"] and reader not in unet_plans.REORIENTING_READERS:
        request.notes.append(
            f"nnU-Net will not reorient. Give it {description['orientation']} scans"
        )
    if settings.get("prediction", {}).get("keep_largest"):
        request.notes.append("nnU-Net's predictor does not apply prediction.keep_largest")
    if (step := settings.get("prediction", {}).get("window_step", 0.5)) != 0.5:
        request.notes.append(f"to predict as Ingot does, give nnU-Net -step_size {step}")
    return {
        "plans": unet_plans.plans_for(description),
        "configuration": unet_plans.CONFIGURATION,
        "dataset_json": unet_plans.dataset_for(description, file_ending(description, request)),
    }


def checkpoint_for(model: Model, arguments: Tree) -> bytes:
    weights = fitted(model.weights, shapes(model.description), "its description")
    tensors = {alias: tensor for name, tensor in weights.items() for alias in aliases(name)}
    writer = TorchWriter()
    return writer.file(
        {
            "network_weights": writer.state_dict(tensors, model.record()),
            "trainer_name": TRAINER,
            "init_args": arguments,
            "inference_allowed_mirroring_axes": tuple(mirroring_for(model)) or None,
        }
    )


def to_upstream(models: dict[Path, Model], request: Request) -> dict[Path, bytes]:
    """Converts the folds in `models`, which are keyed by their source files."""
    request.allow_only("file_ending", "renumber_labels")
    if request.wants_torch_file and len(models) > 1:
        raise Refusal(f"has {len(models)} folds. Give one of them, or a folder as the destination")
    files: dict[Path, bytes] = {}
    shared = None
    for path, model in models.items():
        with file_context(path):
            arguments = arguments_for(model, request)
            own = json.dumps([arguments, mirroring_for(model)])  # the order of regions counts
            shared = shared or own
            if own != shared:
                raise Refusal(
                    f"has other plans, labels or mirroring than {next(iter(models))}, and "
                    "nnU-Net's folds share those. Convert each alone"
                )
            fold = fold_of(path.absolute().parent)
            fold = model.settings.get("fold", 0) if fold is None else fold
            fold = "all" if str(fold).lower() == "all" else integer("fold", fold, 0, 9999)
            checkpoint = checkpoint_for(model, arguments | {"fold": fold})
        if request.wants_torch_file:
            return {request.destination: checkpoint}
        for name, key in (("plans.json", "plans"), ("dataset.json", "dataset_json")):
            files[request.destination / name] = f"{json.dumps(arguments[key], indent=2)}\n".encode()
        files[request.destination / f"fold_{fold}" / FINAL] = checkpoint
    return files

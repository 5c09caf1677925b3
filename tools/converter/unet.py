"""nnU-Net's checkpoints and results folders."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from converter import labels, unet_network, unet_plans
from converter.checkpoints import Checkpoint
from converter.checks import Refusal, Tree, file_context, integer, listed, read_json, shown, text
from converter.model_files import Model, published_settings
from converter.pickles import as_dict
from converter.request import Request, companion_file
from converter.tensors import Tensors, fitted, misfit, split_off, with_prefix
from converter.torch_files import TorchWriter

FINAL = "checkpoint_final.pth"
TRAINER = "nnUNetTrainer"
AXES = "zyx"  # in the file's order
LOWRES_PREFIX = "lowres."
Fold = int | str


def fold_of(folder: Path) -> Fold | None:
    if match := re.fullmatch(r"fold_(0|[1-9][0-9]{0,3}|all)", folder.name):
        return "all" if match[1] == "all" else int(match[1])
    return None


def folds_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and fold_of(path) is not None)


def aliases(name: str) -> list[str]:
    """Every name that nnU-Net's state dict has for a tensor, its own first."""
    in_sequence = name.replace(".conv.", ".all_modules.0.").replace(".norm.", ".all_modules.1.")
    names = list(dict.fromkeys([name, in_sequence]))
    return names + [f"decoder.{each}" for each in names if name.startswith("encoder.")]


def without_aliases(tensors: Tensors, description: Tree, trainer: object) -> Tensors:
    own, expected = dict(tensors), unet_network.shapes(description)
    for name in expected.keys() & tensors.keys():
        for alias in aliases(name)[1:]:
            # nnU-Net would use whichever it loads last.
            if not np.array_equal(own.pop(alias, own[name]), own[name], equal_nan=True):
                raise Refusal(
                    f"its {alias} differs from {name}, whose alias it is. Make them equal"
                )
    if trainer != TRAINER and (fault := misfit(own, expected)):
        raise Refusal(
            f"its trainer, {shown(trainer)}, builds its own network and not that of its plans: "
            f"{fault}. Keep this model upstream"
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


def axis_letters(description: Tree) -> list[str]:
    """Returns the file's axis for each of the network's."""
    return [AXES[axis] for axis in description["transpose"][-unet_network.axes_of(description) :]]


def mirroring_for(model: Model) -> list[int]:
    """Returns the network's axes along which nnU-Net may mirror at inference."""
    augmentation, transpose = model.settings.get("augmentation", {}), model.description["transpose"]
    by_number = {str(a): AXES[axis] for a, axis in enumerate(transpose)}
    names = (str(name).lower() for name in augmentation.get("mirror_axes", AXES))
    letters = {by_number.get(name, name) for name in names}
    if not model.settings.get("prediction", {}).get("mirror", True):
        letters = set()
    if augmentation.get("mirror_pairs") or not model.description.get("lateral_mirroring", True):
        # nnU-Net cannot swap left and right labels, so keep only axes known not to be lateral.
        sides = zip("xyz", model.description["orientation"], strict=False)
        letters &= {letter for letter, side in sides if side not in "LR"}
    return [a for a, letter in enumerate(axis_letters(model.description)) if letter in letters]


def given_orientation(letters: str, description: Tree) -> str:
    given = letters.upper()
    if len(given) != 3 or not all(set(ends) & set(given) for ends in ("LR", "PA", "SI")):
        raise Refusal(f"--orientation is {shown(letters)}. Give where x, y and z point, as in LPS")
    if description["orientation"] not in ("", given):
        raise Refusal(f"was trained in {description['orientation']}. Leave out --orientation")
    return given


def configuration_of(checkpoint: Checkpoint) -> tuple[Tree, Tree, str]:
    """Returns its plans, its dataset.json and its configuration's name."""
    arguments = as_dict(checkpoint.entries.get("init_args")) or {}
    name = text("configuration", arguments.get("configuration", unet_plans.FULLRES))
    return *plans_and_dataset(checkpoint, arguments), name


def previous_stage(checkpoint: Checkpoint) -> str:
    plans, _, name = configuration_of(checkpoint)
    return text("previous_stage", unet_plans.resolved(plans, name)["previous_stage"])


def to_ingot(checkpoint: Checkpoint, request: Request) -> Model:
    arguments = as_dict(checkpoint.entries.get("init_args")) or {}
    description = unet_plans.description_from(*configuration_of(checkpoint))
    trainer = checkpoint.entries.get("trainer_name", TRAINER)
    weights = without_aliases(checkpoint.tensors, description, trainer)
    model = Model(weights, description, published_settings("unet"))

    if original := checkpoint.original:
        model.settings = original.settings
        description["orientation"] = (
            description["orientation"] or original.description["orientation"]
        )
        for key in original.description.keys() & {"lateral_mirroring", "in_pixels"}:
            description[key] = original.description[key]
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
    allowed, names = listed(key, checkpoint.entries.get(key) or []), axis_letters(description)
    axes = sorted({integer(key, axis, 0, len(names) - 1) for axis in allowed})
    if not original or axes != mirroring_for(model):
        letters = sorted((names[axis] for axis in axes), reverse=True)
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

    if trainer != TRAINER:
        request.notes.append(
            f"the trainer was {shown(trainer)}. It is taken to build the planned network"
        )
    return model


def with_lowres(cascade: Model, lowres: Model, request: Request) -> Model:
    first = lowres.description
    if first.get("cascade") or first.get("planar"):
        raise Refusal("is not a 3d_lowres model. Give one that is")
    if len(first["channel_names"]) != len(cascade.description["channel_names"]) or (
        labels.values_in(first["labels"]) != labels.values_in(cascade.description["labels"])
    ):
        raise Refusal("has other channels or labels than the cascade. Give its own first stage")
    if cascade.held_out and cascade.held_out != lowres.held_out and not lowres.provenance:
        cascade.held_out = sorted({*cascade.held_out} & {*lowres.held_out})
        request.notes.append("only the cases that both stages held out count as held out")
    own = lowres.settings.get("augmentation", {})
    mirroring = {"mirror_axes": list(AXES), "mirror_pairs": []}
    mirroring = {key: own.get(key, default) for key, default in mirroring.items()}
    weights = fitted(lowres.weights, unet_network.shapes(first), "its description")
    carried = {"lowres": first | {"augmentation": mirroring}}
    return cascade.with_stage(lowres, with_prefix(weights, LOWRES_PREFIX), carried)


def stages_of(model: Model) -> dict[str, Model]:
    """Returns the model by the name of its configuration, and then any first stage of it."""
    own, carried = split_off(model.weights, LOWRES_PREFIX)
    stages = {unet_plans.configuration_name(model.description): replace(model, weights=own)}
    if model.description.get("cascade"):
        description = dict(model.description["lowres"])
        settings = published_settings("unet") | {"augmentation": description.pop("augmentation")}
        settings |= {key: model.settings[key] for key in model.settings.keys() & {"fold"}}
        settings["prediction"] = model.settings.get("prediction", {}) | {"keep_largest": []}
        stages[unet_plans.LOWRES] = Model(carried, description, settings, model.provenance)
    return stages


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
        pictures = ".png" if description.get("planar") else ".tif"
        ending = pictures if description.get("in_pixels") else ".nii.gz"
        request.notes.append(
            f"nnU-Net will look for {ending} scans. For others, pass --file-ending"
        )
    return "." + str(ending).removeprefix(".")


def arguments_for(model: Model, name: str, request: Request) -> Tree:
    description, settings = model.description, model.settings
    labels.check_gaps(description["labels"], request)
    if settings.get("augmentation", {}).get("mirror_pairs"):
        request.notes.append(
            "nnU-Net cannot swap augmentation.mirror_pairs, so it will not mirror left and right, "
            "and its masks will differ a little from Ingot's"
        )
    ending = file_ending(description, request)
    reader = unet_plans.reader_for(description, ending)
    if reader == unet_plans.PICTURE_READER and ending.startswith(".tif"):
        request.notes.append(
            f"nnU-Net will read single pictures. For stacks, name {unet_plans.STACK_READER} as "
            "the image_reader_writer in plans.json"
        )
    if description["orientation"] and reader in unet_plans.READERS:
        request.notes.append(
            f"nnU-Net will not reorient. Give it {description['orientation']} scans"
        )
    if settings.get("prediction", {}).get("keep_largest"):
        request.notes.append("nnU-Net's predictor does not apply prediction.keep_largest")
    if (step := settings.get("prediction", {}).get("window_step", 0.5)) != 0.5:
        request.notes.append(f"to predict as Ingot does, give nnU-Net -step_size {step}")
    return {
        "plans": unet_plans.plans_for(description, name, reader),
        "configuration": name,
        "dataset_json": unet_plans.dataset_for(description, ending),
    }


def checkpoint_for(model: Model, arguments: Tree) -> bytes:
    weights = fitted(model.weights, unet_network.shapes(model.description), "its description")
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


def results_folder(models: dict[Path, Model], name: str, request: Request) -> dict[Path, bytes]:
    """Returns the files of one configuration, with its folds' checkpoints last."""
    files: dict[Path, bytes] = {}
    shared = None
    for path, model in models.items():
        with file_context(path):
            arguments = arguments_for(model, name, request)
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
            for file, key in (("plans.json", "plans"), ("dataset.json", "dataset_json")):
                files[Path(file)] = f"{json.dumps(arguments[key], indent=2)}\n".encode()
            files[Path(f"fold_{fold}", FINAL)] = checkpoint_for(model, arguments | {"fold": fold})
    return files


def to_upstream(models: dict[Path, Model], request: Request) -> dict[Path, bytes]:
    """Converts the folds in `models`, which are keyed by their source files."""
    request.allow_only("file_ending", "renumber_labels")
    if request.wants_torch_file and len(models) > 1:
        raise Refusal(f"has {len(models)} folds. Give one of them, or a folder as the destination")
    stages = {path: stages_of(model) for path, model in models.items()}
    names = list(next(iter(stages.values())))
    if any(list(own) != names for own in stages.values()):
        raise Refusal("its folds are of different configurations. Convert each alone")
    destination = request.destination
    files: dict[Path, bytes] = {}
    for name in names:
        folder = results_folder({path: own[name] for path, own in stages.items()}, name, request)
        if request.wants_torch_file:
            place = destination if name == names[0] else companion_file(destination, "lowres")
            files[place] = folder.popitem()[1]
        else:
            home = destination / (f"{TRAINER}__nnUNetPlans__{name}" if len(names) > 1 else "")
            files |= {home / path: data for path, data in folder.items()}
    return files

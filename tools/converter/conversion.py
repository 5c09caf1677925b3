"""Finds out what the source is, has its family convert it, and writes the result."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from converter import deepigeos, diffusion, monouni, phtrans, star, unet
from converter.checkpoints import Checkpoint, is_checkpoint
from converter.checks import Refusal, file_context, short_list, shown
from converter.model_files import LAST_FILE, MODEL_FILE, SPLIT_FILE, Model, read_model
from converter.request import TORCH_ENDINGS, Request, companion_file

Files = dict[Path, bytes]


def files_in(source: Path, request: Request) -> list[Path]:
    """Returns the files to convert: a single one, or one for each fold."""
    if source.is_file():
        return [source]
    if not source.is_dir():
        raise Refusal("is not a file or a folder. Check the path")
    if (source / MODEL_FILE).exists():
        return [source / MODEL_FILE]
    if (source / "ensemble.json").exists():
        raise Refusal("is an ensemble. Convert each of the models that its ensemble.json lists")
    if (source / LAST_FILE).exists():
        raise Refusal(f"its training has not finished. Finish it, or give its {LAST_FILE}")
    folds = unet.folds_in(source)
    if any((fold / name).exists() for fold in folds for name in (MODEL_FILE, LAST_FILE)):
        if unfinished := [fold.name for fold in folds if not (fold / MODEL_FILE).exists()]:
            raise Refusal(f"has no model in {short_list(unfinished)}. Finish or move those folds")
        return [fold / MODEL_FILE for fold in folds]
    if folds or unet.fold_of(source.absolute()) is not None or (source / "plans.json").exists():
        return unet.checkpoints_in(source, request)
    found = sorted(path for path in source.iterdir() if path.suffix.lower() in TORCH_ENDINGS)
    if len(found) == 1:
        return found
    found += [path.parent for path in source.glob("*/plans.json")]
    found += [path for path in source.glob("*/*") if path.suffix.lower() in TORCH_ENDINGS]
    if found:
        names = short_list(str(path.relative_to(source)) for path in found)
        raise Refusal(f"is not itself a model. Give one that is in it: {names}")
    raise Refusal("holds no checkpoint and no model. Give a results folder, a run, or a file")


def companion_beside(path: Path, own: str, part: str) -> Path | None:
    """Looks for a P-Net or a coarse stage where `out_of_ingot` would have written it."""
    places = [companion_file(path, part)]
    if (folder := path.absolute().parent).name == own:
        places.append(folder.parent / part / path.name)
    return next((place for place in places if place.is_file()), None)


def with_cases(model: Model, checkpoint: Checkpoint) -> Model:
    """Restores what a checkpoint that came from Ingot knows of its cases."""
    if original := checkpoint.original:
        model.provenance = original.provenance
        model.held_out = model.held_out or original.held_out
    return model


def read_companion(source: Path, family: str, request: Request) -> Model:
    """Reads an earlier stage, such as a P-Net, from an upstream checkpoint or an Ingot model."""
    path = files_in(source, request)[0]
    model = None
    if not is_checkpoint(path):
        model = read_model(path)
    elif (checkpoint := Checkpoint(path, request)).upstream == "DeepIGeoS":
        model = with_cases(deepigeos.to_ingot(checkpoint), checkpoint)
    elif checkpoint.upstream == "PHTrans":
        model = with_cases(phtrans.to_ingot(checkpoint, "coarse"), checkpoint)
    elif checkpoint.upstream == "nnU-Net" and family == "unet":
        model = with_cases(unet.to_ingot(checkpoint, request), checkpoint)
    if not model or model.family != family:
        raise Refusal(f"is not a {family} model. Give one that is")
    request.notes.append(f"the model carries the {family} of {path}")
    return model


def lowres_file(checkpoint: Checkpoint, fold: unet.Fold, request: Request) -> Path:
    """Returns a cascade's first stage. From a folder of folds, that is the cascade's own fold."""
    results = checkpoint.path.absolute().parent.parent
    prefix = results.name.rpartition("__")[0]
    sibling = results.parent / f"{prefix}__{unet.previous_stage(checkpoint)}"
    beside = (companion_file(checkpoint.path, "lowres"), sibling)
    source = request.lowres or next((place for place in beside if place.exists()), None)
    if not source:
        raise Refusal("ends a cascade, which needs its 3d_lowres stage. Pass that with --lowres")
    with file_context(source):
        files = files_in(source, request)
        is_one_model = source.is_file() or not unet.folds_in(source)
        same = [file for file in files if is_one_model or unet.fold_of(file.parent) == fold]
        if not same:
            raise Refusal(f"has no fold_{fold}. Train that, or give one fold with --lowres")
    return same[0]


def unet_model(checkpoint: Checkpoint, request: Request) -> Model:
    options = ["orientation", *(["checkpoint"] if request.source.is_dir() else [])]
    model = with_cases(unet.to_ingot(checkpoint, request), checkpoint)
    if not model.description.get("cascade"):
        request.allow_only(*options)
        return model
    request.allow_only("lowres", *options)
    path = lowres_file(checkpoint, model.settings["fold"], request)
    with file_context(path):
        return unet.with_lowres(model, read_companion(path, "unet", request), request)


def deepigeos_model(checkpoint: Checkpoint, request: Request) -> Model:
    model = with_cases(deepigeos.to_ingot(checkpoint), checkpoint)
    if model.family == "pnet":
        request.allow_only()
        return model
    request.allow_only("pnet")
    source = request.pnet or companion_beside(checkpoint.path, "rnet", "pnet")
    if not source:
        raise Refusal("is an R-Net, which needs its P-Net. Pass that with --pnet")
    with file_context(source):
        return deepigeos.with_pnet(model, read_companion(source, "pnet", request), request)


def phtrans_model(checkpoint: Checkpoint, request: Request) -> Model:
    stage = "fine" if request.coarse else request.stage
    model = with_cases(phtrans.to_ingot(checkpoint, stage), checkpoint)
    if "phtrans-coarse" in (model.family, f"phtrans-{request.stage}"):
        request.allow_only("stage")
        return model
    request.allow_only("stage", "coarse")
    source = request.coarse or companion_beside(checkpoint.path, "fine", "coarse")
    if not source:
        request.notes.append("the model carries no coarse stage. To add one, pass --coarse")
        return model
    with file_context(source):
        return phtrans.with_coarse(model, read_companion(source, "phtrans-coarse", request))


def with_epoch(model: Model, checkpoint: Checkpoint) -> Model:
    """Stores the checkpoint's epoch, so that training can resume from it as upstream's does."""
    model.description.pop("epoch", None)
    if type(epoch := checkpoint.entries.get("epoch")) is int and 0 < epoch <= 1_000_000:
        model.description["epoch"] = epoch
    return model


def model_from(checkpoint: Checkpoint, request: Request) -> Model:
    match checkpoint.upstream:
        case "nnU-Net":
            return unet_model(checkpoint, request)
        case "DeepIGeoS":
            return deepigeos_model(checkpoint, request)
        case "PHTrans":
            return phtrans_model(checkpoint, request)
        case "MonoUNI":
            request.allow_only("input_size")
            model = with_epoch(monouni.to_ingot(checkpoint, request), checkpoint)
        case "DLA-34":
            request.allow_only()
            model = monouni.backbone_to_ingot(checkpoint, request)
        case "AnimeDiffusion":
            request.allow_only("size", "heads")
            model = diffusion.to_ingot(checkpoint, request)
        case _:
            request.allow_only("size", "ema")
            model = with_epoch(star.to_ingot(checkpoint, request), checkpoint)
    return with_cases(model, checkpoint)


def into_ingot(sources: list[Path], request: Request) -> Files:
    destination = request.destination
    is_file = destination.suffix == ".safetensors"
    if request.wants_torch_file:
        raise Refusal("becomes an Ingot model. Give a .safetensors file or a folder to write")
    if is_file and len(sources) > 1:
        raise Refusal(f"has {len(sources)} folds. Give one of them, or a folder as the destination")
    files: Files = {}
    for source in sources:
        with file_context(source):
            model = model_from(Checkpoint(source, request), request)
            fold = f"fold_{model.settings['fold']}" if model.family == "unet" else ""
            files[destination if is_file else destination / fold / MODEL_FILE] = model.file()
            if model.held_out and not is_file:
                split = json.dumps({"val": model.held_out}, indent=1)
                files[destination / fold / SPLIT_FILE] = f"{split}\n".encode()
            elif model.held_out and not model.provenance:
                request.notes.append(
                    "a model file holds no names of cases. For `evaluate` to know which were held "
                    "out, give a folder as the destination"
                )
    return files


def out_of_ingot(sources: list[Path], request: Request) -> Files:
    destination = request.destination
    if destination.suffix == ".safetensors":
        raise Refusal("is an Ingot model already. Give a .pth file or a folder to write")
    models: dict[Path, Model] = {}
    for source in sources:
        with file_context(source):
            models[source] = read_model(source)
    if all(model.family == "unet" for model in models.values()):
        return unet.to_upstream(models, request)
    if len(models) > 1:
        raise Refusal("has folds, which only nnU-Net keeps together. Convert each alone")

    model = models[sources[0]]
    match model.family:
        case "pnet" | "rnet":
            name, parts = deepigeos.FILE, deepigeos.to_upstream(model, request)
        case "phtrans-coarse" | "phtrans-fine":
            name, parts = phtrans.FILE, phtrans.to_upstream(model, request)
        case "star":
            name, parts = star.FILE, star.to_upstream(model, request)
        case "monouni":
            name, parts = monouni.to_upstream(model, request)
        case diffusion.FAMILY:
            name, parts = diffusion.FILE, diffusion.to_upstream(model, request)
        case family:
            raise Refusal(f"its family, {shown(family)}, is unknown here. Use a newer Ingot")
    if request.wants_torch_file:
        places = [destination, *(companion_file(destination, part) for part in list(parts)[1:])]
    else:
        places = [destination / (part if len(parts) > 1 else "") / name for part in parts]
    return dict(zip(places, parts.values(), strict=True))


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise Refusal(f"{path}: exists already. Give a new name, or remove it")


def write_all(files: Files) -> None:
    """Writes the files to a temporary folder first, so that a failure leaves nothing behind."""
    files = {Path(os.path.realpath(path.parent)) / path.name: data for path, data in files.items()}
    common = Path(os.path.commonpath([path.parent for path in files]))
    home = next(folder for folder in (common, *common.parents) if os.path.lexists(folder))
    tops = sorted({path.relative_to(home).parts[0] for path in files})
    try:
        staging = Path(tempfile.mkdtemp(prefix=".converting-", dir=home))
    except (PermissionError, NotADirectoryError) as error:
        raise Refusal(f"{home}: {error.strerror}. Give another destination") from None
    try:
        for path, data in files.items():
            staged = staging / path.relative_to(home)
            staged.parent.mkdir(parents=True, exist_ok=True)
            with staged.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        for top in tops:
            refuse_existing(home / top)
        for top in tops:
            (staging / top).rename(home / top)
    finally:
        shutil.rmtree(staging)


def convert(request: Request) -> list[Path]:
    """Returns the paths of the files that it wrote."""
    destination = request.destination
    is_folder = destination.suffix != ".safetensors" and not request.wants_torch_file
    if not (is_folder and destination.is_dir()) or any(destination.iterdir()):
        refuse_existing(destination)
    with file_context(request.source):
        sources = files_in(request.source, request)
        direction = into_ingot if is_checkpoint(sources[0]) else out_of_ingot
        files = direction(sources, request)
    write_all(files)
    return list(files)

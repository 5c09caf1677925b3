"""Each program predicts with a model that the other trained. `pytest -s` prints the figures."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from conftest import bits, convert, ingot
from nnunetv2.ensembling.ensemble import ensemble_folders
from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.postprocessing.remove_connected_components import determine_postprocessing
from nnunetv2.run.run_training import get_trainer_from_args
from safetensors.torch import load_file

DATASET = "Dataset001_Test"
CPU = torch.device("cpu")
FEATURES = [8, 16, 32]
# As (x, y, z). The y axis is the coarsest, and in most cases over three times the others.
SPACINGS = [(1.0, 3.4, 1.1), (0.8, 3.3, 0.9), (1.3, 2.7, 1.0), (0.9, 3.9, 0.8), (1.1, 3.6, 1.2)]
CLASSES = {"labels": {"background": 0, "organ": 1, "lesion": 2}}
REGIONS = {
    "labels": {"background": 0, "whole": [1, 2], "lesion": 2, "ignore": 3},
    "regions_class_order": [1, 2],
}


@dataclass
class Study:
    name: str
    folder: Path
    plans: dict  # as nnU-Net made them
    scans: Path

    @property
    def data(self):
        return self.folder / "raw" / DATASET


def link_hippocampus(data):
    if "INGOT_DATA_DIR" not in os.environ:
        pytest.skip("INGOT_DATA_DIR is not set")
    source = Path(os.environ["INGOT_DATA_DIR"]).absolute() / "hippocampus"
    for label in (source / "labelsTr").glob("[!.]*.nii.gz"):
        (data / "labelsTr" / label.name).symlink_to(label)
        image = data / "imagesTr" / label.name.replace(".nii", "_0000.nii")
        image.symlink_to(source / "imagesTr" / label.name)
    labels = {"background": 0, "Anterior": 1, "Posterior": 2}
    return {"channel_names": {"0": "MRI"}, "labels": labels}


def draw_cases(data, scheme):
    """MRI and CT of a body with zeros around it, so that it is cropped and masked."""
    for index, spacing in enumerate(2 * SPACINGS):
        random = np.random.default_rng(index)
        shape = (52 + index, 22, 60 - index)
        grid = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"), -1)
        body = np.linalg.norm(grid, axis=-1) < 0.85
        organ = random.uniform(-0.15, 0.15, 3)
        label = (np.linalg.norm(grid - organ, axis=-1) < 0.55).astype(np.uint8)
        label[np.linalg.norm(grid - organ - random.uniform(-0.1, 0.1, 3), axis=-1) < 0.35] = 2
        mri = (300 + 100.0 * label + 40 * random.normal(size=shape)) * body
        ct = (-40 + 60.0 * label + 30 * random.normal(size=shape)) * body
        if "ignore" in scheme["labels"]:
            # In the body: nnU-Net's validation, unlike its predictor, normalises over any label.
            label[:12][body[:12]] = scheme["labels"]["ignore"]
        files = {
            f"imagesTr/c{index}_0000": mri.astype(np.float32),
            f"imagesTr/c{index}_0001": ct.astype(np.int16),
            f"labelsTr/c{index}": label,
        }
        for name, array in files.items():
            image = sitk.GetImageFromArray(array)
            image.SetSpacing(spacing)
            sitk.WriteImage(image, data / f"{name}.nii.gz")
    return {"channel_names": {"0": "T1", "1": "CT"}, **scheme}


@pytest.fixture(scope="module", params=["hippocampus", "anisotropic", "regions"])
def study(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    data = folder / "raw" / DATASET
    for part in (data / "imagesTr", data / "labelsTr", folder / "scans"):
        part.mkdir(parents=True)
    if request.param == "hippocampus":
        dataset = link_hippocampus(data)
    else:
        dataset = draw_cases(data, REGIONS if request.param == "regions" else CLASSES)
    cases = sorted(path.name.removesuffix(".nii.gz") for path in (data / "labelsTr").iterdir())
    dataset |= {"numTraining": len(cases), "file_ending": ".nii.gz"}
    (data / "dataset.json").write_text(json.dumps(dataset))
    splits = [{"train": cases[2:], "val": cases[:2]}, {"train": cases[:-2], "val": cases[-2:]}]
    (data / "splits_final.json").write_text(json.dumps(splits))  # few cases, to validate quickly
    for case in cases[:5]:
        for image in (data / "imagesTr").glob(f"{case}_????.nii.gz"):
            (folder / "scans" / image.name).symlink_to(image)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("raw", "preprocessed", "results"):
            patch.setenv(f"nnUNet_{name}", str(folder / name))
        planning.extract_fingerprint_dataset(1, num_processes=1, verbose=False)
        plans, _ = planning.plan_experiment_dataset(1)
        patch.setenv("nnUNet_n_proc_DA", "0")  # no worker processes, so training repeats
        yield Study(request.param, folder, plans, folder / "scans")


def train_nnunet(study):
    """The planned network, cut down in a configuration that inherits the rest."""
    path = study.folder / "preprocessed" / DATASET / "nnUNetPlans.json"
    plans = json.loads(path.read_text())
    architecture = json.loads(json.dumps(plans["configurations"]["3d_fullres"]["architecture"]))
    network = architecture["arch_kwargs"]
    network.update(n_stages=3, features_per_stage=FEATURES, n_conv_per_stage_decoder=[2, 2])
    for key in ("kernel_sizes", "strides", "n_conv_per_stage"):
        network[key] = network[key][:3]
    plans["configurations"]["small"] = {
        "inherits_from": "3d_fullres",
        "architecture": architecture,
        "batch_size": 2,
        "patch_size": [24, 32, 24] if study.name == "hippocampus" else [12, 32, 28],
    }
    path.write_text(json.dumps(plans))
    shutil.copy(study.data / "splits_final.json", path.parent)
    planning.preprocess_dataset(1, configurations=["small"], num_processes=[1])

    torch.manual_seed(0)
    np.random.seed(0)
    trainer = get_trainer_from_args(DATASET, "small", 1, device=CPU)
    # nnU-Net's variants of the trainer need a timm that does not import with this PyTorch.
    if study.name == "hippocampus":  # SGD would need many more steps to find both classes
        trainer.initialize()
        trainer.optimizer = torch.optim.Adam(trainer.network.parameters(), trainer.initial_lr)
        trainer.lr_scheduler.optimizer = trainer.optimizer
    trainer.num_epochs, trainer.num_val_iterations_per_epoch = 2, 1
    trainer.num_iterations_per_epoch = 150 if study.name == "hippocampus" else 60
    trainer.run_training()
    if study.name == "anisotropic":  # only a subset shows whether the axes are transposed
        trainer.inference_allowed_mirroring_axes = (0, 1)
        trainer.save_checkpoint(f"{trainer.output_folder}/checkpoint_final.pth")
    trainer.perform_actual_validation()
    return Path(trainer.output_folder_base)


def read_masks(folder):
    paths = sorted(folder.glob("*.nii.gz"))
    return {path.name: sitk.GetArrayFromImage(sitk.ReadImage(path)) for path in paths}


def predict_nnunet(results, scans, out, probabilities=False):
    out.mkdir()
    predictor = nnUNetPredictor(device=CPU, perform_everything_on_device=False, allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(results), None)
    predictor.predict_from_files_sequential(str(scans), str(out), probabilities)
    return read_masks(out)


def predict_ingot(model, scans, out, *more):
    ingot("predict", model, scans, "--out", out, *more)
    return read_masks(out)


def check_agreement(title, ours, theirs):
    """For every case, and every class of it."""
    assert list(ours) == list(theirs)
    assert len(ours) == 5
    pairs = [(ours[name], theirs[name]) for name in ours]
    same = min(np.mean(a == b) for a, b in pairs)
    masks = [(a == label, b == label) for a, b in pairs for label in (1, 2)]
    smallest = min(b.sum() for _, b in masks)
    assert smallest > 100, "the model has not learnt both classes"
    dice = min(2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in masks)
    print(f"\nFIGURES {title}: {same:.4%} the same, Dice {dice:.5f}, {smallest} voxels or more")
    assert same >= 0.999
    assert dice >= 0.99


def test_both_plan_alike(study):
    data = study.data
    if study.name == "hippocampus":  # as it is distributed
        data = Path(os.environ["INGOT_DATA_DIR"]) / "hippocampus"
    ours = json.loads(ingot("check", "unet", "--data", data, "--json"))["plan"]
    theirs = study.plans["configurations"]["3d_fullres"]
    network = json.loads(json.dumps(theirs["architecture"]["arch_kwargs"]))
    print(f"\nFIGURES {study.name} plan:", {key: ours[key] for key in ours if key != "held_out"})
    assert ours["transpose"] == study.plans["transpose_forward"]
    assert ours["spacing"] == pytest.approx(list(theirs["spacing"]), rel=1e-6)
    assert ours["patch"] == list(theirs["patch_size"])
    assert (ours["batch_size"], ours["batch_dice"]) == (theirs["batch_size"], theirs["batch_dice"])
    assert ours["features"] == network["features_per_stage"]
    assert (ours["kernels"], ours["strides"]) == (network["kernel_sizes"], network["strides"])
    names = {"zscore": "ZScoreNormalization", "ct": "CTNormalization"}
    rules = ours["normalisation"]
    assert [names[rule["scheme"]] for rule in rules] == theirs["normalization_schemes"]
    assert [rule["masked"] for rule in rules] == theirs["use_mask_for_norm"]
    if study.name != "hippocampus":
        assert ours["transpose"] != [0, 1, 2]
        assert rules[0]["masked"]


def test_ingot_predicts_with_nnunets_model(study, tmp_path):
    results = train_nnunet(study)
    model = convert(results, tmp_path / "folds") / "fold_1"
    theirs = predict_nnunet(results, study.scans, tmp_path / "theirs")
    ours = predict_ingot(model, study.scans, tmp_path / "ours")
    check_agreement(f"{study.name}, trained by nnU-Net", ours, theirs)

    scores = json.loads(ingot("evaluate", model, "--data", study.data, "--split", "val", "--json"))
    summary = json.loads((results / "fold_1/validation/summary.json").read_text())
    assert len(scores["cases"]) == len(summary["metric_per_case"])
    assert scores["dice"] == pytest.approx(summary["foreground_mean"]["Dice"], abs=1e-3)

    checkpoint = "fold_1/checkpoint_final.pth"
    before = torch.load(results / checkpoint, weights_only=False)
    back = convert(tmp_path / "folds", tmp_path / "back")
    after = torch.load(back / checkpoint, weights_only=True)
    assert bits(after["network_weights"]) == bits(before["network_weights"])
    np.testing.assert_equal(predict_nnunet(back, study.scans, tmp_path / "again"), theirs)

    alone = (results / checkpoint).rename(tmp_path / "alone.pth")
    alone = convert(alone, tmp_path / "alone.safetensors")
    np.testing.assert_equal(predict_ingot(alone, study.scans, tmp_path / "alone"), ours)


def test_nnunet_predicts_with_ingots_model(study, tmp_path):
    run = tmp_path / "run"
    settings = ["--steps", 400, "--set", "plan.patch=[24,32,24]"]
    if study.name != "hippocampus":
        settings = ["--steps", 150, "--set", "plan.patch=[12,32,28]"]
    if study.name == "anisotropic":
        settings += ["--set", "augmentation.mirror_axes=[z,x]"]
    places = ["--data", study.data, "--out", run, "--cache", tmp_path / "cache"]
    ingot("train", "unet-tiny", *places, *settings)
    results = convert(run, tmp_path / "results")
    ours = predict_ingot(run, study.scans, tmp_path / "ours")
    theirs = predict_nnunet(results, study.scans, tmp_path / "theirs")
    check_agreement(f"{study.name}, trained by Ingot", ours, theirs)

    back = convert(results, tmp_path / "back.safetensors")
    assert bits(load_file(back)) == bits(load_file(run / "model.safetensors"))
    np.testing.assert_equal(predict_ingot(back, study.scans, tmp_path / "again"), ours)


def test_folds_probabilities_and_postprocessing_agree(study, tmp_path):
    """Two folds on nnU-Net's own plans, stopped while their masks still have stray parts."""
    if study.name == "hippocampus":
        pytest.skip("the drawn scans are quicker, and cover more")
    plans = json.loads(json.dumps(study.plans))
    configuration = plans["configurations"]["3d_fullres"]
    network = configuration["architecture"]["arch_kwargs"]
    network["features_per_stage"] = [8] * network["n_stages"]
    (tmp_path / "plans.json").write_text(json.dumps(plans))
    runs = tmp_path / "runs"
    for fold in (0, 1):
        places = ["--data", study.data, "--out", runs / f"fold_{fold}", "--cache", tmp_path / "c"]
        settings = ["--steps", 60, "--seed", fold, "--set", f"fold={fold}"]
        ingot("train", "unet-tiny", "-c", tmp_path / "plans.json", *places, *settings)
    results = convert(runs, tmp_path / "results")

    ours = predict_ingot(runs, study.scans, tmp_path / "ours", "--save_probabilities")
    theirs = predict_nnunet(results, study.scans, tmp_path / "theirs", probabilities=True)
    check_agreement(f"{study.name}, two folds", ours, theirs)
    for path in (tmp_path / "ours").glob("*.npz"):
        saved = [np.load(tmp_path / who / path.name)["probabilities"] for who in ("ours", "theirs")]
        assert np.abs(saved[0] - saved[1]).mean() < 1e-3
    files = str(results / "dataset.json"), str(results / "plans.json")
    ensemble_folders([str(tmp_path / "ours")], str(tmp_path / "merged"), False, 1, *files)
    np.testing.assert_equal(read_masks(tmp_path / "merged"), ours)

    scored = tmp_path / "scored"
    ingot("evaluate", runs, "--data", study.data, "--split", "val", "--out", scored)
    own = {path.name: json.loads(path.read_text()) for path in scored.glob("*.json")}
    (scored / "summary.json").unlink()
    determine_postprocessing(str(scored), str(study.data / "labelsTr"), *files[::-1], 1)
    summary, choice = (
        json.loads((scored / name).read_text()) for name in ("summary.json", "postprocessing.json")
    )
    for key, figures in summary["mean"].items():
        assert own["summary.json"]["mean"][key] == pytest.approx(figures)
    assert own["summary.json"]["foreground_mean"] == pytest.approx(summary["foreground_mean"])
    print(f"FIGURES {study.name} post-processing:", choice["postprocessing_kwargs"])
    assert own["postprocessing.json"]["postprocessing_kwargs"] == choice["postprocessing_kwargs"]
    applied = tmp_path / "applied"
    again = ["--split", "val", "--out", applied, "-c", scored / "postprocessing.json"]
    ingot("evaluate", runs, "--data", study.data, *again)
    np.testing.assert_equal(read_masks(applied), read_masks(scored / "postprocessed"))

    plans = json.loads((results / "plans.json").read_text())
    plans["image_reader_writer"] = "NibabelIOWithReorient"
    (results / "plans.json").write_text(json.dumps(plans))
    turned = predict_ingot(convert(results, tmp_path / "ras"), study.scans, tmp_path / "ours-ras")
    theirs = predict_nnunet(results, study.scans, tmp_path / "theirs-ras")
    check_agreement(f"{study.name}, turned to RAS", turned, theirs)

"""Every planner and configuration, beside nnU-Net's. `pytest -s` prints the plans."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from conftest import ingot
from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from PIL import Image
from test_nnunet import CLASSES, DATASET, draw_cases, link_hippocampus

PLANNERS = ["ExperimentPlanner", *(f"nnUNetPlannerResEnc{size}" for size in ("M", "L", "XL"))]


def draw_large_cases(data):
    """These are as large as a CT of the trunk, so that a cascade is planned."""
    for index, (slices, thickness) in enumerate([(420, 1.25), (380, 1.5)]):
        label = np.zeros((slices, 400, 440), np.uint8)
        label[100:120, 100:130, 100 + index : 140] = 1
        label[105:110, 105:110, 105:110] = 2
        for name, array in (
            (f"imagesTr/c{index}_0000", 1 + 9 * label),
            (f"labelsTr/c{index}", label),
        ):
            image = sitk.GetImageFromArray(array)
            image.SetSpacing((0.75, 0.75, thickness))
            sitk.WriteImage(image, data / f"{name}.mha")
    return {"channel_names": {"0": "CT"}, "file_ending": ".mha", **CLASSES}


def draw_pictures(data):
    for index in range(12):
        random = np.random.default_rng(index)
        shape = (900 + 10 * index, 1300 - 20 * index)
        image = random.integers(1, 256, (*shape, 3), np.uint8)
        Image.fromarray(image).save(data / f"imagesTr/c{index}_0000.png", compress_level=0)
        Image.fromarray(image[..., 0] // 100).save(data / f"labelsTr/c{index}.png")
    return {"channel_names": dict(enumerate("RGB")), "file_ending": ".png", **CLASSES}


DATA_SETS = {
    "hippocampus": (link_hippocampus, 2),
    "anisotropic": (lambda data: draw_cases(data, CLASSES), 2),
    "large": (draw_large_cases, 4),
    "pictures": (draw_pictures, 1),
}


def check_plan(ours, plans, name):
    theirs = PlansManager(plans).get_configuration(name)
    network = json.loads(json.dumps(theirs.network_arch_init_kwargs))
    axes, twos = len(theirs.patch_size), [2] * len(ours["features"])
    assert ours["transpose"] == plans["transpose_forward"]
    assert ours["spacing"][-axes:] == pytest.approx(list(theirs.spacing), rel=1e-6)
    assert ours["patch"][-axes:] == list(theirs.patch_size)
    assert (ours["batch_size"], ours["batch_dice"]) == (theirs.batch_size, theirs.batch_dice)
    assert ours["features"] == network["features_per_stage"]
    assert [kernel[-axes:] for kernel in ours["kernels"]] == network["kernel_sizes"]
    assert [stride[-axes:] for stride in ours["strides"]] == network["strides"]
    blocks = "n_blocks_per_stage" if ours.get("residual") else "n_conv_per_stage"
    assert ours.get("encoder_blocks", twos) == network[blocks]
    assert ours.get("decoder_convs", twos[1:]) == network["n_conv_per_stage_decoder"]
    assert [rule["masked"] for rule in ours["normalisation"]] == theirs.use_mask_for_norm
    assert ours.get("cascade", False) == (theirs.previous_stage_name is not None)


@pytest.mark.parametrize("name", DATA_SETS)
def test_every_planner_and_configuration(name, tmp_path, monkeypatch):
    data = tmp_path / "raw" / DATASET
    for part in ("imagesTr", "labelsTr"):
        (data / part).mkdir(parents=True)
    draw, most_configurations = DATA_SETS[name]
    dataset = {"file_ending": ".nii.gz"} | draw(data)
    dataset["numTraining"] = len(list((data / "labelsTr").iterdir()))
    (data / "dataset.json").write_text(json.dumps(dataset))
    for folder in ("raw", "preprocessed", "results"):
        monkeypatch.setenv(f"nnUNet_{folder}", str(tmp_path / folder))
    monkeypatch.delenv("nnUNet_n_proc_DA", raising=False)
    planning.extract_fingerprint_dataset(1, num_processes=1, verbose=False)

    counts = []
    for planner in PLANNERS:
        plans = planning.plan_experiments([1], planner)
        plans = json.loads((tmp_path / "preprocessed" / DATASET / f"{plans}.json").read_text())
        counts.append(len(plans["configurations"]))
        for configuration in plans["configurations"]:
            flags = ["--data", data, "-pl", planner, "--configuration", configuration]
            ours = json.loads(ingot("check", "unet", *flags, "--json"))["plan"]
            print(f"FIGURES {name} {planner} {configuration}:", ours["patch"], ours["batch_size"])
            check_plan(ours, plans, configuration)
    assert max(counts) == most_configurations

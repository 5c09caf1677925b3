"""Plans from public repositories, with narrow random networks, beside nnU-Net's predictor."""

import json
import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import torch
from conftest import ROOT, convert, ingot
from nnunetv2.inference import predict_from_raw_data as prediction
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from nnunetv2.utilities.label_handling.label_handling import determine_num_input_channels
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from PIL import Image
from scipy import ndimage

PLANS = Path(os.environ.get("INGOT_DATA_DIR", "absent")).absolute() / "published_plans"
INDEX = json.loads((PLANS / "index.json").read_text()) if PLANS.exists() else {}
OWN_NETWORKS = {
    "stu-net": "builds its own network",
    "nextou": "builds its own network",
    "pancreas-classifier": "ResidualEncoderUNetWithClassifier",
}
# nnU-Net blends in float16, whose rounding decides near ties. Random weights give many of those
# among 49 classes.
NEAR_TIES = ("toothfairy2",)
CPU = torch.device("cpu")


def dataset_of(name, plans, configuration):
    """Some were published without their dataset.json."""
    if (PLANS / name / "dataset.json").exists():
        return json.loads((PLANS / name / "dataset.json").read_text())
    return {
        "channel_names": {str(c): "any" for c in range(len(configuration.normalization_schemes))},
        "labels": {"background": 0, "a": 1, "b": 2},
        "file_ending": ".tif" if plans["image_reader_writer"] == "Tiff3DIO" else ".nii.gz",
    }


def narrowed(name):
    plans = json.loads((PLANS / name / "plans.json").read_text())
    for configuration in plans["configurations"].values():
        if "architecture" in configuration:
            network = configuration["architecture"]["arch_kwargs"]
            network["features_per_stage"] = [4, *[8] * (network["n_stages"] - 1)]
        elif "UNet_base_num_features" in configuration:
            configuration.update(UNet_base_num_features=4, unet_max_num_features=8)
    return plans


def random_weights(plans, name, dataset, seed):
    manager = PlansManager(json.loads(json.dumps(plans)))
    own = manager.get_configuration(name)
    torch.manual_seed(seed)
    network = get_network_from_plans(
        own.network_arch_class_name,
        own.network_arch_init_kwargs,
        own.network_arch_init_kwargs_req_import,
        determine_num_input_channels(manager, own, dataset),
        manager.get_label_manager(dataset).num_segmentation_heads,
        deep_supervision=False,
    )
    with torch.no_grad():
        for key, parameter in network.named_parameters():
            if parameter.ndim == 1:  # so that no norm or bias can be left out unnoticed
                parameter.normal_(float(key.endswith("weight")), 0.2)
            elif "seg_layers" in key:  # so that no class takes every voxel
                parameter -= parameter.mean(1, keepdim=True)
    return network.state_dict()


def write_results(folder, plans, name, dataset, weights, trainer="nnUNetTrainer"):
    results = folder / f"{trainer}__nnUNetPlans__{name}"
    (results / "fold_0").mkdir(parents=True)
    (results / "plans.json").write_text(json.dumps(plans))
    (results / "dataset.json").write_text(json.dumps(dataset))
    checkpoint = {"network_weights": weights, "trainer_name": trainer}
    checkpoint |= {"init_args": {"configuration": name}, "inference_allowed_mirroring_axes": (1,)}
    torch.save(checkpoint, results / "fold_0/checkpoint_final.pth")
    return results


def write_scan(folder, plans, configuration, dataset):
    """A part of one patch, at another spacing than the plan's."""
    flat = len(configuration.spacing) == 2
    spacing = np.array([3.0] * flat + list(configuration.spacing)) * (1.1, 0.9, 1.2)
    shape = np.array([3] * flat + [side // 2 for side in configuration.patch_size])
    spacing, shape = (each[plans["transpose_backward"]] for each in (spacing, shape))
    folder.mkdir()
    ending = dataset["file_ending"]
    for channel in range(len(configuration.normalization_schemes)):
        texture = ndimage.gaussian_filter(np.random.default_rng(channel).normal(size=shape), 3)
        known = plans["foreground_intensity_properties_per_channel"][str(channel)]
        image = np.float32(known["mean"] + known["std"] * texture / texture.std())
        path = folder / f"scan_{channel:04}{ending}"
        if ending == ".png":
            Image.fromarray(np.uint8(image[0].clip(1, 255))).save(path)
        elif ending == ".tif":
            tifffile.imwrite(path, image)
        else:
            scan = sitk.GetImageFromArray(image)
            scan.SetSpacing(spacing[::-1])
            sitk.WriteImage(scan, path)
    return folder


def mask_in(folder):
    (path,) = folder.glob("scan.*")
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def predict_nnunet(stages, scans, kind, previous=None):
    """Each stage gets the masks of the one before it."""
    for results in stages:
        out = results / kind
        out.mkdir()
        predictor = prediction.nnUNetPredictor(device=CPU, allow_tqdm=False)
        predictor.initialize_from_trained_model_folder(str(results), None)
        predictor.predict_from_files_sequential(
            str(scans), str(out), folder_with_segs_from_prev_stage=previous
        )
        previous = str(out)
    return mask_in(out)


def blend_in_float32(monkeypatch):
    monkeypatch.setattr(torch, "half", torch.float32)
    monkeypatch.setattr(torch, "float16", torch.float32)
    gaussian = cache(partial(prediction.compute_gaussian, dtype=torch.float32))
    monkeypatch.setattr(prediction, "compute_gaussian", gaussian)


@pytest.mark.parametrize("name", [name for name in INDEX if name not in OWN_NETWORKS])
def test_masks_agree(name, tmp_path, monkeypatch):
    plans, last = narrowed(name), INDEX[name]["configuration"]
    configuration = PlansManager(narrowed(name)).get_configuration(last)
    dataset = dataset_of(name, plans, configuration)
    scans = write_scan(tmp_path / "scans", plans, configuration, dataset)
    for seed in range(5):
        stages = [
            write_results(
                tmp_path / str(seed),
                plans,
                stage,
                dataset,
                random_weights(plans, stage, dataset, seed),
            )
            for stage in filter(None, (configuration.previous_stage_name, last))
        ]
        theirs = predict_nnunet(stages, scans, "float16")
        if np.bincount(theirs.ravel()).max() < 0.98 * theirs.size:
            break
    else:
        pytest.fail("no weights gave a mask with several classes")
    ingot("predict", convert(stages[-1], tmp_path / "model"), scans, "--out", tmp_path / "ours")

    same = np.mean(mask_in(tmp_path / "ours") == theirs)
    print(f"\nFIGURES {name}: {same:.4%} the same, in {len(np.unique(theirs))} classes")
    if name in NEAR_TIES:
        blend_in_float32(monkeypatch)
        same = np.mean(mask_in(tmp_path / "ours") == predict_nnunet(stages, scans, "float32"))
        print(f"FIGURES {name}: {same:.4%} the same when nnU-Net blends in float32")
    if len(stages) > 1:  # a random second stage spreads each voxel in which the first ones differ
        first = tmp_path / "first"
        ingot("predict", convert(stages[0], tmp_path / "lowres"), scans, "--out", first)
        same_first = np.mean(mask_in(first) == mask_in(stages[0] / "float16"))
        theirs = predict_nnunet(stages[1:], scans, "from ours", str(first))
        same = np.mean(mask_in(tmp_path / "ours") == theirs)
        print(f"FIGURES {name}: first stage {same_first:.4%}, and from one first mask {same:.4%}")
        assert same_first >= 0.999
    assert same >= 0.999


@pytest.mark.parametrize("name", [name for name in INDEX if name in OWN_NETWORKS])
def test_other_networks_are_refused(name, tmp_path):
    """Their code is not nnU-Net's, so one tensor under a name of their own stands for them."""
    plans, entry = narrowed(name), INDEX[name]
    configuration = PlansManager(narrowed(name)).get_configuration(entry["configuration"])
    dataset = dataset_of(name, plans, configuration)
    weights = {"conv_blocks_context.0.0.conv1.weight": torch.zeros(4, 1, 3, 3, 3)}
    trainer = entry["trainer"] or "nnUNetTrainer"
    results = write_results(tmp_path, plans, entry["configuration"], dataset, weights, trainer)
    command = [sys.executable, ROOT / "tools/convert.py", results, tmp_path / "model"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, OWN_NETWORKS[name] in done.stderr) == (2, True), done.stderr

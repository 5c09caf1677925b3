import json

import deepigeos_reference as reference
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from conftest import SPACINGS, ingot
from safetensors.numpy import load_file

MILLIMETRES = 1.5
SETTINGS = (
    "network.width=8",
    "network.dropout=0",
    "optimizer.method=adam",
    "optimizer.learning_rate=0.005",
    "schedule.curve=cosine",
    "fold=all",
)


@pytest.fixture(scope="module")
def rnet(folder):
    common = ["--data", folder / "data", "--set", "data.channel=T1"]
    for setting in SETTINGS:
        common += ["--set", setting]
    spacing = f"plan.spacing={MILLIMETRES}"
    ingot("train", "pnet", *common, "--out", folder / "pnet", "--steps", 200, "--set", spacing)
    clicks = ["--pnet", folder / "pnet", "--set", "clicks.smallest_error=2"]
    ingot("train", "rnet", *common, *clicks, "--out", folder / "rnet", "--steps", 200)
    return folder / "rnet"


@pytest.mark.parametrize("index", [1, 2])
def test_rnet_with_npy_clicks_matches_the_definition(folder, rnet, tmp_path, index):
    scans = sorted((folder / "data/imagesTr").glob(f"c{index}_*"))
    image = reference.on_network_grid(scans[0], MILLIMETRES, sitk.sitkLinear)
    foreground, background = np.random.default_rng(index).random((2, *image.shape)) < 3e-4
    np.save(tmp_path / "fg.npy", np.asfortranarray(foreground))
    np.save(tmp_path / "bg.npy", background.astype(np.float64))
    clicks = [
        "--foreground-clicks",
        tmp_path / "fg.npy",
        "--background-clicks",
        tmp_path / "bg.npy",
    ]
    ingot("predict", rnet, *scans, *clicks, "--out", tmp_path)

    weights = load_file(rnet / "model.safetensors")
    mask = nibabel.load(tmp_path / f"c{index}.nii.gz")
    np.testing.assert_array_equal(mask.affine, nibabel.load(scans[0]).affine)
    ours = nibabel.as_closest_canonical(mask)
    centres = [
        np.minimum((np.arange(n) + 0.5) * step / MILLIMETRES, m - 1).astype(int)
        for n, step, m in zip(ours.shape, ours.header.get_zooms(), image.shape, strict=True)
    ]

    def differences(*sets):
        expected = reference.refine(weights, image, *sets)[np.ix_(*centres)]
        assert expected.mean() > 0.02
        return (ours.get_fdata() != expected).sum()

    assert differences(foreground, background) <= 2
    assert differences(background, foreground) > 20


def test_scores_match_scipy(folder, rnet, tmp_path):
    pnet = rnet.with_name("pnet")
    ingot("predict", pnet, folder / "data/imagesTr", "--out", tmp_path)
    cases = json.loads(ingot("evaluate", pnet, "--data", folder / "data", "--split=all", "--json"))[
        "cases"
    ]
    for index, case in enumerate(cases):
        predicted, labelled = (
            nibabel.load(place / f"c{index}.nii.gz").get_fdata() > 0
            for place in (tmp_path, folder / "data/labelsTr")
        )
        both = (predicted & labelled).sum()
        assert case["dice"] == pytest.approx(2 * both / (predicted.sum() + labelled.sum()))
        assert case["iou"] == pytest.approx(both / (predicted | labelled).sum())
        expected = reference.assd(predicted, labelled, SPACINGS[index])
        assert case["assd"] == pytest.approx(expected, rel=1e-5)

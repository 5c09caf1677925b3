"""PHTrans's samples against SciPy's, and the surface scores against DeepMind's surface-distance."""

import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import surface_distance
from conftest import SPACINGS, ingot, make_case
from safetensors.numpy import load_file
from scipy import ndimage

SIZE = (8, 16, 12)
NETWORK = {"size": SIZE, "window": [2, 2, 2], "features": 8, "strides": [[2, 2, 2]]}


def resized(array, order):
    zoom = np.divide(SIZE, array.shape)
    return ndimage.zoom(array.astype(float), zoom, order=order, mode="nearest", grid_mode=True)


@pytest.mark.parametrize("recipe", ["phtrans-coarse", "phtrans-fine"])
def test_samples_match_scipy(tmp_path, recipe):
    (_, image), label = make_case(1)
    label[8:23, 4:13, 10:22], label[13:18, 7:10, 14:18] = 1, 0  # a hole
    affine = np.diag([-1.0, 2.5, -0.75, 1])
    for name, array in {"images/a_0000": image, "labels/a": label}.items():
        path = tmp_path / "data" / f"{name}.nii.gz"
        path.parent.mkdir(parents=True)
        nibabel.save(nibabel.Nifti1Image(array.T, affine), path)
    (tmp_path / "own.json").write_text(json.dumps({"network": NETWORK, "data": {"margin_mm": 2}}))
    places = [f"--{name}={tmp_path / name}" for name in ("data", "out", "cache")]
    ingot("train", recipe, "-c", tmp_path / "own.json", *places, "--steps", 1)

    image, label = image[::-1, :, ::-1], label[::-1, :, ::-1]
    if recipe == "phtrans-fine":
        tight = ndimage.find_objects(np.uint8(label > 0))[0]
        box = tuple(slice(s.start - m, s.stop + m) for s, m in zip(tight, (2, 0, 2), strict=True))
        image, label = image[box], label[box]
    nearest = [
        (2 * np.arange(m) + 1) * n // (2 * m) for n, m in zip(label.shape, SIZE, strict=True)
    ]
    label = label[np.ix_(*nearest)]
    if recipe == "phtrans-coarse":
        assert (ndimage.binary_fill_holes(label) != (label > 0)).any()
        label = ndimage.binary_fill_holes(label)
    image = resized(image, 3).clip(image.min(), image.max())

    (sample,) = map(load_file, (tmp_path / "cache/phtrans").iterdir())
    expected = (image - image.mean()) / (image.std() + 1e-5)
    np.testing.assert_allclose(sample["image"], expected, atol=1e-5)
    np.testing.assert_array_equal(sample["labels"], label)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("tolerance", [0.5, 1.5, 3])
def test_surface_scores_match_on_anisotropic_scans(folder, tmp_path, tolerance):
    ingot("predict", folder / "run", folder / "data/imagesTr", "--out", tmp_path)
    scoring = ["--data", folder / "data", "--json", "--set", f"metric.tolerance_mm={tolerance}"]
    scoring += ["--split", "all"]
    cases = json.loads(ingot("evaluate", folder / "run", *scoring))["cases"]
    for index, spacing in enumerate(SPACINGS):
        mask = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / f"c{index}.nii.gz"))
        for value, name in ((1, "a"), (2, "b")):
            gaps = surface_distance.compute_surface_distances(
                make_case(index)[1] == value, mask == value, spacing[::-1]
            )
            nsd = surface_distance.compute_surface_dice_at_tolerance(gaps, tolerance)
            hd95 = surface_distance.compute_robust_hausdorff(gaps, 95)
            scores = cases[index]["classes"][name]
            assert scores["flare_dice"] == scores["dice"] > 0.2
            assert [scores["nsd"], scores["hd95"]] == pytest.approx([nsd, hd95], rel=1e-6)

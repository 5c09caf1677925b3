"""One scan in every format, as other programs write it, and the files beside our masks."""

import pickle

import nibabel
import numpy as np
import pytest
import reference
import SimpleITK as sitk
from conftest import SPACINGS, as_image, ingot, make_case
from safetensors.numpy import load_file
from scipy.special import softmax


def write_series(image, folder, compressor):
    folder.mkdir()
    direction = np.reshape(image.GetDirection(), (3, 3))
    for index in range(image.GetDepth()):
        piece = image[:, :, index]
        tags = {
            "0008|0060": ["CT"],
            "0020|000d": ["1.2.3"],
            "0020|000e": ["1.2.3.4"],
            "0020|0032": [f"{x:.6f}" for x in image.TransformIndexToPhysicalPoint((0, 0, index))],
            "0020|0037": [f"{x:.10f}" for x in direction.T[:2].ravel()],
        }
        for tag, values in tags.items():
            piece.SetMetaData(tag, "\\".join(values))
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetImageIO("GDCMImageIO")
        writer.SetUseCompression(bool(compressor))
        writer.SetCompressor(compressor)
        writer.SetFileName(folder / f"{index * 7 % 31}.dcm")
        writer.Execute(piece)


def test_one_scan_in_five_formats_gives_the_same_labels_in_the_same_places(folder, tmp_path):
    scans = tmp_path / "scans"
    scans.mkdir()
    for c, array in enumerate(make_case(0)[0]):
        image = as_image(array.astype(np.int16), SPACINGS[0], 3)
        image.SetDirection((np.reshape(image.GetDirection(), (3, 3)) * [1, 1, -1]).ravel())
        for name in ("one_{}.nii.gz", "nrrd_{}.nrrd", "meta_{}.mha"):
            sitk.WriteImage(image, scans / name.format(f"{c:04}"))
        first = nibabel.load(scans / f"one_{c:04}.nii.gz")
        nibabel.save(nibabel.Nifti2Image(first.dataobj, first.affine), scans / f"two_{c:04}.nii")
        for compressor in ("", "JPEG", "JPEG2000"):
            write_series(image, scans / f"dicom {compressor}_{c:04}", compressor)
    ingot("predict", folder / "run", scans, "--out", tmp_path / "masks")

    expected = nibabel.load(tmp_path / "masks/one.nii.gz")
    np.testing.assert_allclose(expected.affine, first.affine, atol=1e-5)
    assert set(np.unique(expected.dataobj)) == {0, 1, 2}
    masks = [
        path for path in (tmp_path / "masks").glob("[!.]*") if path.suffix not in (".csv", ".txt")
    ]
    assert len(masks) == 7
    for path in masks:
        if path.suffix in (".nrrd", ".mha"):
            sitk.WriteImage(sitk.ReadImage(path), path := path.with_suffix(".nii"))
        mask = nibabel.load(path)
        np.testing.assert_allclose(mask.affine, expected.affine, atol=1e-4, err_msg=path.name)
        np.testing.assert_array_equal(mask.dataobj, expected.dataobj, err_msg=path.name)


def test_saved_probabilities_match_numpy(folder, plan, tmp_path):
    scan = sorted(folder.glob("data/imagesTr/c1_*"))
    ingot("predict", folder / "run", *scan, "--out", tmp_path, "--save_probabilities")
    saved = np.load(tmp_path / "c1.npz")["probabilities"]
    spacing = np.float32(SPACINGS[1]).astype(float)
    weights = load_file(folder / "run/model.safetensors")
    logits = reference.logits_of(make_case(1)[0], spacing, weights, plan)
    np.testing.assert_allclose(saved, softmax(logits, 0), atol=1e-4)

    geometry = pickle.loads((tmp_path / "c1.pkl").read_bytes())["sitk_stuff"]
    source = sitk.ReadImage(scan[0])
    assert geometry["spacing"] == pytest.approx(source.GetSpacing())
    assert geometry["origin"] == pytest.approx(source.GetOrigin())
    assert geometry["direction"] == pytest.approx(source.GetDirection(), abs=1e-6)

"""DICOM as pydicom writes it, and our masks as slicerio and SimpleITK read them."""

import csv
import json

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicerio
from conftest import ROOT, ingot
from pydicom import Dataset, uid
from scipy.spatial.transform import Rotation

MODEL = ROOT / "tests/files/format-1/run"
SPACING = np.array([0.9, 1.1, 2.0])
ORIGIN = np.array([-11.5, 20.25, 70.0])
AXES = Rotation.from_rotvec([0.1, -0.15, 0.2]).as_matrix()


@pytest.fixture(scope="module")
def voxels():
    """An organ with a lesion, in even numbers so that a slope of 2 loses nothing."""
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in (12, 16, 18)), indexing="ij")
    radius = np.sqrt(z**2 + (y - 0.1) ** 2 + (x + 0.15) ** 2)
    noise = np.random.default_rng(0).normal(0, 4, radius.shape)
    return 2 * np.round(20 + 30 * (radius < 0.65) + 30 * (radius < 0.3) + noise).astype(np.int16)


def dataset(**elements):
    result = Dataset()
    result.update(elements)
    return result


def decimals(values):
    return [f"{value:.8f}" for value in values]


def image(storage, pixels, series, **elements):
    return dataset(
        SOPClassUID=storage,
        SOPInstanceUID=uid.generate_uid(),
        SeriesInstanceUID=series,
        Rows=pixels.shape[-2],
        Columns=pixels.shape[-1],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=1,
        PixelData=pixels.astype("<i2").tobytes(),
        **elements,
    )


def save(data, path, preamble=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    if preamble:
        data.ensure_file_meta()
        data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    data.save_as(path, implicit_vr=not preamble, little_endian=True, enforce_file_format=preamble)


def position(index, direction=AXES[:, 2]):
    return {"ImagePositionPatient": decimals(ORIGIN + index * SPACING[2] * direction)}


ORIENTATION = {"ImageOrientationPatient": decimals(AXES.T[:2].ravel())}
MEASURES = {"PixelSpacing": decimals(SPACING[1::-1]), "SliceThickness": 3}


def write_classic(voxels, folder, preamble=True, direction=AXES[:, 2]):
    series = uid.generate_uid()
    for index, pixels in enumerate(voxels):
        place = position(index, direction) | ORIENTATION | MEASURES
        data = image(uid.CTImageStorage, pixels, series, Modality="CT", **place)
        save(data, folder / f"IM{index * 7 % 31}", preamble)


def write_enhanced(voxels, path, storage, modality):
    """The frames are shuffled, and each has its own rescaling."""
    order = np.random.default_rng(1).permutation(len(voxels))
    frames, groups = [], []
    for index in order:
        slope, intercept = 2 - index % 2, -1000 + 10 * index
        frames.append((voxels[index] - intercept) // slope)
        rescaling = dataset(
            RescaleSlope=int(slope), RescaleIntercept=int(intercept), RescaleType="US"
        )
        groups.append(
            dataset(
                PlanePositionSequence=[dataset(**position(index))],
                PixelValueTransformationSequence=[rescaling],
            )
        )
    shared = dataset(
        PlaneOrientationSequence=[dataset(**ORIENTATION)],
        PixelMeasuresSequence=[dataset(**MEASURES)],
    )
    data = image(
        storage, np.array(frames), uid.generate_uid(), Modality=modality, NumberOfFrames=len(order)
    )
    data.SharedFunctionalGroupsSequence = [shared]
    data.PerFrameFunctionalGroupsSequence = groups
    save(data, path)
    np.testing.assert_array_equal(pydicom.dcmread(path).pixel_array, frames)


def write_nifti(voxels, path):
    scan = sitk.GetImageFromArray(voxels)
    scan.SetSpacing(SPACING)
    scan.SetOrigin(ORIGIN)
    scan.SetDirection(AXES.ravel())
    sitk.WriteImage(scan, path)


def test_every_kind_of_dicom_gives_the_mask_that_nifti_does(voxels, tmp_path):
    scans = tmp_path / "scans"
    write_classic(voxels, scans / "classic")
    write_classic(voxels, scans / "bare", preamble=False)
    write_enhanced(voxels, scans / "ct.dcm", uid.EnhancedCTImageStorage, "CT")
    write_enhanced(voxels, scans / "mr.dcm", uid.EnhancedMRImageStorage, "MR")
    write_classic(voxels, scans / "patient/ST1/SE1")
    contours = dataset(SOPClassUID=uid.RTStructureSetStorage, SOPInstanceUID=uid.generate_uid())
    for place in ("SE1", "SE2"):
        capture = image(uid.SecondaryCaptureImageStorage, np.ones((5, 6)), uid.generate_uid())
        save(capture, scans / "patient/ST1" / place / "capture")
        save(contours, scans / "patient/ST1" / place / "RS.dcm", preamble=False)
    write_nifti(voxels, scans / "nifti.nii.gz")

    flags = ["--out", tmp_path / "masks", "--save_probabilities", "--json"]
    results = json.loads(ingot("predict", MODEL, scans, *flags))["results"]
    assert [one["name"] for one in results] == ["bare", "classic", "ct", "mr", "nifti", "patient"]
    expected = sitk.ReadImage(tmp_path / "masks/nifti.nii.gz")
    probabilities = np.load(tmp_path / "masks/nifti.npz")["probabilities"]
    assert len(np.unique(sitk.GetArrayFromImage(expected))) > 1
    for one in results:
        mask = sitk.ReadImage(one["output"])
        for corner in ((0, 0, 0), (17, 0, 0), (0, 15, 0), (0, 0, 11)):
            points = [each.TransformIndexToPhysicalPoint(corner) for each in (mask, expected)]
            np.testing.assert_allclose(*points, atol=1e-4, err_msg=one["name"])
        np.testing.assert_array_equal(*map(sitk.GetArrayFromImage, (mask, expected)), one["name"])
        own = np.load(tmp_path / "masks" / f"{one['name']}.npz")["probabilities"]
        np.testing.assert_allclose(own, probabilities, atol=1e-4, err_msg=one["name"])


def test_a_tilted_gantrys_mask_opens_and_lies_where_the_sheared_one_does(voxels, tmp_path):
    write_classic(voxels, tmp_path / "head", direction=AXES[:, 2] + 0.3 * AXES[:, 1])
    centres = []
    for name in ("straight.nii.gz", "sheared.nrrd"):
        ingot("predict", MODEL, tmp_path / "head", "--out", tmp_path / name)
        mask = sitk.ReadImage(tmp_path / name)
        index = np.argwhere(sitk.GetArrayFromImage(mask) > 0).mean(axis=0)[::-1]
        centres.append(mask.TransformContinuousIndexToPhysicalPoint(index))
    np.testing.assert_allclose(*centres, atol=0.3)


def test_slicerio_reads_our_names_and_simpleitk_measures_our_volumes(folder, tmp_path):
    ingot(
        "predict",
        folder / "run",
        folder / "data/imagesTr",
        "--out",
        tmp_path,
        "--format",
        "seg.nrrd",
    )
    with open(tmp_path / "volumes.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 10
    for row in rows:
        segments = slicerio.read_segmentation(str(tmp_path / row["mask"]))["segments"]
        values = {segment["name"]: segment["labelValue"] for segment in segments}
        assert values == {"a": 1, "b": 2}
        assert segments[0]["color"] != segments[1]["color"]
        shapes = sitk.LabelShapeStatisticsImageFilter()
        shapes.Execute(sitk.ReadImage(tmp_path / row["mask"]))
        millilitres = shapes.GetPhysicalSize(values[row["class"]]) / 1000
        assert float(row["volume_ml"]) == pytest.approx(millilitres, rel=1e-6)


def test_segmentations_that_slicerio_crops_score_as_the_whole_labels(folder, tmp_path):
    (tmp_path / "masks").mkdir()
    for path in (folder / "data/labelsTr").iterdir():
        label = sitk.ReadImage(path)[1:-2, 1:, 2:-1]
        to_world = np.eye(4)
        to_world[:3, :3] = np.reshape(label.GetDirection(), (3, 3)) * label.GetSpacing()
        to_world[:3, 3] = label.GetOrigin()
        array = sitk.GetArrayFromImage(label).T
        segmentation = {
            "voxels": np.array([array == 2, array == 1], np.uint8),
            "ijkToLPS": to_world,
            "segments": [
                {"name": name, "labelValue": 1, "layer": i} for i, name in enumerate("ba")
            ],
        }
        name = path.name.replace(".nii.gz", ".seg.nrrd")
        slicerio.write_segmentation(str(tmp_path / "masks" / name), segmentation)
    places = ["--masks", tmp_path / "masks", "--labels", folder / "data/labelsTr"]
    assert json.loads(ingot("evaluate", *places, "--json"))["dice"] == 1

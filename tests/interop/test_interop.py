import json

import nibabel
import numpy as np
import pytest
import reference
import SimpleITK as sitk
from conftest import SPACINGS, as_image, ingot, make_case
from safetensors.numpy import load_file
from scipy.spatial.transform import Rotation
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def stored_spacing(index):
    return np.float32(SPACINGS[index]).astype(float)


def test_preprocessing_matches_scipy(folder, plan):
    assert plan["transpose"] == [1, 0, 2]
    assert plan["normalisation"][0]["masked"]
    cached = {
        case["labels"].shape: case for case in map(load_file, (folder / "cache/cases").iterdir())
    }
    for index in range(len(SPACINGS)):
        image, labels, _, _ = reference.preprocess(*make_case(index), stored_spacing(index), plan)
        np.testing.assert_allclose(cached[labels.shape]["image"], image, atol=1e-5)
        decided = labels != reference.UNDECIDED
        assert decided.mean() > 0.9
        np.testing.assert_array_equal(cached[labels.shape]["labels"][decided], labels[decided])


def test_ct_statistics_weight_each_case_alike(plan):
    foregrounds = [
        channels[1][label > 0] for channels, label in map(make_case, range(len(SPACINGS)))
    ]
    drawn = np.concatenate([np.random.default_rng(0).choice(f, 10**6) for f in foregrounds])
    rule = plan["normalisation"][1]
    assert [rule["mean"], rule["deviation"]] == pytest.approx([drawn.mean(), drawn.std()], abs=0.1)
    assert [rule["lowest"], rule["highest"]] == pytest.approx(
        np.percentile(drawn, [0.5, 99.5]), abs=1
    )


@pytest.mark.parametrize("index", [1, 2])
def test_prediction_matches_numpy(folder, plan, tmp_path, index):
    ingot("predict", folder / "run", *folder.glob(f"data/imagesTr/c{index}_*"), "--out", tmp_path)
    mask = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / f"c{index}.nii.gz"))
    weights = load_file(folder / "run/model.safetensors")
    expected = reference.predict(make_case(index)[0], stored_spacing(index), weights, plan)
    assert set(np.unique(expected)) == {0, 1, 2}
    assert np.count_nonzero(mask != expected) <= 1


def test_a_scan_is_turned_as_nibabel_turns_it(folder, plan, tmp_path):
    voxels = np.stack(make_case(0)[0]).T
    wanted = nibabel.orientations.axcodes2ornt(plan["orientation"])
    turns = []
    for seed in range(8):
        axes = Rotation.random(random_state=seed).as_matrix() * SPACINGS[0] * (-1) ** seed
        scan = nibabel.Nifti1Image(voxels, nibabel.affines.from_matvec(axes))
        turns.append(
            nibabel.orientations.ornt_transform(nibabel.io_orientation(scan.affine), wanted)
        )
        nibabel.save(scan, tmp_path / f"stored{seed}.nii")
        nibabel.save(scan.as_reoriented(turns[-1]), tmp_path / f"turned{seed}.nii")
    ingot("predict", folder / "run", *tmp_path.glob("stored*"), "--out", tmp_path / "out")
    as_stored = ["--set", "data.reorient=false", "--out", tmp_path / "out"]
    ingot("predict", folder / "run", *tmp_path.glob("turned*"), *as_stored)

    for seed, turn in enumerate(turns):
        ours = nibabel.load(tmp_path / f"out/stored{seed}.nii").as_reoriented(turn).get_fdata()
        expected = nibabel.load(tmp_path / f"out/turned{seed}.nii").get_fdata()
        assert len(np.unique(expected)) == 3
        assert np.count_nonzero(ours != expected) <= 1


def test_dice_matches_numpy(folder, tmp_path):
    ingot("predict", folder / "run", folder / "data/imagesTr", "--out", tmp_path)
    scores = []
    for index in range(len(SPACINGS)):
        mask = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / f"c{index}.nii.gz"))
        pairs = [(mask == c, make_case(index)[1] == c) for c in (1, 2)]
        scores.append([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])
    result = json.loads(
        ingot("evaluate", folder / "run", "--data", folder / "data", "--split=all", "--json")
    )
    assert result["dice"] == pytest.approx(np.mean(scores))


def test_simpleitk_finds_one_mask_on_its_source_in_every_format(folder, tmp_path):
    endings = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]
    for number, ending in enumerate(endings):
        for c, array in enumerate(make_case(0)[0]):
            image = as_image(array, stored_spacing(0), 7)
            sitk.WriteImage(image, tmp_path / f"s{number}_{c:04}{ending}", useCompression=c == 0)
    vectors = sitk.Compose([as_image(np.float32(a), stored_spacing(0), 7) for a in make_case(0)[0]])
    for ending in (".nrrd", ".mha", ".nii.gz"):
        sitk.WriteImage(vectors, tmp_path / f"s{len(endings)}{ending}")
        endings.append(ending)
    ingot("predict", folder / "run", tmp_path, "--out", tmp_path / "out")

    masks = [sitk.ReadImage(tmp_path / f"out/s{n}{ending}") for n, ending in enumerate(endings)]
    for mask in masks:
        assert mask.GetPixelID() == sitk.sitkUInt8
        np.testing.assert_array_equal(*map(sitk.GetArrayFromImage, (mask, masks[0])))
        for figure in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
            np.testing.assert_allclose(getattr(mask, figure)(), getattr(image, figure)(), atol=1e-5)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("byte_order", "<>")
def test_nibabel_finds_the_sources_transforms(folder, tmp_path, kind, byte_order):
    affine = nibabel.load(folder / "data/labelsTr/c0.nii.gz").affine
    header = kind.header_class(endianness=byte_order)
    source = kind(np.stack(make_case(0)[0]).T / 2, affine, header, dtype=np.float64)
    source.header.set_slope_inter(2, 0)
    source.set_qform(affine, "scanner")
    source.set_sform(affine, "mni")
    nibabel.save(source, tmp_path / "scan.nii.gz")
    scans = [tmp_path / "scan.nii.gz", *folder.glob("data/imagesTr/c0_*")]
    ingot("predict", folder / "run", *scans, "--out", tmp_path / "out")

    mask = nibabel.load(tmp_path / "out/scan.nii.gz")
    assert type(mask) is kind
    np.testing.assert_array_equal(mask.dataobj, nibabel.load(tmp_path / "out/c0.nii.gz").dataobj)
    for transform in ("get_qform", "get_sform"):
        np.testing.assert_equal(getattr(mask, transform)(True), getattr(source, transform)(True))


def test_a_running_tensorboard_follows_a_run_that_resumes_from_an_earlier_step(folder, tmp_path):
    train = ["train", "unet-tiny", "--data", folder / "data", "--out", tmp_path, "--resume"]
    train += ["--cache", folder / "cache", "--set", "plan.patch=[16,16,16]", "--steps"]
    ingot(*train, 10)
    checkpoint = (tmp_path / "last.safetensors").read_bytes()
    ingot(*train, 30)
    events = plugin_event_accumulator.EventAccumulator(str(tmp_path), {"tensors": 0}).Reload()
    (tmp_path / "last.safetensors").write_bytes(checkpoint)
    (tmp_path / "model.safetensors").unlink()
    ingot(*train, 40)
    records = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert [event.step for event in events.Reload().Tensors("loss")] == [
        one["step"] for one in records
    ]


def test_tensorboard_reads_what_the_log_says(folder):
    records = map(json.loads, (folder / "run/metrics.jsonl").read_text().splitlines())
    expected = {record["step"]: record["loss"] for record in records}
    events = EventAccumulator(str(folder / "run")).Reload()
    assert len(expected) == 15
    assert {event.step: event.value for event in events.Scalars("loss")} == pytest.approx(expected)
    assert [event.step for event in events.Scalars("pseudo_dice/a")] == [50, 100, 150]

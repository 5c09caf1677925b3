"""The Python package on scans: every kind of input gives the program's mask."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import warnings

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from conftest import ROOT, SPACINGS, as_image, make_case
from conftest import ingot as program
from PIL import Image
from test_onnx import PHANTOM, STORED, shaken
from test_scanner_files import write_classic

import ingot


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """With random weights and an orientation, so that a misread axis changes the mask."""
    folder = tmp_path_factory.mktemp("models")
    return {
        name: shaken(STORED / name, folder / f"{name}.safetensors", **described)
        for name, described in {
            "run": {"orientation": "LPS"},
            "rnet": {},
            "phtrans": {"orientation": "LPS"},
        }.items()
    }


def load(path, **options):
    return ingot.load(path, device="cpu", verbose=False, **options)


def predicted(model, *arguments):
    program("predict", model, *arguments, "--out", "mask.nii", "--overwrite")
    mask = nibabel.load("mask.nii", mmap=False)
    mask = nibabel.Nifti1Image(np.asanyarray(mask.dataobj), mask.affine, mask.header)
    assert len(np.unique(mask.dataobj)) > 1
    return mask


def assert_same(mask, wanted):
    assert isinstance(mask, nibabel.Nifti1Image)
    assert mask.get_data_dtype() == np.uint8
    np.testing.assert_array_equal(mask.dataobj, wanted.dataobj)
    np.testing.assert_allclose(mask.affine, wanted.affine, atol=1e-4)
    for code in ("qform_code", "sform_code"):
        assert mask.header[code] == wanted.header[code]


def oblique(name="scan.nii.gz"):
    voxels = sitk.GetArrayFromImage(sitk.ReadImage(PHANTOM))
    sitk.WriteImage(as_image(voxels, (1.5, 0.75, 1.25), 3), name)
    return name


@pytest.mark.parametrize("name", ["run", "rnet", "phtrans"])
def test_every_kind_of_input_gives_the_programs_mask_in_its_own_kind(models, name):
    wanted, model = predicted(models[name], oblique()), load(models[name])
    image = nibabel.load("scan.nii.gz")
    assert_same(model.segment("scan.nii.gz"), wanted)
    assert_same(model.segment(image), wanted)
    for order in "CF":
        array = np.asarray(image.dataobj, ">f8", order=order)
        np.testing.assert_array_equal(model.segment(array, affine=image.affine), wanted.dataobj)

    itk_image = sitk.ReadImage("scan.nii.gz")
    mask = model.segment(itk_image)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(mask).T, wanted.dataobj)
    for get in (sitk.Image.GetOrigin, sitk.Image.GetSpacing, sitk.Image.GetDirection):
        assert get(mask) == get(itk_image)


def test_a_path_may_be_any_format_that_the_program_reads(models, tmp_path):
    model = load(models["run"])
    write_classic(np.int16(100 * nibabel.load(PHANTOM).get_fdata().T), tmp_path / "series")
    for path in (oblique("scan.nrrd"), oblique("scan.mha"), tmp_path / "series"):
        assert_same(model.segment(path), predicted(models["run"], path))


@pytest.mark.parametrize(
    ("qform_code", "sform_code", "unit", "stretch"),
    [(1, 1, "mm", 1), (1, 2, "mm", 1), (0, 0, "mm", 1), (0, 2, "meter", 1), (0, 2, "mm", 2)],
)
def test_an_odd_header_is_read_as_the_program_reads_it(
    models, qform_code, sform_code, unit, stretch
):
    scale = 1e-3 if unit == "meter" else 1
    image = nibabel.Nifti1Image(nibabel.load(PHANTOM).get_fdata(dtype=np.float32), None)
    image.header.set_qform(np.diag([scale, -1.5 * scale, 2 * scale, 1]), qform_code)
    image.header.set_sform(np.diag([-scale * stretch, 1.5 * scale, -2 * scale, 1]), sform_code)
    image.header.set_xyzt_units(unit)
    image.header["descrip"] = b"Jane Doe"
    image.to_filename("scan.nii")
    wanted = predicted(models["run"], "scan.nii")
    for scan in ("scan.nii", nibabel.load("scan.nii")):
        with warnings.catch_warnings(record=True) as caught:
            mask = load(models["run"]).segment(scan)
        assert_same(mask, wanted)
        assert b"Jane" not in mask.to_bytes()
        assert ["pixdim counts" in str(one.message) for one in caught] == [True] * (stretch != 1)


def test_a_picture_is_not_turned_and_an_analyze_image_is_read_as_its_file(tmp_path):
    path = shaken(STORED / "run", tmp_path / "ras.safetensors", orientation="RAS")
    model, voxels = load(path), nibabel.load(PHANTOM).get_fdata(dtype=np.float32)
    tifffile.imwrite("stack.tif", voxels.T, photometric="minisblack")
    (tmp_path / "stack.json").write_text('{"spacing": [2, 1, 1]}')
    assert_same(model.segment("stack.tif"), predicted(path, "stack.tif"))
    nibabel.AnalyzeImage(voxels, np.diag([1, 1, 2, 1])).to_filename("old.hdr")
    mask = model.segment(nibabel.load("old.hdr"))
    np.testing.assert_array_equal(mask.dataobj, predicted(path, "old.hdr").dataobj)


def test_a_closed_model_is_freed_even_while_an_error_refers_to_it(models):
    def threads():
        for thread in threading.enumerate():
            if thread.name == "ingot":
                thread.join()
        return len(os.listdir("/proc/self/task"))

    gc.collect()
    model = load(models["run"], settings={"run.threads": 20})
    with pytest.raises(ingot.InputError) as kept:
        model.segment(np.zeros((9, 9, 9)), affine=np.eye(4))
    before = threads()
    model.close()
    assert before - threads() > 10
    assert "is constant" in str(kept.value)


def test_channels_may_be_files_a_vector_image_or_a_fourth_axis(folder):
    channels = [as_image(np.float32(each), SPACINGS[1], 5) for each in make_case(1)[0]]
    for channel, names in zip(channels, [("a_0000", "t1"), ("a_0001", "ct")], strict=True):
        for name in names:
            sitk.WriteImage(channel, f"{name}.nii")
    wanted, model = predicted(folder / "run", "a_0000.nii", "a_0001.nii"), load(folder / "run")
    stacked = nibabel.concat_images(["t1.nii", "ct.nii"])
    os.mkdir("other")
    for name in ("other/a_0001.nii", "b_0000.nii"):
        sitk.WriteImage(channels[1], name)
    with pytest.raises(ingot.InputError, match="is where a_0001 should be"):
        model.segment(["a_0000.nii", "b_0000.nii"])
    for scan in (
        ["a_0001.nii", "a_0000.nii"],
        ["other/a_0001.nii", "a_0000.nii"],
        ("t1.nii", "ct.nii"),
        stacked,
    ):
        assert_same(model.segment(scan), wanted)
    read = [sitk.ReadImage(name) for name in ("t1.nii", "ct.nii")]
    for image in (sitk.Compose(read), sitk.JoinSeries(read)):
        np.testing.assert_array_equal(
            sitk.GetArrayFromImage(model.segment(image)).T, wanted.dataobj
        )
    with pytest.raises(ingot.InputError, match="has 1 channel, and needs 2"):
        model.segment("a_0000.nii")
    with pytest.raises(ingot.InputError, match="is 1, and the model takes 2"):
        model.segment(read[0])


def test_clicks_give_the_programs_mask_and_can_be_undone(models, tmp_path):
    clicks = {"foreground": [[3, 4, 5]], "background": [[6, 1, 2], [7, 7, 7]]}
    (tmp_path / "clicks.json").write_text(json.dumps(clicks | {"coordinates": "voxel"}))
    wanted = predicted(models["rnet"], oblique(), "--clicks", "clicks.json")
    with load(models["rnet"]) as model:
        unclicked = model.segment("scan.nii.gz")
        session = model.open_session("scan.nii.gz")
    assert_same(session.refine(**clicks), wanted)
    in_ras = {key: nibabel.affines.apply_affine(wanted.affine, at) for key, at in clicks.items()}
    assert_same(session.refine(**in_ras, coordinates="RAS"), wanted)
    assert_same(session.refine(), unclicked)
    assert (unclicked.dataobj != wanted.dataobj).any()
    with pytest.raises(ingot.InputError, match="outside"):
        session.refine([[300, 4, 5]])
    with pytest.raises(ingot.InputError, match="the model is closed"):
        model.segment("scan.nii.gz")


def test_a_warning_reaches_every_call_and_names_the_callers_line(models):
    session = load(models["rnet"]).open_session(PHANTOM)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(3):
            session.refine([[3, 4, 5]], [[3, 4, 5]])
    assert [(one.category, one.filename) for one in caught] == [(ingot.IngotWarning, __file__)] * 3
    assert "both as foreground and as background" in str(caught[0].message)


def test_a_results_folder_of_nnunet_opens_as_it_is(folder, tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "tools/convert.py", folder / "run", "results"], check=True
    )
    before = set(tmp_path.rglob("*"))
    scan = sorted((folder / "data/imagesTr").glob("c0_*"))
    masks = [
        load(path).segment(scan) for path in ("results", "results/fold_0/checkpoint_final.pth")
    ]
    assert set(tmp_path.rglob("*")) == before
    for mask in masks:
        assert_same(mask, predicted(folder / "run", *scan))
    (tmp_path / "results/fold_0/checkpoint_final.pth").write_bytes(b"junk")
    with pytest.raises(ingot.InputError, match=r"checkpoint_final\.pth"):
        load("results")


def test_settings_reach_the_model(models):
    wanted = predicted(models["run"], PHANTOM, "--set", "prediction.window_step=0.25")
    model = load(models["run"], settings={"prediction.window_step": np.float32(0.25)})
    assert_same(model.segment(PHANTOM), wanted)
    with pytest.raises(ingot.InputError, match=r"prediction\.mirror"):
        load(models["run"], settings={"prediction.miror": False})


def test_bad_input_is_refused_with_its_cause(models):
    model, voxels = load(models["run"]), nibabel.load(PHANTOM).get_fdata()
    Image.fromarray(np.uint8(50 * voxels[..., 5])).save("slice.png")
    for scan, affine, cause in [
        (voxels, None, "no spacing or orientation"),
        (nibabel.Nifti1Image(voxels, None), None, "has no affine"),
        (voxels, np.eye(3), "4x4"),
        (voxels, np.diag([1, 0, 1, 1]), "column of zeros"),
        (voxels.ravel(), np.eye(4), "not that of a volume"),
        (voxels + 1j, np.eye(4), "real numbers"),
        (0 * voxels, np.eye(4), "is constant"),
        (np.ma.masked_less(voxels, voxels.mean()), np.eye(4), "masked voxels"),
        (PHANTOM, np.eye(4), "only for a NumPy array"),
        ("absent.nii", None, "absent.nii: does not exist"),
        ("slice.png", None, "has no spacing"),
        (PHANTOM.parent, None, "there are 2 scans"),
    ]:
        with pytest.raises(ingot.InputError, match=cause):
            model.segment(scan, affine=affine)
    header = nibabel.Nifti1Header()
    header.set_data_shape((1200, 1200, 1200, 250))
    with open("huge.nii", "wb") as file:
        header.write_to(file)
    with pytest.raises(ingot.OutOfMemoryError, match="more than is free"):
        model.segment("huge.nii")
    with pytest.raises(TypeError, match="not this list"):
        model.segment(voxels.tolist())
    with pytest.raises(ingot.InputError, match="a unet model does not find faces"):
        model.find_faces("slice.png")
    for path in ("absent", "", "slice.png"):
        with pytest.raises(ingot.InputError):
            load(path)


def test_a_long_call_releases_the_gil_and_stops_on_ctrl_c(models):
    """Unless it is cancelled, the call takes minutes, and the next one waits for it."""
    model = load(models["run"], settings={"prediction.window_step": 0.1})
    large = np.random.default_rng(0).random((200, 200, 100), np.float32)
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.segment(large, affine=np.diag([1, 1, 2, 1]))
    assert model.segment(PHANTOM).shape == nibabel.load(PHANTOM).shape


def run_script(code):
    found = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
    return subprocess.run([sys.executable, "-c", code], env=found, capture_output=True, text=True)


def test_a_busy_daemon_thread_neither_crashes_the_exit_nor_hangs_a_fork(models):
    done = run_script(f"""
import ingot, numpy, os, threading, time
slow = {{"prediction.window_step": 0.1}}
model = ingot.load({str(models["run"])!r}, device="cpu", verbose=False, settings=slow)
scan = numpy.random.default_rng(0).random((200, 200, 100), numpy.float32)
threading.Thread(target=lambda: model.segment(scan, affine=numpy.eye(4)), daemon=True).start()
time.sleep(0.3)
if os.fork() == 0:
    try:
        model.segment(scan[:9], affine=numpy.eye(4))
    except ingot.InputError as error:
        print(error)
else:
    os.wait()
""")
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    assert "inherited by a fork during a call" in done.stdout


def test_the_package_imports_no_other_imaging_library_until_it_needs_one():
    modules = run_script("import sys, ingot; print(*sys.modules)").stdout.split()
    assert "ingot" in modules
    assert not {"torch", "SimpleITK", "PIL", "nibabel"} & set(modules)


def test_named_channels_must_be_in_the_models_order(folder, tmp_path, monkeypatch):
    path = shaken(folder / "run", tmp_path / "mri.safetensors", channel_names=["T1", "FLAIR"])
    for name in ("a_t1.nii.gz", "a_flair.nii.gz", "a_t2.nii.gz"):
        shutil.copy(PHANTOM, name)
    monkeypatch.setenv("HOME", str(tmp_path))
    model = load(f"~/{path.name}")
    assert model.segment(["~/a_t1.nii.gz", "a_flair.nii.gz"]).shape == nibabel.load(PHANTOM).shape
    for names in (["flair", "t1"], ["t1", "flair", "t2"]):
        with pytest.raises(ingot.InputError, match=r"order:? T1, FLAIR"):
            model.segment([f"a_{name}.nii.gz" for name in names])


def test_a_pillow_image_gives_the_programs_picture(tmp_path):
    random = np.random.default_rng(0)
    for part in ("imagesTr", "labelsTr"):
        (tmp_path / "data" / part).mkdir(parents=True)
    for index in range(2):
        pixels = random.integers(256, size=(20, 28, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(f"data/imagesTr/c{index}_0000.png")
        Image.fromarray(pixels[..., 0] // 128).save(f"data/labelsTr/c{index}.png")
    description = {"channel_names": dict(enumerate("RGB")), "labels": {"background": 0, "a": 1}}
    (tmp_path / "data/dataset.json").write_text(json.dumps(description))
    run = ingot.train(
        "unet-2d",
        data="data",
        out="run",
        steps=1,
        device="cpu",
        cache="cache",
        verbose=False,
        settings={"plan.features": [4, 8], "validation_batches": 1},
    )
    path = shaken(run.folder, tmp_path / "model.safetensors")
    program("predict", path, "data/imagesTr/c0_0000.png", "--out", "mask.png")
    wanted = np.asarray(Image.open("mask.png"))
    assert 0 < wanted.mean() < 1
    picture = Image.open("data/imagesTr/c0_0000.png")
    for image in (picture, picture.convert("RGBA")):
        np.testing.assert_array_equal(load(path).segment(image), wanted)

    grey = np.asarray(picture.convert("L"))
    tifffile.imwrite("inverted.tif", grey, photometric="miniswhite")
    tifffile.imwrite("signed.tif", grey.view(np.int8))
    tifffile.imwrite("deep.tif", np.dstack([np.uint16(grey)] * 3), photometric="rgb")
    for image, cause in [
        (Image.open("inverted.tif"), "Pillow inverts"),
        (Image.open("signed.tif"), "Pillow drops the sign"),
        (Image.open("deep.tif"), "16 bits to 8"),
        (picture.convert("CMYK"), "mode is CMYK"),
        (picture.convert("L"), "^the image: its case has 1 channel"),
    ]:
        with pytest.raises(ingot.InputError, match=cause):
            load(path).segment(image)

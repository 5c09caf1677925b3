"""`ingot export` in ONNX Runtime: its outputs, and a whole prediction from its metadata."""

import json
import shutil
import subprocess

import deepigeos_reference
import nibabel
import numpy as np
import onnx
import onnxruntime
import pytest
import reference
import SimpleITK as sitk
from conftest import ROOT, SPACINGS, ingot, make_case
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy import ndimage

STORED = ROOT / "tests/files/format-1"
PHANTOM = STORED / "data/imagesTr/phantom_00_0000.nii.gz"
# What the stored models lack: an uneven stride, residual blocks, 2D, unshifted axes, biased
# queries, and several stacks.
VARIANTS = {
    "unet": ("data", "plan.patch=[4,16,8]", "plan.spacing=[4,1,1]"),
    "unet-resenc-m": ("data", "plan.patch=[8,16,16]", "plan.features=[4,8,8]"),
    "unet-2d": ("data", "plan.patch=[16,8]", "plan.planner=resenc-m", "batch_size=2"),
    "pnet": ("data", "network.width=12"),
    "phtrans-coarse": (
        "data",
        "network.size=[8,24,16]",
        "network.window=[1,3,2]",
        "network.features=8",
        "network.strides=[[1,2,2],[2,2,2]]",
        "network.convolution_only_stages=1",
        "network.qkv_bias=true",
        "network.mlp_ratio=2",
    ),
    "star": (
        "faces",
        "network.size=32",
        "network.stacks=3",
        "network.levels=2",
        "network.channels=12",
        "landmarks.edges=[0-1,[2-4,2]]",
        "batch_size=2",
        "metric.between=[0,1]",
    ),
    "star-tiny": ("faces", "network.coordinates=false", "batch_size=2", "metric.between=[0,1]"),
}


def export(*arguments):
    command = [ROOT / "build/bin/ingot", "export", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def shaken(source, path, seed=0, **described):
    """With noise in every parameter, so that no bias or table can be left out unnoticed."""
    with safe_open(source / "model.safetensors", "numpy") as file:
        metadata = {key: value for key, value in file.metadata().items() if key != "xxh3"}
    metadata["description"] = json.dumps(json.loads(metadata["description"]) | described)
    weights = load_file(source / "model.safetensors")
    random = np.random.default_rng(seed)
    for name, tensor in weights.items():
        noise = random.uniform(-1, 1, tensor.shape)
        if tensor.ndim > 1 and name.endswith("weight"):
            weights[name] = (noise * np.sqrt(6 / tensor[0].size)).astype(tensor.dtype)
        elif name.endswith("running_var"):
            weights[name] = np.float32(2 + noise)
        elif tensor.ndim > 0 and tensor.dtype == np.float32:
            weights[name] = np.float32(tensor + 0.2 * noise)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(weights, path, metadata)
    return path


class Network:
    def __init__(self, path):
        onnx.checker.check_model(path, full_check=True)
        self.session = onnxruntime.InferenceSession(path)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.before = json.loads(metadata["preprocessing"])
        self.after = json.loads(metadata["postprocessing"])

    def __call__(self, image):
        return self.session.run(None, {"image": np.float32(image[None])})[0][0]


def check_sample(path):
    """As the second of a batch, so that the samples must be kept apart."""
    sample = load_file(path.with_suffix(".sample.safetensors"))
    image = sample.pop("image")
    results = Network(path).session.run(list(sample), {"image": np.concatenate([-image, image])})
    for (name, wanted), got in zip(sample.items(), results, strict=True):
        assert wanted.std() > 1e-2
        print(f"{path.name}, {name}: {abs(got[1:] - wanted).max():.1e} of {abs(wanted).max():.3g}")
        limit = 1e-4 if name == "logits" else 3e-6  # a crop is only 2 wide
        np.testing.assert_allclose(got[1:], wanted, rtol=0, atol=limit, err_msg=name)


@pytest.mark.parametrize(
    ("model", "parts"),
    [("run", [""]), ("rnet", ["", ".pnet"]), ("phtrans", ["", ".coarse"]), ("star", [""])],
)
def test_stored_models_match_the_engine(tmp_path, model, parts):
    source = shaken(STORED / model, tmp_path / "in.safetensors")
    assert export(source, "--out", tmp_path / "out", "--samples").returncode == 0
    assert len(list(tmp_path.glob("out/*.onnx"))) == len(parts)
    for part in parts:
        check_sample(tmp_path / f"out/model{part}.onnx")
        assert b"phantom_0" not in (tmp_path / f"out/model{part}.onnx").read_bytes()


@pytest.mark.parametrize("recipe", VARIANTS)
def test_other_architectures_match_the_engine(tmp_path, recipe):
    data, *settings = VARIANTS[recipe]
    places = ["--data", STORED / data, "--out", tmp_path / "run", "--cache", tmp_path / "cache"]
    ingot("train", recipe, *places, "--steps", 1, *(f"--set={each}" for each in settings))
    source = shaken(tmp_path / "run", tmp_path / "in.safetensors")
    assert export(source, "--out", tmp_path / "a.onnx", "--samples").returncode == 0
    check_sample(tmp_path / "a.onnx")


def test_norms_over_millions_of_voxels_match_the_engine(tmp_path):
    source = shaken(STORED / "run", tmp_path / "in.safetensors", patch=[128, 128, 128])
    assert export(source, "--out", tmp_path / "a.onnx", "--samples").returncode == 0
    check_sample(tmp_path / "a.onnx")


def test_folds_are_averaged(tmp_path):
    for fold in range(3):
        shaken(STORED / "run", tmp_path / f"folds/fold_{fold}/model.safetensors", fold)
    export(tmp_path / "folds", "--folds", "0,2", "--out", tmp_path / "both.onnx", "--samples")
    check_sample(tmp_path / "both.onnx")
    image = np.random.default_rng(0).normal(size=(1, 16, 8, 24))
    alone = []
    for fold in (0, 2):
        export(tmp_path / f"folds/fold_{fold}", "--out", tmp_path / f"{fold}.onnx")
        alone.append(Network(tmp_path / f"{fold}.onnx")(image))
    np.testing.assert_allclose(Network(tmp_path / "both.onnx")(image), np.mean(alone, 0), atol=1e-5)


def test_nothing_is_replaced_unasked(tmp_path):
    (tmp_path / "m.pnet.onnx").write_text("mine")
    refused = export(STORED / "rnet", "--out", tmp_path / "m.onnx")
    assert (refused.returncode, "--overwrite" in refused.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert export(STORED / "rnet", "--out", tmp_path / "m.onnx", "--overwrite").returncode == 0
    for fold in range(2):
        shutil.copytree(STORED / "star", tmp_path / f"folds/fold_{fold}")
    assert "only U-Nets" in export(tmp_path / "folds", "--out", tmp_path).stderr


def test_a_unets_metadata_gives_its_mask(folder, tmp_path, monkeypatch):
    export(folder / "run", "--out", tmp_path)
    network = Network(tmp_path / "model.onnx")
    assert (network.before["window_step"], network.after["mirror_axes"]) == (0.5, [0, 1, 2])
    monkeypatch.setattr(reference, "network", lambda image, *_: network(image))
    plan = network.before | {"labels": network.after["values"], "strides": None}
    wanted = reference.predict(make_case(1)[0], np.float32(SPACINGS[1]).astype(float), None, plan)
    ingot("predict", folder / "run", *folder.glob("data/imagesTr/c1_*"), "--out", tmp_path)
    mask = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "c1.nii.gz"))
    assert set(np.unique(wanted)) == {0, 1, 2}
    assert np.count_nonzero(mask != wanted) <= 1


def test_an_rnets_metadata_gives_its_mask(tmp_path):
    scan = nibabel.load(PHANTOM)
    source = shaken(STORED / "rnet", tmp_path / "in.safetensors")
    export(source, "--out", tmp_path)
    rnet, pnet = Network(tmp_path / "model.onnx"), Network(tmp_path / "model.pnet.onnx")
    assert rnet.before["geodesic"] == {
        "axes": [2, 0, 1],
        "spacing": [1, 1, 1],
        "lambda": 1,
        "iterations": 2,
    }
    # On the network's own grid, so that the masks compare as they are.
    image = deepigeos_reference.on_network_grid(PHANTOM, rnet.before["spacing"], sitk.sitkLinear)
    affine = np.diag([*[rnet.before["spacing"]] * 3, 1])
    nibabel.save(nibabel.Nifti1Image(image, affine, scan.header, dtype="f4"), tmp_path / "a.nii")
    clicks = np.zeros(image.shape, bool)
    clicks[3, 2, 4] = True
    np.save(tmp_path / "clicks.npy", clicks)
    given = ["--foreground-clicks", tmp_path / "clicks.npy"]
    ingot("predict", source, tmp_path / "a.nii", *given, "--out", tmp_path / "out")

    znorm, geodesic = deepigeos_reference.znorm, deepigeos_reference.geodesic
    (box,) = ndimage.find_objects(np.uint8(image > 0))
    mask = nibabel.load(tmp_path / "out/a.nii").get_fdata()
    assert mask[box].size < mask.size
    assert mask[box].sum() == mask.sum()
    image, clicks = image[box], clicks[box]
    proposal = pnet(znorm(image)[None]).argmax(0)
    wanted = rnet(np.stack([znorm(image), proposal, znorm(geodesic(image, clicks)), znorm(image)]))
    assert 0.02 < wanted.argmax(0).mean() < 0.98
    np.testing.assert_array_equal(mask[box], wanted.argmax(0))


def test_phtranss_metadata_gives_its_mask(tmp_path):
    source = shaken(STORED / "phtrans", tmp_path / "in.safetensors")
    plain = ["--set=prediction.largest_components=false", "--set=data.margin_mm=1000"]
    export(source, "--out", tmp_path, *plain)
    network = Network(tmp_path / "model.onnx")
    assert (network.before["margin_mm"], max(network.after["component_shares"])) == (1000, 0)
    ingot("predict", source, PHANTOM, "--out", tmp_path, *plain)

    scan = nibabel.load(PHANTOM)
    assert network.before["orientation"] == "RAS"
    flips = [2 - a for a in range(3) if scan.affine[a, a] < 0]
    voxels = np.flip(scan.get_fdata().T, flips)
    image = reference.zoom(voxels, network.before["size"], 1)
    logits = network((image - image.mean())[None] / (image.std(ddof=1) + 1e-5))
    winners = np.argmax([reference.zoom(plane, voxels.shape, 1) for plane in logits], 0)
    assert len(np.unique(winners)) > 1
    wanted = np.flip(np.take(network.after["values"], winners), flips).T
    np.testing.assert_array_equal(nibabel.load(tmp_path / "phantom_00.nii.gz").dataobj, wanted)


def test_stars_metadata_gives_its_points(tmp_path):
    source = shaken(STORED / "star", tmp_path / "in.safetensors")
    export(source, "--out", tmp_path)
    network = Network(tmp_path / "model.onnx")
    photo = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
    sitk.WriteImage(sitk.GetImageFromArray(photo, isVector=True), tmp_path / "a.png")
    once = ["--box", "9,-2,32.3,21.3", "--set", "prediction.refinements=0"]
    ingot("predict", source, tmp_path / "a.png", "--out", tmp_path / "out", *once)

    size = network.before["size"]

    def in_photo(places):
        return np.array([20.65, 9.65]) + (places - (size - 1) / 2) * 23.3 / size

    x, y = in_photo(np.indices((size, size)).T).transpose(2, 0, 1)
    crop = [
        ndimage.map_coordinates(plane.astype(float), [y, x], order=1, mode="grid-constant").round()
        for plane in photo.transpose(2, 0, 1)[::-1]
    ]
    (face,) = json.loads((tmp_path / "out/a.json").read_text())["faces"]
    points = np.array([20.65, 9.65]) + network(np.array(crop) / 127.5 - 1) * 23.3 / 2
    np.testing.assert_allclose(face["points"], points, atol=2e-2)

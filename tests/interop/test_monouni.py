"""MonoUNI's export in ONNX Runtime, and its weights through the converter."""

import json
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from conftest import ROOT, ingot
from safetensors.numpy import load_file
from scipy import ndimage
from test_convert_monouni import backbone_of
from test_onnx import STORED, Network, export, shaken
from torch_stand_in import save

MODEL = STORED / "monouni"
ROADS = STORED / "roads"
NARROW = ("network.size=[96,64]", "network.channels=[8,8,8,8,8,8]", "network.head_channels=12")


def train(out, *settings, start=()):
    places = ["--data", ROADS, "--out", out, "--steps", 1, *start]
    ingot("train", "monouni", *places, *(f"--set={each}" for each in (*NARROW, *settings)))


def convert(*arguments):
    subprocess.run([sys.executable, ROOT / "tools/convert.py", *arguments], check=True)


def check_sample(source, path):
    """As the second of a batch, so that the samples and their cameras must be kept apart."""
    assert export(source, "--out", path, "--samples").returncode == 0
    sample = load_file(path.with_suffix(".sample.safetensors"))
    inputs = {
        name: np.concatenate([0.5 * sample[name], sample[name]]) for name in ("image", "camera")
    }
    objects, heat = Network(path).session.run(["objects", "heatmap"], inputs)
    print(f"heatmap: {abs(heat[1:] - sample['heatmap']).max():.1e}")
    np.testing.assert_allclose(heat[1:], sample["heatmap"], rtol=0, atol=1e-4)
    # Pixels and metres run into the thousands.
    scale = np.maximum(abs(sample["objects"]).max(axis=1), 1)
    print(f"objects: {(abs(objects[1:] - sample['objects']) / scale).max():.1e}")
    np.testing.assert_allclose(objects[1:] / scale, sample["objects"] / scale, rtol=0, atol=1e-4)
    return objects[1]


def test_the_export_matches_the_engine(tmp_path):
    objects = check_sample(shaken(MODEL, tmp_path / "in.safetensors"), tmp_path / "a.onnx")
    assert objects[:, 1:13].std(axis=0).min() > 1e-3


def test_so_does_one_with_more_slots_than_peaks(tmp_path):
    bins = ("depth.nearest=[0,50]", "depth.farthest=[60,150]")
    train(tmp_path / "run", "network.size=[32,64]", "network.slots=200", "classes=[car]", *bins)
    objects = check_sample(
        shaken(tmp_path / "run", tmp_path / "in.safetensors"), tmp_path / "a.onnx"
    )
    assert objects[0].any()
    assert not objects[-1].any()


@pytest.mark.parametrize("name", ["001", "003"])
def test_the_metadata_is_enough_to_predict(tmp_path, name):
    assert export(MODEL, "--out", tmp_path / "a.onnx").returncode == 0
    network = Network(tmp_path / "a.onnx")
    before, after = network.before, network.after
    frame = sitk.GetArrayFromImage(sitk.ReadImage(ROADS / f"image_2/{name}.png")).astype(float)
    zoom = (before["size"][1] / frame.shape[0], before["size"][0] / frame.shape[1], 1)
    small = np.round(ndimage.zoom(frame, zoom, order=1, mode="nearest", grid_mode=True))
    image = (small[..., ::-1] / 255 - before["mean"]) / before["deviation"]
    p = np.loadtxt(ROADS / f"calib/{name}.txt", usecols=range(1, 13))
    normal = np.loadtxt(ROADS / f"denorm/{name}.txt")[:3]
    camera = [p[0], p[5], p[2], p[6], 0, 0, *normal, frame.shape[1], frame.shape[0]]
    inputs = {"image": np.float32([image.transpose(2, 0, 1)]), "camera": np.float32([camera])}
    (rows,) = network.session.run(["objects"], inputs)[0]
    rows = rows[rows[:, -1] >= after["threshold"]]

    ingot("predict", MODEL, ROADS / f"image_2/{name}.png", "--out", tmp_path)
    lines = [line.split() for line in (tmp_path / f"{name}.txt").read_text().splitlines()]
    assert [after["classes"][int(row[0])][0] for row in rows] == [line[0] for line in lines] != []
    np.testing.assert_allclose(rows[:, 1:], np.float32([line[3:] for line in lines]), atol=0.05)


def test_a_model_goes_out_and_comes_back(tmp_path):
    convert(MODEL, tmp_path / "a.pth")
    convert(tmp_path / "a.pth", tmp_path / "b.safetensors")
    scores = [
        ingot("evaluate", model, "--data", ROADS, "--split=all", "--json")
        for model in (MODEL, tmp_path / "b.safetensors")
    ]
    # The old file tells its training frames by a digest of names, which is not converted.
    assert json.loads(scores[0]) | {"training_cases": None} == json.loads(scores[1])


def test_upstreams_files_predict_and_start_a_run(tmp_path):
    weights = load_file(MODEL / "model.safetensors")
    for name, state in (
        ("whole", weights),
        ("dla", backbone_of(weights, "fc.", "level3.project.")),
    ):
        save(state, tmp_path / f"{name}.pth")
    convert(tmp_path / "whole.pth", tmp_path / "whole.safetensors", "--input-size", "96,64")
    convert(tmp_path / "dla.pth", tmp_path / "dla.safetensors")
    for index, model in enumerate((MODEL, tmp_path / "whole.safetensors")):
        ingot("predict", model, ROADS / "image_2/001.png", "--out", tmp_path / str(index))
    assert (tmp_path / "1/001.txt").read_text().startswith((tmp_path / "0/001.txt").read_text())

    train(
        tmp_path / "run", "network.frozen=[backbone]", start=["--pretrained", tmp_path / "dla.pth"]
    )
    started = load_file(tmp_path / "run/model.safetensors")
    for name, same in (("backbone.level5.root.conv.weight", True), ("heatmap.0.weight", False)):
        assert np.array_equal(started[name], weights[name]) == same
    refused = export(tmp_path / "dla.safetensors", "--out", tmp_path / "a.onnx")
    assert (refused.returncode, "only a backbone" in refused.stderr) == (2, True)

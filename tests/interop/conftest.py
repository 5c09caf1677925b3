"""One short run on awkward scans, for other programs to read."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from safetensors import safe_open
from scipy import ndimage
from scipy.spatial.transform import Rotation

ROOT = Path(__file__).resolve().parents[2]
# As (x, y, z). The y axis is the coarsest, and in some cases over three times the others.
SPACINGS = [(1.0, 2.0, 1.1), (0.8, 3.3, 0.9), (1.3, 1.7, 1.0), (0.7, 2.9, 0.8), (1.1, 1.9, 1.4)]

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def ingot(*arguments):
    command = [ROOT / "build/bin/ingot", *map(str, arguments), "--devices", "cpu"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def as_image(array, spacing, seed):
    """Each seed tilts it another way, but all have one orientation, which is left-handed."""
    image = sitk.GetImageFromArray(array, isVector=False)
    image.SetSpacing(spacing)
    image.SetOrigin((-31.5, 12.25, 100.0 + seed))
    tilt = Rotation.from_rotvec(np.random.default_rng(seed).uniform(-0.35, 0.35, 3)).as_matrix()
    image.SetDirection((tilt @ [[0, -1, 0], [0, 0, 1], [1, 0, 0]]).ravel())
    return image


def make_case(index):
    """MRI and CT channels, and labels. The body leaves zeros around it, and has a hole."""
    random = np.random.default_rng(index)
    shape = (30 + index, 17, 33 - index)
    radius = np.sqrt(
        sum(np.square(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")))
    )
    body = (radius < 0.8) & (radius > 0.12)
    texture = ndimage.gaussian_filter(random.normal(size=shape), 2)
    label = (np.digitize(texture, [0.02, 0.07]) * body).astype(np.uint8)
    mri = (300 + 100.0 * label + 20 * random.normal(size=shape)) * body
    ct = (-40 + 60.0 * label + 30 * random.normal(size=shape)) * body
    return [mri.astype(np.float32), ct.astype(np.int16)], label


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Holds `data`, `run` and `cache`."""
    folder = tmp_path_factory.mktemp("interop")
    for part in ("imagesTr", "labelsTr"):
        (folder / "data" / part).mkdir(parents=True)
    for index, spacing in enumerate(SPACINGS):
        channels, label = make_case(index)
        files = {f"imagesTr/c{index}_{c:04}": array for c, array in enumerate(channels)}
        for name, array in (files | {f"labelsTr/c{index}": label}).items():
            sitk.WriteImage(as_image(array, spacing, index), folder / "data" / f"{name}.nii.gz")
    description = {
        "channel_names": {"0": "T1", "1": "CT"},
        "labels": {"background": 0, "a": 1, "b": 2},
    }
    (folder / "data/dataset.json").write_text(json.dumps(description))
    places = ["--data", folder / "data", "--out", folder / "run", "--cache", folder / "cache"]
    ingot("train", "unet-tiny", *places, "--steps", 150, "--set", "plan.patch=[16,16,16]")
    return folder


@pytest.fixture
def plan(folder):
    with safe_open(folder / "run/model.safetensors", "numpy") as file:
        return json.loads(file.metadata()["description"])


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installed copy, which has then been moved."""
    folder = tmp_path_factory.mktemp("installed")
    command = ["cmake", "--install", ROOT / "build", "--prefix", folder / "first"]
    subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return (folder / "first").rename(folder / "moved")

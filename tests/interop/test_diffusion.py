"""AnimeDiffusion's export in ONNX Runtime, and its pictures and scores against Pillow and SciPy."""

import base64
import io
import json
import re

import numpy as np
import pytest
from conftest import ingot
from PIL import Image
from safetensors.numpy import load_file
from scipy import ndimage
from test_onnx import STORED, Network, export, shaken

SIZE = 16


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    """A run with CBAM on one picture, which it holds in `data`."""
    folder = tmp_path_factory.mktemp("diffusion")
    (folder / "data").mkdir()
    noise = np.random.default_rng(0).uniform(0, 1, (45, 70, 3))
    smooth = ndimage.gaussian_filter(noise, (2, 2, 0)) * 8 - 3.5
    Image.fromarray(np.uint8(255 * smooth.clip(0, 1))).save(folder / "data/a.png")
    settings = (f"network.size={SIZE}", "network.cbam=true", "network.multipliers=[1,2]")
    places = ["--data", folder / "data", "--out", folder / "run", "--steps", 1]
    ingot("train", "anime-diffusion-tiny", *places, *(f"--set={each}" for each in settings))
    return folder


def panels(run):
    """The lines, the reference, the result and the original."""
    urls = re.findall(r"data:image/png;base64,([^\"]+)", (run / "report.html").read_text())
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(url))), float) for url in urls]


def fitted(image):
    width = SIZE * image.width // image.height
    left = round((width - SIZE) / 2)
    resized = image.resize((width, SIZE), Image.Resampling.BILINEAR)
    return np.asarray(resized, float)[:, left : left + SIZE]


def test_the_export_matches_the_engine(gated, tmp_path):
    for index, source in enumerate((STORED / "diffusion", gated / "run")):
        path = tmp_path / f"{index}.onnx"
        model = shaken(source, tmp_path / f"{index}.safetensors")
        assert export(model, "--out", path, "--samples").returncode == 0
        sample = load_file(path.with_suffix(".sample.safetensors"))
        inputs = {n: np.concatenate([0.5 * sample[n], sample[n]]) for n in ("image", "timestep")}
        (noise,) = Network(path).session.run(["noise"], inputs)
        assert abs(noise[0] - noise[1]).max() > 0.01
        np.testing.assert_allclose(noise[1:], sample["noise"], rtol=0, atol=1e-4)


def test_the_metadata_is_enough_to_colour_a_drawing(tmp_path):
    assert export(STORED / "diffusion", "--out", tmp_path / "a.onnx").returncode == 0
    session = Network(tmp_path / "a.onnx").session
    after = json.loads(session.get_modelmeta().custom_metadata_map["postprocessing"])
    line = fitted(Image.open(STORED / "artworks/condition/2.png").convert("L"))
    colours = fitted(Image.open(STORED / "artworks/reference/2.png")).transpose(2, 0, 1)
    hints = np.concatenate([line[None], colours]) / 127.5 - 1
    random = np.random.default_rng(0)
    x = random.normal(size=colours.shape)
    for move in after["moves"]:
        inputs = {"image": np.concatenate([x, hints])[None], "timestep": [move["timestep"]]}
        e = session.run(None, {name: np.float32(value) for name, value in inputs.items()})[0][0]
        guess = np.clip(move["guess_x"] * x - move["guess_e"] * e, -1, 1)
        x = move["of_guess"] * guess + move["of_e"] * e + move["of_x"] * x
        x += move["of_noise"] * random.normal(size=x.shape)
    assert np.mean(np.square(x - hints[1:])) < 0.5 * np.var(hints[1:])


def test_pictures_are_resized_as_by_pillow_and_lines_drawn_as_by_scipy(gated):
    lines, _, _, original = panels(gated / "run")
    picture = Image.open(gated / "data/a.png")
    assert abs(original - fitted(picture)).max() <= 1

    grey = np.asarray(picture.convert("L")) / 255

    def xdog(sigma):
        narrow, wide = (
            ndimage.gaussian_filter(grey, s, mode="mirror", radius=round(8 * s + 1) // 2)
            for s in (sigma, 3.5 * sigma)
        )
        return Image.fromarray(np.uint8(255 * (grey * (11 * narrow - 10 * wide) >= 0.01)))

    assert lines.std() > 10
    assert min(abs(lines[..., 0] - fitted(xdog(s))).max() for s in (0.3, 0.4, 0.5)) <= 1


def test_the_scores_are_scipys(gated):
    _, reference, x, y = panels(gated / "run")
    scores = json.loads(
        ingot("evaluate", gated / "run", "--data", gated / "data", "--split=all", "--json")
    )

    def psnr(picture):
        return 10 * np.log10(255**2 / np.mean(np.square(picture - y)))

    def mean(values):
        return ndimage.gaussian_filter(values, (1.5, 1.5, 0), truncate=3.5)[5:-5, 5:-5]

    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    variances = mean(x * x) - mean(x) ** 2 + mean(y * y) - mean(y) ** 2
    luminance = (2 * mean(x) * mean(y) + c1) / (mean(x) ** 2 + mean(y) ** 2 + c1)
    structure = (2 * (mean(x * y) - mean(x) * mean(y)) + c2) / (variances + c2)
    blurred = ndimage.gaussian_filter(reference, (SIZE / 16, SIZE / 16, 0)).round()
    assert scores["psnr"] == pytest.approx(psnr(x))
    assert scores["ssim"] == pytest.approx(np.mean(luminance * structure))
    assert scores["blurred_reference_psnr"] == pytest.approx(psnr(blurred))

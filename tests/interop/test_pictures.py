"""PNG and TIFF files as Pillow and tifffile save them give the masks of the same NIfTI files."""

import json
import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from conftest import ROOT, ingot
from PIL import Image
from scipy import ndimage

# In Bio-Formats' order, where the spacing comes before the size.
OME = (
    '<OME><Pixels DimensionOrder="XYCZT" PhysicalSizeZ="0.2" SizeC="3" SizeT="1" SizeZ="5"/></OME>'
)


def drawn(seed, shape):
    """A grey image and its labels."""
    random = np.random.default_rng(seed)
    texture = ndimage.gaussian_filter(random.normal(size=shape), 2)
    label = np.uint8(np.digitize(texture / texture.std(), [-0.3, 0.6]))
    return np.uint8(40 + 70 * label + random.integers(0, 30, shape)), label


def in_colour(grey):
    return np.stack([grey, 255 - grey, grey // 2], -1)


def save_with_palette(path, indices, colours):
    picture = Image.fromarray(indices)
    picture.putpalette(np.uint8(colours).tobytes())
    picture.save(path)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """One for grey pictures, and one for colour whose labels have a palette."""
    folder = tmp_path_factory.mktemp("pictures")
    for name, channels in (("grey", ["grey"]), ("colour", ["R", "G", "B"])):
        data = folder / f"{name}-data"
        for part in ("imagesTr", "labelsTr"):
            (data / part).mkdir(parents=True)
        for case in range(5):
            grey, label = drawn(case, (35, 45))
            image = grey if name == "grey" else in_colour(grey)
            Image.fromarray(image).save(data / f"imagesTr/c{case}_0000.png")
            save_with_palette(data / f"labelsTr/c{case}.png", label, 255 * np.eye(3))
        labels = {"background": 0, "a": 1, "b": 2}
        dataset = {"channel_names": dict(enumerate(channels)), "labels": labels}
        (data / "dataset.json").write_text(json.dumps(dataset))
        places = ["--data", data, "--out", folder / name, "--cache", folder / "cache"]
        ingot("train", "unet-tiny", *places, "--steps", 80)
    return folder


def check_masks(model, image, writers, folder):
    """Each writer saves `image`, which is (z, y, x) and then any colours."""
    (folder / "in").mkdir()
    reference = sitk.GetImageFromArray(np.float32(image), isVector=image.ndim == 4)
    sitk.WriteImage(reference, folder / "in/reference.nii.gz")
    for name, write in writers.items():
        write(folder / "in" / name)
    ingot("predict", model, *(folder / "in").iterdir(), "--out", folder / "out")
    wanted = sitk.GetArrayFromImage(sitk.ReadImage(folder / "out/reference.nii.gz")).squeeze()
    assert len(np.unique(wanted)) == 3
    for name in writers:
        read = Image.open if name.endswith(".png") else tifffile.imread
        np.testing.assert_array_equal(read(folder / "out" / name), wanted, name)


def tiff(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def test_grey_pictures(models, tmp_path):
    grey, _ = drawn(9, (35, 45))
    picture, levels = Image.fromarray(grey), np.arange(256)[::-1].repeat(3)
    writers = {f"{mode}.png": picture.convert(mode).save for mode in ("L", "LA", "RGB", "RGBA")}
    writers |= {f"{kind}.tif": tiff(grey.astype(kind)) for kind in ("u1", "i2", "u4", "f4", "f8")}
    writers |= {
        "wide.png": Image.fromarray(np.uint16(grey)).save,
        "palette.png": lambda path: save_with_palette(path, 255 - grey, levels),
        "lzw.tiff": lambda path: picture.save(path, compression="tiff_lzw"),
        "tiled.tif": tiff(grey, tile=(16, 32), compression="zlib", predictor=True),
        "big.tif": tiff(np.uint16(grey), bigtiff=True, byteorder=">", rowsperstrip=4),
    }
    check_masks(models / "grey", grey[None], writers, tmp_path)


def test_colour_pictures(models, tmp_path):
    colour = in_colour(drawn(9, (35, 45))[0])
    picture = Image.fromarray(colour)
    writers = {f"{mode}.png": picture.convert(mode).save for mode in ("RGB", "RGBA")}
    planes = np.moveaxis(colour, -1, 0)
    writers |= {
        "plain.tif": picture.save,
        "planes.tif": tiff(planes, photometric="rgb", planarconfig="separate", tile=(16, 16)),
        "channels.tif": tiff(planes, imagej=True, metadata={"axes": "CYX"}),
    }
    check_masks(models / "colour", colour[None], writers, tmp_path)


def test_stacks(models, tmp_path):
    colour = in_colour(drawn(9, (5, 35, 45))[0])
    grey = {"photometric": "minisblack"}
    ome = {"axes": "CZYX"}
    writers = {
        "rgb.tif": tiff(colour),
        "sizes.tif": tiff(np.moveaxis(colour, -1, 1), description=OME, metadata=None, **grey),
        "imagej.tif": tiff(np.moveaxis(colour, -1, 1), imagej=True, metadata={"axes": "ZCYX"}),
        "ome.tif": tiff(np.moveaxis(colour, -1, 0), ome=True, metadata=ome, **grey),
    }
    check_masks(models / "colour", colour, writers, tmp_path)


def test_files_that_would_be_misread_are_refused(models, tmp_path):
    grey, _ = drawn(9, (2, 5, 35, 45))
    tifffile.imwrite(tmp_path / "times.tif", grey, imagej=True, metadata={"axes": "TZYX"})
    Image.fromarray(grey[0, 0]).convert("CMYK").save(tmp_path / "cmyk.tif")
    tifffile.imwrite(tmp_path / "cut.tif", grey[0])
    (tmp_path / "cut.tif").write_bytes((tmp_path / "cut.tif").read_bytes()[:5000])
    Image.fromarray(in_colour(grey[0, 0])).save(tmp_path / "colour.png")
    causes = {"times.tif": "time points", "cmyk.tif": "neither grey nor RGB"}
    for name, cause in (causes | {"cut.tif": "cut short", "colour.png": "3 channels"}).items():
        command = [ROOT / "build/bin/ingot", "predict", models / "grey", tmp_path / name]
        done = subprocess.run([*command, "--out", tmp_path / "out"], capture_output=True, text=True)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr

"""The Python package on faces, frames and drawings, beside the program."""

import copy
import io
import itertools
import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from conftest import ingot as program
from PIL import Image, ImageSequence
from test_onnx import STORED, shaken

import ingot

FACES = sorted((STORED / "faces").glob("*.png"))
ROADS = STORED / "roads"
FRAMES = sorted((ROADS / "image_2").glob("*.png"))
BOX = (2, 3, 28, 30)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def star(tmp_path_factory):
    return shaken(STORED / "star", tmp_path_factory.mktemp("star") / "model.safetensors")


def load(path, **settings):
    return ingot.load(path, device="cpu", settings=settings, verbose=False)


def pixels_of(path):
    return np.asarray(Image.open(path).convert("RGB"))


def camera_of(frame):
    return ingot.Camera.read(*(ROADS / part / f"{frame.stem}.txt" for part in ("calib", "denorm")))


@pytest.mark.parametrize("box", [None, BOX])
def test_every_kind_of_photograph_gives_the_programs_face(star, tmp_path, box):
    rgb = pixels_of(FACES[1]) // np.uint8([1, 2, 3])
    for name in ("face.png", "face.tif"):
        Image.fromarray(rgb).save(name)
    flags = ["--box", ",".join(map(str, box))] if box else []
    program("predict", star, "face.png", "--out", "points", *flags)
    (wanted,) = json.loads((tmp_path / "points/face.json").read_text())["faces"]

    upright = Image.Exif()
    upright[0x0112] = 6
    Image.fromarray(np.rot90(rgb)).save("turned.png", exif=upright)
    model = load(star)
    for photograph in (
        "face.png",
        "turned.png",
        Image.open("face.png"),
        copy.deepcopy(Image.open("face.png")),
        copy.deepcopy(Image.open("face.tif")),
        rgb,
        np.asfortranarray(rgb),
        rgb[..., ::-1].copy()[..., ::-1],
        rgb[::-1].copy()[::-1],
        np.pad(rgb, [(3, 1), (2, 5), (0, 1)])[3:-1, 2:-5],
    ):
        (face,) = model.find_faces(photograph, box)
        np.testing.assert_allclose(face.points, wanted["points"], atol=6e-4)
        ellipses = [list(ellipse.values()) for ellipse in wanted["ellipses"]]
        np.testing.assert_allclose(face.ellipses, ellipses, atol=6e-4)
        assert face.confidence == pytest.approx(wanted["confidence"], abs=6e-4)
    if box:
        np.testing.assert_array_equal(model.find_landmarks(rgb, box).points, face.points)
    with pytest.raises(ingot.InputError, match="exif_transpose"):
        model.find_faces(Image.open("turned.png"))
    with pytest.raises(ingot.InputError, match="always in the upright pixels"):
        load(star, **{"data.frame": "stored"}).find_faces("turned.png")


def test_a_batch_of_faces_gives_what_single_calls_do(star):
    model = load(star)
    photographs = [FACES[i % 5] if i % 2 else pixels_of(FACES[i % 5]) for i in range(41)]
    boxes = [np.add(BOX, i % 7 / 2) for i in range(41)]
    arrays = [pixels_of(FACES[i % 5]) for i in range(41)]
    singles = [model.find_landmarks(*pair).points for pair in zip(arrays, boxes, strict=True)]
    assert len({points.tobytes() for points in singles}) == 35
    batch = model.find_landmarks_batch(photographs, boxes)
    np.testing.assert_allclose([found.points for found in batch], singles, atol=1e-3)

    def from_a_camera():
        frame = np.empty_like(arrays[0])
        for array in arrays[:5]:
            frame[:] = np.resize(array, frame.shape)
            yield frame

    singles = [model.find_faces(frame)[0].points for frame in from_a_camera()]
    batch = model.find_faces_batch(from_a_camera())
    np.testing.assert_allclose([faces[0].points for faces in batch], singles, atol=1e-3)
    first, *others = (Image.fromarray(frame.copy()) for frame in from_a_camera())
    first.save("clip.png", save_all=True, append_images=others)
    batch = model.find_faces_batch(ImageSequence.Iterator(Image.open("clip.png")))
    np.testing.assert_allclose([faces[0].points for faces in batch], singles, atol=1e-3)
    assert model.find_faces_batch([]) == []


def test_a_stream_may_refill_its_boxes_and_cameras_but_not_its_files(star, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    model, rgb = load(star), pixels_of(FACES[0])

    def tracked():
        box = np.zeros(4)
        for shift in range(3):
            box[:] = np.add(BOX, shift)
            yield rgb, box

    singles = [model.find_landmarks(*pair).points for pair in tracked()]
    frames, boxes = itertools.tee(tracked())
    batch = model.find_landmarks_batch((pair[0] for pair in frames), (pair[1] for pair in boxes))
    np.testing.assert_allclose([found.points for found in batch], singles, atol=1e-3)

    def saved():
        for frame in (rgb, rgb[1:] // 2):
            Image.fromarray(frame).save("frame.png")
            yield "~/frame.png"

    with pytest.raises(ingot.InputError, match=r"frame\.png: changed before its turn"):
        model.find_faces_batch(saved())

    def zoomed():
        camera = camera_of(FRAMES[0])
        for _ in range(2):
            camera.projection[:2, :2] *= 1.2
            yield camera

    model, frame = load(STORED / "monouni"), pixels_of(FRAMES[0])
    singles = [model.detect_objects(frame, camera) for camera in zoomed()]
    assert singles[0] != singles[1]
    assert model.detect_objects_batch([frame] * 2, zoomed()) == singles


def test_a_16_bit_photograph_is_read_by_its_path_and_refused_from_pillow(star):
    model, rgb = load(star), pixels_of(FACES[0])
    sitk.WriteImage(sitk.GetImageFromArray(np.uint16(rgb) * 16, isVector=True), "deep.png")
    wanted = model.find_landmarks(rgb, BOX).points
    np.testing.assert_array_equal(model.find_landmarks("deep.png", BOX).points, wanted)
    loaded = Image.open("deep.png")
    loaded.load()
    for image in (Image.open(io.BytesIO(Path("deep.png").read_bytes())), loaded):
        with pytest.raises(ingot.InputError, match="only the high byte"):
            model.find_landmarks(image, BOX)


def test_a_fault_in_a_batch_names_its_photograph(star):
    model, rgb = load(star), pixels_of(FACES[0])
    boxes = [BOX] * 35 + [np.add(BOX, 500)]
    for last, name in ((rgb, "^image 35"), (FACES[0], "face_0.png")):
        with pytest.raises(ingot.InputError, match=f"{name}: the box lies outside"):
            model.find_landmarks_batch([rgb] * 35 + [last], boxes)
    for photographs, given, cause in [
        ([rgb], [BOX, BOX], "one box or camera for each"),
        ([rgb, rgb], [BOX], "one box or camera for each"),
        ([rgb, rgb], [BOX, BOX[:3]], "^image 1: a box is four numbers"),
        ([rgb] * 33 + [rgb / 255], [BOX] * 34, "^image 33: .*Give uint8"),
        ([rgb.T], [BOX], "has the shape"),
        (["absent.png"], [BOX], "absent.png"),
    ]:
        with pytest.raises(ingot.InputError, match=cause):
            model.find_landmarks_batch(photographs, given)
    with pytest.raises(TypeError, match="a batch is a list"):
        model.find_faces_batch(rgb)


def test_objects_are_the_programs_alone_and_in_a_batch(tmp_path):
    program("predict", STORED / "monouni", ROADS, "--out", "found")
    model, cameras = load(STORED / "monouni"), [camera_of(frame) for frame in FRAMES]
    batch = model.detect_objects_batch(FRAMES, cameras)
    assert any(batch)
    for frame, camera, found in zip(FRAMES, cameras, batch, strict=True):
        assert model.detect_objects(pixels_of(frame)[..., ::-1].copy()[..., ::-1], camera) == found
        lines = (tmp_path / "found" / f"{frame.stem}.txt").read_text().splitlines()
        for line, o in zip(map(str.split, lines), found, strict=True):
            assert o.name == line[0]
            numbers = [o.alpha, *o.box, *o.dimensions, *o.location, o.yaw, o.score]
            np.testing.assert_allclose(numbers, np.float64(line[3:]), atol=6e-3)
    with pytest.raises(ingot.InputError, match="tilted cameras"):
        model.detect_objects(FRAMES[0], ingot.Camera(cameras[0].projection[:, :3]))
    for camera, name in ((cameras[0].projection, "ndarray"), (None, "NoneType")):
        with pytest.raises(TypeError, match=f"^a camera is an ingot.Camera, and not this {name}"):
            model.detect_objects(FRAMES[0], camera)


def test_a_warning_reaches_each_frame_that_it_applies_to():
    model, usual, frame = load(STORED / "monouni"), camera_of(FRAMES[0]), pixels_of(FRAMES[0])
    resized = ingot.Camera(usual.projection * [[0.4], [0.4], [1]], usual.ground)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(2):
            model.detect_objects_batch([frame] * 3, [resized, usual, resized])
        model.detect_objects(frame, resized)
    subjects = [str(one.message).partition("the principal point")[0] for one in caught]
    assert subjects == ["image 0: ", "image 2: "] * 2 + [""]


def test_colours_are_the_programs(tmp_path):
    line, reference = (
        min((STORED / "artworks" / part).iterdir()) for part in ("condition", "reference")
    )
    ink = 255 - pixels_of(line)[..., 0]
    Image.fromarray(np.dstack([0 * ink] * 3 + [ink])).save("line.png")
    path = shaken(STORED / "diffusion", tmp_path / "model.safetensors")
    program("predict", path, "line.png", "--reference", reference, "--out", "coloured")
    wanted, model = pixels_of(next((tmp_path / "coloured").glob("*.png"))), load(path)
    for given in ("line.png", Image.open("line.png"), np.asarray(Image.open("line.png"))):
        np.testing.assert_array_equal(model.colour(given, reference), wanted)
    assert (model.colour(reference, "line.png") != wanted).any()

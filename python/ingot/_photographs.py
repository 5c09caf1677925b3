"""Turns each kind of photograph into the library's, with no copy of an array where possible."""

import ctypes
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ingot import _library
from ingot._console import Console
from ingot._errors import InputError
from ingot._pillow import check_photograph
from ingot._program import FilePath, run_program
from ingot._scans import is_instance

EXIF_ORIENTATION = 0x0112


class PillowImage(Protocol):
    def getbands(self) -> tuple[str, ...]: ...


Photograph = FilePath | NDArray[np.uint8] | PillowImage


@contextmanager
def numbered(index: int | None) -> Iterator[None]:
    """Starts an error's message as the library does in a batch, unless `index` is None."""
    try:
        yield
    except (InputError, TypeError) as error:
        if index is not None:
            error.args = (f"image {index}: {error}",)
        raise


def from_pillow(image: Any) -> NDArray[Any]:  # noqa: ANN401
    check_photograph(image)
    if image.getexif().get(EXIF_ORIENTATION) in range(2, 9):
        raise InputError(
            "the image's EXIF tag says that it is not stored upright. Give its path, or "
            "PIL.ImageOps.exif_transpose(image)"
        )
    is_plain = image.mode in ("L", "RGB", "RGBA") and "transparency" not in image.info
    return np.asarray(image if is_plain else image.convert("RGBA"))


def snapshot(photograph: Photograph) -> Photograph:
    """A stream, such as a camera or an animation, may refill one object with each frame."""
    if isinstance(photograph, np.ndarray):
        return np.copy(photograph)
    return from_pillow(photograph) if is_instance(photograph, "PIL.Image", "Image") else photograph


def described(array: NDArray[Any]) -> tuple[_library.Photograph, NDArray[Any]]:
    """Also returns the array that the photograph points into."""
    if array.dtype != np.uint8:
        raise InputError(f"the pixels are of the type {array.dtype}. Give uint8, from 0 to 255")
    pixels = array[..., None] if array.ndim == 2 else array
    formats = {1: _library.GREY, 3: _library.RGB, 4: _library.RGBA}
    if pixels.ndim != 3 or pixels.shape[2] not in formats or not 0 < pixels.size < 2**31:
        raise InputError(
            f"the photograph has the shape {array.shape}. Give [height, width] for grey, or with a "
            "last axis of RGB or RGBA"
        )
    height, width, channels = pixels.shape
    layout = formats[channels]
    if channels == 3 and pixels.strides[2] == -1:  # as in frame[..., ::-1] of OpenCV's
        pixels, layout = pixels[..., ::-1], _library.BGR
    if not pixels[0].flags.c_contiguous or pixels.strides[0] < width * channels:
        pixels = pixels.copy()
    row = pixels.strides[0]
    size = row * (height - 1) + width * channels
    return _library.Photograph(pixels.ctypes.data, size, row, 0, layout, width, height), pixels


def photographs_of(
    given: Sequence[object], reading: object, console: Console, first: int | None = None
) -> tuple[ctypes.Array[_library.Photograph], object]:
    """Also returns the owner of their pixels. Each file or Pillow image is decoded once.

    In a batch, `first` is the index of the first of these.
    """
    paths = list(
        dict.fromkeys(os.fspath(one) for one in given if isinstance(one, str | os.PathLike))
    )
    files = run_program(["photographs", json.dumps(reading), *paths], console) if paths else []
    arrays: dict[object, NDArray[Any]] = {
        path: file["payload"].reshape(file["shape"])
        for path, file in zip(paths, files, strict=True)
    }

    def array_of(one: object) -> NDArray[Any]:
        if isinstance(one, np.ndarray):
            return one
        if isinstance(one, str | os.PathLike):
            return arrays[os.fspath(one)]
        if not is_instance(one, "PIL.Image", "Image"):
            raise TypeError(
                "a photograph is a path, a NumPy array or a Pillow image, and not this "
                + type(one).__name__
            )
        if id(one) not in arrays:
            arrays[id(one)] = from_pillow(one)
        return arrays[id(one)]

    pairs = []
    for index, one in enumerate(given):
        with numbered(None if first is None else first + index):
            pairs.append(described(array_of(one)))
    structs, owners = zip(*pairs, strict=True)
    return (_library.Photograph * len(given))(*structs), owners

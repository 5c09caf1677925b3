"""Turns each kind of scan into the library's volume, and its labels back into that kind."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ingot._console import Console
from ingot._errors import InputError, warn
from ingot._library import VOXEL_TYPES, Volume
from ingot._pillow import check_scan
from ingot._program import FilePath, run_program

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
MILLIMETRES = {1: 1e3, 3: 1e-3}  # by NIfTI's code, for metres and microns
SCANNER_SFORM = 1


@dataclass
class Scan:
    """A volume in ITK's convention, as ingot.h describes it."""

    voxels: NDArray[Any]
    """[channel, z, y, x], with any strides."""
    spacing: ArrayLike
    origin: ArrayLike
    direction: ArrayLike
    as_given: Callable[[NDArray[Any]], Any]
    """Turns labels [z, y, x] into the kind of object that the scan came as."""

    def as_volume(self) -> tuple[Volume, NDArray[Any]]:
        """Also returns the array that the volume points into."""
        if self.voxels.dtype.kind not in "biuf":
            raise InputError(f"the voxels are of the type {self.voxels.dtype}. Give real numbers")
        if max(self.voxels.shape) >= 2**31:
            raise InputError(f"the volume has the size {self.voxels.shape}. Crop or split it")
        dtype = self.voxels.dtype if self.voxels.dtype in VOXEL_TYPES else np.dtype(np.float32)
        channels_last = np.moveaxis(self.voxels, 0, -1)
        interleaved = channels_last.flags.c_contiguous
        memory = np.ascontiguousarray(channels_last if interleaved else self.voxels, dtype)
        volume = Volume(
            data=memory.ctypes.data,
            bytes=memory.nbytes,
            type=VOXEL_TYPES[dtype],
            channels=len(self.voxels),
            interleaved=interleaved,
            size=self.voxels.shape[:0:-1],
            spacing=tuple(np.ravel(self.spacing)),
            origin=tuple(np.ravel(self.origin)),
            direction=tuple(np.ravel(self.direction)),
        )
        return volume, memory


def from_files(paths: Sequence[FilePath], reading: object, console: Console) -> Scan:
    import nibabel

    described, scan = run_program(["scan", json.dumps(reading), *paths], console)
    block = described["payload"].tobytes()[:-4]  # the rest says that no extension follows
    is_first_version = len(block) == nibabel.Nifti1Header.sizeof_hdr
    image_type: Any = nibabel.Nifti1Image if is_first_version else nibabel.Nifti2Image
    header = image_type.header_class(block)

    def as_given(labels: NDArray[Any]) -> object:
        mask = labels.T.reshape(header.get_data_shape())
        return image_type(mask, header.get_best_affine(), header, dtype=mask.dtype)

    voxels = scan["payload"].view(np.float32).reshape(scan["shape"])
    return Scan(voxels, scan["spacing"], scan["origin"], scan["direction"], as_given)


def from_picture(image: Any, reading: object, console: Console) -> Scan:  # noqa: ANN401
    """Goes through a file, so that a palette or an alpha channel is read as in training."""
    check_scan(image)
    with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
        path = os.path.join(folder, "image.tif" if image.mode[0] in "IF" else "image.png")
        image.save(path)
        try:
            scan = from_files([path], reading, console)
        except InputError as error:
            raise InputError(str(error).replace(path, "the image")) from None
    scan.as_given = lambda labels: sys.modules["PIL.Image"].fromarray(labels[0])
    return scan


def from_array(array: NDArray[Any], affine: ArrayLike) -> Scan:
    """`affine` takes the array's first three indices to RAS millimetres, as nibabel's does."""
    matrix = np.asarray(affine, np.float64)
    if matrix.shape != (4, 4) or not np.allclose(matrix[3], [0, 0, 0, 1]):
        raise InputError("the affine is not a 4x4 matrix whose last row is 0, 0, 0, 1")
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    if not (np.isfinite(matrix).all() and spacing.all()):
        raise InputError("the affine has a column of zeros, or a number that is not finite")
    if array.ndim < 2 or sum(length > 1 for length in array.shape[3:]) > 1 or array.size == 0:
        raise InputError(f"the shape {array.shape} is not that of a volume, with any channels last")
    if np.ma.is_masked(array):
        raise InputError("the array has masked voxels. Give them a value with its filled()")
    grid = array.shape[:3]
    voxels = array.reshape(*(*grid, 1)[:3], -1).T
    origin, direction = RAS_TO_LPS @ matrix[:3, 3], RAS_TO_LPS @ matrix[:3, :3] / spacing
    return Scan(voxels, spacing, origin, direction, lambda labels: labels.T.reshape(grid))


def unoriented(spacing: NDArray[Any]) -> NDArray[np.float64]:
    """ITK, and so the program, takes a header with no orientation as LPS. nibabel guesses LAS."""
    return np.diag([*(RAS_TO_LPS @ np.abs(spacing)), 1])


def nifti_affine(header: Any) -> NDArray[np.float64]:  # noqa: ANN401
    """Returns the geometry that the program reads from this header: see io/volume/nifti.cpp."""
    zooms = np.abs(header["pixdim"][1:4], dtype=np.float64)
    zooms[zooms == 0] = 1
    qform, qform_code = header.get_qform(coded=True)
    sform, sform_code = header.get_sform(coded=True)
    affine = qform if qform_code else unoriented(zooms)
    if sform_code and (
        not qform_code or sform_code == SCANNER_SFORM or np.allclose(sform, qform, atol=1e-3)
    ):
        affine = sform
        lengths = np.linalg.norm(sform[:3, :3], axis=0)
        if lengths.all():
            axes = sform[:3, :3] / lengths
            agrees = np.allclose(lengths, zooms, rtol=1e-4, atol=0)
            if agrees or np.allclose(axes.T @ axes, np.eye(3), atol=1e-4):
                affine[:3, :3] = axes * zooms
                if not (agrees or qform_code or np.allclose(lengths, 1)):
                    warn(
                        f"the image's pixdim gives a spacing of {zooms.round(4)}, and its sform "
                        f"{lengths.round(4)}. As in ITK, pixdim counts"
                    )
    affine[:3] *= MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1)
    return np.asarray(affine)


def from_nibabel(image: Any) -> Scan:  # noqa: ANN401
    import nibabel

    if image.affine is None:
        raise InputError("the image has no affine. Make it with one")
    header, affine = None, image.affine
    if isinstance(image, nibabel.Nifti1Pair):
        # A new image brings its header up to date with an affine that was changed in place.
        header = type(image)(image.dataobj, affine, image.header).header
        affine = nifti_affine(header)
    elif isinstance(image, nibabel.AnalyzeImage) and np.allclose(
        affine, image.header.get_best_affine()
    ):
        affine = unoriented(image.header["pixdim"][1:4])
    scan = from_array(np.asanyarray(image.dataobj), affine)
    as_array, own_affine = scan.as_given, image.affine.copy()
    is_second_version = isinstance(header, nibabel.Nifti2Header)

    def as_given(labels: NDArray[Any]) -> object:
        image_type: Any = nibabel.Nifti2Image if is_second_version else nibabel.Nifti1Image
        if header is None:
            return image_type(as_array(labels), own_affine)
        # Only the geometry is copied, and no text that may name a patient.
        kept = image_type.header_class()
        kept.set_data_shape(as_array(labels).shape)
        for key in kept:
            if key.startswith(("pixdim", "qform", "sform", "quatern", "qoffset", "srow", "xyzt")):
                kept[key] = header[key]
        return image_type(as_array(labels), kept.get_best_affine(), kept, dtype=labels.dtype)

    scan.as_given = as_given
    return scan


def from_simpleitk(image: Any) -> Scan:  # noqa: ANN401
    sitk = sys.modules["SimpleITK"]
    axes, components = image.GetDimension(), image.GetNumberOfComponentsPerPixel()
    if axes > 4 or (axes == 4 and components > 1):
        raise InputError("the image has more than three axes and one list of channels")
    array = sitk.GetArrayFromImage(image)  # a view would die with the image, even during a call
    rank = min(axes, 3)
    spacing, origin = image.GetSpacing()[:rank], image.GetOrigin()[:rank]
    own = np.reshape(image.GetDirection(), (axes, axes))[:rank, :rank]
    direction = np.eye(3)
    direction[:rank, :rank] = own
    grid = image.GetSize()[:rank][::-1]

    def as_given(labels: NDArray[Any]) -> object:
        mask = sitk.GetImageFromArray(labels.reshape(grid), isVector=False)
        mask.SetSpacing(spacing)
        mask.SetOrigin(origin)
        mask.SetDirection(own.ravel().tolist())
        return mask

    zyx = (1, *grid)[-3:]
    voxels = array if axes == 4 else np.moveaxis(array.reshape(*zyx, components), -1, 0)
    return Scan(voxels, (*spacing, 1)[:3], (*origin, 0)[:3], direction, as_given)


def is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: a value of a module's class means that the module is loaded."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def scan_of(given: object, affine: ArrayLike | None, reading: object, console: Console) -> Scan:
    if isinstance(given, np.ndarray):
        if affine is None:
            raise InputError(
                "an array has no spacing or orientation. Pass its affine=, which takes its indices "
                "to RAS millimetres, or give a nibabel or SimpleITK image, or a picture as Pillow's"
            )
        return from_array(given, affine)
    if affine is not None:
        raise InputError("affine= is only for a NumPy array. Leave it out")
    if is_instance(given, "nibabel.spatialimages", "SpatialImage"):
        return from_nibabel(given)
    if is_instance(given, "SimpleITK", "Image"):
        return from_simpleitk(given)
    if is_instance(given, "PIL.Image", "Image"):
        return from_picture(given, reading, console)
    paths: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return from_files(paths, reading, console)
    raise TypeError(
        "a scan is a path, a nibabel, SimpleITK or Pillow image, or a NumPy array, and not this "
        f"{type(given).__name__}. Only paths may come in a list, as one scan's channels"
    )

#!/usr/bin/env python3
"""Segment a SimpleITK image through ctypes, with clicks if the model is an R-Net."""

import argparse
import ctypes
import sys
from ctypes import byref, c_double, c_int32, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import SimpleITK as sitk

# From ingot.h.
UINT16, FLOAT32 = 3, 9
FOREGROUND, BACKGROUND = 1, 2
VOXELS = 1
BUFFER = (("data", c_void_p), ("bytes", c_size_t), ("memory", c_int32), ("type", c_int32))


class Volume(ctypes.Structure):
    _fields_ = (
        *BUFFER,
        ("channels", c_int32),
        ("interleaved", c_int32),
        ("size", c_int32 * 3),
        ("spacing", c_double * 3),
        ("origin", c_double * 3),
        ("direction", c_double * 9),
    )


class Labels(ctypes.Structure):
    _fields_ = BUFFER


class Click(ctypes.Structure):
    _fields_ = (("position", c_double * 3), ("coordinates", c_int32), ("kind", c_int32))


class Model:
    def __init__(self, library: str, path: Path) -> None:
        self.ingot = ctypes.CDLL(library)
        self.ingot.ingot_last_error.restype = ctypes.c_char_p
        self.handle = c_void_p()
        self.check(self.ingot.ingot_model_open(bytes(path), None, None, byref(self.handle)))

    def close(self) -> None:
        self.ingot.ingot_model_close(self.handle)

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.ingot.ingot_last_error().decode(errors="replace"))

    def segment(self, image: sitk.Image, clicks: list[Click]) -> sitk.Image:
        voxels = np.ascontiguousarray(sitk.GetArrayViewFromImage(image), np.float32)
        volume = Volume(
            data=voxels.ctypes.data,
            bytes=voxels.nbytes,
            type=FLOAT32,
            channels=image.GetNumberOfComponentsPerPixel(),
            interleaved=1,
            size=image.GetSize(),
            spacing=image.GetSpacing(),
            origin=image.GetOrigin(),
            direction=image.GetDirection(),
        )
        values = np.empty(voxels.shape[:3], np.uint16)
        labels = Labels(data=values.ctypes.data, bytes=values.nbytes, type=UINT16)
        if clicks:
            self.refine(volume, clicks, labels)
        else:
            self.check(self.ingot.ingot_segment(self.handle, byref(volume), byref(labels), None))
        mask = sitk.GetImageFromArray(values)
        mask.CopyInformation(image)
        return mask

    def refine(self, volume: Volume, clicks: list[Click], labels: Labels) -> None:
        """A viewer would keep the session open, and refine after each click."""
        session = c_void_p()
        self.check(self.ingot.ingot_session_open(self.handle, byref(volume), None, byref(session)))
        try:
            array, count = (Click * len(clicks))(*clicks), c_size_t(len(clicks))
            self.check(self.ingot.ingot_session_refine(session, array, count, byref(labels), None))
        finally:
            self.ingot.ingot_session_close(session)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "scan", "mask"):
        parser.add_argument(name, type=Path)
    for flag in ("--foreground", "--background"):
        parser.add_argument(
            flag, type=float, nargs=3, metavar=("I", "J", "K"), action="append", default=[]
        )
    parser.add_argument("--library", default="libingot.so.0")
    arguments = parser.parse_args()
    clicks = [Click(tuple(at), VOXELS, FOREGROUND) for at in arguments.foreground]
    clicks += [Click(tuple(at), VOXELS, BACKGROUND) for at in arguments.background]

    model = Model(arguments.library, arguments.model)
    try:
        sitk.WriteImage(model.segment(sitk.ReadImage(arguments.scan), clicks), arguments.mask)
    finally:
        model.close()


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError) as error:
        sys.exit(f"error: {error}")

"""The C library, as ingot.h declares it."""

import ctypes
from ctypes import c_char_p, c_double, c_int, c_int32, c_size_t, c_void_p
from pathlib import Path

import numpy as np

BUFFER_TOO_SMALL, OUT_OF_MEMORY, FAILURE = 3, 8, 10
TASKS = {1: "segment", 2: "refine", 3: "landmarks", 4: "objects", 5: "colour"}
VOXEL_TYPES = {
    np.dtype(name): number
    for number, name in enumerate(["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"], 1)
}
FOREGROUND, BACKGROUND = 1, 2
COORDINATES = {"voxel": 1, "lps": 2, "ras": 3}
RGB, BGR, RGBA, GREY = 1, 2, 3, 5
OBJECT_LIMIT = 2048

# Arrays of structs are NumPy's.
CLICK = np.dtype([("position", "f8", 3), ("coordinates", "i4"), ("kind", "i4")])
FACE = np.dtype([("box", "f4", 4), ("confidence", "f4")])
LANDMARK = np.dtype([("point", "f4", 2), ("ellipse", "f4", 3)])
CAMERA = np.dtype([("projection", "f8", (3, 4)), ("ground", "f8", 3)])
OBJECT = np.dtype(
    [
        ("name", np.uintp),
        ("kind", "i4"),
        ("score", "f4"),
        ("box", "f4", 4),
        ("dimensions", "f4", 3),
        ("location", "f4", 3),
        ("yaw", "f4"),
        ("alpha", "f4"),
    ]
)

OnProgress = ctypes.CFUNCTYPE(None, c_void_p, c_double)
IsCancelled = ctypes.CFUNCTYPE(c_int, c_void_p)
OnMessage = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


class Call(ctypes.Structure):
    _fields_ = (
        ("stream", c_void_p),
        ("progress", OnProgress),
        ("cancelled", IsCancelled),
        ("message", OnMessage),
        ("user", c_void_p),
    )


class Options(ctypes.Structure):
    _fields_ = tuple((name, c_char_p) for name in ("device", "settings", "cache", "cuda_plugin"))


class ModelInfo(ctypes.Structure):
    _fields_ = (
        *((name, c_int32) for name in ("task", "channels", "highest_label", "landmarks")),
        *((name, c_char_p) for name in ("family", "device", "description")),
    )


class Volume(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("bytes", c_size_t),
        *((name, c_int32) for name in ("memory", "type", "channels", "interleaved")),
        ("size", c_int32 * 3),
        ("spacing", c_double * 3),
        ("origin", c_double * 3),
        ("direction", c_double * 9),
    )


class Labels(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("bytes", c_size_t), ("memory", c_int32), ("type", c_int32))


class Photograph(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("row_bytes", c_size_t),
        *((name, c_int32) for name in ("memory", "format", "width", "height")),
    )


class Canvas(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("bytes", c_size_t), ("memory", c_int32))


library = ctypes.CDLL(str(Path(__file__).with_name("lib") / "libingot.so.0"))
library.ingot_version.restype = library.ingot_last_error.restype = c_char_p


def version() -> str:
    return str(library.ingot_version().decode())

"""torch.save and torch.load for NumPy arrays, on Python's own pickle and not the converter's."""

import io
import pickle
import sys
import types
import zipfile
from collections import OrderedDict
from unittest import mock

import numpy as np


def _rebuild_tensor_v2(storage, offset, shape, strides, *_):
    steps = [step * storage.itemsize for step in strides]
    return np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, steps)


_rebuild_tensor_v2.__module__ = "torch._utils"
STORAGES = {
    np.dtype(dtype): type(name, (), {"__module__": "torch"})
    for dtype, name in [("f4", "FloatStorage"), ("i8", "LongStorage")]
}
TORCH = types.SimpleNamespace(
    _rebuild_tensor_v2=_rebuild_tensor_v2, **{kind.__name__: kind for kind in STORAGES.values()}
)


class View:
    """A tensor with any layout, even an impossible one."""

    def __init__(self, storage, offset, shape, strides):
        self.arguments = (memoryview(storage), offset, shape, strides, False, OrderedDict())

    def __reduce__(self):
        return _rebuild_tensor_v2, self.arguments


def save(root, path):
    storages = []

    class Pickler(pickle.Pickler):
        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented
            strides = [int(np.prod(value.shape[axis + 1 :])) for axis in range(value.ndim)]
            return View(value.flatten(), 0, value.shape, tuple(strides)).__reduce__()

        def persistent_id(self, value):
            if not isinstance(value, memoryview):
                return None
            storages.append(value.obj)
            return (
                "storage",
                STORAGES[value.obj.dtype],
                str(len(storages) - 1),
                "cuda:0",
                len(value),
            )

    data = io.BytesIO()
    with mock.patch.dict(sys.modules, {"torch": TORCH, "torch._utils": TORCH}):
        Pickler(data, 2).dump(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", data.getvalue())
        for key, storage in enumerate(storages):
            archive.writestr(f"archive/data/{key}", storage.tobytes())
    return path


def load(path):
    known = {"collections.OrderedDict": OrderedDict, "yacs.config.CfgNode": dict}
    known["torch._utils._rebuild_tensor_v2"] = _rebuild_tensor_v2
    known |= {f"torch.{kind.__name__}": dtype for dtype, kind in STORAGES.items()}

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            return known[f"{module}.{name}"]

        def persistent_load(self, key):
            return np.frombuffer(archive.read(f"archive/data/{key[2]}"), key[1], key[4])

    with zipfile.ZipFile(path) as archive:
        return Unpickler(io.BytesIO(archive.read("archive/data.pkl"))).load()

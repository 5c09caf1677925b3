"""The files of torch.save, without PyTorch."""

import io
import math
import mmap
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from converter import pickles
from converter.checks import RESTORE, Refusal, shown, text
from converter.pickles import ORDERED_DICT, Call, Global, Persistent, as_dict
from converter.tensors import Array, Tensors

STORAGE_TYPES = {
    "torch.FloatStorage": "f4",
    "torch.DoubleStorage": "f8",
    "torch.HalfStorage": "f2",
    "torch.BFloat16Storage": "u2",  # NumPy has no such type
    "torch.LongStorage": "i8",
    "torch.IntStorage": "i4",
    "torch.ShortStorage": "i2",
    "torch.CharStorage": "i1",
    "torch.ByteStorage": "u1",
    "torch.BoolStorage": "b1",
}
REBUILD = "torch._utils._rebuild_tensor_v2"
OLD_REBUILD = "torch._utils._rebuild_tensor"  # before PyTorch 0.4
LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")  # of DataParallel and of torch.compile
# nnU-Net names a tensor four times. Far more than that is a file made to exhaust memory.
MAX_EXPANSION = 16
# The attribute of a state dict that holds Ingot's metadata. PyTorch's loaders ignore it.
RECORD = "ingot_record"


class TorchFile:
    """Only the tensors that are asked for are read, so an optimizer's state costs nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rounded = False  # whether any float64 was rounded to float32
        self._bytes_left = MAX_EXPANSION * path.stat().st_size
        self._storages: dict[str, bytes] = {}
        self._archive: zipfile.ZipFile | None = None
        self._byte_order = "<"
        with path.open("rb") as file:
            start = file.read(32)
        if start.startswith(b"PK"):
            self.root = self._open_zip()
        elif LEGACY_MAGIC in start:
            self.root = self._open_legacy()
        elif start.startswith(b"version https://git-lfs"):
            raise Refusal("is a Git LFS pointer. Fetch the file itself with `git lfs pull`")
        else:
            raise Refusal(
                "is neither a file of torch.save nor an Ingot model. Check the path, and that it "
                "was downloaded whole"
            )

    def _open_zip(self) -> object:
        try:
            self._archive = zipfile.ZipFile(self.path)
        except (zipfile.BadZipFile, NotImplementedError):
            raise Refusal(f"is cut short or damaged. {RESTORE}") from None
        names = self._archive.namelist()
        found = [name for name in names if re.fullmatch(r"[^/]+/data\.pkl", name)]
        if len(found) != 1:
            raise Refusal("is a zip archive, but not torch.save's. Unpack it, and give its folder")
        self._folder = found[0].removesuffix("data.pkl")
        if self._folder + "byteorder" in names and self._member("byteorder") == b"big":
            self._byte_order = ">"
        return pickles.load(io.BytesIO(self._member("data.pkl")))

    def _member(self, name: str) -> bytes:
        assert self._archive
        member = self._archive.getinfo(self._folder + name)
        self._spend(member.file_size)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is compressed in a way that PyTorch does not read")
        try:
            with self._archive.open(member) as stream:
                return stream.read(member.file_size)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ValueError(error) from None

    def _open_legacy(self) -> object:
        """Before PyTorch 1.6: five pickles, and then each storage after its count of elements."""
        with self.path.open("rb") as file:
            stream = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        with stream:
            stored: list[Persistent] = []
            _, _, _, root, keys = (pickles.load(stream, stored) for _ in range(5))
            # A pickled class is persistent too, under another tag.
            types = {text("storage", s.key[2]): s.key[1] for s in stored if s.key[0] == "storage"}
            for key in keys:
                count = int.from_bytes(stream.read(8), "little")
                size = count * self._type_of(types[text("storage", key)]).itemsize
                if size > len(stream) - stream.tell():
                    raise Refusal(f"is cut short. {RESTORE}")
                self._storages[key] = stream.read(size)
        return root

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise ValueError("it declares far more data than it holds")

    def _type_of(self, storage: Global) -> np.dtype[Any]:
        if storage.name not in STORAGE_TYPES:
            raise Refusal(f"holds a {shown(storage.name)}. Save the weights in float32")
        return np.dtype(self._byte_order + STORAGE_TYPES[storage.name])

    def _tensor(self, name: str, value: object) -> Array:
        if isinstance(value, Call) and value.name.startswith("torch._utils._rebuild_parameter"):
            value = value.arguments[0]
        if (
            not isinstance(value, Call)
            or value.name not in (REBUILD, OLD_REBUILD)
            or any(value.arguments[6:])  # which mark a view that is negated or conjugated
        ):
            raise Refusal(f"its {name} is not a plain tensor. Save the weights in dense float32")
        storage, offset, shape, strides = value.arguments[:4]
        _, kind, key, _, _, *view = storage.key
        key, dtype = text("storage", key), self._type_of(kind)
        sizes = (offset, *shape, *strides)
        if any(view) or len(sizes) > 17 or not all(type(n) is int and n >= 0 for n in sizes):
            raise ValueError(f"the layout of {name} is impossible")
        self._spend(math.prod(shape) * dtype.itemsize)
        if self._archive and key not in self._storages:
            self._storages[key] = self._member("data/" + key)
        data = self._storages[key]
        last = offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        if (last + 1) * dtype.itemsize > len(data):
            raise ValueError(f"{name} reaches past the end of its storage")
        steps = [step * dtype.itemsize for step in strides]
        array: Array = np.ndarray(shape, dtype, data, offset * dtype.itemsize, steps)
        if dtype.kind == "u" and dtype.itemsize == 2:
            array = np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)
        self.rounded |= dtype.kind == "f" and dtype.itemsize == 8
        with np.errstate(over="ignore"):  # an infinity is refused later, by name
            return array.astype(np.float32 if array.dtype.kind == "f" else np.int64, order="C")

    def tensors(self, state_dict: object) -> Tensors:
        items = as_dict(state_dict) or {}
        tensors = {WRAPPERS.sub("", name): self._tensor(name, t) for name, t in items.items()}
        if len(tensors) != len(items):
            raise ValueError("it names a tensor both with and without a wrapper's prefix")
        return tensors


def names_in(state_dict: object) -> set[str]:
    return {WRAPPERS.sub("", name) for name in as_dict(state_dict) or {} if isinstance(name, str)}


def record_in(state_dict: object) -> str | None:
    attributes = as_dict(state_dict.state) if isinstance(state_dict, Call) else None
    return (attributes or {}).get(RECORD)


class TorchWriter:
    def __init__(self) -> None:
        self._arrays: list[Array] = []
        self._keys: dict[int, int] = {}

    def _tensor(self, array: Array) -> Call:
        """An array that is given twice is stored once."""
        key = self._keys.setdefault(id(array), len(self._arrays))
        if key == len(self._arrays):
            self._arrays.append(array)
        kind = Global("torch.LongStorage" if array.dtype == np.int64 else "torch.FloatStorage")
        storage = Persistent(("storage", kind, str(key), "cpu", array.size))
        strides = tuple(math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim))
        return Call(REBUILD, (storage, 0, array.shape, strides, False, Call(ORDERED_DICT)))

    def state_dict(self, tensors: Tensors, record: str) -> Call:
        items = {name: self._tensor(array) for name, array in tensors.items()}
        return Call(ORDERED_DICT, (), items, {RECORD: record})

    def file(self, root: object) -> bytes:
        result = io.BytesIO()
        with zipfile.ZipFile(result, "w") as archive:

            def add(name: str, data: bytes) -> None:
                archive.writestr(zipfile.ZipInfo(f"archive/{name}"), data)  # with a fixed date

            add("data.pkl", pickles.dumps(root))
            add("byteorder", b"little")
            for key, array in enumerate(self._arrays):
                add(f"data/{key}", array.astype(array.dtype.newbyteorder("<")).tobytes())
            add("version", b"3\n")
        return result.getvalue()

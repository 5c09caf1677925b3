"""A loaded model, and its five tasks."""

import ctypes
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, Self, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ingot import _batches, _calls, _library
from ingot._calls import Handle
from ingot._checkpoints import convert, needs_converting
from ingot._console import Console
from ingot._errors import InputError
from ingot._photographs import Photograph, PillowImage, photographs_of
from ingot._program import FilePath
from ingot._results import Camera, Face, Landmarks, RoadObject
from ingot._scans import Scan, scan_of
from ingot._training import Device, as_plain, checked_settings

if TYPE_CHECKING:
    from nibabel import Nifti1Image
    from nibabel.spatialimages import SpatialImage


class SimpleItkImage(Protocol):
    def GetDirection(self) -> tuple[float, ...]: ...


Image = TypeVar("Image", bound=SimpleItkImage | PillowImage)
Mask = TypeVar("Mask")
LabelArray = NDArray[np.uint8 | np.uint16]


class Closeable:
    """Owns one of the library's handles, which `close` or the end of a `with` block frees."""

    def __init__(self, verbose: bool) -> None:
        self._handle = Handle(type(self).__name__.lower())
        self.verbose = verbose

    def _call(self, function: str, *arguments: object, **options: Any) -> None:  # noqa: ANN401
        console = Console(self.verbose)
        try:
            _calls.call(
                function,
                *arguments,
                on_message=console.message,
                on_progress=lambda done: console.progress("per cent", int(100 * done), 100),
                **options,
            )
        finally:
            console.close()

    def close(self) -> None:
        """Frees the memory, once any call on another thread has ended."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def labels_for(shape: tuple[int, ...], highest_label: int) -> tuple[_library.Labels, LabelArray]:
    values = np.empty(shape, np.uint8 if highest_label < 256 else np.uint16)
    kind = _library.VOXEL_TYPES[values.dtype]
    return _library.Labels(data=values.ctypes.data, bytes=values.nbytes, type=kind), values


class Session(Closeable, Generic[Mask]):
    """A scan that stays on an R-Net's device between clicks. `Model.open_session` makes one."""

    def __init__(self, model: "Model", scan: Scan) -> None:
        super().__init__(model.verbose)
        volume, voxels = scan.as_volume()
        opens = self._handle, "ingot_session_close"
        self._call("ingot_session_open", model._handle, volume, reads=voxels, opens=opens)
        self._shape, self._highest_label = scan.voxels.shape[1:], model.highest_label
        self._as_given: Callable[[LabelArray], Mask] = scan.as_given

    def refine(
        self,
        foreground: ArrayLike | None = None,
        background: ArrayLike | None = None,
        *,
        coordinates: Literal["voxel", "ras", "lps"] = "voxel",
    ) -> Mask:
        """Returns the mask for all of the clicks so far. To undo a click, leave it out.

        A click is a voxel's index in the scan as it was given, or a point in millimetres.
        """
        if str(coordinates).lower() not in _library.COORDINATES:
            raise InputError(f"coordinates is {coordinates!r}. Give voxel, ras or lps")
        system, rows = _library.COORDINATES[coordinates.lower()], []
        for kind, given in ((_library.FOREGROUND, foreground), (_library.BACKGROUND, background)):
            points = np.asarray(() if given is None else given, np.float64)
            if points.size > 0 and (points.ndim > 2 or points.shape[-1:] != (3,)):
                raise InputError(f"the clicks have the shape {points.shape}. Give rows of three")
            rows += [(point, system, kind) for point in points.reshape(-1, 3)]
        clicks = np.array(rows, _library.CLICK)
        labels, values = labels_for(self._shape, self._highest_label)
        self._call("ingot_session_refine", self._handle, clicks, len(clicks), labels, reads=values)
        return self._as_given(values)


class Model(Closeable):
    """A model on its device. `load` makes one. Calls from several threads take turns."""

    task: str
    """One of segment, refine, landmarks, objects and colour."""
    family: str
    device: str
    highest_label: int
    description: dict[str, Any]
    """The preprocessing, and any names of channels and labels."""

    def __init__(self, path: Path, options: _library.Options, verbose: bool) -> None:
        super().__init__(verbose)
        opens = self._handle, "ingot_model_close"
        self._call("ingot_model_open", os.fsencode(path), options, opens=opens)
        info = _library.ModelInfo()
        _library.library.ingot_model_describe(self._handle.pointer, ctypes.byref(info))
        self.task, self.highest_label = _library.TASKS[info.task], info.highest_label
        self.family, self.device = info.family.decode(), info.device.decode()
        self.description = json.loads(info.description)
        self._reading = self.description.pop("reading")
        self._reading["channel_names"] = self.description.get("channel_names", [])
        self._landmarks: int = info.landmarks

    def __repr__(self) -> str:
        return f"<ingot.Model {self.family} on {self.device}>"

    def _require(self, action: str, *tasks: str) -> None:
        if self.task not in tasks:
            raise InputError(f"a {self.family} model does not {action}")

    @overload
    def segment(self, scan: "FilePath | Sequence[FilePath] | SpatialImage") -> "Nifti1Image": ...
    @overload
    def segment(self, scan: NDArray[Any], *, affine: ArrayLike) -> LabelArray: ...
    @overload
    def segment(self, scan: Image) -> Image: ...
    def segment(self, scan: object, *, affine: ArrayLike | None = None) -> Any:
        """Returns a mask on the scan's grid: of its kind, or a nibabel image for a path.

        A list of paths is one scan's channels. An array needs the `affine` that takes its first
        three indices to RAS millimetres, as nibabel's does, and has any channels last.
        """
        self._require("segment volumes", "segment", "refine")
        read = scan_of(scan, affine, self._reading, Console(self.verbose))
        volume, voxels = read.as_volume()
        labels, values = labels_for(read.voxels.shape[1:], self.highest_label)
        self._call("ingot_segment", self._handle, volume, labels, reads=(voxels, values))
        return read.as_given(values)

    @overload
    def open_session(
        self, scan: "FilePath | Sequence[FilePath] | SpatialImage"
    ) -> "Session[Nifti1Image]": ...
    @overload
    def open_session(self, scan: NDArray[Any], *, affine: ArrayLike) -> Session[LabelArray]: ...
    @overload
    def open_session(self, scan: Image) -> Session[Image]: ...
    def open_session(self, scan: object, *, affine: ArrayLike | None = None) -> Session[Any]:
        """Prepares a scan, given as for `segment`, for an R-Net's clicks."""
        self._require("take clicks", "refine")
        return Session(self, scan_of(scan, affine, self._reading, Console(self.verbose)))

    def _batch(
        self, photographs: Iterable[Photograph], *, is_single: bool = False
    ) -> _batches.Batch:
        console = Console(self.verbose)
        return _batches.Batch(self._handle, photographs, self._reading, console, is_single)

    def find_faces(self, photograph: Photograph, box: ArrayLike | None = None) -> list[Face]:
        """Returns every face from left to right, or the one in a box: left, top, right, bottom."""
        self._require("find faces", "landmarks")
        boxes = None if box is None else [box]
        return self._batch([photograph], is_single=True).find_faces(boxes, self._landmarks)[0]

    def find_faces_batch(self, photographs: Iterable[Photograph]) -> list[list[Face]]:
        """Returns each photograph's faces, as `find_faces` does."""
        self._require("find faces", "landmarks")
        return self._batch(photographs).find_faces(None, self._landmarks)

    def find_landmarks(self, photograph: Photograph, box: ArrayLike) -> Landmarks:
        """Faster than `find_faces` with a box, since it works out no confidence."""
        self._require("find landmarks", "landmarks")
        return self._batch([photograph], is_single=True).find_landmarks([box], self._landmarks)[0]

    def find_landmarks_batch(
        self, photographs: Iterable[Photograph], boxes: Iterable[ArrayLike]
    ) -> list[Landmarks]:
        """Takes a box for each photograph. For several faces in one, list it several times."""
        self._require("find landmarks", "landmarks")
        return self._batch(photographs).find_landmarks(boxes, self._landmarks)

    def detect_objects(self, frame: Photograph, camera: Camera) -> list[RoadObject]:
        """Returns the objects from the highest score down."""
        self._require("detect objects", "objects")
        return self._batch([frame], is_single=True).detect_objects([camera])[0]

    def detect_objects_batch(
        self, frames: Iterable[Photograph], cameras: Camera | Iterable[Camera]
    ) -> list[list[RoadObject]]:
        """Takes one camera for all frames, or one for each."""
        self._require("detect objects", "objects")
        return self._batch(frames).detect_objects(cameras)

    def colour(self, line_drawing: Photograph, reference: Photograph) -> NDArray[np.uint8]:
        """Returns a square RGB picture of the model's size, from the central square of each."""
        self._require("colour", "colour")
        side = ctypes.c_int32()
        with self._handle.in_use() as model:
            _library.library.ingot_canvas_side(model, ctypes.byref(side))
        pixels = np.empty((side.value, side.value, 3), np.uint8)
        canvas = _library.Canvas(data=pixels.ctypes.data, bytes=pixels.nbytes)
        given, owner = photographs_of(
            [line_drawing, reference], self._reading, Console(self.verbose)
        )
        self._call("ingot_colour", self._handle, *given, canvas, reads=(owner, pixels))
        return pixels


def load(
    path: FilePath,
    *,
    device: Device | None = None,
    settings: Mapping[str, object] | None = None,
    cache: FilePath | None = None,
    verbose: bool = True,
) -> Model:
    """Opens a run, a model's file, a folder of folds, an ensemble, or nnU-Net's results folder.

    `device` is "cpu" or a GPU's number, and by default the first GPU or else the CPU. `settings`
    has the keys that `ingot predict --set` takes, as in {"prediction.mirror": False}.
    """
    if not os.fspath(path):
        raise InputError("the path is empty. Give a model's file or a run folder")
    options = _library.Options(
        device=None if device is None else str(device).encode(),
        settings=json.dumps(
            checked_settings(settings), default=as_plain, ensure_ascii=False
        ).encode(),
        cache=None if cache is None else os.fsencode(os.path.expanduser(cache)),
    )
    source = Path(os.path.expanduser(path))
    if not needs_converting(source):
        return Model(source, options, verbose)
    with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
        return Model(convert(source, folder), options, verbose)

"""Passes any number of photographs to the library's batch calls, a few at a time."""

import ctypes
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ingot import _calls, _library
from ingot._console import Console
from ingot._errors import Error, InputError
from ingot._photographs import Photograph, photographs_of, snapshot
from ingot._results import Camera, Face, Landmarks, RoadObject

CHUNK = 32  # photographs that are in memory at once
USUAL_FACES = 64  # in one photograph. With more, the call is repeated

Result = TypeVar("Result")
# Takes the library's function, and its arguments after the photographs.
Caller = Callable[..., None]


def boxes_of(given: list[ArrayLike]) -> NDArray[np.float32]:
    if any(np.shape(box) != (4,) for box in given):
        raise InputError("a box is four numbers: left, top, right and bottom, in pixels")
    return np.array(given, np.float32)


def cameras_of(given: list[Camera]) -> NDArray[Any]:
    cameras = np.zeros(len(given), _library.CAMERA)
    for row, camera in zip(cameras, given, strict=True):
        if not isinstance(camera, Camera):
            raise TypeError(f"a camera is an ingot.Camera, and not this {type(camera).__name__}")
        projection = np.asarray(camera.projection, np.float64)
        if projection.shape not in ((3, 3), (3, 4)):
            raise InputError(f"the projection has the shape {projection.shape}. Give 3x4 or 3x3")
        row["projection"][:, : projection.shape[1]] = projection
        if camera.ground is not None:
            if np.shape(camera.ground) not in ((3,), (4,)):
                raise InputError("the ground is its normal, or a, b, c and d of its plane")
            row["ground"] = np.asarray(camera.ground)[:3]
    return cameras


def landmarks_in(rows: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    return rows["point"].copy(), rows["ellipse"].copy()


def object_of(row: Any) -> RoadObject:  # noqa: ANN401
    name = ctypes.string_at(int(row["name"])).decode(errors="replace")
    box, dimensions, location = (
        tuple(row[key].tolist()) for key in ("box", "dimensions", "location")
    )
    score, yaw, alpha = (float(row[key]) for key in ("score", "yaw", "alpha"))
    return RoadObject(name, score, box, dimensions, location, yaw, alpha)


def split(items: Iterator[Result], counts: NDArray[np.uintp]) -> list[list[Result]]:
    return [list(itertools.islice(items, int(count))) for count in counts]


@dataclass
class Batch:
    model: _calls.Handle
    photographs: Iterable[Photograph]
    reading: object
    console: Console
    is_single: bool

    def find_landmarks(self, boxes: Iterable[ArrayLike], each: int) -> list[Landmarks]:
        def run(call: Caller, chunk: list[ArrayLike]) -> list[Landmarks]:
            found = np.empty((len(chunk), each), _library.LANDMARK)
            call("ingot_find_landmarks_batch", boxes_of(chunk), len(chunk), found, found.size)
            return [Landmarks(*landmarks_in(rows)) for rows in found]

        return self._in_chunks(boxes, run)

    def find_faces(self, boxes: Iterable[ArrayLike] | None, each: int) -> list[list[Face]]:
        def run(call: Caller, chunk: list[ArrayLike]) -> list[list[Face]]:
            given = None if boxes is None else boxes_of(chunk)
            counts = np.zeros(len(chunk), np.uintp)
            room = USUAL_FACES * CHUNK
            while True:
                faces, points = (
                    np.empty(room, _library.FACE),
                    np.empty((room, each), _library.LANDMARK),
                )
                try:
                    call("ingot_find_faces_batch", given, len(chunk), faces, points, room, counts)
                    break
                except _calls.BufferTooSmallError:
                    room = int(counts.sum())
            found = (
                Face(*landmarks_in(rows), tuple(face["box"].tolist()), float(face["confidence"]))
                for face, rows in zip(faces, points, strict=True)
            )
            return split(found, counts)

        return self._in_chunks(boxes, run)

    def detect_objects(self, cameras: Camera | Iterable[Camera]) -> list[list[RoadObject]]:
        def run(call: Caller, chunk: list[Camera]) -> list[list[RoadObject]]:
            given = cameras_of([cameras] * len(chunk) if isinstance(cameras, Camera) else chunk)
            counts = np.zeros(len(chunk), np.uintp)
            found = np.empty(len(chunk) * _library.OBJECT_LIMIT, _library.OBJECT)
            call("ingot_detect_objects_batch", given, len(chunk), found, len(found), counts)
            return split(map(object_of, found), counts)

        with self.model.in_use():  # which owns the names of the classes
            return self._in_chunks(None if isinstance(cameras, Camera) else cameras, run)

    def _in_chunks(
        self, partners: Iterable[Any] | None, run: Callable[[Caller, list[Any]], list[Result]]
    ) -> list[Result]:
        """`partners` has a box or a camera for each photograph."""
        given = self.photographs
        if isinstance(given, str | os.PathLike) or (
            isinstance(given, np.ndarray) and given.ndim < 4
        ):
            raise TypeError("a batch is a list of photographs, or an array of four axes")
        total = len(given) if isinstance(given, Sized) else 0
        photographs = (
            iter(given) if isinstance(given, list | tuple | np.ndarray) else map(snapshot, given)
        )
        others = iter(() if partners is None else partners)
        results: list[Result] = []
        try:
            while True:
                chunk = list(itertools.islice(photographs, CHUNK))
                theirs = chunk if partners is None else list(itertools.islice(others, CHUNK))
                if len(theirs) != len(chunk):
                    raise InputError("give one box or camera for each photograph")
                if not chunk:
                    return results
                results += run(self._caller(chunk, len(results), total), theirs)
                self.console.progress("photograph", len(results), total)
        finally:
            self.console.close()

    def _caller(self, chunk: list[Any], first: int, total: int) -> Caller:
        structs, owner = photographs_of(chunk, self.reading, self.console)

        def name_of(match: re.Match[str]) -> str:
            given = chunk[int(match[2])]
            if isinstance(given, str | os.PathLike):
                return f"{match[1]}{os.fspath(given)}: "
            return match[1] + ("" if self.is_single else f"image {first + int(match[2])}: ")

        def renamed(message: str) -> str:
            """The library counts from the start of the chunk, and knows no file's name."""
            return re.sub(r"^(warning: |)image (\d+): ", name_of, message)

        def on_progress(done: float) -> None:
            self.console.progress("photograph", first + int(done * len(chunk)), total)

        def call(function: str, *arguments: object) -> None:
            try:
                _calls.call(
                    function,
                    self.model,
                    structs,
                    *arguments,
                    on_message=lambda line: self.console.message(renamed(line)),
                    on_progress=on_progress,
                    reads=owner,
                )
            except Error as error:
                raise type(error)(renamed(str(error))) from None

        return call

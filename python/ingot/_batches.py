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
from ingot._photographs import Photograph, numbered, photographs_of, snapshot
from ingot._results import Camera, Face, Landmarks, RoadObject

CHUNK = 32  # photographs that are in memory at once
USUAL_FACES = 64  # in one photograph. With more, the call is repeated
UNPAIRED = "give one box or camera for each photograph"

Result = TypeVar("Result")
# Takes the library's function, and its arguments after the photographs.
Caller = Callable[..., None]


def box_of(given: ArrayLike) -> NDArray[np.float32]:
    if np.shape(given) != (4,):
        raise InputError("a box is four numbers: left, top, right and bottom, in pixels")
    return np.array(given, np.float32)


def camera_of(given: Camera) -> NDArray[Any]:
    if not isinstance(given, Camera):
        raise TypeError(f"a camera is an ingot.Camera, and not this {type(given).__name__}")
    camera = np.zeros((), _library.CAMERA)
    projection = np.asarray(given.projection, np.float64)
    if projection.shape not in ((3, 3), (3, 4)):
        raise InputError(f"the projection has the shape {projection.shape}. Give 3x4 or 3x3")
    camera["projection"][:, : projection.shape[1]] = projection
    if given.ground is not None:
        if np.shape(given.ground) not in ((3,), (4,)):
            raise InputError("the ground is its normal, or a, b, c and d of its plane")
        camera["ground"] = np.asarray(given.ground)[:3]
    return camera


def file_version(photograph: object) -> object:
    """Returns something that changes when the file of this name is written again."""
    if not isinstance(photograph, str | os.PathLike):
        return None
    try:
        status = os.stat(os.path.expanduser(photograph))
    except OSError:
        return None  # the reader will say why
    return status.st_ino, status.st_size, status.st_ctime_ns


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
        def run(call: Caller, chunk: list[Any]) -> list[Landmarks]:
            found = np.empty((len(chunk), each), _library.LANDMARK)
            call("ingot_find_landmarks_batch", np.array(chunk), len(chunk), found, found.size)
            return [Landmarks(*landmarks_in(rows)) for rows in found]

        return self._in_chunks(map(box_of, boxes), run)

    def find_faces(self, boxes: Iterable[ArrayLike] | None, each: int) -> list[list[Face]]:
        def run(call: Caller, chunk: list[Any]) -> list[list[Face]]:
            given = None if boxes is None else np.array(chunk)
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

        return self._in_chunks(None if boxes is None else map(box_of, boxes), run)

    def detect_objects(self, cameras: Camera | Iterable[Camera]) -> list[list[RoadObject]]:
        each = None if isinstance(cameras, Camera) else map(camera_of, cameras)

        def run(call: Caller, chunk: list[Any]) -> list[list[RoadObject]]:
            given = np.array(
                [camera_of(cameras)] * len(chunk) if isinstance(cameras, Camera) else chunk
            )
            counts = np.zeros(len(chunk), np.uintp)
            found = np.empty(len(chunk) * _library.OBJECT_LIMIT, _library.OBJECT)
            call("ingot_detect_objects_batch", given, len(chunk), found, len(found), counts)
            return split(map(object_of, found), counts)

        with self.model.in_use():  # which owns the names of the classes
            return self._in_chunks(each, run)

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
        drawn = self._draw(partners)
        results: list[Result] = []
        try:
            while items := list(itertools.islice(drawn, CHUNK)):
                chunk, theirs, versions = map(list, zip(*items, strict=True))
                for photograph, version in zip(chunk, versions, strict=True):
                    if version != file_version(photograph):
                        raise InputError(
                            f"{photograph}: changed before its turn in the batch. Give each "
                            "photograph a file of its own that lasts, or give arrays"
                        )
                results += run(self._caller(chunk, len(results), total), theirs)
                self.console.progress("photograph", len(results), total)
        finally:
            self.console.close()
        return results

    def _draw(self, partners: Iterable[Any] | None) -> Iterator[tuple[Any, Any, object]]:
        """Takes each photograph together with its partner, since a stream may refill both."""
        is_stream = not isinstance(self.photographs, list | tuple | np.ndarray)
        others = itertools.repeat(()) if partners is None else iter(partners)
        for index, photograph in enumerate(self.photographs):
            with numbered(None if self.is_single else index):
                kept = snapshot(photograph) if is_stream else photograph
                partner = next(others, None)
            if partner is None:
                raise InputError(UNPAIRED)
            yield kept, partner, file_version(kept)
        if partners is not None and next(others, None) is not None:
            raise InputError(UNPAIRED)

    def _caller(self, chunk: list[Any], first: int, total: int) -> Caller:
        structs, owner = photographs_of(
            chunk, self.reading, self.console, None if self.is_single else first
        )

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

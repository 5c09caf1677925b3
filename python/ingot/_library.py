"""The C library, as ingot.h declares it."""

import ctypes
import queue
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import c_char_p, c_double, c_int, c_int32, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from ingot._errors import Error, InputError, OutOfMemoryError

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


class Handle:
    """A model or a session. It is freed once it is closed or unused, and no call runs on it."""

    def __init__(self, noun: str) -> None:
        self.pointer = c_void_p()
        self._noun = noun
        self._lock = threading.RLock()
        self._users = 0
        self._is_closed = False
        self._free: Callable[[], object] = lambda: None

    def free_with(self, function: str) -> None:
        self._free = weakref.finalize(self, library[function], self.pointer)

    @contextmanager
    def in_use(self) -> Iterator[c_void_p]:
        with self._lock:
            if self._is_closed:
                raise InputError(f"the {self._noun} is closed")
            self._users += 1
        try:
            yield self.pointer
        finally:
            with self._lock:
                self._users -= 1
                if self._is_closed:
                    self.close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._users == 0:
                self._free()


class BufferTooSmallError(Error):
    pass


def error_of(status: int, message: str) -> Error:
    kinds = {BUFFER_TOO_SMALL: BufferTooSmallError, OUT_OF_MEMORY: OutOfMemoryError, FAILURE: Error}
    return kinds.get(status, InputError)(message)


def as_argument(value: object, held: ExitStack) -> object:
    """The result keeps `value` alive."""
    if isinstance(value, Handle):
        return held.enter_context(value.in_use())
    if isinstance(value, np.ndarray):
        return value.ctypes
    if isinstance(value, ctypes.Structure):
        return ctypes.byref(value)
    return c_size_t(value) if isinstance(value, int) else value


def call(
    function: str,
    *arguments: object,
    on_message: Callable[[str], None],
    on_progress: Callable[[float], None],
    reads: object = None,
    opens: tuple[Handle, str] | None = None,
) -> None:
    """Calls a function that takes an ingot_call, and raises its error.

    `reads` owns any memory that the arguments point to. `opens` is a handle to fill, with the
    function that closes it.

    The call runs on another thread, because Python drops an exception that a signal raises inside
    a ctypes callback. This thread can then be interrupted, and cancels the call.
    """
    events: queue.SimpleQueue[str | Exception | None] = queue.SimpleQueue()
    done, cancelled = 0.0, False

    def keep_progress(_: int, fraction: float) -> None:
        nonlocal done
        done = fraction

    def run(_owner: object) -> None:
        callbacks = Call(
            progress=OnProgress(keep_progress),
            cancelled=IsCancelled(lambda _: cancelled),
            message=OnMessage(lambda _, text: events.put(text.decode(errors="replace"))),
        )
        try:
            with ExitStack() as held:
                given = [as_argument(value, held) for value in (*arguments, callbacks)]
                given += [ctypes.byref(opens[0].pointer)] if opens else []
                status = getattr(library, function)(*given)
                message = library.ingot_last_error().decode(errors="replace")
            if opens:
                opens[0].free_with(opens[1])
            events.put(error_of(status, message) if status else None)
        except Exception as error:
            events.put(error)

    # Not a daemon, so that the interpreter waits for it before closing the models.
    threading.Thread(target=run, args=[reads], name="ingot", daemon=False).start()
    try:
        while True:
            try:
                event = events.get(timeout=0.1)
            except queue.Empty:
                on_progress(done)
                continue
            if event is None:
                return
            if isinstance(event, Exception):
                raise event
            on_message(event)
    finally:
        cancelled = True

"""Calls into the C library: the lifetime of its handles, errors, progress and interruption."""

import atexit
import ctypes
import os
import queue
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import c_size_t, c_void_p
from typing import ClassVar, NoReturn

import numpy as np

from ingot._errors import Error, InputError, OutOfMemoryError
from ingot._library import (
    BUFFER_TOO_SMALL,
    FAILURE,
    OUT_OF_MEMORY,
    Call,
    IsCancelled,
    OnMessage,
    OnProgress,
    library,
)


class Handle:
    """A model or a session. It is freed once it is closed or unused, and no call runs on it."""

    alive: ClassVar[weakref.WeakSet["Handle"]] = weakref.WeakSet()

    def __init__(self, noun: str) -> None:
        self.pointer = c_void_p()
        self._noun = noun
        self._lock = threading.RLock()
        self._users = 0
        self._why_unusable = ""
        self._free: weakref.finalize[..., Handle] | None = None
        Handle.alive.add(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {self._noun} cannot be copied or pickled. Load one in each process")

    def free_with(self, function: str) -> None:
        self._free = weakref.finalize(self, library[function], self.pointer)
        self._free.atexit = False

    def abandon(self, reason: str) -> None:
        """Makes it unusable, and never frees it."""
        self._lock, self._why_unusable = threading.RLock(), reason
        if self._free:
            self._free.detach()

    @contextmanager
    def in_use(self) -> Iterator[c_void_p]:
        with self._lock:
            if self._why_unusable:
                raise InputError(f"the {self._noun} {self._why_unusable}")
            self._users += 1
        try:
            yield self.pointer
        finally:
            with self._lock:
                self._users -= 1
                if self._why_unusable:
                    self.close()

    def close(self) -> None:
        with self._lock:
            self._why_unusable = self._why_unusable or "is closed"
            if self._users == 0 and self._free:
                self._free()


class Workers:
    """The threads that are in a call, which must not outlive the interpreter or cross a fork."""

    def __init__(self) -> None:
        self.is_exiting = False
        self._lock = threading.Lock()
        self._running: set[threading.Thread] = set()
        atexit.register(self._stop_all)
        os.register_at_fork(after_in_child=self._forget_parents)

    def start(
        self, work: Callable[[], Exception | None], report: Callable[[Exception | None], None]
    ) -> None:
        def run() -> None:
            outcome = work()
            self._running.discard(thread)
            report(outcome)

        thread = threading.Thread(target=run, name="ingot", daemon=True)
        with self._lock:
            if self.must_stop(threading.current_thread()):
                raise SystemExit
            self._running.add(thread)
            thread.start()

    def must_stop(self, caller: threading.Thread) -> bool:
        """At exit, only the main thread's handlers may still make calls."""
        return self.is_exiting and caller is not threading.main_thread()

    def _stop_all(self) -> None:
        with self._lock:
            self.is_exiting = True
        for thread in self._running.copy():
            if thread.is_alive():
                thread.join()

    def _forget_parents(self) -> None:
        # Such a call holds its model's lock, and nothing in the child would release it.
        for handle in Handle.alive if self._running else ():
            handle.abandon("was inherited by a fork during a call. Load one in the child process")
        self._lock, self._running = threading.Lock(), set()


workers = Workers()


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
    done, cancelled, caller = 0.0, False, threading.current_thread()

    def keep_progress(_: int, fraction: float) -> None:
        nonlocal done
        done = fraction

    def run(_owner: object) -> Exception | None:
        callbacks = Call(
            progress=OnProgress(keep_progress),
            cancelled=IsCancelled(lambda _: cancelled or workers.must_stop(caller)),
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
            return error_of(status, message) if status else None
        except Exception as error:
            return error

    workers.start(lambda: run(reads), events.put)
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
                raise SystemExit if workers.must_stop(caller) else event
            on_message(event)
    finally:
        cancelled = True

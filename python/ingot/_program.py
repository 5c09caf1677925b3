"""Runs the `ingot` program, and reads its events. launcher/cli/python.cpp is the other side."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

import numpy as np

from ingot._console import Console
from ingot._errors import Error, InputError, OutOfMemoryError

PROGRAM = Path(__file__).with_name("bin") / "ingot"
BAD_INPUT = 2

FilePath = str | os.PathLike[str]
Event = dict[str, Any]

_pipes: WeakSet[IO[bytes]] = WeakSet()  # to the programs that are running


def drop_pipes() -> None:
    """A program learns of the interpreter's death when its pipes close, so a fork keeps none."""
    for pipe in _pipes:
        if not pipe.closed:
            null = os.open(os.devnull, os.O_RDWR)
            os.dup2(null, pipe.fileno(), inheritable=False)
            os.close(null)


os.register_at_fork(after_in_child=drop_pipes)


def environment() -> dict[str, str]:
    """In a chroot with no /proc, only this tells the loader where the program's libraries are."""
    return os.environ | {"LD_ORIGIN_PATH": str(PROGRAM.parent)}


def next_event(output: IO[bytes]) -> Event | None:
    """Returns None at the end, also if the program has died in the middle of an event."""
    line = output.readline()
    if not line.endswith(b"\n"):
        return None
    event: Event = json.loads(line)
    if "bytes" in event:
        event["payload"] = np.frombuffer(output.read(event["bytes"]), np.uint8)
        return event if event["payload"].size == event["bytes"] else None
    return event


def failure_of(status: int, message: str) -> Error:
    if status == -signal.SIGKILL:
        return OutOfMemoryError(
            "the program was killed, probably because the host ran out of memory"
        )
    if status < 0:
        return Error(f"the program was ended by a signal: {signal.strsignal(-status)}. {message}")
    return (InputError if status == BAD_INPUT else Error)(message)


def stop(process: subprocess.Popen[bytes]) -> None:
    """A signal in the training loop only saves a checkpoint, so the scoring may need another."""
    answer: bytes | None = b"n"  # a fork from C code may keep the pipe from closing
    while process.poll() is None:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.communicate(answer, timeout=1)
        answer = None


def run_program(
    words: Sequence[FilePath],
    console: Console,
    on_metrics: Callable[[Event], bool] = lambda _: True,
) -> list[Event]:
    """Returns the events that carry results. `on_metrics` says whether training should go on.

    If this call is interrupted, a run saves its checkpoint before the exception is passed on.
    """
    results, errors = [], []
    with (
        tempfile.TemporaryFile() as others,
        subprocess.Popen(
            [PROGRAM, "--python", *map(os.path.expanduser, words)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=others,
            env=environment(),
        ) as process,
    ):
        assert process.stdin
        assert process.stdout
        _pipes.update([process.stdin, process.stdout])
        try:
            while event := next_event(process.stdout):
                match event["event"]:
                    case "message" if event["text"].startswith("error: "):
                        errors.append(event["text"].removeprefix("error: "))
                    case "message":
                        console.message(event["text"])
                    case "progress":
                        console.progress(
                            *(event[key] for key in ("unit", "done", "total", "detail"))
                        )
                    case "metrics":
                        answer = b"y" if on_metrics(event["record"]) else b"n"
                        with suppress(BrokenPipeError):  # its exit status will say why
                            os.write(process.stdin.fileno(), answer)
                    case _:
                        results.append(event)
        except BaseException:
            stop(process)
            raise
        finally:
            console.close()
        if (status := process.wait()) or errors:  # the status is lost if SIGCHLD is ignored
            others.seek(0)
            message = "\n".join(errors) or others.read().decode(errors="replace")
            if results and results[-1]["event"] == "out_of_memory":
                raise OutOfMemoryError(message)
            raise failure_of(status, message)
    return results

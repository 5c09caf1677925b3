"""Training, which runs in the program."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ingot._console import Console
from ingot._errors import InputError
from ingot._program import FilePath, run_program

Device = str | int


@dataclass(frozen=True)
class Run:
    """What `train` returns. As a path, it is its model, so `load` takes it."""

    folder: Path
    model: Path
    """The model's file, or the checkpoint if the run has not finished."""
    steps: int
    finished: bool
    metrics: dict[str, Any] = field(repr=False)
    """The scores of the held-out cases, as `ingot evaluate` gives them. Empty unless finished."""
    history: list[dict[str, Any]] = field(repr=False)
    """The records that this call added to metrics.jsonl, each with its `step`."""

    def __fspath__(self) -> str:
        return str(self.model)


def as_plain(value: Any) -> Any:  # noqa: ANN401
    """For json.dumps: turns paths and NumPy's values into Python's own."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a setting cannot be a {type(value).__name__}")


def checked_settings(settings: Mapping[str, object] | None) -> dict[str, object]:
    if not isinstance(settings, Mapping | None):
        raise TypeError('settings is a dictionary, as in {"prediction.mirror": False}')
    return dict(settings or {})


def as_word(value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    return json.dumps(value, default=as_plain)


def train(
    recipe: FilePath,
    *,
    data: FilePath,
    out: FilePath,
    steps: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, object] | None = None,
    device: Device | Sequence[Device] | None = None,
    resume: bool = False,
    deterministic: bool = False,
    pretrained: FilePath | None = None,
    pnet: FilePath | None = None,
    coarse: FilePath | None = None,
    cache: FilePath | None = None,
    callback: Callable[[dict[str, Any]], object] | None = None,
    verbose: bool = True,
) -> Run:
    """Trains a built-in recipe or a recipe's file, as `ingot train` does.

    `settings` has the keys that --set takes, as in {"batch_size": 4}. `callback` gets each record
    of metrics, and stops the run by returning True. A run that is stopped in any way is saved, and
    `resume=True` goes on with it.
    """
    if callback is not None and not callable(callback):
        raise TypeError("callback is a function that takes a record of metrics")
    if isinstance(device, Sequence) and not isinstance(device, str):
        if not device:
            raise InputError("device is an empty list. Name a device, or leave it out")
        device = ",".join(map(str, device))
    options = {"data": data, "out": out, "steps": steps, "seed": seed, "devices": device}
    options |= {"pretrained": pretrained, "pnet": pnet, "coarse": coarse, "cache": cache}
    words = ["train", recipe]
    for name, value in options.items():
        words += [] if value is None else [f"--{name}", as_word(value)]
    for key, setting in checked_settings(settings).items():
        words += ["--set", f"{key}={as_word(setting)}"]
    words += ["--resume"] * bool(resume) + ["--deterministic"] * bool(deterministic)

    history = []

    def goes_on(record: dict[str, Any]) -> bool:
        history.append(record)
        answer = callback(dict(record)) if callback else None
        # Any other answer, such as the count that a file's write gives, is no request to stop.
        return not (isinstance(answer, bool | np.bool_) and answer)

    folder = Path(out).expanduser().absolute()
    (result,) = run_program(words, Console(verbose), goes_on)
    model, metrics = folder / result["model"], result["metrics"] or {}
    return Run(folder, model, result["steps"], result["finished"], metrics, history)

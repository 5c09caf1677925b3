"""Named tensors, and whether they fit a network."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.checks import Refusal, T, short_list

Array = NDArray[Any]
Tensors = dict[str, Array]
Shapes = dict[str, tuple[int, ...]]


def with_prefix(named: dict[str, T], prefix: str) -> dict[str, T]:
    return {prefix + name: value for name, value in named.items()}


def split_off(tensors: Tensors, prefix: str) -> tuple[Tensors, Tensors]:
    """Returns the tensors without the prefix, and then the others with the prefix removed."""
    return (
        {name: tensor for name, tensor in tensors.items() if not name.startswith(prefix)},
        {name[len(prefix) :]: t for name, t in tensors.items() if name.startswith(prefix)},
    )


def layer(name: str, *weight: int) -> Shapes:
    """Returns the shapes of a layer's weight and bias."""
    return {f"{name}.weight": weight, f"{name}.bias": weight[:1]}


def batch_norm(name: str, channels: int) -> Shapes:
    parts = ("weight", "bias", "running_mean", "running_var")
    vectors: Shapes = {f"{name}.{part}": (channels,) for part in parts}
    return vectors | {f"{name}.num_batches_tracked": ()}


def misfit(tensors: Tensors, shapes: Shapes) -> str | None:
    if missing := [name for name in shapes if name not in tensors]:
        return f"it lacks {short_list(missing)}"
    if extra := [name for name in tensors if name not in shapes]:
        return f"it has no place for {short_list(extra)}"
    for name, shape in shapes.items():
        if tensors[name].shape != shape:
            return f"{name} is {list(tensors[name].shape)}, and should be {list(shape)}"
        counts = name.endswith(("num_batches_tracked", "relative_position_index"))
        if tensors[name].dtype != (np.int64 if counts else np.float32):
            return f"{name} is of type {tensors[name].dtype}"
    return None


def fitted(tensors: Tensors, shapes: Shapes, network: str) -> Tensors:
    """Returns the tensors in the order of `shapes`. Refuses any mismatch, NaN or infinity."""
    if fault := misfit(tensors, shapes):
        raise Refusal(
            f"its tensors do not fit {network}: {fault}. Give the weights of an unmodified network"
        )
    if broken := [name for name in shapes if not np.isfinite(tensors[name]).all()]:
        raise Refusal(f"has NaN or infinity in {short_list(broken)}. Give an earlier checkpoint")
    return {name: tensors[name] for name in shapes}

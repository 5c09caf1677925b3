"""Ingot's model files, as docs/runs.md describes them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from converter.checks import RESTORE, Refusal, Tree
from converter.tensors import Tensors

FORMAT_VERSION = 2
MODEL_FILE = "model.safetensors"
LAST_FILE = "last.safetensors"


@dataclass
class Model:
    weights: Tensors
    description: Tree
    settings: Tree

    @property
    def family(self) -> str:
        return str(self.settings["family"])

    def with_network(self, changes: Tree) -> "Model":
        description, settings = (
            tree | {"network": tree.get("network", {}) | changes}
            for tree in (self.description, self.settings)
        )
        return Model(self.weights, description, settings)

    def record(self) -> str:
        """Returns the metadata that an exported checkpoint carries, to convert back losslessly."""
        trees = {"description": self.description, "settings": self.settings}
        return json.dumps({"format": FORMAT_VERSION, **trees})

    def file(self) -> bytes:
        metadata = {
            "format": "pt",
            "ingot_format_version": str(FORMAT_VERSION),
            "description": json.dumps(self.description, allow_nan=False),
            "settings": json.dumps(self.settings, allow_nan=False),
        }
        return bytes(safetensors.numpy.save(self.weights, metadata))


def published_settings(family: str) -> Tree:
    """Returns the settings of a published model. Ingot fills in the rest from the recipe."""
    return {"recipe": family, "family": family}


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise Refusal(
            f"has format version {version}, and this tool reads up to {FORMAT_VERSION}. "
            "Use a newer Ingot"
        )


def from_record(record: str | None) -> Model | None:
    if record is None:
        return None
    trees = json.loads(record)
    check_version(trees["format"])
    return Model({}, trees["description"], trees["settings"])


def is_safetensors(path: Path) -> bool:
    """Judges by content: the file starts with a header's length and then its opening brace."""
    with path.open("rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except SafetensorError as error:
        raise Refusal(f"is cut short or damaged: {error}. {RESTORE}") from None


def weight_names(path: Path) -> list[str]:
    with opened(path) as file:
        return [name for name in file.keys() if not name.startswith("training/")]  # noqa: SIM118


def read_weights(path: Path) -> Tensors:
    with opened(path) as file:
        return {name: file.get_tensor(name) for name in weight_names(path)}


def read_model(path: Path) -> Model:
    with opened(path) as file:
        metadata = file.metadata() or {}
    if "ingot_format_version" not in metadata:
        raise Refusal("is not an Ingot model. Give a file that `ingot train` wrote")
    check_version(int(metadata["ingot_format_version"]))
    weights = read_weights(path)
    return Model(weights, json.loads(metadata["description"]), json.loads(metadata["settings"]))

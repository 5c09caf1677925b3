"""Ingot's model files, as docs/runs.md describes them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from converter.checks import RESTORE, Refusal, Tree
from converter.tensors import Tensors

FORMAT_VERSION = 3
MODEL_FILE = "model.safetensors"
LAST_FILE = "last.safetensors"
SPLIT_FILE = "split.json"
# Formats 1 and 2 stored local paths in these settings, where later ones have LOCAL_PATH.
LOCAL_SETTINGS = {
    "": ("pretrained",),
    "coarse": ("model",),
    "data": (
        *("images", "labels", "lines", "name", "pseudo_images", "pseudo_labels"),
        *("scored", "splits", "validation"),
    ),
    "metric": ("masks",),
    "plan": ("file",),
    "pnet": ("model", "name"),
}
LOCAL_PATH = "<set in the run's config.yaml>"


@dataclass
class Model:
    weights: Tensors
    description: Tree
    settings: Tree
    provenance: Tree | None = None  # digests of the cases that it trained on, if it knows them
    held_out: list[str] = field(default_factory=list)  # names, which only a run folder may hold

    @property
    def family(self) -> str:
        return str(self.settings["family"])

    def with_network(self, changes: Tree) -> "Model":
        description, settings = (
            tree | {"network": tree.get("network", {}) | changes}
            for tree in (self.description, self.settings)
        )
        return replace(self, description=description, settings=settings)

    def with_stage(self, stage: "Model", weights: Tensors, description: Tree) -> "Model":
        """Adds an earlier stage, whose training cases then count as this model's too."""
        provenance = self.provenance
        if provenance:
            other = stage.provenance or {"complete": False, "training": []}
            provenance = provenance | {
                "complete": provenance["complete"] and other["complete"],
                "training": sorted({*provenance["training"], *other["training"]}),
            }
        merged = self.weights | weights, self.description | description
        return Model(*merged, self.settings, provenance, self.held_out)

    def trees(self) -> Tree:
        trees = {"description": self.description, "settings": self.settings}
        return trees | ({"provenance": self.provenance} if self.provenance else {})

    def record(self) -> str:
        """Returns the metadata that an exported checkpoint carries, to convert back losslessly."""
        return json.dumps({"format": FORMAT_VERSION, **self.trees()})

    def file(self) -> bytes:
        metadata = {
            "format": "pt",
            "ingot_format_version": str(FORMAT_VERSION),
            **{key: json.dumps(tree, allow_nan=False) for key, tree in self.trees().items()},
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


def stored_model(weights: Tensors, trees: Tree, version: int) -> Model:
    """Takes the names of cases and the local paths out of the formats that had them."""
    model = Model(weights, trees["description"], trees["settings"], trees.get("provenance"))
    if version >= 3:
        return model
    held_out = model.description.pop("held_out", None)
    model.held_out = held_out if isinstance(held_out, list) else []
    model.description.pop("held_out_from", None)
    model.description.get("coarse", {}).pop("held_out", None)
    for name, keys in LOCAL_SETTINGS.items():
        section = model.settings.get(name, {}) if name else model.settings
        for key in keys:
            is_choice = key == "scored" and model.family == "monouni"
            if section.get(key) not in (None, "", "auto") and not is_choice:
                section[key] = LOCAL_PATH
    return model


def from_record(record: str | None) -> Model | None:
    if record is None:
        return None
    trees = json.loads(record)
    check_version(trees["format"])
    return stored_model({}, trees, trees["format"])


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
    check_version(version := int(metadata["ingot_format_version"]))
    keys = {"description", "settings"} | ({"provenance"} & metadata.keys())
    trees = {key: json.loads(metadata[key]) for key in keys}
    return stored_model(read_weights(path), trees, version)

"""STAR's checkpoints, which hold only tensors: the network is read from their names and shapes."""

import numpy as np

from converter.checkpoints import Checkpoint
from converter.checks import Refusal, Tree, integer
from converter.model_files import Model, published_settings
from converter.request import Request
from converter.tensors import Shapes, Tensors, batch_norm, fitted, layer
from converter.torch_files import TorchWriter

FILE = "best_model.pkl"
PUBLISHED = {"size": 256, "stacks": 4, "levels": 4, "channels": 256}
SPREAD = "e2h_transform"


def line(first: int, last: int) -> list[int]:
    return list(range(first, last + 1))


def loop(first: int, last: int) -> list[int]:
    return [*line(first, last), first]


# Landmark definitions by their number of points. A checkpoint must also match one's edges.
# fmt: off
DEFINITIONS: dict[int, Tree] = {
    98: {"definition": "WFLW", "between": [[60], [72]], "threshold": 0.1,
         "edges": [line(0, 32), loop(33, 41), loop(42, 50), line(51, 54), line(55, 59),
                   loop(60, 67), loop(68, 75), loop(76, 87), loop(88, 95)]},
    68: {"definition": "300W", "between": [[36], [45]], "threshold": 0.05,
         "edges": [line(0, 16), line(17, 21), line(22, 26), line(27, 30), line(31, 35),
                   loop(36, 41), loop(42, 47), loop(48, 59), loop(60, 67)]},
    29: {"definition": "COFW", "between": [[16], [17]], "threshold": 0.1,
         "edges": [[0, 4, 2, 5, 0], [1, 6, 3, 7, 1], [8, 12, 10, 13, 8], [9, 14, 11, 15],
                   [18, 20, 19, 21, 18], [22, 26, 23, 27, 22], [22, 24, 23, 25, 22]]},
}
# fmt: on


def shapes(network: Tree, points: int, edges: int) -> Shapes:
    width, stacks = network["channels"], integer("number of stacks", network["stacks"], 1, 16)
    result: Shapes = {}

    def conv(name: str, inputs: int, outputs: int, kernel: int = 1) -> None:
        result.update(layer(f"{name}.conv", outputs, inputs, kernel, kernel))

    def norm(name: str, channels: int) -> None:
        result.update(batch_norm(name, channels))

    def residual(name: str, inputs: int = width, outputs: int = width) -> None:
        middle = outputs // 2
        steps = [(inputs, middle, 1), (middle, middle, 3), (middle, outputs, 1)]
        for i, (before, after, kernel) in enumerate(steps, 1):
            norm(f"{name}.bn{i}", before)
            conv(f"{name}.conv{i}", before, after, kernel)
        conv(f"{name}.skip_layer", inputs, outputs)

    def hourglass(name: str, levels: int) -> None:
        for part in ("up1", "low1", "low2", "low3"):
            if part == "low2" and levels > 1:
                hourglass(f"{name}.low2", levels - 1)
            else:
                residual(f"{name}.{part}")

    conv("pre.0", 6 if network["coordinates"] else 3, width // 4, 7)
    norm("pre.0.bn", width // 4)
    residual("pre.1", width // 4, width // 2)
    residual("pre.3", width // 2, width // 2)
    residual("pre.4", width // 2)
    maps = {"heatmaps": points}
    if network["attention"]:
        maps["pointmaps"] = points
    if network["attention"] and edges:
        maps["edgemaps"] = edges
        result |= layer(SPREAD, points, edges, 1, 1)
    for s in range(stacks):
        if network["coordinates"]:
            conv(f"hgs.{s}.coordconv", width + (5 if s else 3), width)
        hourglass(f"hgs.{s}", network["levels"])
        residual(f"features.{s}.0")
        conv(f"features.{s}.1", width, width)
        norm(f"features.{s}.1.bn", width)
        for name, count in maps.items():
            conv(f"out_{name}.{s}", width, count)
        for name, count in ({"features": width} | maps).items() if s < stacks - 1 else ():
            conv(f"merge_{name}.{s}", count, width)
    return result


def network_of(tensors: Tensors, size: int) -> Tree:
    stacks = sum(f"out_heatmaps.{s}.conv.weight" in tensors for s in range(17))
    levels = sum(f"hgs.0.{'low2.' * n}up1.bn1.weight" in tensors for n in range(8))
    multiple = 4 << integer("number of levels", levels, 1, 7)
    if size % multiple or not 16 <= size <= 1024:
        raise Refusal(
            f"cannot run at {size} pixels. Pass a --size up to 1024 that {multiple} divides"
        )
    return {
        "size": size,
        "stacks": stacks,
        "levels": levels,
        "channels": integer("number of channels", 4 * len(tensors["pre.0.conv.weight"]), 8, 1024),
        "coordinates": "hgs.0.coordconv.conv.weight" in tensors,
        "attention": "out_pointmaps.0.conv.weight" in tensors,
    }


def has_edges(tensors: Tensors, edges: list[list[int]]) -> bool:
    """Ingot derives these buffers from the description, so the two must agree."""
    if f"{SPREAD}.weight" not in tensors:
        return True
    weight, bias = tensors[f"{SPREAD}.weight"][..., 0, 0], tensors[f"{SPREAD}.bias"]
    on_edge = np.array([[point in edge for edge in edges] for point in range(len(bias))])
    return np.array_equal(weight, on_edge) and np.array_equal(bias, ~on_edge.any(1))


def landmarks_of(tensors: Tensors, points: int, request: Request) -> Tree:
    # Only training mirrors faces, and it takes the pairs from its own settings.
    landmarks = {"count": points, "flip_pairs": None}
    if points in DEFINITIONS and has_edges(tensors, DEFINITIONS[points]["edges"]):
        return landmarks | DEFINITIONS[points]
    table = tensors.get(f"{SPREAD}.weight", np.empty((points, 0, 1, 1)))
    edges = [np.flatnonzero(column).tolist() for column in table[..., 0, 0].T]
    if not has_edges(tensors, edges) or any(len(edge) < 2 for edge in edges):
        raise Refusal(
            f"its {SPREAD} is not a table of edges with two or more points each. "
            "Give the weights of an unmodified network"
        )
    request.notes.append(
        "its landmarks are not WFLW's, 300W's or COFW's, so errors are measured against their box. "
        "For another distance, evaluate with --set metric.between"
    )
    return landmarks | {"definition": "custom", "edges": edges, "between": [], "threshold": 0.1}


def to_ingot(checkpoint: Checkpoint, request: Request) -> Model:
    tensors, original = checkpoint.tensors, checkpoint.original
    size = original.description["network"]["size"] if original else PUBLISHED["size"]
    if request.size is None and not original:
        request.notes.append(f"the input is taken to be {size} pixels wide. If not, pass --size")
    network = network_of(tensors, size if request.size is None else request.size)
    points = integer("number of points", len(tensors["out_heatmaps.0.conv.weight"]), 2, 1024)
    edges = integer("number of edges", len(tensors.get("out_edgemaps.0.conv.weight", ())), 0, 64)
    weights = fitted(tensors, shapes(network, points, edges), "STAR's network")

    known = original.description["landmarks"] if original else None
    if original and known and known["count"] == points and has_edges(weights, known["edges"]):
        description, settings = original.description, original.settings
    else:
        description = {
            "landmarks": landmarks_of(weights, points, request),
            "framing": {"side": 1.0, "offset": [0.0, 0.0]},
        }
        settings = published_settings("star")
    return Model(weights, description | {"network": network}, settings | {"network": network})


def to_upstream(model: Model, request: Request) -> dict[str, bytes]:
    request.allow_only()
    network, landmarks = model.description["network"], model.description["landmarks"]
    expected = shapes(network, landmarks["count"], len(landmarks["edges"]))
    weights = fitted(model.weights, expected, "its description")
    changes = [f"{key} {network[key]}" for key, usual in PUBLISHED.items() if network[key] != usual]
    changes += [f"no {key}" for key in ("coordinates", "attention") if not network[key]]
    if landmarks["edges"] != DEFINITIONS.get(landmarks["count"], {}).get("edges"):
        changes.append("landmarks of its own")
    if changes:
        request.notes.append(
            f"upstream must be changed to build this network: {', '.join(changes)}"
        )
    writer = TorchWriter()
    state = writer.state_dict(weights, model.record())
    return {"star": writer.file({"net": state, "net_ema": state, "epoch": 0})}

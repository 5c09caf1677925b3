"""tools/convert.py on MonoUNI's checkpoints and on its backbone."""

import json
import pickle
import sys
import types
from collections import OrderedDict
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import test_convert
from safetensors.numpy import load_file, save_file
from test_convert import FILES, NOISE, assert_same_bits, convert, edit, metadata, oracle
from torch_stand_in import STORAGES, load, save

from converter import monouni

in_own_folder, refusal = test_convert.in_own_folder, test_convert.refusal

COUNTER = "num_batches_tracked"
SETTINGS = {"recipe": "monouni", "family": "monouni"}
UNUSED_PROJECTIONS = ("level3.project.", "level4.project.")


def sections(changes=None):
    """Those of the published network, which the description and the settings share."""
    network = {"size": [960, 512], "channels": [16, 32, 64, 128, 256, 512]}
    classes = ["car van", "big_vehicle bus truck", "pedestrian barrow"]
    depth = {"nearest": [0, 30, 60, 90, 120], "farthest": [40, 70, 100, 130, 180]}
    tree = {
        "network": network | {"head_channels": 256, "slots": 50},
        "classes": [names.split() for names in [*classes, "cyclist motorcyclist tricyclist"]],
        "depth": depth | {"focal": [2250, 2800]},
    }
    return edit(tree, changes or {})


def narrow(changes=None):
    widths = {"network.channels": [8, 8, 8, 16, 24, 24], "network.head_channels": 8}
    return sections(widths | (changes or {}))


def state_for(tree):
    return {
        name: np.array(i) if name.endswith(COUNTER) else NOISE[i : i + np.prod(s)].reshape(s)
        for i, (name, s) in enumerate(monouni.shapes(tree).items())
    }


def expected_metadata(tree):
    return {"description": tree | {"tilted": True}, "settings": SETTINGS | tree}


def backbone_of(state, *without):
    prefix = "backbone."
    names = [name.removeprefix(prefix) for name in state if name.startswith(prefix)]
    return {name: state[prefix + name] for name in names if not name.startswith(without)}


def prefixed(state, prefix):
    return {prefix + name: tensor for name, tensor in state.items()}


def save_model(path, tensors, trees):
    texts = {key: json.dumps(tree) for key, tree in trees.items()}
    save_file(tensors, path, texts | {"ingot_format_version": "1"})
    return path


def save_as_of_2017(state, path, python):
    """As PyTorch 0.3 does: no archive, the first way to rebuild a tensor, and Python's old dict."""

    def _rebuild_tensor():
        pass

    _rebuild_tensor.__module__, _rebuild_tensor.__qualname__ = "torch._utils", "_rebuild_tensor"
    kind = STORAGES[np.dtype("f4")]
    torch = types.SimpleNamespace(_rebuild_tensor=_rebuild_tensor, FloatStorage=kind)
    storages = {}

    class Pickler(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, OrderedDict) and python == 2:
                return OrderedDict, ([list(pair) for pair in value.items()],)
            if isinstance(value, np.ndarray):
                strides = tuple(step // value.itemsize for step in value.strides)
                return _rebuild_tensor, (memoryview(value.flatten()), 0, value.shape, strides)
            return NotImplemented

        def persistent_id(self, value):
            if not isinstance(value, memoryview):
                return None
            key = str(len(storages))
            storages[key] = value
            return "storage", kind, key, "cuda:0", len(value), None

    modules = {"torch": torch, "torch._utils": torch}
    with path.open("wb") as file, mock.patch.dict(sys.modules, modules):
        for part in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}, OrderedDict(state)):
            Pickler(file, 2).dump(part)
        pickle.dump(sorted(storages), file, 2)
        for key in sorted(storages):
            file.write(len(storages[key]).to_bytes(8, "little") + storages[key].tobytes())
    return path


# Whole models


def test_the_published_network_has_upstreams_names_and_shapes(capsys):
    _, state = oracle("monouni")
    assert sum(tensor.size for tensor in state.values()) == 22_713_063
    for name in json.loads((FILES / "oracles/monouni.json").read_text())["running_stats"]:
        norm = name.rpartition(".")[0]
        state[name] = state[f"{norm}.bias"] ** 2
        state[f"{norm}.{COUNTER}"] = np.array(147_750)
    optimizer = {"state": {0: {"exp_avg": NOISE[:4]}}, "param_groups": [{"lr": 1e-5}]}
    checkpoint = {"epoch": 150, "model_state": state, "optimizer_state": optimizer}
    model = convert(save(checkpoint, Path("checkpoint_epoch_150.pth")), "m.safetensors")
    assert "960 by 512" in capsys.readouterr().err
    expected = expected_metadata(sections())
    expected["description"]["epoch"] = 150
    assert metadata(model) == expected
    assert_same_bits(load_file(model), state)

    back = load(convert(model, "back") / "checkpoint_epoch_0.pth")
    assert capsys.readouterr().err == ""
    assert_same_bits(back.pop("model_state"), state)
    assert back == {"epoch": 0, "optimizer_state": None}


@pytest.mark.parametrize("prefix", ["", "module."])
def test_a_bare_state_dict_gives_its_widths(prefix, capsys):
    state = state_for(narrow())
    source = save(prefixed(state, prefix), Path("bare.pth"))
    model = convert(source, "m.safetensors", "--input-size", "1280,384")
    assert capsys.readouterr().err == ""
    assert metadata(model) == expected_metadata(narrow({"network.size": [1280, 384]}))
    assert_same_bits(load_file(model), state)


def test_a_narrow_network_follows_the_same_rules():
    depth = {"nearest": [0, 20], "farthest": [30, 60]}
    shapes = monouni.shapes(narrow({"classes": [["car"]], "depth": depth}))
    projected = {name.split(".project")[0] for name in shapes if ".project." in name}
    assert projected == {f"backbone.level{n}{part}" for n in (3, 4) for part in ("", ".tree1")}
    assert shapes["backbone.level4.tree2.root.conv.weight"] == (24, 88, 1, 1)
    assert shapes["feat_up.ida_1.proj_2.conv.weight"] == (16, 24, 3, 3)
    assert shapes["heading.0.weight"] == (8, 19, 3, 3)
    assert (shapes["att_depth.2.bias"], shapes["depth_bin.3.bias"]) == ((2,), (4,))


def test_a_round_trip_from_ingot_loses_nothing(capsys):
    depth = {"nearest": [0, 20], "farthest": [30, 60.5], "focal": [700, 730]}
    own = {"classes": [["car"], ["tram"]], "depth": depth}
    tree = narrow(own | {"network.size": [256, 128], "network.slots": 9})
    trees = {
        "description": tree | {"tilted": False},
        "settings": SETTINGS | tree | {"recipe": "mine", "steps": 7},
    }
    state = state_for(tree)
    model = save_model("m.safetensors", state | {"training/moment": NOISE[:3]}, trees)
    convert(model, "m.pth")
    note = capsys.readouterr().err
    for change in ("size [256, 128]", "head_channels 8", "slots 9", "tram", "focal [700, 730]"):
        assert change in note

    back = convert("m.pth", "back.safetensors")
    assert capsys.readouterr().err == ""
    assert_same_bits(load_file(back), state)
    assert metadata(back) == trees
    resized = convert("m.pth", "resized.safetensors", "--input-size", "64,32")
    assert metadata(resized) == edit(trees, {f"{key}.network.size": [64, 32] for key in trees})


def test_other_classes_are_numbered_even_under_an_old_record(capsys):
    model = save_model("m.safetensors", state_for(narrow()), expected_metadata(narrow()))
    checkpoint = load(convert(model, "m.pth"))
    tree = narrow({"classes": [["class_0"], ["class_1"], ["class_2"]]})
    checkpoint["model_state"].update(state_for(tree))
    back = convert(save(checkpoint, Path("edited.pth")), "back.safetensors")
    assert "named class_0" in capsys.readouterr().err
    assert metadata(back) == expected_metadata(tree)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"depth.nearest": [0, 30, 60]}, "has 3 depth bins"),
        ({"network.channels": [8, 8, 12, 16, 24, 24]}, "multiples of 8"),
        ({"classes": 33 * [["car"]]}, "from 1 to 32"),
    ],
)
def test_a_network_that_ingot_cannot_run_is_refused(refusal, changes, cause):
    assert cause in refusal(save(state_for(narrow(changes)), Path("c.pth")))


@pytest.mark.parametrize("name", ["mean_size", "heatmap.2.weight", "backbone.fc.bias"])
def test_a_missing_tensor_is_named(refusal, name):
    state = state_for(narrow())
    del state[name]
    assert f"lacks {name}" in refusal(save(state, Path("c.pth")))
    assert f"lacks {name}" in refusal(save_model("m", state, expected_metadata(narrow())))


def test_bad_options_are_refused(refusal):
    state = state_for(narrow())
    source, backbone = save(state, Path("c.pth")), save(backbone_of(state), Path("b.pth"))
    for size in ("", "960", "960x512", "960,540", "0,512", "960,512,3", "96000,512"):
        assert "--input-size WIDTH,HEIGHT" in refusal(source, "out", "--input-size", size)
    assert "--size does not apply" in refusal(source, "out", "--size", 256)
    for other in (backbone, convert(source, "model"), FILES / "pytorch/pnet.pt"):
        assert "--input-size does not apply" in refusal(other, "out", "--input-size", "64,64")


# Backbones


@pytest.mark.parametrize("python", [2, 3])
def test_the_imagenet_file_becomes_a_backbone(python, capsys):
    whole = backbone_of(state_for(narrow()))
    counters = {name: np.array(0) for name in whole if name.endswith(COUNTER)}
    state = {name: tensor for name, tensor in whole.items() if name not in counters}
    model = convert(save_as_of_2017(state, Path("dla34.pth"), python), "b.safetensors")
    assert "--pretrained" in capsys.readouterr().err
    assert metadata(model) == {"description": {"part": "backbone"}, "settings": SETTINGS}
    assert_same_bits(load_file(model), prefixed(state | counters, "backbone."))
    assert_same_bits(load(convert(model, "back") / "dla34.pth"), state | counters)


@pytest.mark.parametrize("source", ["timm", "timm/model.safetensors", "timm/pytorch_model.bin"])
@pytest.mark.parametrize("without", [(), UNUSED_PROJECTIONS, ("fc.", *UNUSED_PROJECTIONS)])
def test_timms_files_need_no_unused_tensors(source, without):
    state = backbone_of(state_for(narrow()), *without)
    save(state, Path("timm/pytorch_model.bin"))
    save_file(state, "timm/model.safetensors")
    model = convert(source, "b.safetensors")
    assert_same_bits(load_file(model), prefixed(state, "backbone."))
    assert_same_bits(load(convert(model, "back.pth")), state)
    again = convert("back.pth", "again.safetensors")
    assert metadata(again) == metadata(model)
    assert_same_bits(load_file(again), load_file(model))


@pytest.mark.parametrize("part", ["level3.tree1.project.", "level3.project.0", "level4.tree2."])
def test_a_backbone_with_a_gap_is_refused(refusal, part):
    assert f"lacks {part}" in refusal(save(backbone_of(state_for(narrow()), part), Path("b.pth")))


def test_a_backbone_holds_nothing_else(refusal):
    state = state_for(narrow())
    trees = {"description": {"part": "backbone"}, "settings": SETTINGS}
    assert "no place for" in refusal(save_model("b.safetensors", state, trees))
    save_file(backbone_of(state) | {"level2.tree1.conv3.weight": NOISE[:2]}, "deep.safetensors")
    assert "no place for level2.tree1.conv3" in refusal("deep.safetensors")

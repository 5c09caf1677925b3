"""tools/convert.py without PyTorch. tests/upstream/ tries it against the real programs."""

import errno
import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, ingot
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from torch_stand_in import View, load, save

sys.path.append(str(ROOT / "tools"))
import convert as command

FILES = ROOT / "tests/files"
STORED = FILES / "format-1"
SCAN = STORED / "data/imagesTr/phantom_00_0000.nii.gz"
FACE = STORED / "faces/face_0.png"
FINAL = "fold_0/checkpoint_final.pth"
NETWORK = "architecture.arch_kwargs"
NOISE = np.random.default_rng(0).standard_normal(1 << 23, np.float32)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def status_of(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["convert.py", *map(str, arguments)])
        patch.setattr(command.signal, "signal", lambda *_: None)
        return command.main()


def convert(source, destination, *options):
    assert status_of(source, destination, *options) == 0
    return Path(destination)


@pytest.fixture
def refusal(capsys):
    """Gives the message, which must be one line and leave nothing behind."""

    def run(source, destination="out", *options):
        before = set(Path().rglob("*"))
        capsys.readouterr()
        assert status_of(source, destination, *options) == 2
        assert set(Path().rglob("*")) == before
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return run


def assert_same_bits(ours, theirs):
    assert sorted(ours) == sorted(theirs)
    for name, tensor in ours.items():
        assert (tensor.dtype, tensor.shape) == (theirs[name].dtype, theirs[name].shape), name
        assert tensor.tobytes() == theirs[name].tobytes(), name


def parameters_of(tensors):
    """Without PHTrans's buffers."""
    return {name: t for name, t in tensors.items() if not name.endswith(("index", "mask"))}


def metadata(path, keys=("description", "settings")):
    with safe_open(path, "numpy") as file:
        return {key: json.loads(file.metadata()[key]) for key in keys}


def without_names(trees):
    """What format 1 stored, less its names of cases and its paths."""
    for description in (trees["description"], trees["description"].get("coarse", {})):
        for key in ("held_out", "held_out_from"):
            description.pop(key, None)
    for stage in {"pnet", "coarse"} & trees["settings"].keys():
        trees["settings"][stage]["model"] = "<set in the run's config.yaml>"
    return trees


def edit(tree, changes):
    """Keys are dotted paths, and `...` removes one."""
    for path, value in changes.items():
        *parents, last = path.split(".")
        node = tree
        for key in parents:
            node = node[key]
        if value is ...:
            del node[last]
        else:
            node[last] = value
    return tree


def edit_json(path, changes):
    path.write_text(json.dumps(edit(json.loads(path.read_text()), changes)))


def edited_model(run, path, changes, tensors=None):
    source = STORED / run / "model.safetensors"
    trees = {key: json.dumps(tree) for key, tree in edit(metadata(source), changes).items()}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors or load_file(source), path, trees | {"ingot_format_version": "1"})
    return Path(path)


def predicted(model, source):
    out = Path(f"predicted-{len(list(Path().glob('predicted-*')))}")
    ingot("predict", model, source, "--out", out)
    return {path.name: path.read_bytes() for path in out.glob("[!.]*")}


def oracle(name):
    """Upstream's configuration, and random parameters with its names and shapes."""
    tree = json.loads((FILES / f"oracles/{name}.json").read_text())
    shapes = {name: entry["shape"] for name, entry in tree["parameters"].items()}
    return tree["config"], {
        name: NOISE[i : i + np.prod(shape)].reshape(shape)
        for i, (name, shape) in enumerate(shapes.items())
    }


@pytest.fixture
def results():
    """A results folder as nnU-Net leaves it, with no trace of Ingot."""
    folder = convert(STORED / "run", "results")
    checkpoint = load(folder / FINAL)
    checkpoint["network_weights"] = dict(checkpoint["network_weights"])
    save(checkpoint, folder / FINAL)
    return folder


def edit_plans(results, changes):
    edit_json(
        results / "plans.json", {f"configurations.3d_fullres.{k}": changes[k] for k in changes}
    )


def description_of(results):
    return metadata(convert(results, "model.safetensors"))["description"]


# Round trips from Ingot


@pytest.mark.parametrize("run", ["run", "rnet", "phtrans", "star"])
def test_a_round_trip_from_ingot_loses_only_names_and_paths(run):
    model, source = STORED / run / "model.safetensors", FACE if run == "star" else SCAN
    back = convert(convert(STORED / run, "upstream.pth"), "back.safetensors")
    assert_same_bits(load_file(back), load_file(model))
    trees = edit(metadata(back), {"description.nnunet": ...} if run == "run" else {})
    assert trees == without_names(metadata(model))
    for path in Path().iterdir():
        assert not any(name in path.read_bytes() for name in (b"phantom_0", b"face_3")), path
    assert predicted(back, source) == predicted(model, source)


def trained(out, *flags):
    places = ["--data", STORED / "data", "--out", out, "--cache", "cache"]
    ingot("train", "unet-tiny", *places, "--steps", 2, *flags)
    return Path(out)


@pytest.mark.parametrize(
    "flags",
    [
        "-pl resenc-m --set plan.encoder_blocks=[1,2]",
        "--configuration 2d -tr nnUNetTrainer_onlyMirror01",
        "--configuration 2d -pl resenc-l --set plan.decoder_convs=3",
    ],
)
def test_other_networks_survive_a_round_trip(flags):
    model = trained("run", *flags.split()) / "model.safetensors"
    back = convert(convert("run", "results"), "back.safetensors")
    assert_same_bits(load_file(back), load_file(model))
    assert edit(metadata(back), {"description.nnunet": ...}) == metadata(model)
    assert predicted(back, SCAN) == predicted(model, SCAN)


def test_a_cascade_is_two_results_folders_upstream(refusal):
    for fold in (0, 1):
        trained(f"low/fold_{fold}", "--set", f"fold={fold}", "-tr", "nnUNetTrainerNoMirroring")
    model = trained("run", "--lowres", "low", "-c", cascade_plans()) / "model.safetensors"
    second, first = sorted(convert("run", "results").iterdir())
    assert first.name == "nnUNetTrainer__nnUNetPlans__3d_lowres"
    assert load(first / FINAL)["inference_allowed_mirroring_axes"] is None
    assert_same_bits(
        load_file(convert(first, "first.safetensors")), load_file("low/fold_0/model.safetensors")
    )
    for index, source in enumerate([second, convert("run", "alone.pth")]):
        back = convert(source, f"{index}.safetensors")
        assert_same_bits(load_file(back), load_file(model))
        assert predicted(back, SCAN) == predicted(model, SCAN)
    (first / "fold_0").rename(first / "fold_1")
    assert "has no fold_0" in refusal(second)
    (first / "fold_1").rename(first / "fold_0")
    first.rename("moved")
    assert "--lowres" in refusal(second)
    assert "is not a 3d_lowres" in refusal(second, "out", "--lowres", "run")
    assert convert(second, "given.safetensors", "--lowres", "moved").exists()


def cascade_plans():
    """The stored scans are too small for the planner to give a cascade."""
    plans = json.loads((convert("low", "plans") / "plans.json").read_text())
    cascade = {"inherits_from": "3d_fullres", "previous_stage": "3d_fullres"}
    plans["configurations"]["3d_cascade_fullres"] = cascade
    Path("cascade.json").write_text(json.dumps(plans))
    return "cascade.json"


def test_a_trainer_that_built_its_own_network_is_refused(results, refusal):
    checkpoint = load(results / FINAL) | {"trainer_name": "nnUNetTrainerBN"}
    checkpoint["network_weights"]["encoder.stages.0.0.convs.0.norm.running_mean"] = NOISE[:3]
    save(checkpoint, results / FINAL)
    assert "'nnUNetTrainerBN', builds its own network" in refusal(results)


def test_a_model_keeps_the_digests_of_its_cases_and_gains_those_of_a_stage():
    def provenance(path):
        return metadata(path, ["provenance"])["provenance"]

    run = FILES / "format-3/run"
    back = convert(convert(run, "unet.pth"), "unet.safetensors")
    assert provenance(back) == provenance(run / "model.safetensors")

    for out, recipe, fold in (("p0", "pnet", 0), ("p1", "pnet", 1), ("r0", "rnet", 0)):
        flags = ["--set", f"fold={fold}", "--set", "network.width=4", "--cache", "cache"]
        flags += ["--pnet", "p0"] * (recipe == "rnet")
        ingot("train", recipe, "--data", STORED / "data", "--out", out, "--steps", 1, *flags)
    convert("r0", "r.pth")
    assert len(provenance(convert("r.pth", "same.safetensors"))["training"]) == 1
    assert len(provenance(convert("r.pth", "other.safetensors", "--pnet", "p1"))["training"]) == 2


@pytest.mark.parametrize(
    ("run", "files"),
    [
        ("run", ["fold_0/checkpoint_final.pth", "plans.json", "dataset.json"]),
        ("rnet", ["rnet/best_ckpt_epoch_0000.pt", "pnet/best_ckpt_epoch_0000.pt"]),
        ("phtrans", ["fine/final_checkpoint.pth", "coarse/final_checkpoint.pth"]),
        ("star", ["best_model.pkl"]),
    ],
)
def test_a_folder_gets_upstreams_file_names(run, files):
    folder = convert(STORED / run / "last.safetensors", "upstream")
    assert {path for path in folder.rglob("*") if path.is_file()} == {folder / f for f in files}
    back = convert((folder / files[0]).parent, "back.safetensors")
    last = load_file(STORED / run / "last.safetensors")
    assert_same_bits(
        parameters_of(load_file(back)), {n: t for n, t in last.items() if "/" not in n}
    )


# Round trips from upstream, at the published sizes


def test_unet_has_upstreams_names_and_aliases(results):
    config, parameters = oracle("unet-anisotropic")
    state = dict(parameters)
    for name, tensor in parameters.items():
        unit, kind, part = name.rsplit(".", 2)
        if kind in ("conv", "norm"):
            state[f"{unit}.all_modules.{int(kind == 'norm')}.{part}"] = tensor
    state |= {f"decoder.{name}": t for name, t in state.items() if name.startswith("encoder.")}
    save({"network_weights": state}, results / FINAL)
    keys = ["n_stages", "features_per_stage", "kernel_sizes", "strides", "n_conv_per_stage"]
    edit_plans(results, {f"{NETWORK}.{k}": config[k] for k in [*keys, "n_conv_per_stage_decoder"]})
    edit_plans(results, {"patch_size": [8, 48, 64], "use_mask_for_norm": [False, True]})
    edit_plans(results, {"normalization_schemes": ["CTNormalization", "ZScoreNormalization"]})
    dataset = {key: config[key] for key in ("labels", "regions_class_order")}
    edit_json(results / "dataset.json", dataset | {"channel_names": {"1": "T1", "0": "CT"}})

    model = convert(results, "folds") / "fold_0/model.safetensors"
    assert_same_bits(load_file(model), parameters)
    assert metadata(model)["description"]["channel_names"] == ["CT", "T1"]
    back = convert("folds", "back")
    assert_same_bits(load(back / FINAL)["network_weights"], state)
    for name in ("plans.json", "dataset.json"):
        written, given = (json.loads((folder / name).read_text()) for folder in (back, results))
        written.get("foreground_intensity_properties_per_channel", {}).pop("1", None)
        assert written == given


def test_deepigeos_has_upstreams_names(refusal):
    states = {name: oracle(name)[1] for name in ("pnet", "rnet")}
    save(states["pnet"], Path("p.pt"))
    save({"epoch": 3, "model_state_dict": states["rnet"]}, Path("r.pt"))
    assert "--pnet" in refusal("r.pt")
    assert "is not a pnet model" in refusal("r.pt", "out", "--pnet", "r.pt")
    pnet = convert("p.pt", "p.safetensors")
    for index, given in enumerate(["p.pt", pnet]):
        back = convert(convert("r.pt", f"r{index}", "--pnet", given), f"back{index}")
        for name, state in states.items():
            assert_same_bits(load(back / name / "best_ckpt_epoch_0000.pt"), state)
    assert predicted(pnet, SCAN)
    assert predicted("r0", SCAN)


def swin_buffers(size, window):
    """As the spec defines them, token by token."""
    tokens = list(itertools.product(*map(range, window)))
    index = np.zeros((len(tokens), len(tokens)), np.int64)
    for (i, a), (j, b) in itertools.product(enumerate(tokens), repeat=2):
        d, h, w = (a[axis] - b[axis] + window[axis] - 1 for axis in range(3))
        index[i, j] = (d * (2 * window[1] - 1) + h) * (2 * window[2] - 1) + w
    masks = []
    for corner in itertools.product(*(range(0, n, w) for n, w in zip(size, window, strict=True))):
        wrapped = np.add(corner, tokens) >= np.subtract(size, np.floor_divide(window, 2))
        masks.append(np.where((wrapped[:, None] != wrapped).any(2), -100, 0))
    return index, np.array(masks, np.float32)


def phtrans_checkpoints():
    config = {"DATASET": {"EXTEND_SIZE": 20, "IS_NORMALIZATION_DIRECTION": True}}
    config |= {"MODEL": {"DEEP_SUPERVISION": True}, "VAL": {"IS_POST_PROCESS": True}}
    checkpoints = {}
    for stage in ("coarse", "fine"):
        given, state = oracle(f"phtrans-{stage}")
        keys = {key.upper(): value for key, value in given.items()}
        config["MODEL"][stage.upper()] = keys | {"TYPE": "phtrans", "QKV_BIAS": True}
        config["DATASET"][stage.upper()] = {key: keys[key] for key in ("SIZE", "LABEL_CLASSES")}
        layers = {f"down_layers.{s}": s for s in (2, 3, 4)} | {"up_layers.0": 3, "up_layers.1": 2}
        for layer, s in layers.items():
            index, mask = swin_buffers([n >> s for n in given["size"]], given["window_size"])
            for block in (0, 1):
                state[f"{layer}.swin_blocks.{block}.attn.relative_position_index"] = index
            state[f"{layer}.swin_blocks.1.attn_mask"] = mask
        checkpoints[stage] = {"state_dict": state, "config": config}
    return checkpoints


def test_phtrans_has_upstreams_names_and_buffers():
    checkpoints = phtrans_checkpoints()
    for stage, checkpoint in checkpoints.items():
        save(checkpoint, Path(f"{stage}.pth"))
    assert (
        metadata(convert("coarse.pth", "c.safetensors"))["settings"]["family"] == "phtrans-coarse"
    )
    model = convert("fine.pth", "f.safetensors", "--coarse", "coarse.pth")
    assert metadata(model)["description"]["labels"]["left kidney"] == 13
    back = convert(model, "back")
    for stage, checkpoint in checkpoints.items():
        written = load(back / stage / "final_checkpoint.pth")
        assert_same_bits(written["state_dict"], checkpoint["state_dict"])
        for section in ("MODEL", "DATASET"):
            ours, theirs = (c["config"][section][stage.upper()] for c in (written, checkpoint))
            assert {key for key in ours if ours[key] != theirs[key]} <= {"QKV_BIAS"}


def test_star_has_upstreams_names_and_buffers():
    _, state = oracle("star")
    assert len(state) == 902
    norms = [name.removesuffix(".weight") for name, t in state.items() if ".bn" in name]
    for norm in (name for name in norms if not name.endswith(".bias")):
        state |= {f"{norm}.running_{part}": state[f"{norm}.bias"] ** 2 for part in ("mean", "var")}
        state[f"{norm}.num_batches_tracked"] = np.array(29_500)
    edge = np.searchsorted([32, 41, 50, 54, 59, 67, 75, 87, 95], np.arange(98))
    on_edge = np.eye(10, dtype=np.float32)[edge]
    state["e2h_transform.weight"], state["e2h_transform.bias"] = (
        on_edge[:, :9, None, None],
        on_edge[:, 9],
    )
    assert len(state) == 1450
    model = convert(save({"net": state, "epoch": 500}, Path("best.pkl")), "star.safetensors")
    description = metadata(model)["description"]
    assert description["landmarks"]["definition"] == "WFLW"
    assert list(description["network"].values()) == [256, 4, 4, 256, True, True]
    assert_same_bits(load(convert(model, "back.pkl"))["net"], state)


@pytest.mark.parametrize("count", [98, 68, 29])
def test_stars_definitions_are_the_programs(count):
    from converter.star import DEFINITIONS

    Path("faces").mkdir()
    for index in range(2):
        shutil.copy(FACE, f"faces/{index}.png")
        points = "\n".join(f"{5 + i % 10} {5 + i // 10 + index}" for i in range(count))
        Path(f"faces/{index}.pts").write_text(f"version: 1\nn_points: {count}\n{{\n{points}\n}}\n")
    plan = json.loads(ingot("check", "star-tiny", "--data", "faces", "--json"))["plan"]
    assert DEFINITIONS[count].items() <= plan["landmarks"].items()


# Files that torch.save wrote


def counting(shape):
    return ((np.arange(np.prod(shape), dtype=np.float32) % 251 - 125) / 128).reshape(shape)


def test_every_type_and_layout_is_read(capsys):
    tensors = load_file(convert(FILES / "pytorch/pnet.pt", "p.safetensors"))
    assert "float64 is rounded" in capsys.readouterr().err
    assert sorted(tensors) == sorted(oracle("pnet")[1])
    assert_same_bits(tensors, {name: counting(t.shape) for name, t in tensors.items()})


def test_the_old_format_and_a_cfgnode_are_read():
    model = convert(FILES / "pytorch/phtrans.pth", "p.safetensors")
    weights = parameters_of(load_file(model))
    assert_same_bits(weights, {name: counting(t.shape) for name, t in weights.items()})
    assert metadata(model)["settings"]["data"] == {"classes": 3, "margin_mm": 15}
    assert predicted(model, SCAN)


class Payload:
    def __reduce__(self):
        return open, (str(Path("ran").absolute()), "w")


def test_no_code_in_a_pickle_runs(refusal):
    pickle.loads(pickle.dumps(Payload())).close()
    Path("ran").unlink()  # so it does work on a trusting reader
    state = oracle("pnet")[1]
    convert(save({"model_state_dict": state, "extra": Payload()}, Path("beside.pt")), "model")
    assert "not a plain tensor" in refusal(
        save(state | {"block1.0.bias": Payload()}, Path("in.pt"))
    )
    assert "holds no state dict" in refusal(save(Payload(), Path("alone.pt")))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (View(NOISE[:16], 0, (1 << 40,), (0,)), "more data than it holds"),
        (View(NOISE[:16], 1, (16,), (1,)), "past the end"),
        (View(NOISE[:16], 15, (16,), (-1,)), "impossible"),
        (NOISE[:15], "is [15], and should be [16]"),
        (np.arange(16), "int64"),
        (np.full(16, np.nan, np.float32), "NaN"),
    ],
)
def test_a_bad_tensor_is_refused(refusal, tensor, cause):
    assert cause in refusal(save(oracle("pnet")[1] | {"block1.0.bias": tensor}, Path("p.pt")))


@pytest.mark.parametrize("file", ["pytorch/pnet.pt", "pytorch/phtrans.pth"])
def test_damage_never_gives_a_traceback(refusal, file):
    data, path = (FILES / file).read_bytes(), Path("damaged.pth")
    for length in [0, 1, 30, 1000, len(data) // 2, len(data) - 1]:
        path.write_bytes(data[:length])
        refusal(path)
    random = np.random.default_rng(0)
    for index in range(100):
        damaged = bytearray(data)
        damaged[random.integers(len(data) // 3)] = random.integers(256)
        path.write_bytes(damaged)
        assert status_of(path, f"{index}.safetensors") in (0, 2)


def test_a_member_that_inflates_is_refused(refusal):
    with zipfile.ZipFile("big.pth", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("big/data.pkl", bytes(1 << 22))
    assert "more data than it holds" in refusal("big.pth")


# nnU-Net's plans


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"patch_size": [12, 14]}, "a list of 2"),
        ({"patch_size": [12, 12, 13]}, "a multiple of [1, 2, 2]"),
        ({"previous_stage": "3d_lowres"}, "do not fit"),
        ({"inherits_from": "3d_fullres"}, "inherits from itself"),
        ({"preprocessor_name": "Mine"}, "preprocessor_name"),
        ({"normalization_schemes": ["Mine"]}, "normalisation"),
        ({"resampling_fn_data": "resample_torch_fornnunet"}, "resampling_fn_data"),
        ({"resampling_fn_data_kwargs.order": 1}, "order"),
        ({"resampling_fn_data_kwargs.force_separate_z": ...}, "force_separate_z is False"),
        ({"resampling_fn_probabilities_kwargs.order_z": 1}, "order_z"),
        ({"architecture.network_class_name": "mine.AttentionUNet"}, "AttentionUNet"),
        ({f"{NETWORK}.n_conv_per_stage": [0, 3]}, "n_conv_per_stage"),
        ({f"{NETWORK}.norm_op": "torch.nn.BatchNorm3d"}, "norm_op"),
        ({f"{NETWORK}.norm_op_kwargs.eps": 1e-3}, "eps"),
        ({f"{NETWORK}.nonlin": "torch.nn.ReLU"}, "nonlin"),
        ({f"{NETWORK}.nonlin_kwargs.negative_slope": 0.1}, "negative_slope"),
        ({f"{NETWORK}.nonlin_first": True}, "nonlin_first"),
        ({f"{NETWORK}.attention": True}, "attention"),
        ({f"{NETWORK}.features_per_stage": [3, 5]}, "do not fit"),
        ({"spacing": ...}, "lacks 'spacing'"),
        ({"spacing": [1, 1, "1"]}, "spacing"),
    ],
)
def test_what_ingot_does_not_compute_is_refused(results, refusal, changes, cause):
    edit_plans(results, changes)
    assert cause in refusal(results)


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("plans.json", {"image_reader_writer": "ZarrIO"}, "ZarrIO"),
        ("plans.json", {"label_manager": "Mine"}, "label_manager"),
        ("plans.json", {"transpose_forward": [1, 0, 2]}, "does not undo"),
        ("dataset.json", {"labels.lesion": 3}, "not 0, 1, 2"),
        ("dataset.json", {"labels.lesion": ..., "labels.Ignore": 2}, "'Ignore'"),
        ("dataset.json", {"labels.organ": [1, 2]}, "regions_class_order"),
    ],
)
def test_other_files_are_checked_too(results, refusal, file, changes, cause):
    edit_json(results / file, changes)
    assert cause in refusal(results)


def test_older_plans_and_inheritance_are_read(results):
    expected = description_of(results)
    Path("model.safetensors").unlink()
    plans = json.loads((results / "plans.json").read_text())
    parent = plans["configurations"]["3d_fullres"]
    network = parent.pop("architecture")["arch_kwargs"]
    parent |= {"UNet_class_name": "PlainConvUNet", "UNet_base_num_features": 3}
    parent |= {"unet_max_num_features": 4, "conv_kernel_sizes": network["kernel_sizes"]}
    parent |= {"pool_op_kernel_sizes": network["strides"], "n_conv_per_stage_encoder": [2, 2]}
    parent |= {"n_conv_per_stage_decoder": [2]}
    child = {"inherits_from": "parent", "spacing": parent["spacing"]}
    plans["configurations"] = {"parent": parent | {"spacing": [9, 9, 9]}, "3d_fullres": child}
    (results / "plans.json").write_text(json.dumps(plans))
    assert description_of(results) == expected


def test_a_reader_that_reorients_is_kept_and_followed(results):
    edit_json(results / "plans.json", {"image_reader_writer": "NibabelIOWithReorient"})
    edit_json(results / "dataset.json", {"file_ending": ".nii"})
    assert description_of(results)["orientation"] == "RAS"
    back = convert("model.safetensors", "back")
    for name in ("plans.json", "dataset.json"):
        assert json.loads((back / name).read_text()) == json.loads((results / name).read_text())


def test_an_orientation_can_be_given_to_a_model_that_records_none(results, refusal):
    assert description_of(results)["orientation"] == ""
    model = convert(results, "given.safetensors", "--orientation", "lps")
    assert metadata(model)["description"]["orientation"] == "LPS"
    assert "where x, y and z point" in refusal(results, "out", "--orientation", "LRS")
    edit_json(results / "plans.json", {"image_reader_writer": "NibabelIOWithReorient"})
    assert "was trained in RAS" in refusal(results, "out", "--orientation", "LPS")


@pytest.mark.parametrize(("axes", "letters"), [((0, 1), ["z", "x"]), (None, []), (..., [])])
def test_mirroring_goes_to_the_files_axes(results, axes, letters):
    key = "inference_allowed_mirroring_axes"
    edit_json(
        results / "plans.json", {"transpose_forward": [2, 0, 1], "transpose_backward": [1, 2, 0]}
    )
    checkpoint = edit(load(results / FINAL), {key: axes})
    save(checkpoint, results / FINAL)
    model = convert(results, "model.safetensors")
    assert metadata(model)["settings"]["augmentation"]["mirror_axes"] == letters
    assert load(convert(model, "back.pth"))[key] == (axes if letters else None)


def test_aliases_must_agree(results, refusal):
    checkpoint = load(results / FINAL)
    checkpoint["network_weights"]["decoder.encoder.stages.0.0.convs.0.norm.bias"] = NOISE[:3]
    assert "alias" in refusal(save(checkpoint, Path("c.pth")))


def test_folds_and_their_held_out_cases(results, refusal, capsys):
    for fold in (1, 2, "all"):
        shutil.copytree(results / "fold_0", results / f"fold_{fold}")
    for fold in (0, 1, "all"):
        (results / f"fold_{fold}/validation").mkdir()
        (results / f"fold_{fold}/validation/phantom_00.nii.gz").touch()
    cases = [{"prediction_file": r"D:\validation\phantom_01.nii.gz"}]
    (results / "fold_1/validation/summary.json").write_text(json.dumps({"metric_per_case": cases}))
    (results / "fold_2/checkpoint_final.pth").rename(results / "fold_2/checkpoint_best.pth")

    convert(results / FINAL, (results / FINAL).with_suffix(".safetensors"))  # it is in nobody's way
    folds = convert(results, "folds")
    assert "fold_2: has no checkpoint_final.pth" in capsys.readouterr().err
    models = {path.name: metadata(path / "model.safetensors") for path in folds.iterdir()}
    assert [models[name]["settings"]["fold"] for name in sorted(models)] == [0, 1, "all"]
    assert {p.parent.name: json.loads(p.read_text()) for p in folds.glob("*/split.json")} == {
        "fold_0": {"val": ["phantom_00"]},
        "fold_1": {"val": ["phantom_01"]},
    }
    assert not any(b"phantom" in path.read_bytes() for path in folds.glob("*/model.safetensors"))
    data = ["--data", STORED / "data", "--split", "val", "--json"]
    assert len(json.loads(ingot("evaluate", folds / "fold_1", *data))["cases"]) == 1
    assert sorted(path.name for path in convert(folds, "back").glob("fold_*")) == sorted(models)

    assert "3 folds" in refusal(results, "one.safetensors")
    assert "--checkpoint checkpoint_best.pth" in refusal(results / "fold_2")
    best = convert(results / "fold_2", "best", "--checkpoint", "checkpoint_best.pth")
    assert os.listdir(best) == ["fold_2"]


def test_a_checkpoint_alone_finds_its_plans(results, refusal):
    checkpoint = load(results / FINAL)
    convert(save(checkpoint, Path("whole/c.pth")), "whole.safetensors")
    bare = save(checkpoint["network_weights"], Path("bare/c.pth"))
    assert "plans.json" in refusal(bare)
    for name in ("plans.json", "dataset.json"):
        shutil.copy(results / name, "bare")
    convert(bare, "bare.safetensors")


# What upstream cannot do


def test_gaps_in_labels_need_consent(refusal, capsys):
    labels = {"air": 0, "organ": 2, "lesion": 4, "ignore": 255}
    model = edited_model("run", "gaps.safetensors", {"description.labels": labels})
    assert "--renumber-labels" in refusal(model)
    results = convert(model, "results", "--renumber-labels", "--file-ending", "nrrd")
    assert "2 as 1, 4 as 2" in capsys.readouterr().err
    dataset = json.loads((results / "dataset.json").read_text())
    assert dataset["labels"] == {"background": 0, "organ": 1, "lesion": 2, "ignore": 3}
    assert dataset["file_ending"] == ".nrrd"
    assert description_of(results)["labels"] == labels

    model = edited_model("phtrans", "fine.safetensors", {"description.labels.lesion": 7})
    assert "7 as 2" in refusal(model)


@pytest.mark.parametrize(("orientation", "axes"), [("RAS", (0, 1)), ("PSL", (1, 2)), ("", None)])
def test_paired_labels_are_not_mirrored_from_side_to_side(orientation, axes):
    changes = {"settings.augmentation.mirror_pairs": [["organ", "lesion"]]}
    model = edited_model("run", "m.safetensors", changes | {"description.orientation": orientation})
    assert load(convert(model, "m.pth"))["inference_allowed_mirroring_axes"] == axes
    assert metadata(convert("m.pth", "back.safetensors"))["settings"] == metadata(model)["settings"]


def test_folds_must_share_their_plans(refusal):
    edited_model("run", "folds/fold_0/model.safetensors", {})
    edited_model("run", "folds/fold_1/model.safetensors", {"description.spacing": [1, 1, 1]})
    assert "other plans" in refusal("folds")


@pytest.mark.parametrize(("biased", "dropout"), [(True, 0), (False, 0.1)])
def test_phtrans_drop_rate_switches_upstreams_bias(biased, dropout):
    tensors = load_file(STORED / "phtrans/model.safetensors")
    for name in [name for name in tensors if biased and name.startswith("down") and "qkv" in name]:
        tensors[name.replace("weight", "bias")] = NOISE[: len(tensors[name])]
    changes = {"description.network.qkv_bias": biased, "description.network.dropout": dropout}
    model = edited_model("phtrans", "m.safetensors", changes, tensors)
    assert bool(load(convert(model, "m.pth"))["config"]["MODEL"]["FINE"]["DROP_RATE"]) == biased
    assert metadata(convert("m.pth", "back.safetensors")) == without_names(metadata(model))


def test_phtrans_stage_may_need_naming(refusal):
    convert(STORED / "phtrans", "m.pth")
    checkpoint = load(Path("m.coarse.pth"))
    checkpoint["state_dict"] = dict(checkpoint["state_dict"])
    for section in ("MODEL", "DATASET"):
        checkpoint["config"][section]["FINE"] = checkpoint["config"][section]["COARSE"]
    assert "--stage" in refusal(save(checkpoint, Path("both.pth")))
    model = convert("both.pth", "c.safetensors", "--stage", "coarse")
    assert metadata(model)["settings"]["family"] == "phtrans-coarse"

    mask = "down_layers.1.swin_blocks.1.attn_mask"
    checkpoint["state_dict"][mask] = 0 * checkpoint["state_dict"][mask]
    assert mask in refusal(save(checkpoint, Path("both.pth")), "out", "--stage", "fine")


def test_stars_own_edges_are_read_from_its_buffers(refusal):
    state = dict(load(convert(STORED / "star", "s.pkl"))["net"])
    assert "net_ema" in refusal(save({"net": state}, Path("own.pkl")), "out", "--ema")
    assert "--size" in refusal("own.pkl", "out", "--size", 20)
    model = convert("own.pkl", "own.safetensors", "--size", 16)
    assert metadata(model)["description"]["landmarks"]["edges"] == [[0, 1], [2, 3, 4]]
    points = [predicted(each, FACE)["face_0.pts"] for each in (model, STORED / "star")]
    assert points[0] == points[1]
    state["e2h_transform.weight"] = state["e2h_transform.weight"] / 2
    assert "e2h_transform" in refusal(save({"net": state}, Path("own.pkl")))


# The command


def test_bad_usage_is_refused(refusal):
    pnet = FILES / "pytorch/pnet.pt"
    save_file({"a": NOISE[:2]}, "foreign.safetensors")
    Path("cut.safetensors").write_bytes((STORED / "run/model.safetensors").read_bytes()[:-9])
    Path("empty").mkdir()
    assert "Check the path" in refusal("missing.pth")
    assert "holds no checkpoint" in refusal("empty")
    assert "pnet.pt" in refusal(FILES / "pytorch")
    assert "not an Ingot model" in refusal("foreign.safetensors")
    assert "cut short" in refusal("cut.safetensors")
    assert "an Ingot model already" in refusal(STORED / "run", "out.safetensors")
    assert ".safetensors file or a folder" in refusal(pnet, "out.pth")
    assert "--size does not apply" in refusal(pnet, "out", "--size", 0)
    assert "another destination" in refusal(pnet, "cut.safetensors/out")


def test_nothing_is_overwritten(refusal):
    Path("full").mkdir()
    for name in ("r.pnet.pt", "full/notes"):
        Path(name).write_text("mine")
    for destination in ("r.pt", "r.pnet.pt", "full"):
        assert "exists already" in refusal(STORED / "rnet", destination)
    assert Path("r.pnet.pt").read_text() == "mine"
    Path("empty").mkdir()
    convert(STORED / "rnet", "empty")


def test_a_full_disk_leaves_nothing(monkeypatch, capsys):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail)
    assert status_of(STORED / "run", "deep/down/results") == 1
    assert "No space" in capsys.readouterr().err
    assert os.listdir() == []


def test_it_runs_as_a_program_and_names_missing_packages():
    arguments = [ROOT / "tools/convert.py", FILES / "pytorch/pnet.pt", "p.safetensors"]
    assert os.access(arguments[0], os.X_OK)
    bare = subprocess.run([sys.executable, "-S", *arguments], capture_output=True, text=True)
    assert (bare.returncode, bare.stderr.count("\n")) == (1, 1)
    assert "convert-requirements.txt" in bare.stderr
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    assert done.stdout == "p.safetensors\n"

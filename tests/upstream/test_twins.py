"""The PyTorch twins load what the converter writes, strictly, and it reads what they save."""

import json

import pytest
import torch
from conftest import ROOT, bits, convert, ingot, run
from safetensors.torch import load_file
from yacs.config import CfgNode

from twins.phtrans import PHTrans
from twins.pnet import PNet
from twins.star import Star
from twins.unet import UNet

STORED = ROOT / "tests/files/format-1"
SCAN = STORED / "data/imagesTr/phantom_00_0000.nii.gz"
PHTRANS_KEYS = {
    "features": "BASE_NUM_FEATURES",
    "growth": "FEAT_MAP_MUL_ON_DOWNSCALE",
    "most_features": "MAX_NUM_FEATURES",
    "convolution_only_stages": "NUM_ONLY_CONV_STAGE",
    "strides": "POOL_OP_KERNEL_SIZES",
    "depths": "DEPTHS",
    "heads": "NUM_HEADS",
    "window": "WINDOW_SIZE",
    "channel_dropout": "DROPOUT_P",
    "drop_path": "DROP_PATH_RATE",
}


def phtrans_config(features):
    """A small network, as the twin takes it and as upstream stores it."""
    network = {"size": [12, 8, 4], "window": [3, 2, 2], "features": features, "growth": 2}
    network |= {"most_features": 200, "convolution_only_stages": 1, "strides": [[2, 2, 2]]}
    network |= {"depths": [2], "heads": [2], "channel_dropout": 0.1, "drop_path": 0.1}
    stage = {key: network[ours] for ours, key in PHTRANS_KEYS.items()}
    stage |= {"TYPE": "phtrans", "NUM_CONV_PER_STAGE": 2, "CONV_KERNEL_SIZES": 2 * [[3, 3, 3]]}
    stage |= {"MLP_RATIO": 1.0, "QKV_BIAS": True, "QK_SCALE": None, "DROP_RATE": 0.0}
    dataset = {"EXTEND_SIZE": 15, "IS_NORMALIZATION_DIRECTION": True}
    for name, classes in (("COARSE", 2), ("FINE", 3)):
        dataset[name] = {"SIZE": network["size"], "LABEL_CLASSES": classes}
    model = {"DEEP_SUPERVISION": True, "COARSE": stage, "FINE": stage}
    config = CfgNode({"DATASET": dataset, "MODEL": model, "VAL": {"IS_POST_PROCESS": True}})
    config.freeze()
    return network, config


def load_phtrans(path, stage):
    """Rebuilt from the file's own config, by attribute, as upstream's predictor does it."""
    with torch.serialization.safe_globals([CfgNode]):
        checkpoint = torch.load(path, weights_only=True)
    model = getattr(checkpoint["config"].MODEL, stage)
    data = getattr(checkpoint["config"].DATASET, stage)
    assert not model.DROP_RATE, "upstream would give the queries a bias"
    network = {ours: getattr(model, key) for ours, key in PHTRANS_KEYS.items()}
    twin = PHTrans(network | {"size": data.SIZE}, data.LABEL_CLASSES, True)
    derived = {name: buffer.clone() for name, buffer in twin.named_buffers()}
    twin.load_state_dict(checkpoint["state_dict"])
    assert all(torch.equal(buffer, derived[name]) for name, buffer in twin.named_buffers())
    return twin


@pytest.mark.parametrize("recipe", ["unet", "unet-resenc-m", "unet-2d"])
def test_the_unets_twin_gives_ingots_logits(tmp_path, recipe):
    options = ["--data", STORED / "data", "--steps", 3, "--cache", tmp_path / "cache"]
    options += ["--set=plan.patch=[16,16,16]", "--set=plan.spacing=[1,1,1]", "--set=batch_size=2"]
    plan = json.loads(ingot("check", recipe, *options[:2], *options[6:], "--json"))["plan"]
    ingot("train", recipe, *options, "--out", tmp_path / "run")
    run(ROOT / "build/bin/ingot", "export", tmp_path / "run", "--out", tmp_path, "--samples")
    sample = load_file(tmp_path / "model.sample.safetensors")
    twin = UNet(1, plan, len(plan["labels"]), True, sample["image"].dim() - 2)
    twin.load_state_dict(load_file(tmp_path / "run/model.safetensors"))
    with torch.no_grad():
        torch.testing.assert_close(twin(sample["image"])[0], sample["logits"], atol=1e-4, rtol=0)


def test_deepigeos_from_pytorch(tmp_path):
    twins = {"pnet": PNet(1, 16, 2, 0.5), "rnet": PNet(4, 16, 2, 0.5)}
    for name, twin in twins.items():
        torch.save(torch.nn.DataParallel(twin).state_dict(), tmp_path / f"{name}.pt")
    model = convert(tmp_path / "rnet.pt", tmp_path / "model", "--pnet", tmp_path / "pnet.pt")
    ingot("predict", model, SCAN, "--out", tmp_path / "masks")
    back = convert(model, tmp_path / "back")
    for name, twin in twins.items():
        state = torch.load(back / name / "best_ckpt_epoch_0000.pt", weights_only=True)
        assert bits(state) == bits(twin.state_dict())
        twin.load_state_dict(state)


def test_deepigeos_from_ingot(tmp_path):
    convert(STORED / "rnet", tmp_path / "r.pt")
    for name, inputs in (("r.pt", 4), ("r.pnet.pt", 1)):
        PNet(inputs, 4, 2, 0).load_state_dict(torch.load(tmp_path / name, weights_only=True))


def test_phtrans_from_pytorch(tmp_path):
    network, config = phtrans_config(features=8)
    twins = {"coarse": PHTrans(network, 2, True), "fine": PHTrans(network, 3, True)}
    for name, twin in twins.items():
        optimizer = torch.optim.AdamW(twin.parameters()).state_dict()
        checkpoint = {"state_dict": twin.state_dict(), "optimizer": optimizer, "config": config}
        torch.save(checkpoint, tmp_path / f"{name}.pth")
    model = convert(tmp_path / "fine.pth", tmp_path / "model", "--coarse", tmp_path / "coarse.pth")
    ingot("predict", model, SCAN, "--out", tmp_path / "masks")
    back = convert(model, tmp_path / "back")
    coarse, fine = (load_phtrans(back / n / "final_checkpoint.pth", n.upper()) for n in twins)
    assert bits(fine.state_dict()) == bits(twins["fine"].state_dict())
    # A carried stage's buffers are derived anew, and the twin's masks have zeros with a sign.
    assert bits(dict(coarse.named_parameters())) == bits(dict(twins["coarse"].named_parameters()))


def test_phtrans_from_ingot(tmp_path):
    network, _ = phtrans_config(features=8)
    options = [f"--set=network.{key}={json.dumps(value)}" for key, value in network.items()]
    options += ["--data", STORED / "data", "--steps", 3, "--cache", tmp_path / "cache"]
    ingot("train", "phtrans-coarse", *options, "--out", tmp_path / "c")
    ingot("train", "phtrans-fine", *options, "--out", tmp_path / "f", "--coarse", tmp_path / "c")
    back = convert(tmp_path / "f", tmp_path / "back")
    for stage in ("coarse", "fine"):
        twin = load_phtrans(back / stage / "final_checkpoint.pth", stage.upper())
        trained = load_file(tmp_path / stage[0] / "model.safetensors")
        own = {name: t for name, t in trained.items() if not name.startswith("coarse.")}
        assert bits(twin.state_dict()) == bits(own)


@pytest.mark.parametrize("attention", [True, False])
def test_star_from_pytorch(tmp_path, attention):
    shape = {"size": 32, "stacks": 2, "levels": 2, "channels": 16, "attention": attention}
    twins = {key: Star(shape, 5, [[0, 1], [1, 2, 3]], True) for key in ("net", "net_ema")}
    torch.save({key: twin.state_dict() for key, twin in twins.items()}, tmp_path / "star.pkl")
    for key, options in {"net": [], "net_ema": ["--ema"]}.items():
        model = convert(tmp_path / "star.pkl", tmp_path / key, "--size", 32, *options)
        ingot("predict", model, STORED / "faces/face_0.png", "--out", model / "points")
        state = torch.load(convert(model, tmp_path / f"{key}.pkl"), weights_only=True)["net"]
        assert bits(state) == bits(twins[key].state_dict())
        twins[key].load_state_dict(state)


def test_star_from_ingot(tmp_path):
    state = torch.load(convert(STORED / "star", tmp_path / "star.pkl"), weights_only=True)["net"]
    shape = {"size": 16, "stacks": 1, "levels": 1, "channels": 8, "attention": True}
    Star(shape, 5, [[0, 1], [2, 3, 4]], True).load_state_dict(state)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_every_pickle_protocol(tmp_path, protocol):
    state = PNet(1, 4, 2, 0).state_dict()
    checkpoint = {"model_state_dict": state, "more": [{1}, frozenset([2]), b"3", bytearray(4)]}
    torch.save(checkpoint, tmp_path / "p.pt", pickle_protocol=protocol)
    assert bits(load_file(convert(tmp_path / "p.pt", tmp_path / "p.safetensors"))) == bits(state)

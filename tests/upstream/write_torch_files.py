"""Writes tests/files/pytorch/, which lets CI test the converter on real files of torch.save."""

import numpy as np
import torch
from conftest import ROOT
from test_twins import phtrans_config

from twins.phtrans import PHTrans
from twins.pnet import PNet

FOLDER = ROOT / "tests/files/pytorch"


def counting(tensor):
    """Values that every floating type holds exactly."""
    return ((torch.arange(tensor.numel()) % 251 - 125) / 128).reshape(tensor.shape)


def write_pnet():
    """With every type and layout that a tensor may have."""
    tensors = {name: counting(t) for name, t in PNet(1, 4, 2, 0).state_dict().items()}
    for name, dtype in {"1.0": torch.float16, "1.2": torch.bfloat16, "2.0": torch.float64}.items():
        tensors[f"block{name}.weight"] = tensors[f"block{name}.weight"].to(dtype)
    tensors["block3.0.weight"] = tensors["block3.0.weight"].to(memory_format=torch.channels_last_3d)
    tensors["block4.0.weight"] = torch.nn.Parameter(tensors["block4.0.weight"])
    shared = torch.stack([torch.zeros(4), tensors["block1.0.bias"], tensors["block1.2.bias"]], 1)
    tensors["block1.0.bias"], tensors["block1.2.bias"] = shared[:, 1], shared[:, 2]
    state = {f"module._orig_mod.{name}": tensor for name, tensor in tensors.items()}
    extras = {"epoch": np.int64(3), "losses": np.ones(2), "device": torch.device("cpu")}
    torch.save({"model_state_dict": state, **extras}, FOLDER / "pnet.pt")


def write_phtrans():
    """In the format before PyTorch 1.6, with a real CfgNode."""
    network, config = phtrans_config(features=4)
    twin = PHTrans(network, 3, True).half()
    for parameter in twin.parameters():
        parameter.data.copy_(counting(parameter))
    checkpoint = {"arch": "PHTrans", "state_dict": twin.state_dict(), "config": config}
    torch.save(checkpoint, FOLDER / "phtrans.pth", _use_new_zipfile_serialization=False)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_pnet()
    write_phtrans()

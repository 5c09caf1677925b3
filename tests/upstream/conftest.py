"""Tests against PyTorch and the real nnU-Net. They are too large to install in CI."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "bench"))
os.environ["nnUNet_def_n_proc"] = "1"  # noqa: SIM112 (nnU-Net reads it as it is imported)


def run(*command):
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)


def ingot(*arguments):
    return run(ROOT / "build/bin/ingot", *arguments, "--devices", "cpu").stdout


def convert(source, destination, *options):
    run(sys.executable, ROOT / "tools/convert.py", source, destination, *options)
    return destination


def bits(tensors):
    arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}

"""Time a click, and a U-Net's prediction beside PyTorch's with the same weights, on one device."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from time_twin import captured, tune_for_gpu, tune_inductor
from twins.unet import UNet
from twins.windows import Windows

RUNS = 7


@dataclass(frozen=True)
class Sizes:
    recipe: str
    patch: int
    scan: tuple[int, int, int]  # z, y, x
    clicked_scan: tuple[int, int, int]


FULL = Sizes("unet", 128, (256, 256, 256), (155, 240, 240))
SMALL = Sizes("unet-tiny", 32, (64, 64, 64), (40, 60, 60))


def train(folder: Path, recipe: str, *more: str) -> Path:
    """Train for one step only, since prediction time does not depend on the weights."""
    places = [f"--data={folder}/data", f"--out={folder}/{recipe}", f"--cache={folder}/cache"]
    command = ["ingot", "train", recipe, *places, "--steps=1", *more]
    subprocess.run(command, check=True, capture_output=True)
    return folder / recipe


def time_library(model: Path, size: tuple[int, int, int]) -> dict[str, Any]:
    voxels = np.random.default_rng(0).uniform(1, 100, size).astype(np.float32)
    files = model / "voxels.raw", model / "labels.raw"
    voxels.tofile(files[0])
    flags = ["--size", ",".join(map(str, size[::-1])), "--runs", str(RUNS)]
    output = subprocess.check_output(["ingot_prediction_bench", model, *files, *flags])
    labels = np.fromfile(files[1], np.uint8).reshape(size)
    return dict(json.loads(output), voxels=voxels, labels=labels)


def time_twin(model: Path, ours: dict[str, Any], compiled: bool) -> tuple[list[float], float]:
    """Return PyTorch's times, and the fraction of voxels whose label agrees with Ingot's."""
    plan = ours["description"]
    device = "cpu" if ours["device"].startswith("cpu") else "cuda"
    if device == "cuda":
        tune_for_gpu()
    classes = len(plan["labels"])
    network = UNet(1, plan["features"], plan["strides"], classes, not compiled)
    network.load_state_dict(load_file(model / "model.safetensors"))
    network.to(device, memory_format=torch.channels_last_3d)
    windows = Windows(network, plan["patch"], device, ours["device"].endswith("bf16"))
    if compiled:
        tune_inductor()
        windows.run = torch.compile(windows.run, fullgraph=True, dynamic=False)
    for _ in range(3):
        windows.run()
    if device == "cuda":
        windows.run = captured(windows.run)
    times = []
    for _ in range(RUNS + 1):
        start = time.perf_counter()
        labels = windows.segment(torch.from_numpy(ours["voxels"]), classes)
        times.append(1e3 * (time.perf_counter() - start))
    return times[1:], float(np.mean(labels.numpy() == ours["labels"]))


def line(who: str, times: list[float]) -> str:
    return f"  {who:<9}{statistics.median(times):9.1f} ms ({min(times):.1f} to {max(times):.1f})"


def compare(folder: Path, sizes: Sizes) -> dict[str, Any]:
    subprocess.run(["ingot_phantoms", folder / "data"], check=True)
    pnet = train(folder, "pnet", "--set=plan.spacing=1")
    click = time_library(train(folder, "rnet", f"--pnet={pnet}"), sizes.clicked_scan)
    print(f"A click on {sizes.clicked_scan}, on {click['device']}")
    print(line("ingot", click["milliseconds"]), flush=True)

    plan = [f"--set=plan.patch={[sizes.patch] * 3}", "--set=plan.spacing=[1,1,1]"]
    unet = train(folder, sizes.recipe, *plan, "--set=batch_size=2")
    ours = time_library(unet, sizes.scan)
    print(f"{sizes.recipe} on {sizes.scan}, in windows of {sizes.patch} with eight mirrors")
    print(line("ingot", ours["milliseconds"]), flush=True)
    ratios = {}
    for mode in ("eager", "compiled"):
        times, agreement = time_twin(unet, ours, mode == "compiled")
        ratio = ratios[mode] = statistics.median(times) / statistics.median(ours["milliseconds"])
        verdict = f"Ingot is {ratio:.2f} times as fast, and {agreement:.2%} of the labels agree"
        print(f"{line(mode, times)}; {verdict} (PyTorch {torch.__version__})", flush=True)
    return {"click_ms": statistics.median(click["milliseconds"]), "speed_ratios": ratios}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="the GPU's sizes, even on the CPU")
    built = Path(__file__).resolve().parents[1] / "build/bin"
    parser.add_argument("--programs", type=Path, default=built, metavar="DIR")
    parser.add_argument("--save", type=Path, metavar="FILE", help="for the figures, as JSON")
    arguments = parser.parse_args()
    os.environ["PATH"] = f"{arguments.programs}:{os.environ['PATH']}"
    full = arguments.full or torch.cuda.is_available()
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        metrics = compare(Path(folder), FULL if full else SMALL)
    if arguments.save:
        arguments.save.write_text(json.dumps(metrics) + "\n")


if __name__ == "__main__":
    main()

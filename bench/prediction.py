"""Time a click, and a U-Net's prediction beside its peers' with the same weights, on one device."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

import folder_prediction
import prediction_peers
from results import ROOT, Timing, Timings, about_ingot, add_ratios, hold_to_avx2, spread, table
from workloads import Workload

CLASSES = 14
Size = tuple[int, int, int]  # z, y, x


@dataclass(frozen=True)
class Sizes:
    recipe: str
    patch: int
    scan: Size
    clicked_scan: Size
    folder_scan: Size
    runs: int


GPU = Sizes("unet", 128, (256, 256, 256), (155, 240, 240), (150, 256, 256), 7)
CPU = Sizes("unet", 128, (128, 128, 128), (40, 60, 60), (150, 256, 256), 3)
SMALL = Sizes("unet-tiny", 32, (40, 40, 40), (20, 30, 30), (30, 50, 50), 1)
PEERS = ["eager", "compiled", "onnxruntime", "openvino", "nnunet"]


def train(folder: Path, recipe: str, *more: str) -> Path:
    """Train for one step only, since prediction time does not depend on the weights."""
    places = [f"--data={folder}/data", f"--out={folder}/{recipe}", f"--cache={folder}/cache"]
    command = ["ingot", "train", recipe, *places, "--steps=1", *more]
    subprocess.run(command, check=True, capture_output=True)
    return folder / recipe


def train_unet(folder: Path, sizes: Sizes) -> Path:
    """The phantoms are declared to be CTs of many organs, as an abdominal model's are."""
    file = folder / "data/dataset.json"
    dataset = json.loads(file.read_text()) | {"channel_names": {"0": "CT"}}
    dataset["labels"] |= {f"organ {i}": i for i in range(len(dataset["labels"]), CLASSES)}
    file.write_text(json.dumps(dataset))
    settings = [f"plan.patch={[sizes.patch] * 3}", "plan.spacing=[1,1,1]", "batch_size=2"]
    settings += ["validation_batches=1", "prediction.mirror=false"]
    return train(folder, sizes.recipe, *(f"--set={setting}" for setting in settings))


def random_scan(size: Size) -> np.ndarray:
    return np.random.default_rng(0).uniform(1, 1000, size).astype(np.float32)


def time_library(model: Path, size: Size, runs: int, settings: list[str]) -> Timing:
    """Leaves the last result in the model's folder, as labels.raw."""
    files = model / "voxels.raw", model / "labels.raw"
    random_scan(size).tofile(files[0])
    flags = ["--size", ",".join(map(str, size[::-1])), "--runs", str(runs)]
    flags += ["--settings", "\n".join(settings).replace("=", ": ")]
    found = json.loads(subprocess.check_output(["ingot_prediction_bench", model, *files, *flags]))
    return spread(found.pop("milliseconds")) | dict(found) | about_ingot() | {"shape": size}


def time_peer(name: str, model: Path, ours: Timing, runs: int) -> Timing:
    windows, version = prediction_peers.open_peer(name, model, ours)
    voxels = torch.from_numpy(random_scan(ours["shape"]))
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        labels = windows.segment(voxels)
        times.append(1e3 * (time.perf_counter() - start))
    agreement = np.mean(labels.numpy().ravel() == np.fromfile(model / "labels.raw", np.uint8))
    return spread(times) | {"version": version, "agreement": float(agreement)}


def compare_windows(
    model: Path, sizes: Sizes, runs: int, peers: list[str], settings: list[str]
) -> dict[str, Timings]:
    ours = time_library(model, sizes.scan, runs, [*settings, "prediction.mirror=true"])
    timings = {"ingot": ours} | {name: time_peer(name, model, ours, runs) for name in peers}
    on_cpu = ours["device"].startswith("cpu")
    needed = {"onnxruntime", "openvino"} if on_cpu else {"eager", "compiled"}
    add_ratios(timings, Workload(sizes.recipe, "", min_speed=1.75 if on_cpu else 1.5), needed)
    results = {f"{sizes.recipe} prediction": timings}
    if "openvino" in peers and prediction_peers.openvino_prefers_bf16():
        default = {
            "ingot": dict(ours),
            "openvino-bf16": time_peer("openvino-bf16", model, ours, runs),
        }
        add_ratios(default, Workload(sizes.recipe, "", min_speed=1), {"openvino-bf16"})
        results[f"{sizes.recipe} prediction beside bf16"] = default
    return results


def compare(folder: Path, arguments: argparse.Namespace) -> None:
    on_gpu = torch.cuda.is_available()
    sizes = SMALL if arguments.small else GPU if on_gpu or arguments.full else CPU
    peers = arguments.peers or (["eager", "compiled"] if on_gpu else PEERS)
    runs = arguments.runs or sizes.runs
    settings = hold_to_avx2() if arguments.avx2 else []
    results: dict[str, Timings] = {}

    def report(found: dict[str, Timings]) -> None:
        results.update(found)
        arguments.save.write_text(json.dumps(results, indent=2) + "\n")
        for name, timings in found.items():
            print(table(name, timings), flush=True)

    subprocess.run(["ingot_phantoms", folder / "data"], check=True)
    rnet = train(folder, "rnet", f"--pnet={train(folder, 'pnet', '--set=plan.spacing=1')}")
    report({"click": {"ingot": time_library(rnet, sizes.clicked_scan, GPU.runs, settings)}})
    unet = train_unet(folder, sizes)
    report(compare_windows(unet, sizes, runs, [p for p in peers if p != "nnunet"], settings))
    if "nnunet" in peers:
        timings = folder_prediction.compare(unet, folder, sizes.folder_scan, settings)
        report({f"{sizes.recipe} on a folder": timings})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--full", action="store_true", help="the GPU's sizes, even on the CPU")
    size.add_argument("--small", action="store_true", help="tiny sizes, to check the set-up")
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, help="default: all, or PyTorch on a GPU"
    )
    parser.add_argument("--runs", type=int, help="of each prediction; default: 3, or 7 on a GPU")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--programs", type=Path, default=ROOT / "build/bin", metavar="DIR")
    parser.add_argument(
        "--save",
        type=Path,
        default=ROOT / "build/latency.json",
        metavar="FILE",
        help="for the figures; default: build/latency.json",
    )
    arguments = parser.parse_args()
    arguments.save.parent.mkdir(parents=True, exist_ok=True)
    os.environ["PATH"] = f"{arguments.programs}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        compare(Path(folder), arguments)


if __name__ == "__main__":
    main()

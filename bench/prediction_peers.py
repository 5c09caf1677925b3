"""The peers of a U-Net's prediction. Each runs inside the same sliding windows."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from results import Timing
from time_twin import captured, tune_for_gpu, tune_inductor
from twins.unet import UNet
from twins.windows import Windows

Peer = tuple[Windows, str]  # warmed up, and its name and version


def pytorch(model: Path, ours: Timing, compiled: bool) -> Peer:
    plan = ours["description"]
    device = "cpu" if ours["device"].startswith("cpu") else "cuda"
    if device == "cuda":
        tune_for_gpu()
    network = UNet(1, plan, len(plan["labels"]), not compiled)
    network.load_state_dict(load_file(model / "model.safetensors"))
    network.to(device, memory_format=torch.channels_last_3d)

    def logits(batch: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, ours["device"].endswith("bf16"), False):
            return network(batch, heads=1)[0]

    windows = Windows(logits, plan, device)
    if compiled:
        tune_inductor()
    if device == "cuda":
        if compiled:
            windows.run = torch.compile(windows.run, fullgraph=True, dynamic=False)
        for _ in range(3):
            windows.run()
        windows.run = captured(windows.run)
    else:
        if compiled:
            windows.network = torch.compile(logits, fullgraph=True, dynamic=False)
        windows.network(windows.window)
    return windows, f"PyTorch {torch.__version__}"


def exported(model: Path) -> Path:
    file = model / "model.onnx"
    if not file.exists():
        subprocess.run(["ingot", "export", model, "--out", file], check=True, capture_output=True)
    return file


def around_runtime(run: Callable[[Any], Any], ours: Timing) -> Windows:
    windows = Windows(lambda x: torch.from_numpy(run(x.numpy())), ours["description"], "cpu")
    windows.network(windows.window)
    return windows


def onnx_runtime(model: Path, ours: Timing) -> Peer:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # With a fixed shape, the runtime can plan its memory and fold more of the graph.
    for axis, size in zip(
        ("batch", "depth", "height", "width"), (1, *ours["description"]["patch"]), strict=True
    ):
        options.add_free_dimension_override_by_name(axis, size)
    session = onnxruntime.InferenceSession(exported(model), options, ["CPUExecutionProvider"])
    windows = around_runtime(lambda x: session.run(None, {"image": x})[0], ours)
    return windows, f"ONNX Runtime {onnxruntime.__version__}"


def openvino_core() -> Any:  # noqa: ANN401
    os.environ["CI"] = "true"  # which turns off OpenVINO's telemetry
    import openvino

    return openvino.Core()


def openvino_prefers_bf16() -> bool:
    precision = openvino_core().get_property("CPU", "INFERENCE_PRECISION_HINT")
    return bool(precision.get_type_name() == "bf16")


def openvino(model: Path, ours: Timing, precision: str) -> Peer:
    core = openvino_core()
    network = core.read_model(exported(model))
    network.reshape([1, 1, *ours["description"]["patch"]])
    compiled = core.compile_model(network, "CPU", {"INFERENCE_PRECISION_HINT": precision})
    windows = around_runtime(lambda x: compiled(x, share_outputs=True)[0], ours)
    version = core.get_versions("CPU")["CPU"].build_number.partition("-")[0]
    return windows, f"OpenVINO {version}" + (", bf16" if precision == "bf16" else "")


def open_peer(name: str, model: Path, ours: Timing) -> Peer:
    if name == "onnxruntime":
        return onnx_runtime(model, ours)
    if name.startswith("openvino"):
        return openvino(model, ours, "bf16" if name == "openvino-bf16" else "f32")
    return pytorch(model, ours, compiled=name == "compiled")

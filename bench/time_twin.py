"""Time one PyTorch training step of the network that `ingot bench --json` describes.

That description comes on standard input, and the result goes to standard output. On a GPU the
step has bf16 autocast, channels-last, `cudnn.benchmark`, the fused optimizer and one CUDA graph.
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor

from results import spread
from twins import Update, diffusion, monouni, phtrans, pnet, star, unet
from workloads import FOR_GPU, SMALL

Step = Callable[[], Tensor]
Twin = tuple[Step, Update]  # the first returns the loss of a fixed random batch


def tune_inductor() -> None:
    # By default Inductor stores a float32 gradient for each norm. Recomputing it is faster.
    torch._inductor.config.realize_reads_threshold = 16
    torch._inductor.config.realize_acc_reads_threshold = 16
    torch._inductor.config.realize_opcount_threshold = 100


def volume_twin(workload: dict[str, Any], recipe: str, compiled: bool, device: str) -> Twin:
    batch, channels, *size = workload["shape"]
    classes = workload["classes"]
    layout = torch.channels_last_3d if len(size) == 3 else torch.channels_last
    network: phtrans.PHTrans | pnet.PNet | unet.UNet
    if recipe == "pnet":
        network = pnet.PNet(channels, workload["width"], classes, workload["dropout"])
        network.to(device, memory_format=layout)
        update = pnet.make_update(network)
    elif recipe.startswith("phtrans"):
        network = phtrans.PHTrans(workload["network"], classes, not compiled)
        network.to(device, memory_format=layout)
        update = phtrans.make_update(network)
    else:
        network = unet.UNet(channels, workload, classes, not compiled, len(size))
        network.to(device, memory_format=layout)
        update = unet.make_update(network, recipe)
    image = torch.randn(batch, channels, *size).to(device, memory_format=layout)
    label = torch.randint(classes, (batch, *size), dtype=torch.uint8, device=device)
    loss_of = network.loss
    if compiled:
        tune_inductor()
        loss_of = torch.compile(loss_of, fullgraph=True, dynamic=False)
    return partial(loss_of, image, label), update


def star_twin(workload: dict[str, Any], compiled: bool, device: str) -> Twin:
    batch, _, size, _ = workload["shape"]
    network = star.Star(workload["network"], workload["classes"], workload["edges"], not compiled)
    network.to(device, memory_format=torch.channels_last)
    if compiled:
        network.compile_regions()
    inputs = [
        x.to(device, memory_format=torch.channels_last) if x.ndim == 4 else x.to(device)
        for x in star.random_batch(network, batch, size)
    ]
    return partial(network.loss, *inputs), star.make_update(network, batch)


def bound(
    loss_of: Callable[[dict[str, Tensor]], Tensor],
    batch: dict[str, Tensor],
    compiled: bool,
    device: str,
) -> Step:
    if compiled:
        loss_of = torch.compile(loss_of, fullgraph=True, dynamic=False)
    return partial(loss_of, {name: x.to(device) for name, x in batch.items()})


def monouni_twin(workload: dict[str, Any], compiled: bool, device: str) -> Twin:
    network = monouni.MonoUni(workload["network"], workload["classes"], workload["depth"])
    network.to(device, memory_format=torch.channels_last)
    batch = monouni.random_batch(network, workload["shape"][0], workload["objects"])
    return bound(network.loss, batch, compiled, device), monouni.make_update(network)


def diffusion_twin(workload: dict[str, Any], compiled: bool, device: str) -> Twin:
    if workload["stage"] != "pretraining":
        sys.exit(f"the twin times only pretraining, and this stage is {workload['stage']}")
    samples, _, height, width = workload["shape"]
    network = diffusion.Diffusion(workload["network"], workload["noise"], not compiled)
    network.to(device, memory_format=torch.channels_last)
    batch = diffusion.random_batch(network, samples, height, width)
    if compiled:
        tune_inductor()
    return bound(network.loss, batch, compiled, device), diffusion.make_update(network)


def make_step(workload: dict[str, Any], recipe: str, compiled: bool, device: str) -> Step:
    if recipe.startswith("star"):
        loss_of, update = star_twin(workload, compiled, device)
    elif recipe == "monouni":
        loss_of, update = monouni_twin(workload, compiled, device)
    elif recipe == "anime-diffusion":
        loss_of, update = diffusion_twin(workload, compiled, device)
    else:
        loss_of, update = volume_twin(workload, recipe, compiled, device)
    bf16 = workload["precision"] == "bf16"

    def step() -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=bf16, cache_enabled=False):
            loss = loss_of()
        loss.backward()
        update()
        return loss.detach()

    return step


def tune_for_gpu() -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # Ingot's float32 goes without it too
    torch.backends.cuda.enable_cudnn_sdp(False)  # that attention gives its bias no gradient
    # Kernels are tuned in the run that times them, never beside another twin that is compiling.
    torch._inductor.config.autotune_local_cache = False
    # A capture cannot use the default stream, and autograd stays on the one it first ran on.
    torch.cuda.set_stream(torch.cuda.Stream())


def captured(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        loss = step()

    def replay() -> Tensor:
        graph.replay()
        return loss

    return replay


def milliseconds(step: Step, cuda: bool, count: int) -> list[float]:
    marks = []
    for _ in range(count + 1):  # the first lets the host get ahead of the GPU
        loss = step()
        mark: Any = torch.cuda.Event(enable_timing=True) if cuda else time.perf_counter()
        if cuda:
            mark.record()
        marks.append(mark)
    if not math.isfinite(loss.item()):
        sys.exit("the twin's loss is not finite")
    if cuda:
        torch.cuda.synchronize()
    return [a.elapsed_time(b) if cuda else 1e3 * (b - a) for a, b in pairwise(marks)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    recipes = sorted({workload.recipe for workload in (*FOR_GPU.values(), *SMALL.values())})
    parser.add_argument("recipe", choices=recipes)
    parser.add_argument("mode", choices=("eager", "compiled"))
    arguments = parser.parse_args()
    workload = json.load(sys.stdin)
    cuda = not workload["device"].startswith("cpu")
    torch.manual_seed(0)
    if cuda:
        tune_for_gpu()
    step = make_step(
        workload, arguments.recipe, arguments.mode == "compiled", "cuda" if cuda else "cpu"
    )
    for _ in range(3):
        step()

    peak = None
    if cuda:
        torch.cuda.reset_peak_memory_stats()  # tuning takes workspace that a step does not
        step()
        peak = torch.cuda.max_memory_allocated()
        step = captured(step)
    times = milliseconds(step, cuda, workload["timed_steps"])
    result = spread(times) | {
        "peak_bytes": peak,
        "version": f"PyTorch {torch.__version__}"
        + (f", cuDNN {torch.backends.cudnn.version()}" if cuda else ""),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()

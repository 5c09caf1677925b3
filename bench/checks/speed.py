"""Checks that measure a GPU. A missed target is reported, but does not fail the check."""

import json
import statistics
import struct
import time
from collections import Counter
from pathlib import Path
from typing import Any

from checks.context import Context, SkippedError
from checks.correctness import TINY
from workloads import FOR_GPU

WORST_GAPS = 25  # how many kernels a saved profile lists


def step_of(context: Context, workload: str, more: str = "") -> dict[str, Any]:
    full = " ".join([FOR_GPU[workload].recipe, *FOR_GPU[workload].flags()])
    chosen = context.sized(full, "unet-tiny --shape 1,1,8,8,8 --steps 1")
    return context.json_from(f"ingot bench {chosen} --devices 0 --json {more}")


def profile(workload: str, context: Context) -> None:
    step = step_of(context, workload, "--profile")
    kernels = step.pop("kernels")
    milliseconds: Counter[str] = Counter()
    for kernel in kernels:
        milliseconds[kernel["op"]] += kernel["ms"]
    context.metrics |= step | {"ms_by_op": milliseconds, "worst_gaps": kernels[:WORST_GAPS]}
    if workload == "star":
        losses = ("adaptive_wing", "map_moments", "landmark_loss", "mark_foreground")
        share = sum(ms for op, ms in milliseconds.items() if op.startswith(losses))
        context.aim("the losses' share", share / milliseconds.total(), most=0.05)


def beside_pytorch(workload: str, context: Context) -> None:
    context.need_pytorch()
    flags = f"--workloads {workload} --ingot ingot --save speed.json --json"
    context.metrics |= context.json_from(f"{context.script('compare.py')} {flags}")[workload]
    best = next(twin for twin in context.metrics.values() if twin.get("strongest"))
    context.aim("speed", best["speed_ratio"], least=FOR_GPU[workload].min_speed or 0)
    context.aim("memory", best["memory_ratio"], most=FOR_GPU[workload].max_memory or 1)


def pace(context: Context) -> None:
    if context.small:
        flags = f"unet-tiny --data {context.phantoms()} --shape 2,1,8,8,8 {TINY} --seconds 0.1"
    else:
        flags = f"unet --data {context.data('hippocampus')} --shape 9,1,40,56,40"
        flags += " --set batch_size=9 --set plan.patch=[40,56,40]"
    flags += f" --rounds {context.sized(3, 1)} --classes 3 --devices 0 --ingot ingot --json"
    context.metrics |= context.json_from(f"{context.script('pace.py')} {flags}")
    first_step = context.metrics["first_step_seconds"]
    context.aim("seconds to the first step", first_step["prepared"], most=10)
    context.aim("seconds with the plans cached", first_step["plans_cached"], most=3)
    context.aim("share of the benchmark's rate", context.metrics["rate_share"], least=0.9)


def kernels(pattern: str, context: Context) -> None:
    chosen = context.sized(pattern, "conv/forward/ --shape 1,8,2,4,4 --runs 1 --peak 1000,100000")
    rows = context.json_from(
        f"ingot_kernel_bench --benchmark_format=json --benchmark_filter={chosen}"
    )["benchmarks"]
    for row in rows:
        name = row["name"]
        context.metrics[name] = {"ms": row["real_time"], "floor_ms": row["floor_ms"]}
        if "batch_norm" in name:
            # The floor counts each tensor once, and a plain norm must read x, and any dy, twice.
            problem = row["problem"]
            moved = {"forward": 3 / 2, "backward": 5 / 3}.get(problem["pass"], 1)
            share = row["floor_share"] * (moved if problem["layer"] == "batch_norm" else 1)
            context.aim(f"{name}'s share of the copy rate", share, 0.8)
        if "geodesic" in name:
            context.aim(f"{name}'s milliseconds", row["real_time"], most=30)


def side_stream(context: Context) -> None:
    for workload in context.sized(["star", "unet-hippocampus", "phtrans-coarse"], ["unet"]):
        for limit in (0, 32, 256):
            step = step_of(context, workload, f"--set run.side_mb={limit}")
            context.metrics[f"{workload}, {limit} MB"] = step["step_ms"]


def nccl_with_one_rank(context: Context) -> None:
    alone, joined = (step_of(context, "unet", more) for more in ("", "--set run.transport=nccl"))
    context.aim("NCCL's share", joined["step_ms"] / alone["step_ms"] - 1, most=0.02)


def finetuning(context: Context) -> None:
    small = "1,7,8,8 --steps 1 --deterministic --set finetuning.steps=2"
    small += " --set 'network={width: 8, multipliers: [1], blocks: 1, groups: 2, heads: 1}'"
    flags = f"--shape {context.sized('8,7,256,256', small)} --devices 0 --json"
    context.metrics |= context.json_from(f"ingot bench anime-diffusion-finetune {flags}")


def data_share(recipe: str, data: str, flags: str, context: Context) -> None:
    """Measure the time spent loading batches, from device memory and then from the disk cache."""
    if context.small:
        recipe, data, flags = "unet-tiny", context.phantoms(), TINY
    else:
        data = context.data(data)
    records = context.sized(10, 2)
    train = f"ingot train {recipe} --data {data} {flags} --devices 0 --steps 100000"
    train += f" --set run.log_every={context.sized(20, 1)}"
    for run, limit in (("resident", "auto"), ("streamed", "0")):

        def has_enough(run: str = run) -> bool:
            return len(context.log_of(run)) >= records

        context.run(f"{train} --out {run} --set run.data_gb={limit}", until=has_enough)
        context.metrics[run] = statistics.median(r["data_share"] for r in context.log_of(run)[1:])
    if recipe == "star":
        context.aim("the batches' share", context.metrics["resident"], most=0.05)


def write_ct(file: Path, side: int, slices: int) -> None:
    """A NIfTI file of 16-bit voxels, with a ramp from air to bone along each row."""
    header = bytearray(352)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, 3, side, side, slices, 1, 1, 1, 1)
    struct.pack_into("<hhh9f", header, 70, 4, 16, 0, 1, 0.8, 0.8, 2.5, 1, 1, 1, 1, len(header))
    struct.pack_into("<h", header, 252, 1)  # the qform's code
    header[344:348] = b"n+1\0"
    row = struct.pack(f"<{side}h", *(2000 * x // side - 1000 for x in range(side)))
    file.write_bytes(header + row * (side * slices))


def phtrans_prediction(context: Context) -> None:
    small = "--set 'network={size: [4, 8, 8], window: [2, 2, 2], strides: [[2, 2, 2]], features: 8,"
    small += (
        " kernels: [[3, 3, 3], [3, 3, 3]], convolution_only_stages: 1, depths: [1], heads: [2]}'"
    )
    flags = f"--data {context.phantoms()} --steps 1 --devices 0 {context.sized('', small)}"
    context.run(f"ingot train phtrans-coarse {flags} --out coarse")
    context.run(f"ingot train phtrans-fine {flags} --out fine --coarse coarse")
    write_ct(context.folder / "ct.nii", *context.sized((512, 300), (32, 12)))
    start = time.monotonic()
    context.run("ingot predict fine ct.nii --out masks --devices 0")
    context.aim("seconds", time.monotonic() - start, most=5)


def latency(context: Context) -> None:
    if context.small:
        raise SkippedError("it has no small form")
    context.need_pytorch()
    context.run(f"{context.script('prediction.py')} --programs '{context.programs}' --save p.json")
    found = json.loads((context.folder / "p.json").read_text())
    context.aim("a click's milliseconds", found["click"]["ingot"]["step_ms"], most=150)
    ratios = [found["unet prediction"][mode]["speed_ratio"] for mode in ("eager", "compiled")]
    context.aim("the U-Net's speed", min(ratios), least=1.5)

"""One workload's timings: their ratios, and their lines in the table."""

import os
import statistics
import subprocess
from collections.abc import Set
from pathlib import Path
from typing import Any

from workloads import Workload

ROOT = Path(__file__).resolve().parents[1]
Timing = dict[str, Any]
Timings = dict[str, Timing]  # keyed by "ingot", or by a peer such as "eager" or "compiled"


def spread(milliseconds: list[float]) -> Timing:
    return {
        "step_ms": statistics.median(milliseconds),
        "fastest_ms": min(milliseconds),
        "slowest_ms": max(milliseconds),
        "peak_bytes": None,
    }


def about_ingot(program: str = "ingot") -> Timing:
    """Return the program's version, and the name of the processor that it runs on."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    version = subprocess.check_output([program, "--version"], text=True).strip()
    return {"version": version, "processor": next(names, "")}


def hold_to_avx2() -> list[str]:
    """Cap the peers that start from now on, and return Ingot's setting. ONNX Runtime has no cap."""
    os.environ.update(ONEDNN_MAX_CPU_ISA="AVX2", MKL_ENABLE_INSTRUCTIONS="AVX2")
    os.environ.update(ATEN_CPU_CAPABILITY="avx2")
    return ["run.instruction_set=avx2"]


def peers_of(timings: Timings) -> Timings:
    return {mode: timing for mode, timing in timings.items() if mode != "ingot"}


def strongest(timings: Timings) -> Timing | None:
    """The fastest peer, or None if any failed, since it might have been faster."""
    peers = peers_of(timings).values()
    if any("error" in peer for peer in peers):
        return None
    return min(peers, key=lambda peer: peer["step_ms"], default=None)


def add_ratios(
    timings: Timings, workload: Workload, needed: Set[str] = frozenset({"eager", "compiled"})
) -> None:
    ours, best = timings["ingot"], strongest(timings)
    for peer in peers_of(timings).values():
        if "error" in peer:
            continue
        peer["strongest"] = peer is best
        peer["speed_ratio"] = peer["step_ms"] / ours["step_ms"]
        peer["speed_ratio_range"] = [
            peer["fastest_ms"] / ours["slowest_ms"],
            peer["slowest_ms"] / ours["fastest_ms"],
        ]
        peer["memory_ratio"] = peer["peak_bytes"] and ours["peak_bytes"] / peer["peak_bytes"]

    # Targets are judged only if all `needed` peers ran, since any may be the fastest.
    if best is None or not needed <= timings.keys():
        return
    aims = ours["aims"] = {}
    if least := workload.min_speed:
        aims["speed"] = {"ratio": least, "met": best["speed_ratio"] >= least}
    if most := workload.max_memory:
        aims["memory"] = {"ratio": most, "met": best["memory_ratio"] <= most}


def line_of(who: str, timing: Timing) -> str:
    if "error" in timing:
        return f"  {who:<14}failed: {timing['error']}"
    line = f"  {who:<14}{timing['step_ms']:9.2f} ms"
    line += f" ({timing['fastest_ms']:.2f} to {timing['slowest_ms']:.2f})"
    if timing["peak_bytes"]:
        line += f", {timing['peak_bytes'] / 2**30:.2f} GiB"
    if "speed_ratio" in timing:
        line += f"; Ingot is {timing['speed_ratio']:.2f} times as fast"
        if timing["memory_ratio"]:
            line += f", in {timing['memory_ratio']:.2f} of the memory"
    if "agreement" in timing:
        line += f"; {timing['agreement']:.2%} of the labels agree"
    return f"{line} ({timing['version']})"


def table(name: str, timings: Timings) -> str:
    ours = timings["ingot"]
    lines = [f"{name}, {','.join(map(str, ours['shape']))}, on {ours['device']}"]
    lines += [line_of(who, timing) for who, timing in timings.items()]
    for what, aim in ours.get("aims", {}).items():
        verdict = "met" if aim["met"] else "MISSED"
        lines.append(f"  the aim of {aim['ratio']:g} times the fastest peer's {what} is {verdict}")
    return "\n".join(lines)

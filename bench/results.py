"""One workload's timings: their ratios, and their lines in the table."""

from typing import Any

from workloads import Workload

Timing = dict[str, Any]
Timings = dict[str, Timing]  # keyed by "ingot", "eager" or "compiled"


def twins_of(timings: Timings) -> Timings:
    return {mode: timing for mode, timing in timings.items() if mode != "ingot"}


def strongest(timings: Timings) -> Timing | None:
    """PyTorch's fastest mode, or None if any mode failed, since it might have been faster."""
    twins = twins_of(timings).values()
    if any("error" in twin for twin in twins):
        return None
    return min(twins, key=lambda twin: twin["step_ms"])


def add_ratios(timings: Timings, workload: Workload) -> None:
    ours, best = timings["ingot"], strongest(timings)
    for twin in twins_of(timings).values():
        if "error" in twin:
            continue
        twin["strongest"] = twin is best
        twin["speed_ratio"] = twin["step_ms"] / ours["step_ms"]
        twin["speed_ratio_range"] = [
            twin["fastest_ms"] / ours["slowest_ms"],
            twin["slowest_ms"] / ours["fastest_ms"],
        ]
        twin["memory_ratio"] = twin["peak_bytes"] and ours["peak_bytes"] / twin["peak_bytes"]

    # Targets are judged only if both modes ran, since either may be the faster.
    if best is None or len(twins_of(timings)) < 2:
        return
    aims = ours["aims"] = {}
    if least := workload.min_speed:
        aims["speed"] = {"ratio": least, "met": best["speed_ratio"] >= least}
    if most := workload.max_memory:
        aims["memory"] = {"ratio": most, "met": best["memory_ratio"] <= most}


def line_of(who: str, timing: Timing) -> str:
    if "error" in timing:
        return f"  {who:<9}failed: {timing['error']}"
    line = f"  {who:<9}{timing['step_ms']:9.2f} ms"
    line += f" ({timing['fastest_ms']:.2f} to {timing['slowest_ms']:.2f})"
    if timing["peak_bytes"]:
        line += f", {timing['peak_bytes'] / 2**30:.2f} GiB"
    if "speed_ratio" in timing:
        line += f"; Ingot is {timing['speed_ratio']:.2f} times as fast"
        if timing["memory_ratio"]:
            line += f", in {timing['memory_ratio']:.2f} of the memory"
    return f"{line} ({timing['version']})"


def table(name: str, timings: Timings) -> str:
    ours = timings["ingot"]
    lines = [f"{name}, {','.join(map(str, ours['shape']))}, on {ours['device']}"]
    lines += [line_of(who, timing) for who, timing in timings.items()]
    for what, aim in ours.get("aims", {}).items():
        verdict = "met" if aim["met"] else "MISSED"
        lines.append(f"  the aim of {aim['ratio']:g} times the faster mode's {what} is {verdict}")
    return "\n".join(lines)

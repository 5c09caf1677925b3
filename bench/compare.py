"""Time Ingot and its PyTorch twin, eager and compiled, one after another on one device."""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
Timing = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    recipe: str
    shape: str
    classes: int | None = None


WORKLOADS = {
    "anime-diffusion": Workload("anime-diffusion", "8,7,256,256"),
    "anime-diffusion-small": Workload("anime-diffusion", "2,7,64,64"),
    "monouni": Workload("monouni", "8,3,512,960", 4),
    "monouni-small": Workload("monouni", "2,3,128,256", 4),
    "phtrans-coarse": Workload("phtrans-coarse", "1,1,64,64,64", 2),
    "phtrans-fine": Workload("phtrans-fine", "1,1,96,192,192", 14),
    "pnet": Workload("pnet", "1,1,144,176,144", 2),
    "pnet-hippocampus": Workload("pnet", "1,1,36,50,36", 2),
    "star": Workload("star", "32,3,256,256", 98),
    "star-tiny": Workload("star-tiny", "16,3,64,64", 68),
    "unet": Workload("unet", "2,1,128,128,128", 4),
    "unet-hippocampus": Workload("unet", "9,1,40,56,40", 3),
    "unet-tiny": Workload("unet-tiny", "2,1,40,52,36", 3),
}
SMALL_WORKLOADS = [
    "anime-diffusion-small",
    "monouni-small",
    "phtrans-coarse",
    "pnet-hippocampus",
    "star-tiny",
    "unet-tiny",
]


def json_from(command: list[str], given: Timing | None = None) -> Timing:
    """Each is a process of its own, so that it has the whole device."""
    done = subprocess.run(
        command, input=json.dumps(given), stdout=subprocess.PIPE, text=True, check=True
    )
    return dict(json.loads(done.stdout))


def time_ingot(program: str, workload: Workload) -> Timing:
    size = ["--shape", workload.shape]
    if workload.classes is not None:
        size += ["--classes", str(workload.classes)]
    return json_from([program, "bench", workload.recipe, *size, "--json"])


def compare(program: str, workload: Workload, modes: list[str]) -> dict[str, Timing]:
    ours = time_ingot(program, workload)
    twin = [sys.executable, str(HERE / "time_twin.py"), workload.recipe]
    return {"ingot": ours} | {mode: json_from([*twin, mode], ours) for mode in modes}


def table(name: str, timings: dict[str, Timing]) -> str:
    ours = timings["ingot"]
    lines = [f"{name}, {WORKLOADS[name].shape}, on {ours['device']}"]
    for who, timing in timings.items():
        line = f"  {who:<9}{timing['step_ms']:9.2f} ms"
        line += f" ({timing['fastest_ms']:.2f} to {timing['slowest_ms']:.2f})"
        if timing["peak_bytes"]:
            line += f", {timing['peak_bytes'] / 2**30:.2f} GiB"
        if timing is not ours:
            line += f"; Ingot is {timing['step_ms'] / ours['step_ms']:.2f} times as fast"
            if timing["peak_bytes"]:
                line += f", in {ours['peak_bytes'] / timing['peak_bytes']:.2f} of the memory"
            line += f" ({timing['version']})"
        lines.append(line)
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, help="default: all on a GPU, else small ones"
    )
    modes = ["eager", "compiled"]
    parser.add_argument("--modes", nargs="+", choices=modes, default=modes)
    parser.add_argument("--ingot", default=str(HERE.parent / "build/bin/ingot"), metavar="PROGRAM")
    parser.add_argument("--json", action="store_true", help="print one JSON object, not a table")
    arguments = parser.parse_args()

    names = arguments.workloads
    if not names:
        device = time_ingot(arguments.ingot, Workload("unet-tiny", "1,1,8,8,8", 2))["device"]
        names = SMALL_WORKLOADS if device.startswith("cpu") else list(WORKLOADS)
    results = {}
    for name in names:
        results[name] = compare(arguments.ingot, WORKLOADS[name], arguments.modes)
        if not arguments.json:
            print(table(name, results[name]), flush=True)
    if arguments.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()

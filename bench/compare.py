"""Time Ingot and its PyTorch twin, eager and compiled, one after another on one device."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chart
from results import ROOT, Timing, Timings, about_ingot, add_ratios, hold_to_avx2, strongest, table
from workloads import FOR_CPU, FOR_GPU, SMALL, Workload, workload_named

MODES = ["eager", "compiled"]
CORES_TO_COMPILE = 4  # for one twin


def json_from(command: list[str], given: Timing | None = None) -> Timing:
    """Run each timing in a separate process, so that it has the whole device."""
    done = subprocess.run(
        command, input=json.dumps(given), stdout=subprocess.PIPE, text=True, check=True
    )
    return dict(json.loads(done.stdout))


def time_ingot(program: str, workload: Workload, *more: str) -> Timing:
    timing = json_from([program, "bench", workload.recipe, *workload.flags(), "--json", *more])
    return timing | about_ingot(program)


def time_twin(workload: Workload, mode: str, ours: Timing) -> Timing:
    """Return a twin's failure as its result, so that the other timings are not lost."""
    try:
        return json_from(
            [sys.executable, str(ROOT / "bench/time_twin.py"), workload.recipe, mode], ours
        )
    except subprocess.CalledProcessError as failure:
        return {"error": f"exit status {failure.returncode}"}


def compile_ahead(program: str, workloads: list[Workload]) -> None:
    """Compiling takes minutes, so use any spare cores to fill PyTorch's cache in parallel."""
    jobs = min(len(os.sched_getaffinity(0)) // CORES_TO_COMPILE, len(workloads))
    if jobs < 2:
        return
    networks = [time_ingot(program, workload, "--steps=1") for workload in workloads]
    with ThreadPoolExecutor(jobs) as pool:
        for workload, ours in zip(workloads, networks, strict=True):
            pool.submit(time_twin, workload, "compiled", ours)


def compare(program: str, workload: Workload, modes: list[str], settings: list[str]) -> Timings:
    ours = time_ingot(program, workload, *(f"--set={setting}" for setting in settings))
    timings = {"ingot": ours} | {mode: time_twin(workload, mode, ours) for mode in modes}
    add_ratios(timings, workload)
    return timings


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workloads",
        nargs="+",
        choices=FOR_GPU | FOR_CPU | SMALL,
        help="default: the published networks, at sizes for the device",
    )
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--ingot", default=str(ROOT / "build/bin/ingot"), metavar="PROGRAM")
    parser.add_argument("--json", action="store_true", help="print one JSON object, not a table")
    parser.add_argument(
        "--save",
        type=Path,
        default=ROOT / "build/speed.json",
        metavar="FILE",
        help="where the JSON also goes, after each workload; default: build/speed.json",
    )
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw an SVG chart")
    arguments = parser.parse_args()
    if arguments.chart and set(arguments.modes) != set(MODES):
        parser.error("--chart needs both modes")
    for file in filter(None, (arguments.save, arguments.chart)):
        file.parent.mkdir(parents=True, exist_ok=True)
    return arguments


def main() -> None:
    arguments = parse_arguments()
    probe = time_ingot(arguments.ingot, Workload("unet-tiny", "1,1,8,8,8", 2))
    on_gpu = not probe["device"].startswith("cpu")
    names = arguments.workloads or (FOR_GPU if on_gpu else FOR_CPU)
    workloads = {name: workload_named(name, on_gpu) for name in names}
    if on_gpu and "compiled" in arguments.modes:
        compile_ahead(arguments.ingot, list(workloads.values()))

    settings = hold_to_avx2() if arguments.avx2 else []
    results: dict[str, Timings] = {}
    for name, workload in workloads.items():
        results[name] = compare(arguments.ingot, workload, arguments.modes, settings)
        arguments.save.write_text(json.dumps(results, indent=2) + "\n")
        stream = sys.stderr if arguments.json else sys.stdout
        print(table(name, results[name]), file=stream, flush=True)
    if arguments.json:
        print(json.dumps(results))
    if not all(map(strongest, results.values())):
        sys.exit("error: a twin failed, so its workload has no verdict and no chart is drawn")
    if arguments.chart:
        chart.draw(results, arguments.chart)
        print(f"chart: {arguments.chart}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)  # Ingot has already printed the error

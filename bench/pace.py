"""Time a real run on two cores: its first step, and its step rate beside the benchmark's."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count, pairwise
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
CORES = 2
Record = dict[str, Any]


class Runs:
    """Runs of one recipe, which share a cache that starts empty."""

    def __init__(self, arguments: argparse.Namespace, flags: list[str], scratch: Path) -> None:
        self.cache = scratch / "cache"
        self.folders = (scratch / f"run-{number}" for number in count())
        shared = [arguments.recipe, "--cache", str(self.cache), *flags]
        self.train = [arguments.ingot, "train", *shared, "--data", str(arguments.data)]
        self.bench = [arguments.ingot, "bench", *shared, "--shape", arguments.shape, "--json"]
        if arguments.classes:
            self.bench += ["--classes", arguments.classes]

    def first_records(self, wanted: int, steps_each: int) -> list[Record]:
        """Start a run, and kill it once it has logged `wanted` records."""
        out = next(self.folders)
        log = out / "metrics.jsonl"
        command = [*self.train, "--out", str(out), "--set", f"run.log_every={steps_each}"]
        with tempfile.TemporaryFile("w+") as messages:
            run = subprocess.Popen(command, stdout=messages, stderr=messages)
            try:
                while True:
                    has_ended = run.poll() is not None
                    lines = log.read_text().split("\n")[:-1] if log.exists() else []
                    if len(lines) >= wanted:
                        return [json.loads(line) for line in lines[:wanted]]
                    if has_ended:
                        messages.seek(0)
                        sys.exit(f"{messages.read()}error: the run ended before {wanted} records")
                    time.sleep(0.1)
            finally:
                run.kill()
                run.wait()

    def seconds_to_first_step(self) -> float:
        start = time.time()
        return float(self.first_records(1, 1)[0]["time"] - start)

    def benchmark(self) -> Record:
        done = subprocess.run(self.bench, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr.strip())
        return dict(json.loads(done.stdout))


def measure(runs: Runs, rounds: int, seconds: float) -> Record:
    first_step = {"unprepared": runs.seconds_to_first_step()}
    shutil.rmtree(runs.cache / "plans", ignore_errors=True)  # the CPU has none
    first_step["prepared"] = runs.seconds_to_first_step()
    first_step["plans_cached"] = runs.seconds_to_first_step()

    shares, data_shares = [], []
    for _ in range(rounds):  # the two alternate, since a machine's speed drifts
        bench = runs.benchmark()
        steps = max(round(1e3 * seconds / bench["step_ms"] / 5), 1)
        records = runs.first_records(6, steps)
        # Use wall time, since `steps_per_second` omits the host's work between bursts of steps.
        rate = statistics.median(
            (b["step"] - a["step"]) / (b["time"] - a["time"]) for a, b in pairwise(records)
        )
        shares.append(rate * bench["step_ms"] / 1e3)
        data_shares += [record["data_share"] for record in records[1:]]
    return {
        "device": bench["device"],
        "first_step_seconds": first_step,
        "rate_share": statistics.median(shares),
        "rate_share_range": [min(shares), max(shares)],
        "data_share": statistics.median(data_shares),
    }


def as_text(result: Record) -> str:
    first_step, (lowest, highest) = result["first_step_seconds"], result["rate_share_range"]
    return (
        f"On {result['device']}, the first step ends after\n"
        f"{first_step['unprepared']:7.2f} s with an empty cache,\n"
        f"{first_step['prepared']:7.2f} s with the data prepared, and\n"
        f"{first_step['plans_cached']:7.2f} s with the plans cached too.\n"
        f"Training keeps {result['rate_share']:.0%} of the benchmark's step rate"
        f" ({lowest:.0%} to {highest:.0%}). Batches take {result['data_share']:.1%} of its time."
    )


def main() -> None:
    epilog = "Other flags, such as --set and --devices, go to both ingot train and ingot bench."
    parser = argparse.ArgumentParser(description=__doc__, epilog=epilog, allow_abbrev=False)
    parser.add_argument("recipe")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--shape",
        required=True,
        help="of the run's batch, which ingot check gives. With another shape, or with several"
        " batches to a step, the two rates do not compare",
    )
    parser.add_argument("--classes", help="of the run, as for ingot bench")
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 100), metavar="N")
    parser.add_argument("--seconds", type=float, default=5, help="of training, in each round")
    parser.add_argument("--ingot", default=str(ROOT / "build/bin/ingot"), metavar="PROGRAM")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments, flags = parser.parse_known_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    with tempfile.TemporaryDirectory() as scratch:
        result = measure(Runs(arguments, flags, Path(scratch)), arguments.rounds, arguments.seconds)
    print(json.dumps(result) if arguments.json else as_text(result))


if __name__ == "__main__":
    main()

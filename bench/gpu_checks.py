"""Run the checks that need a GPU, the most valuable first, until they or the time run out.

It needs only Python's standard library and Ingot's programs, so it also works where a build was
merely copied. Results are saved after each check, and a later call goes on from them.
"""

import argparse
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from checks.catalogue import CHECKS
from checks.context import Check, Context, FailedError, SkippedError, TimeIsUpError

ROOT = Path(__file__).resolve().parents[1]
Result = dict[str, Any]
Results = dict[str, Result]


def build_digest(programs: Path) -> str:
    files = [programs / "ingot", *programs.glob("../lib/libingot_cuda.so")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def pending(checks: list[Check], results: Results, build: str) -> list[Check]:
    """A check that ran out of time goes last, or it would use up every later call too."""

    def is_settled(result: Result) -> bool:
        status = result.get("status")
        return status in ("passed", "missed") or (status == "failed" and result["build"] == build)

    open_checks = [check for check in checks if not is_settled(results.get(check.name, {}))]
    return sorted(open_checks, key=lambda c: results.get(c.name, {}).get("status") == "unfinished")


def run_check(check: Check, context: Context) -> Result:
    start = time.monotonic()
    result: Result
    try:
        check.run(context)
        result = {"status": "missed", "why": context.missed} if context.missed else {}
    except SkippedError as reason:
        result = {"status": "skipped", "why": str(reason)}
    except TimeIsUpError:
        result = {"status": "unfinished", "why": "the time ran out"}
    except FailedError as reason:
        result = {"status": "failed", "why": str(reason)}
    except Exception as error:  # such as output that is not what the check expects
        result = {"status": "failed", "why": repr(error)}
    seconds = round(time.monotonic() - start, 1)
    details = {"seconds": seconds, "figures": context.metrics, "commands": context.commands}
    return {"status": "passed", **result, **details}


def save(results: Results, file: Path) -> None:
    partial = file.with_name(file.name + ".partial")
    partial.write_text(json.dumps(results, indent=1) + "\n")
    partial.replace(file)


def line_of(check: Check, result: Result | None, build: str) -> str:
    if result is None:
        return f"{'not run':<11}{check.name:<28}{check.shows}"
    notes = [result.get("why", ""), "" if result["build"] == build else "(on another build)"]
    return f"{result['status']:<11}{check.name:<28}{' '.join(notes).strip() or check.shows}"


def run_checks(checks: list[Check], arguments: argparse.Namespace) -> Results:
    deadline = time.monotonic() + 60 * arguments.minutes
    file, build = arguments.results, build_digest(arguments.programs)
    file.parent.mkdir(parents=True, exist_ok=True)
    results: Results = json.loads(file.read_text()) if file.exists() else {}
    for check in checks if arguments.again else pending(checks, results, build):
        left = deadline - time.monotonic()
        # A long check waits for a later call, unless no call of this length could hold it.
        if left <= 0 or (not arguments.small and left < check.seconds < 60 * arguments.minutes):
            continue
        print(f"{check.name} ...", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            context = Context(
                Path(folder), arguments.programs, arguments.data, arguments.small, deadline
            )
            results[check.name] = run_check(check, context) | {"build": build}
        save(results, file)
        print(line_of(check, results[check.name], build), file=sys.stderr, flush=True)
    print("\n".join(line_of(check, results.get(check.name), build) for check in checks))
    return results


def default_programs() -> Path:
    built = ROOT / "build/bin"
    return built if (built / "ingot").exists() else Path(shutil.which("ingot") or "ingot").parent


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", metavar="NAME", help="the start of a check's name; default: all")
    add("--minutes", type=float, default=60, help="the time limit; default: 60")
    add(
        "--results",
        type=Path,
        default=ROOT / "build/gpu-checks.json",
        metavar="FILE",
        help="with each check's commands, output and figures; default: build/gpu-checks.json",
    )
    add(
        "--programs",
        type=Path,
        default=default_programs(),
        metavar="DIR",
        help="that holds ingot, its tests and its benchmarks; default: build/bin, else the PATH's",
    )
    add(
        "--data",
        type=Path,
        default=os.environ.get("INGOT_DATA_DIR"),
        metavar="DIR",
        help="with hippocampus/, faces/ and kitti/; default: $INGOT_DATA_DIR",
    )
    add("--again", action="store_true", help="also run those that have a result")
    add("--list", action="store_true", help="show the results so far, and run nothing")
    add("--small", action="store_true", help="rehearse at tiny sizes, as on the emulated GPU")
    arguments = parser.parse_args(words)
    arguments.programs = arguments.programs.resolve()
    arguments.minutes *= not arguments.list
    if not (arguments.programs / "ingot").exists():
        parser.error(f"there is no ingot in {arguments.programs}. Build it, or give --programs")
    for start in arguments.only:
        if not any(check.name.startswith(start) for check in CHECKS):
            parser.error(f"no check's name starts with {start}. --list names them")
    return arguments


def main() -> int:
    arguments = parse_arguments(sys.argv[1:])
    checks = [check for check in CHECKS if check.name.startswith(tuple(arguments.only) or "")]
    results = run_checks(checks, arguments)
    return int(any(results.get(check.name, {}).get("status") == "failed" for check in checks))


if __name__ == "__main__":
    sys.exit(main())

"""A GPU check, and the context in which it runs commands and reports metrics."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
BENCH = Path(__file__).resolve().parents[1]
TAIL_CHARACTERS = 6000  # how much of the end of each command's output is saved


class FailedError(Exception):
    pass


class SkippedError(Exception):
    """This machine lacks something that the check needs."""


class TimeIsUpError(Exception):
    pass


@dataclass
class Context:
    folder: Path  # the check's working directory, which starts empty
    programs: Path
    data_root: Path | None
    small: bool  # a dry run at tiny sizes, as on the emulated GPU
    deadline: float  # on the clock of time.monotonic
    metrics: dict[str, Any] = field(default_factory=dict)
    commands: list[dict[str, str]] = field(default_factory=list)
    missed: str = ""

    def sized(self, full: T, small: T) -> T:
        return small if self.small else full

    def aim(self, name: str, value: float, least: float = 0, most: float = float("inf")) -> None:
        """Save a metric. A missed target is reported but does not fail, and dry runs have none."""
        self.metrics[name] = value
        if not self.small and not least <= value <= most:
            self.missed += f"{name} is {value:.4g}, and its aim is {least or most:g}. "

    def data(self, name: str) -> str:
        if self.data_root is None or not (self.data_root / name).is_dir():
            raise SkippedError(f"it needs {name}/ under --data")
        return shlex.quote(str((self.data_root / name).resolve()))

    def phantoms(self) -> str:
        self.run("ingot_phantoms phantoms")
        return "phantoms"

    def script(self, name: str) -> str:
        return shlex.join([sys.executable, str(BENCH / name)])

    def need_program(self, name: str) -> None:
        if not shutil.which(name, path=self.environment()["PATH"]):
            raise SkippedError(f"it needs {name}")

    def need_pytorch(self) -> None:
        test = "import torch; assert torch.cuda.is_available()"
        try:
            self.run(shlex.join([sys.executable, "-c", test]))
        except FailedError:
            raise SkippedError("it needs PyTorch with CUDA") from None

    def environment(self) -> dict[str, str]:
        path = f"{self.programs}:{os.environ.get('PATH', '')}"
        return os.environ | {"PATH": path, "XDG_CACHE_HOME": str(self.folder / "cache")}

    def run(self, command: str, until: Callable[[], bool] = lambda: False) -> str:
        """Return the command's standard output. Kill it as soon as `until` returns true."""
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as messages:
            process = subprocess.Popen(
                shlex.split(command),
                cwd=self.folder,
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=messages,
                start_new_session=True,  # so that its own children can be ended with it
            )
            try:
                while (status := process.poll()) is None and not until():
                    if time.monotonic() > self.deadline:
                        raise TimeIsUpError
                    time.sleep(0.02)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                out.seek(0), messages.seek(0)
                output, errors = out.read(), messages.read()
                ends = {"output": output[-TAIL_CHARACTERS:], "messages": errors[-TAIL_CHARACTERS:]}
                self.commands.append({"command": command, **ends})
        if status:
            last_line = (errors or output).strip().rpartition("\n")[2]
            raise FailedError(f"{shlex.split(command)[0]} ended with {status}: {last_line}")
        return output

    def json_from(self, command: str) -> dict[str, Any]:
        return dict(json.loads(self.run(command)))

    def log_of(self, run: str) -> list[dict[str, Any]]:
        """The training-step entries that are completely written in the run's metrics.jsonl."""
        log = self.folder / run / "metrics.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [record for record in map(json.loads, lines) if "data_share" in record]


@dataclass(frozen=True)
class Check:
    name: str
    shows: str
    seconds: int  # a guess, which only decides whether to start it in the time that is left
    run: Callable[[Context], None]

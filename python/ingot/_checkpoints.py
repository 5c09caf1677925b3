"""Opens PyTorch checkpoints as they are, through the converter."""

import subprocess
import sys
from pathlib import Path

from ingot._errors import warn
from ingot._program import failure_of

CONVERTER = Path(__file__).parent / "share/ingot/tools/convert.py"
TORCH_ENDINGS = (".pt", ".pth", ".pkl")


def needs_converting(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in TORCH_ENDINGS and path.exists()

    def holds(name: str) -> bool:
        return any(path.glob(name)) or any(path.glob(f"fold_*/{name}"))

    return holds("*.pth") and not holds("model.safetensors")


def convert(path: Path, folder: str) -> Path:
    """Returns the model that it writes in `folder`."""
    converted = Path(folder, "model" if path.is_dir() else "model.safetensors")
    command = [sys.executable, *map(str, (CONVERTER, path.absolute(), converted))]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise failure_of(done.returncode, done.stderr.strip().removeprefix("error: "))
    for line in done.stderr.splitlines():
        # The library itself speaks of the orientation, and a loaded model is never scored.
        if "--orientation" not in line and "--split" not in line:
            advice = f". For its options, run {CONVERTER}" if " --" in line else ""
            warn(line.removeprefix("note: ") + advice)
    return converted

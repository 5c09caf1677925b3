"""Time `ingot predict` and nnU-Net's `nnUNetv2_predict` on a folder of CTs, from file to file."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import numpy as np

from results import ROOT, Timing, Timings, about_ingot, add_ratios, spread
from workloads import Workload

SCANS = 3
SPACING = (0.7, 0.7, 1.2)  # x, y, z; the model's is 1 mm


def write_scans(folder: Path, size: tuple[int, int, int]) -> None:
    """Each scan is noise over smooth structure, stored in 16 bits as a CT is."""
    import SimpleITK

    folder.mkdir()
    for index in range(SCANS):
        z, y, x = np.indices(size, sparse=True)
        tissue = 600 + 400 * np.sin(z / 17 + index) * np.sin(y / 23) * np.sin(x / 29)
        noise = np.random.default_rng(index).normal(0, 20, size)
        image = SimpleITK.GetImageFromArray((tissue + noise).astype(np.int16))
        image.SetSpacing(SPACING)
        SimpleITK.WriteImage(image, folder / f"ct{index}_0000.nii.gz")


def read_masks(folder: Path) -> np.ndarray:
    import SimpleITK

    files = [folder / f"ct{index}.nii.gz" for index in range(SCANS)]
    return np.stack([SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(file)) for file in files])


def highest_resident_bytes(pid: int) -> int:
    """`wait4` cannot give this, since its figure includes the parent's size before `exec`."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def measure(command: list[str | Path], environment: dict[str, str], log: Path) -> Timing:
    """The peak is the main process's or, if more, that of all its processes at one moment."""
    import psutil

    environment = os.environ | environment | {"GLIBC_TUNABLES": ""}  # malloc as users have it
    sampled = start = time.perf_counter()
    with log.open("w") as out:
        process = psutil.Popen(command, env=environment, stdout=out, stderr=out)
    peak = 0
    while process.poll() is None:
        peak = max(peak, highest_resident_bytes(process.pid))
        if time.perf_counter() - sampled > 1:  # summing takes milliseconds
            sampled = time.perf_counter()
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.05)
    if process.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{log.read_text()}")
    return spread([1e3 * (time.perf_counter() - start)]) | {"peak_bytes": peak}


def compare(model: Path, folder: Path, size: tuple[int, int, int], settings: list[str]) -> Timings:
    scans, log = folder / "scans", folder / "log"
    write_scans(scans, size)
    results = folder / "results/Dataset001_Bench/nnUNetTrainer__nnUNetPlans__3d_fullres"
    results.parent.mkdir(parents=True)
    convert = [sys.executable, str(ROOT / "tools/convert.py"), str(model), str(results)]
    subprocess.run(convert, check=True, capture_output=True)

    flags = [f"--set={setting}" for setting in [*settings, "prediction.mirror=false"]]
    ours = measure(
        ["ingot", "predict", model, scans, "--out", folder / "ours", "--devices=cpu", *flags],
        {},
        log,
    )
    device = next(line for line in log.read_text().splitlines() if line.startswith("device: "))
    ours |= about_ingot() | {"shape": [SCANS, *size], "device": device.removeprefix("device: ")}

    flags = ["-d", "1", "-c", "3d_fullres", "-f", "0", "-device", "cpu", "--disable_tta"]
    program = Path(sys.executable).with_name("nnUNetv2_predict")
    environment = {"nnUNet_results": str(folder / "results")}
    theirs = measure([program, "-i", scans, "-o", folder / "theirs", *flags], environment, log)
    theirs["version"] = f"nnUNetv2_predict {metadata.version('nnunetv2')}"
    theirs["agreement"] = float(
        np.mean(read_masks(folder / "ours") == read_masks(folder / "theirs"))
    )

    timings = {"ingot": ours, "nnunet": theirs}
    add_ratios(timings, Workload("unet", "", min_speed=3, max_memory=0.5), {"nnunet"})
    return timings

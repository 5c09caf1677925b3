"""Every GPU check at tiny sizes, from a copy of the build whose plug-in is the emulated GPU."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EMULATED = ROOT / "build/lib/libingot_cuda_emulated.so"
NEED_A_REAL_CARD = ("pytorch/", "sanitizer/", "latency", "ranks/nccl")


@pytest.mark.skipif(not EMULATED.exists(), reason="this build has no CUDA")
def test_the_checks_run_through_on_the_emulated_gpu(tmp_path):
    for folder in ("build/bin", "build/lib", "build/data", "bench"):
        shutil.copytree(ROOT / folder, tmp_path / Path(folder).name, symlinks=True)
    shutil.copy(EMULATED, tmp_path / "lib/libingot_cuda.so")
    flags = ["--programs", "bin", "--results", "results.json", "--small"]
    command = [sys.executable, "-S", "bench/gpu_checks.py", *flags]  # with no installed packages
    subprocess.run(command, cwd=tmp_path, env={"PATH": os.defpath}, check=True)
    for name, result in json.loads((tmp_path / "results.json").read_text()).items():
        assert result["status"] == ("skipped" if name.startswith(NEED_A_REAL_CARD) else "passed")

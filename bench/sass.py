"""Count the thin kernels' instructions in their machine code for sm_90. It needs no GPU."""

import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NVDISASM = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin/nvdisasm"
Counts = tuple[int, int]  # all instructions, and mma instructions


def compile_for_hopper(cubin: Path) -> str:
    """Return ptxas's report of registers and spills."""
    cache = (ROOT / "build/CMakeCache.txt").read_text()
    (nvcc,) = re.findall(r"^CMAKE_CUDA_COMPILER:\w+=(.*)", cache, re.MULTILINE)
    flags = (
        "-std=c++20 -O3 -arch=sm_90 --expt-relaxed-constexpr -DINGOT_CUDA_SOURCE -cubin -Xptxas=-v"
    )
    source = ROOT / "kernels/cuda/conv/thin/plan.cu"
    command = [nvcc, *flags.split(), f"-I{ROOT}", source, "-o", cubin]
    return subprocess.run(command, check=True, capture_output=True, text=True).stderr


def one_step(code: str) -> Counts:
    """Count the loop over slices, with its branches. It is the second largest loop with an mma."""
    labels: dict[str, int] = {}
    is_mma: list[bool] = []
    loops = []
    for line in code.splitlines():
        if line.startswith(".L_"):
            labels[line.rstrip(":")] = len(is_mma)
        elif re.match(r"\s+/\*[0-9a-f]+\*/", line):
            is_mma.append("HMMA" in line)
            if (jump := re.search(r"BRA.*\((\S+)\)", line)) and jump[1] in labels:
                body = is_mma[labels[jump[1]] :]
                loops.append((len(body), sum(body)))
    return sorted(loop for loop in loops if loop[1] > 0)[-2]


def name_of(symbol: str) -> str:
    depth, height, width, first, second = re.findall(r"Li(\d+)E", symbol)
    kind = "filter gradient" if "WgradWorker" in symbol else "forward"
    fused = ", with a gate or terms" if "Lb0E" in symbol and depth != "1" else ""
    return f"{kind} {depth}x{height}x{width}, {first:>2} to {second}{fused}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder) / "thin.cubin"
        report = compile_for_hopper(cubin)
        listing = subprocess.check_output([NVDISASM, "--print-code", cubin], text=True)
    code = dict(re.findall(r"^\.text\.(\S+):$(.*?)(?=^//-|\Z)", listing, re.MULTILINE | re.DOTALL))
    used = re.findall(
        r"entry function '(\S+)'.*?(\d+) bytes spill st.*?(\d+) reg", report, re.DOTALL
    )
    print(f"{'':50}{'instructions':>13}{'mma':>5}{'for each':>10}{'registers':>11}{'spilled':>9}")
    rows = [(name_of(row[0]), *row) for row in used if "HMMA" in code[row[0]]]
    for name, symbol, spilled, registers in sorted(rows):
        all_of, mma = one_step(code[symbol])
        print(f"{name:50}{all_of:13}{mma:5}{all_of / mma:10.1f}{registers:>11}{spilled:>9}")


if __name__ == "__main__":
    main()

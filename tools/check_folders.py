"""Check that each folder includes only what docs/architecture.md allows it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENGINE = ("kernels/", "engine/")
# Beside the folder's own headers. Tests and benchmarks may include anything.
ALLOWED: dict[str, tuple[str, ...]] = {
    "kernels": (),
    "engine": ENGINE,
    "layers": ENGINE,
    "io": ("kernels/", "engine/error.h", "engine/host_tensor.h", "event.pb.h"),
    "models": (*ENGINE, "layers/", "io/", "face_detector_weights.inc"),
    "launcher": (*ENGINE, "layers/", "io/", "models/"),
    "api": (*ENGINE, "layers/", "io/", "models/"),
    "tools": (*ENGINE, "io/"),
}
# The start of a header's name, and the only place that may include it.
CONFINED = {
    "itk": "io/volume/itk_formats.cpp",
    "nifti": "io/volume/nifti.cpp",
    "onnx/": "io/tensors/onnx_file.cpp",
    "dlib/": "models/star/face_detector",
    "stb/": "io/",
    "Eigen/": "kernels/cpu/",
    "cudnn": "kernels/cuda/",
    "cublas": "kernels/cuda/",
    "cuda_runtime": "kernels/cuda/",
    "nccl": "kernels/cuda/",
    "mpi.h": "launcher/mpi/",
    "kernels/cuda/": "kernels/cuda/",
    "models/deepigeos/": "models/",
    "models/diffusion/": "models/",
    "models/monouni/": "models/",
    "models/star/": "models/",
    "models/unet/": "models/",
    "models/segmentation/": "models/",
}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def fault(source: str, header: str, is_ours: bool) -> str | None:
    folder = source.split("/")[0]
    if is_ours and not header.startswith((f"{folder}/", *ALLOWED[folder])):
        return f"{folder}/ may not include {header}"
    if folder == "kernels" and header.startswith("fmt/"):
        return "nvcc cannot compile fmt, so kernels/ may not include it"
    for start, place in CONFINED.items():
        if header.startswith(start) and not source.startswith(place):
            return f"only {place} may include {header}"
    return None


def faults(root: Path) -> Iterator[str]:
    for path in sorted(path for folder in ALLOWED for path in (root / folder).rglob("*")):
        if path.suffix not in {".h", ".cpp", ".cu", ".cuh"}:
            continue
        source = path.relative_to(root).as_posix()
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            match = INCLUDE.match(line)
            if match and (message := fault(source, match[2], match[1] == '"')):
                yield f"{source}:{number}: {message}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(ROOT)) or None)

"""Check that each folder includes only what docs/architecture.md allows it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENGINE = ("kernels/", "engine/")
# What a folder may include beside its own headers. Tests and benchmarks may include anything.
ALLOWED: dict[str, tuple[str, ...]] = {
    "kernels": (),
    "engine": ENGINE,
    "layers": ENGINE,
    "io": ("kernels/", "engine/error.h", "engine/host_tensor.h"),
    "models": (*ENGINE, "layers/", "io/"),
    "launcher": (*ENGINE, "layers/", "io/", "models/"),
    "api": (*ENGINE, "layers/", "io/", "models/"),
    "tools": (*ENGINE, "io/"),
}
GENERATED = (".inc", ".pb.h")
# The start of a header's name, and the only places that may include it.
CONFINED: dict[str, tuple[str, ...]] = {
    "itk": ("io/volume/itk_formats.cpp",),
    "nifti": ("io/volume/nifti.cpp",),
    "onnx/": ("io/tensors/onnx_file.cpp",),
    "dlib/": ("models/star/face_detector",),
    "stb/": ("io/image/",),
    "jpeglib.h": ("io/image/decoders.cpp",),
    "png.h": ("io/image/decoders.cpp",),
    "tiffio.h": ("io/volume/tiff.cpp",),
    "cudnn": ("kernels/cuda/",),
    "cublas": ("kernels/cuda/",),
    "cuda_runtime": ("kernels/cuda/",),
    "nccl": ("kernels/cuda/",),
    "mpi.h": ("launcher/mpi/",),
    "kernels/cuda/": ("kernels/cuda/", "kernels/backend.h", "kernels/attention/register.cpp"),
}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def family_folders(root: Path) -> list[str]:
    return re.findall(r"X\((\w+)\)", (root / "models/families.h").read_text(encoding="utf-8"))


def family_names(root: Path) -> re.Pattern[str]:
    """Match a family's folder, or the name that its recipes give it, as a whole word."""
    recipes = "\n".join(path.read_text(encoding="utf-8") for path in root.glob("recipes/*.yaml"))
    names = [*family_folders(root), *re.findall(r"^family: ([\w-]+)", recipes, re.MULTILINE)]
    return re.compile(rf"(?<![a-z])({'|'.join(names)})(?![a-z])", re.IGNORECASE)


def fault(source: str, header: str, is_ours: bool, families: list[str]) -> str | None:
    folder = source.split("/")[0]
    if header.endswith(GENERATED):
        return None
    if is_ours and not header.startswith((f"{folder}/", *ALLOWED[folder])):
        return f"{folder}/ may not include {header}"
    if folder == "kernels" and header.startswith("fmt/"):
        return "nvcc cannot compile fmt, so kernels/ may not include it"
    private = {f"models/{name}/": (f"models/{name}/",) for name in families}
    for start, places in (CONFINED | private).items():
        if header.startswith(start) and not source.startswith(places):
            return f"only {' and '.join(places)} may include {header}"
    return None


def faults(root: Path) -> Iterator[str]:
    families, names = family_folders(root), family_names(root)
    for path in sorted(path for folder in ALLOWED for path in (root / folder).rglob("*")):
        if path.suffix not in {".h", ".cpp", ".cu", ".cuh"}:
            continue
        source = path.relative_to(root).as_posix()
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            match = INCLUDE.match(line)
            if match and (message := fault(source, match[2], match[1] == '"', families)):
                yield f"{source}:{number}: {message}"
            elif source.startswith("launcher/") and (name := names.search(line)):
                yield f"{source}:{number}: launcher/ may not name the family {name[0]}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(ROOT)) or None)

"""Ingot as a stranger gets it: from a git URL, with its source and its build then deleted.

It takes the last commit. Its two builds are too slow for CI.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tests/files/format-1"
VOXELS = bytes(range(32)) * 64  # 8x8x8 floats
CONSUMER = """
cmake_minimum_required(VERSION 3.25)
project(Viewer LANGUAGES C)
include(FetchContent)
FetchContent_Declare(Ingot GIT_REPOSITORY {url} GIT_TAG {commit})
FetchContent_MakeAvailable(Ingot)
add_executable(segment_raw ${{ingot_SOURCE_DIR}}/examples/segment_raw.c)
target_link_libraries(segment_raw PRIVATE Ingot::ingot)
"""


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout


def build(source, folder, *flags):
    output_of("cmake", "-G", "Ninja", "-S", source, "-B", folder, *flags)
    output_of("cmake", "--build", folder)


def labels_from(program):
    return output_of(program, STORED / "run", "8x8x8", "1x1x1", input=VOXELS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds an installed copy in `built`, and the .deb's files in `unpacked`."""
    folder = tmp_path_factory.mktemp("package")
    source = folder / "source"
    output_of("git", "clone", "--quiet", ROOT.as_uri(), source)
    build(source, source / "build", "-DINGOT_DEVELOP=OFF")
    output_of("cmake", "--install", source / "build", "--prefix", folder / "built")
    output_of("cpack", cwd=source / "build")
    output_of("dpkg-deb", "--extract", *source.glob("build/*.deb"), folder / "unpacked")
    shutil.rmtree(source)
    return folder


@pytest.mark.parametrize("copy", ["built", "unpacked/usr"])
def test_it_trains_predicts_and_is_found(folder, tmp_path, copy):
    ingot, own = folder / copy / "bin/ingot", {"cwd": tmp_path, "env": {"HOME": str(tmp_path)}}
    data = STORED / "data"
    output_of(ingot, "train", "unet-tiny", "--data", data, "--out=run", "--steps=20", **own)
    output_of(ingot, "predict", "run", data / "imagesTr", "--out=masks", **own)
    assert len(list(tmp_path.glob("masks/*.nii.gz"))) == 2

    examples = folder / copy / "share/doc/ingot/examples"
    build(examples, tmp_path / "examples", f"-DCMAKE_PREFIX_PATH={folder / copy}")
    assert len(labels_from(tmp_path / "examples/segment_raw")) == 2 * 8**3


def test_fetch_content_builds_an_optimised_library_alone(tmp_path):
    commit = output_of("git", "-C", ROOT, "rev-parse", "HEAD").decode().strip()
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER.format(url=ROOT.as_uri(), commit=commit))
    build(tmp_path, tmp_path / "build")
    assert len(labels_from(tmp_path / "build/segment_raw")) == 2 * 8**3
    assert "ITKCommon" not in (tmp_path / "build/CMakeCache.txt").read_text()
    commands = output_of("ninja", "-C", tmp_path / "build", "-t", "commands").decode().splitlines()
    ours = [line for line in commands if ".cxx" in line and " -c " in line]
    assert ours
    assert all(" -O2 " in line for line in ours)

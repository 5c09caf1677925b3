"""What the set-up decides from the machine's cards and its cuDNN, with stand-ins for those."""

import subprocess

import pytest
from conftest import ROOT


def program(path, output):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{output}\n")
    path.chmod(0o755)


def toolkit(folder, cudnn_minor, codes="75 80 86 89 90 100 120"):
    program(folder / "bin/nvcc", f"printf 'sm_%s\\n' {codes}")
    for name in ("include/cublasLt.h", "lib/libcublasLt.so", "lib/libcudnn.so"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    version = f"#define CUDNN_MAJOR 9\n#define CUDNN_MINOR {cudnn_minor}\n"
    (folder / "include/cudnn_version.h").write_text(version)
    return folder


def set_up(folder, command, driver="580.65.06", cards="8.9 9.0 8.9"):
    answer = f'case "$1" in *driver*) echo {driver};; *) printf "%s\\n" {cards};; esac'
    program(folder / "bin/nvidia-smi", answer)
    return subprocess.run(
        ["bash", "-euo", "pipefail", "-c", f"source {ROOT}/tools/setup.sh; {command}"],
        env={"PATH": f"{folder}/bin:/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )


def test_the_cards_are_listed_once_each(tmp_path):
    assert set_up(tmp_path, "gpus_here").stdout == "89;90\n"
    assert set_up(tmp_path, "gpus_here", cards="No devices were found").stdout.strip() == ""


@pytest.mark.parametrize(
    ("minor", "driver", "status", "said"),
    [(14, "580.1", 0, "build/cuda"), (9, "570.1", 1, "for the CPU"), (15, "580.1", 1, "")],
)
def test_an_old_cudnn_is_found_before_the_build(tmp_path, minor, driver, status, said):
    if set_up(tmp_path, "cudnn_version /usr/bin/nvcc").stdout:
        pytest.skip("the system's own cuDNN would be found too")
    done = set_up(toolkit(tmp_path, minor), "needs_private_cuda", driver)
    assert done.returncode == status
    assert said in done.stderr
    assert (f"cuDNN is 9.{minor}" in done.stderr) == (minor < 15)


def configure(folder, *options):
    """As a sanitized build, which enables no CUDA compiler, and so needs none that works."""
    script = f"include({ROOT}/cmake/Cuda.cmake)\nif(INGOT_HAS_CUDA)\n"
    script += 'ingot_cuda_architectures(cards)\nmessage("cards: ${cards}")\nendif()\n'
    head = "cmake_minimum_required(VERSION 3.25)\nproject(Probe NONE)\nset(INGOT_SANITIZE on)\n"
    (folder / "CMakeLists.txt").write_text(head + script)
    command = ["cmake", "--fresh", "-S", folder, "-B", folder / "build", *options]
    command += [
        f"-DCMAKE_CUDA_COMPILER={folder}/bin/nvcc",
        "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, " ".join(done.stderr.split())


def test_cmake_refuses_an_old_cudnn_unless_it_is_given_a_later_one(tmp_path):
    toolkit(tmp_path, 14)
    status, said = configure(tmp_path, "-DINGOT_CUDA=ON")
    assert status == 1
    assert "is 9.14, and Ingot needs 9.15" in said
    assert "Building for the CPU alone" in configure(tmp_path, "-DINGOT_CUDA=AUTO")[1]
    later = toolkit(tmp_path / "later", 19)
    assert configure(tmp_path, "-DINGOT_CUDA=ON", f"-DCUDNN_ROOT={later}")[0] == 0


@pytest.mark.parametrize(
    ("codes", "gpus", "cards"),
    [
        ("75 80 89 90 100 120", "89;90", "89;90"),
        ("75 80 89 90 100 120", "", "75-real;80-real;90;100-real;120-real"),
        ("75 80 89 90", "120", "75-real;80-real;90"),
    ],
)
def test_cmake_builds_for_the_cards_that_the_toolkit_knows(tmp_path, codes, gpus, cards):
    said = configure(toolkit(tmp_path, 19, codes), "-DINGOT_CUDA=ON", f"-DINGOT_GPUS={gpus}")[1]
    assert said.endswith(f"cards: {cards}")

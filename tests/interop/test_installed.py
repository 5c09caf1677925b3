"""The installed copy, moved elsewhere, and the examples built against it.

tests/package/ does the same from a fresh clone, and through FetchContent.
"""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from conftest import ROOT, as_image, ingot
from test_onnx import PHANTOM, STORED, shaken


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout


def text_of(*command, **options):
    return output_of(*command, **options).decode()


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.glob("lib*/**/libingot.so.0"))


@pytest.fixture(scope="module")
def examples(prefix):
    built = prefix.with_name("examples")
    source = prefix / "share/doc/ingot/examples"
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"]
    output_of("cmake", "-G", "Ninja", "-S", source, "-B", built, *flags)
    output_of("cmake", "--build", built)
    return built


def predicted(model, scan, *more):
    ingot("predict", model, scan, "--out", scan.parent / "masks", *more)
    mask = sitk.GetArrayFromImage(sitk.ReadImage(scan.parent / "masks" / scan.name))
    assert len(np.unique(mask)) > 1
    return mask


@pytest.fixture
def oblique(tmp_path):
    voxels = sitk.GetArrayFromImage(sitk.ReadImage(PHANTOM))
    sitk.WriteImage(as_image(voxels, (1.5, 0.75, 1.25), 3), tmp_path / "scan.nrrd")
    return tmp_path / "scan.nrrd"


def test_the_library_exports_only_its_header_and_needs_no_cuda_itk_or_mpi(prefix, library):
    header = (prefix / "include/ingot/ingot.h").read_text()
    declared = re.findall(r"^INGOT_API [^(]*?(\w+)\(", header, re.MULTILINE)
    exported = text_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    assert sorted(exported) == sorted(declared)
    assert all(name.startswith("ingot_") for name in exported)
    loaded = {
        line.split(".so")[0].split("/")[-1].strip() for line in text_of("ldd", library).splitlines()
    }
    assert {name for name in loaded if not re.match("linux-vdso|ld-linux", name)} <= {
        f"lib{name}" for name in ("c", "m", "gcc_s", "stdc++", "fmt", "xxhash", "yaml-cpp")
    }


def test_nothing_installed_points_into_the_checkout(prefix):
    for path in prefix.rglob("*"):
        if path.suffix in {".cmake", ".pc"}:
            assert str(ROOT) not in path.read_text()
        elif path.is_file() and path.read_bytes().startswith(b"\x7fELF"):
            assert "/build/lib" not in text_of("readelf", "--dynamic", path)


def test_the_c_example_builds_both_ways_and_agrees(prefix, library, examples, tmp_path):
    found = os.environ | {"PKG_CONFIG_PATH": str(library.with_name("pkgconfig"))}
    flags = text_of("pkg-config", "--cflags", "--libs", "ingot", env=found).split()
    strict = [
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        f"-Wl,-rpath,{library.parent}",
    ]
    source = prefix / "share/doc/ingot/examples/segment_raw.c"
    output_of("cc", *strict, source, *flags, "-o", tmp_path / "by_hand")

    model = shaken(STORED / "run", tmp_path / "model.safetensors")
    voxels = np.float32(sitk.GetArrayFromImage(sitk.ReadImage(PHANTOM)))
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing((1, 1.5, 2))
    sitk.WriteImage(image, tmp_path / "scan.nrrd")
    wanted = predicted(model, tmp_path / "scan.nrrd")
    size = "x".join(map(str, image.GetSize()))
    for program in (tmp_path / "by_hand", examples / "segment_raw"):
        labels = output_of(program, model, size, "1x1.5x2", input=voxels.tobytes())
        np.testing.assert_array_equal(np.frombuffer(labels, np.uint16), wanted.ravel())


@pytest.mark.parametrize("name", ["run", "rnet", "phtrans"])
def test_the_itk_example_agrees(examples, oblique, tmp_path, name):
    model = shaken(STORED / name, tmp_path / "model.safetensors")
    output_of(examples / "segment_itk", model, oblique, tmp_path / "mask.nrrd")
    mask = sitk.ReadImage(tmp_path / "mask.nrrd")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(mask), predicted(model, oblique))
    assert mask.GetDirection() == pytest.approx(sitk.ReadImage(oblique).GetDirection())


def test_the_program_names_its_own_converter(prefix, tmp_path):
    source = ROOT / "tests/files/pytorch/pnet.pt"
    command = [prefix / "bin/ingot", "export", source, "--out", tmp_path]
    converter = subprocess.run(command, capture_output=True, text=True).stderr.split()[-3]
    assert converter == str(prefix / "share/ingot/tools/convert.py")
    assert "--pnet" in text_of(sys.executable, converter, "--help")


def test_bash_asks_the_program_that_was_typed(prefix):
    script = (
        'source "$1"; COMP_WORDS=("$2" train ph x); COMP_CWORD=2; _ingot; echo "${COMPREPLY[*]}"'
    )
    installed = prefix / "share/bash-completion/completions/ingot"
    offered = text_of("bash", "-c", script, "", installed, prefix / "bin/ingot")
    assert offered == "phtrans-coarse phtrans-fine\n"


def test_the_installed_manual_has_no_dead_link(prefix):
    links = [
        page.parent / target
        for page in prefix.glob("share/doc/ingot/**/*.md")
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_nothing_looks_for_libraries_in_the_working_folder():
    for path in [ROOT / "build/bin/ingot", *ROOT.glob("build/lib/libingot*.so")]:
        for folders in re.findall(r"runpath: \[(.*)\]", text_of("readelf", "--dynamic", path)):
            assert all(folder.startswith(("/", "$ORIGIN")) for folder in folders.split(":")), path


def test_the_deb_trains_and_predicts_and_demands_no_cuda_or_mpi(tmp_path):
    output_of("cpack", "--config", ROOT / "build/CPackConfig.cmake", "-B", tmp_path)
    (deb,) = tmp_path.glob("ingot_*.deb")
    depends = text_of("dpkg-deb", "--field", deb, "Depends")
    assert "libinsighttoolkit" in depends
    assert not re.search("cud|nccl|mpi", depends)
    output_of("dpkg-deb", "--extract", deb, tmp_path / "root")
    program, own = (
        tmp_path / "root/usr/bin/ingot",
        {"cwd": tmp_path, "env": {"HOME": str(tmp_path)}},
    )
    output_of(
        program, "train", "unet-tiny", "--data", STORED / "data", "--out=run", "--steps=2", **own
    )
    output_of(program, "predict", "run", PHANTOM, "--out=masks", **own)
    assert (tmp_path / "masks/phantom_00.nii.gz").exists()

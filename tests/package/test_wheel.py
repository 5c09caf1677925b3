"""The Python package as a stranger gets it, with its source and its build then deleted.

It takes the last commit.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HIPPOCAMPUS = Path(os.environ.get("INGOT_DATA_DIR", "absent"), "hippocampus")
DATA = HIPPOCAMPUS if HIPPOCAMPUS.exists() else ROOT / "tests/files/format-1/data"
(README_LINES,) = re.findall(
    r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL
)
SCRIPT = f"""{README_LINES}
import json, sys
print(json.dumps([run.metrics["dice"], int(mask.get_fdata().max()), "torch" in sys.modules]))
"""


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def environment_with(folder, requirement):
    output_of(sys.executable, "-m", "venv", folder)
    output_of(folder / "bin/pip", "install", "--quiet", requirement)
    return folder / "bin"


def check_the_readmes_lines(folder, *python):
    shutil.copytree(DATA, folder / "Task04_Hippocampus")
    shutil.copy(min((DATA / "imagesTr").glob("[!.]*")), folder / "scan.nii.gz")
    printed = output_of(*python, "-c", SCRIPT, cwd=folder, env={"HOME": ".", "PATH": os.defpath})
    print(printed)
    dice, highest_label, has_torch = json.loads(printed)
    assert dice > (0.8 if DATA == HIPPOCAMPUS else 0.5)
    assert (highest_label, has_torch) == (2, False)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    output_of("git", "clone", "--quiet", ROOT.as_uri(), folder / "source")
    output_of(folder / "source/run", "wheel")
    (built,) = folder.glob("source/build/dist/ingot_engine-*-py3-none-manylinux*.whl")
    kept = built.rename(folder / built.name)
    shutil.rmtree(folder / "source")
    print(f"{kept.name}: {kept.stat().st_size / 1e6:.1f} MB")
    return kept


def test_the_wheel_trains_predicts_and_converts(wheel, tmp_path):
    programs = environment_with(tmp_path / "venv", wheel)
    check_the_readmes_lines(tmp_path, programs / "python")
    output_of(
        programs / "ingot", "predict", "runs/first", "scan.nii.gz", "--out=masks", cwd=tmp_path
    )
    assert (tmp_path / "masks/scan.nii.gz").exists()
    code = f"import ingot; print(ingot.load({str(ROOT / 'tests/files/pytorch/pnet.pt')!r}).family)"
    assert output_of(programs / "python", "-c", code, cwd=tmp_path) == "pnet\n"


def test_the_wheel_holds_its_libraries_licences(wheel):
    with zipfile.ZipFile(wheel) as archive:
        licences = {
            name.partition(".dist-info/licenses/")[2]: archive.read(name)
            for name in archive.namelist()
            if ".dist-info/licenses/" in name
        }
    assert b"GNU GENERAL PUBLIC LICENSE" in licences["common-licenses/GPL-2"]
    # The first lies in /lib, the second in /usr/lib, and the third has only headers.
    for package in ("libbz2-1.0", "libjbig0", "libcli11-dev"):
        assert b"Copyright" in licences[f"{package}/copyright"]


@pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root")
def test_the_wheel_runs_in_a_minimal_debian(wheel, tmp_path):
    root = tmp_path / "root"
    release = output_of("sh", "-c", ". /etc/os-release; echo $VERSION_CODENAME").strip()
    output_of("debootstrap", "--variant=minbase", "--include=python3", release, root)
    assert not list(root.glob("usr/lib/**/*ITK*"))
    version = output_of("chroot", root, "python3", "--version").split()[1]
    site = root / "usr/lib/python3/dist-packages"
    flags = ["--quiet", "--only-binary=:all:", "--python-version", version, "--target", site]
    output_of(sys.executable, "-m", "pip", "install", *flags, wheel)
    check_the_readmes_lines(root, shutil.which("chroot"), root, "python3")


def test_the_plug_in_finds_the_cuda_extras_libraries(wheel, tmp_path):
    if "libingot_cuda.so" not in output_of(sys.executable, "-m", "zipfile", "--list", wheel):
        pytest.skip("this build has no CUDA")
    environment_with(tmp_path, f"{wheel}[cuda]")
    (plug_in,) = tmp_path.glob("lib/*/site-packages/ingot/lib/libingot_cuda.so")
    found = dict(re.findall(r"(\S+) => (\S+)", output_of("ldd", plug_in, env={"PATH": os.defpath})))
    for name in ("libcudnn.so.9", "libcublasLt.so.13", "libnccl.so.2"):
        assert Path(found[name]).resolve().is_relative_to(tmp_path)
    output_of(
        sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(plug_in)!r}).ingot_cuda_plugin"
    )


def test_pip_installs_it_from_a_git_url(tmp_path):
    programs = environment_with(tmp_path / "venv", f"git+{ROOT.as_uri()}")
    check_the_readmes_lines(tmp_path, programs / "python")

"""The installed ingot_kernel_bench, with the manual's examples and with planted faults."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest
from conftest import ROOT, ingot

EMULATED = ROOT / "build/lib/libingot_cuda_emulated.so"
PAGE = (ROOT / "docs/kernel-bench.md").read_text("utf-8")
# Measuring the rates would take longer than the rest of each test.
QUICK = "--peak 20,100 --runs 3  --benchmark_format=json"


@pytest.fixture
def shell(prefix, tmp_path):
    """Runs a line as a user of the installed copy would, in a folder that holds the examples."""
    shutil.copytree(prefix / "share/doc/ingot/examples/kernels", tmp_path, dirs_exist_ok=True)
    found = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}:/usr/local/cuda/bin",
        "PKG_CONFIG_PATH": str(next(prefix.glob("lib*/**/pkgconfig"))),
        "HOME": str(tmp_path),
    }

    def run(line, status=0, **more):
        done = subprocess.run(
            line, shell=True, cwd=tmp_path, env=found | more, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def emulated(tmp_path):
    """Returns the environment in which the CUDA plug-in is the emulated GPU."""
    if not EMULATED.exists():
        pytest.skip("this build has no CUDA")
    (tmp_path / "libingot_cuda.so").symlink_to(EMULATED)
    return {"LD_LIBRARY_PATH": str(tmp_path)}


def line_of_page(start):
    return re.search(f"^{start} .*", PAGE, re.MULTILINE)[0]


def rows_of(done):
    return json.loads(done.stdout)["benchmarks"]


def test_the_cpu_example_builds_with_one_line_and_shows_beside_ingots_row(shell):
    shell(line_of_page("cc") + " -std=c99 -Wall -Wextra -Wpedantic -Werror")
    done = shell(line_of_page("ingot_kernel_bench --kernels mine.so"))
    own, direct = (line.split() for line in done.stdout.splitlines()[1:])
    assert (own[0].removesuffix("/own"), direct[-2:]) == (
        direct[0].removesuffix("/direct"),
        ["Ingot's", "speed"],
    )
    assert 0 < float(direct[3]) < 1e-5


def test_each_planted_fault_is_caught_and_not_timed(shell):
    source = ROOT / "tests/interop/faulty_kernels.c"
    shell(f"cc -O1 -shared -fPIC -I. $(pkg-config --cflags ingot) {source} -o faulty.so")
    command = f"ingot_kernel_bench --device cpu --kernels faulty.so --shape 2,8,16,20,24 {QUICK}"
    rows = {
        row["kernel"]: row for row in rows_of(shell(f"{command} --benchmark_filter=-crashes", 1))
    }
    for name in ("own", "refuses_repeats", "refuses_leftovers"):
        assert rows.pop(name)["real_time"] > 0
    causes = {
        "past_the_end": "writes past the end of y",
        "before_the_start": "writes before the start of y",
        "past_the_workspace": "writes past the end of the workspace",
        "changes_input": "changes its input x",
        "reads_too_far": "y[0, 0, 0, 0, 0] is -nan",
        "error_code": "returns the error code 7",
        "unwritten": "leaves 1 of the 122880 values of y unwritten",
        "wrong_border": "gets 1 of the 122880 values of y wrong: y[1, 15, 19, 23, 7] is",
        "imprecise": "has a relative error of 0.0005 in y",
        "tf32": "has a relative error of 0.000",
        "remembers_answer": "may remember an earlier call. With new inputs",
        "remembers_filter": "may remember an earlier call. With new inputs",
        "stops_working": "After more calls it leaves",
    }
    assert rows.keys() == causes.keys()
    for name, row in rows.items():
        assert causes[name] in row["error_message"]
        assert row["real_time"] is None
    assert "the kernel crashes crashed" in shell(f"{command} --benchmark_filter=crashes", 1).stderr


def test_every_op_agrees_with_the_reference_at_an_odd_shape(shell):
    shape = "--shape 2,24,6,4,9 --outputs 5 --kernel 3,2,3 --stride 2 --dilation 1,2,1"
    shape += " --groups 3 --heads 2"
    done = shell(f"ingot_kernel_bench --device cpu {shape} {QUICK}")
    rows = [row for row in rows_of(done) if row["relative_error"] is not None]
    passes = {"conv": 5, "matmul": 3, "instance_norm": 4}
    passes |= dict.fromkeys(["batch_norm", "layer_norm", "group_norm", "window_attention"], 2)
    assert Counter(row["problem"]["layer"] for row in rows) == passes
    assert all(0 < row["relative_error"] < 1e-5 for row in rows)
    products = 2 * (3 * 3 * 5) * (3 * 2 * 3) * 24 * 5
    for row in rows[:5]:
        assert row["flops"] * row["real_time"] / 1e3 == pytest.approx(2 * products)
        assert row["floor_ms"] == pytest.approx(2 * products / 100e6)
        assert row["fastest_ms"] <= row["real_time"] <= row["slowest_ms"]
    assert [row["bound"] for row in (rows[0], rows[-3])] == ["arithmetic", "memory"]
    assert "max_pool/forward/2x24x6x4x9 is left out: it takes only pictures" in done.stderr


def test_a_sweep_has_a_distinct_row_and_a_point_for_each_problem(shell, tmp_path):
    sweep = "--shape 1,8,6,6,6 --shape 1,8,12,12 --channels 8,16,24 --kernel 1 --kernel 3"
    flags = "--threads 1 --benchmark_filter=^conv/forward/ --roofline chart.svg"
    rows = rows_of(shell(f"ingot_kernel_bench --device cpu {sweep} {flags} {QUICK}"))
    assert len(rows) == len({row["name"] for row in rows}) == 12
    assert len({json.dumps(row["problem"]) for row in rows}) == 12
    assert rows[-1]["name"] == "conv/forward/1x24x1x12x12/to24/k1x3x3/s1/p0x1x1/d1/float32/cpu1/own"
    chart = ElementTree.parse(tmp_path / "chart.svg")
    assert len(chart.findall("{*}circle")) == 12 + 1  # and one in the legend
    assert rows[-1]["name"].removesuffix("/own") in [text.text for text in chart.findall("{*}text")]


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("unet-tiny --shape 2,1,8,8,8", []),
        ("pnet --shape 1,1,4,4,4", []),
        (
            "phtrans-coarse --shape 1,1,8,8,8",
            [
                "network.features=8",
                "network.window=[2,2,2]",
                "network.strides=[[2,2,2],[2,2,2]]",
                "network.convolution_only_stages=1",
                "network.heads=[1,2]",
                "network.depths=[2,2]",
            ],
        ),
    ],
)
def test_a_recipes_rows_hold_all_of_its_convolutions_operations(shell, recipe, settings):
    flags = " ".join(f"--set {setting}" for setting in settings)
    report = json.loads(
        shell(f"ingot_kernel_bench --device cpu --recipe {recipe} {flags} {QUICK}").stdout
    )
    rows = report["benchmarks"]
    operations = sum(
        row["uses"] * row["flops"] * row["real_time"] / 1e3
        for row in rows
        if row["problem"]["layer"] in ("conv", "matmul")
    )
    profile = json.loads(
        ingot("bench", *recipe.split(), *flags.split(), "--steps=1", "--profile", "--json")
    )["kernels"]
    assert operations == pytest.approx(
        sum(op["operations"] for op in profile if "conv" in op["op"])
    )
    norms = Counter()
    for row in rows:
        norms[row["problem"]["layer"], row["problem"]["pass"]] += row["uses"]
    assert norms["instance_norm", "backward"] == sum(
        op["op"] == "norm_input_grad" for op in profile
    )
    assert norms["window_attention", "forward"] == sum(op["op"] == "attention" for op in profile)
    assert report["step"]["layers_ms"] == pytest.approx(
        sum(row["uses"] * row["real_time"] for row in rows)
    )


def test_a_recipe_says_what_a_kernel_would_save(shell):
    shell(line_of_page("cc"))
    flags = f"--device cpu --kernels mine.so --recipe unet-tiny --shape 1,1,8,8,8 {QUICK}"
    report = json.loads(shell(f"ingot_kernel_bench {flags}").stdout)
    pairs = list(zip(report["benchmarks"][::2], report["benchmarks"][1::2], strict=True))
    sums = report["step"]["kernels"]["direct"]
    assert sums["layers"] == sum(own["uses"] for own, _ in pairs)
    assert sums["ms"] == pytest.approx(sum(mine["uses"] * mine["real_time"] for _, mine in pairs))
    saved = sum(own["uses"] * max(own["real_time"] - mine["real_time"], 0) for own, mine in pairs)
    assert sums["saved_ms"] == pytest.approx(saved)


def test_the_cuda_example_compiles_and_passes_on_the_emulated_gpu(shell, emulated):
    shell(line_of_page("nvcc").replace("native", "sm_90") + " --Werror=all-warnings")
    refused = shell("ingot_kernel_bench --kernels mine.so --matmul 8,8,8 --device cpu", 2)
    assert "none of your kernels supports" in refused.stderr

    flags = f"--device 0 --dtype float32,bf16 --matmul 37,20,50 {QUICK}"
    flags += " '--benchmark_filter=tiled|library'"
    done = shell(f"ingot_kernel_bench --kernels libingot_cuda.so {flags}", **emulated)
    errors = {
        (row["kernel"], row["problem"]["dtype"]): row["relative_error"] for row in rows_of(done)
    }
    assert errors["tiled", "float32"] < 1e-6
    assert 1e-4 < errors["tiled", "bf16"] < 4e-3
    assert ("library", "bf16") in errors


def test_a_gpu_kernels_faults_are_caught_and_the_report_is_still_written(shell, emulated, tmp_path):
    flags = f"--device 0 --matmul 37,20,50 --roofline chart.svg {QUICK}"
    done = shell(f"ingot_kernel_bench --kernels libingot_cuda.so {flags}", 1, **emulated)
    rows = {row["kernel"]: row for row in rows_of(done)}
    assert rows["library"]["real_time"] > 0
    causes = {
        "other_stream": "Check that it launches on buffers->stream",
        "illegal_address": "cudaErrorIllegalAddress",
        "tiled": "not run, since the GPU is unusable after " + rows["illegal_address"]["name"],
    }
    for name, cause in causes.items():
        assert cause in rows[name]["error_message"]
        assert rows[name]["real_time"] is None
    assert (tmp_path / "chart.svg").exists()


@pytest.mark.parametrize(
    "row",
    ["phtrans/window_attention/backward/1x128x12.*bf16", "star/star_loss/with_gradient.*float32"],
)
def test_rounding_does_not_fail_ingots_own_kernels_at_full_size(shell, emulated, row):
    flags = f"--device 0 --dtype float32,bf16 {QUICK.replace('runs 3', 'runs 1')}"
    done = shell(f"ingot_kernel_bench {flags} '--benchmark_filter={row}'", **emulated)
    assert len(rows_of(done)) == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--shape 1,8,4,4 --kernel 1,2,3", "each of the 2 axes"),
        ("--shape 999,999,999,999", "at most 2^31"),
        ("--shape 1,8,4", "give N,C,D,H,W"),
        ("--shape 1,8,4,4 --channels $(seq -s, 99) --outputs $(seq -s, 99)", "over 1000 shapes"),
        ("--outputs 8", "requires --shape"),
        ("--device cpu --dtype bf16", "only in float32"),
        ("--recipe unett", "nearest recipe"),
        ("--kernels conv_cpu.c", "-shared -fPIC"),
        ("--kernels $(pkg-config --variable=libdir ingot)/libingot.so", "lists no kernel"),
        ("--roofline conv_cpu.c", "ends in .svg"),
    ],
)
def test_bad_flags_are_refused(shell, flags, cause):
    assert cause in shell(f"ingot_kernel_bench {flags}", 2).stderr

"""The benchmarks' own arithmetic and plumbing. No test here depends on a time."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from conftest import ROOT

import chart
from results import add_ratios, table
from workloads import workload_named


def timing(ms, peak_bytes, **more):
    spread = {"fastest_ms": ms / 2, "slowest_ms": 2 * ms}
    return {"step_ms": ms, "peak_bytes": peak_bytes, "version": "v", **spread, **more}


def judged(name="unet", on_gpu=True, **twins):
    timings = {
        "ingot": timing(10, 90, shape=[2, 1, 8], device="<Card> & co", processor="p"),
        **twins,
    }
    add_ratios(timings, workload_named(name, on_gpu))
    return timings


def test_aims_are_judged_against_the_faster_twin():
    timings = judged(eager=timing(40, 200), compiled=timing(16, 100))
    assert [timings[mode]["strongest"] for mode in ("eager", "compiled")] == [False, True]
    assert timings["compiled"]["speed_ratio"] == 1.6
    assert timings["compiled"]["speed_ratio_range"] == [0.4, 6.4]
    assert timings["ingot"]["aims"] == {
        "speed": {"ratio": 1.5, "met": True},
        "memory": {"ratio": 0.8, "met": False},
    }
    assert "memory is MISSED" in table("unet", timings)


@pytest.mark.parametrize("others", [{}, {"compiled": {"error": "exit status 1"}}])
def test_no_aim_is_met_against_the_eager_twin_alone(others):
    timings = judged(eager=timing(40, 200), **others)
    assert "aims" not in timings["ingot"]
    assert ("failed: exit status 1" in table("unet", timings)) == bool(others)


def test_a_gpus_aims_do_not_apply_to_the_cpu():
    timings = judged(
        "phtrans-fine", on_gpu=False, eager=timing(40, None), compiled=timing(50, None)
    )
    assert timings["ingot"]["aims"] == {}


def test_the_chart_draws_ratios_to_scale_and_keeps_text_as_text(tmp_path):
    results = {
        "ahead": judged(eager=timing(40, 1), compiled=timing(20, 1)),
        "alone": judged(),
        "behind": judged(eager=timing(5, 1), compiled=timing(7, 1)),
    }
    chart.draw(results, tmp_path / "chart.svg")
    svg = ElementTree.parse(tmp_path / "chart.svg")
    _, ahead, behind = (bar.get("width") for bar in svg.findall("{*}rect"))
    assert int(ahead) == pytest.approx(4 * int(behind), abs=2)
    assert "p; <Card> & co" in [text.text for text in svg.findall("{*}text")]


def test_pace_runs_to_its_end_and_passes_on_a_runs_refusal(folder):
    def pace(data):
        flags = "--shape 2,2,16,16,16 --classes 3 --rounds 1 --seconds 0.1 --devices cpu --json"
        command = [sys.executable, ROOT / "bench/pace.py", "unet-tiny", "--data", data]
        command += [*flags.split(), "--set", "plan.patch=[16,16,16]"]
        return subprocess.run(command, capture_output=True, text=True)

    result = json.loads(pace(folder / "data").stdout)
    assert list(result["first_step_seconds"]) == ["unprepared", "prepared", "plans_cached"]
    assert 0 < result["data_share"] < 1
    refused = pace(folder / "absent")
    assert refused.returncode != 0
    assert str(folder / "absent") in refused.stderr

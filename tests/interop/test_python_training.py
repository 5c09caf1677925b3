"""Training from Python, and the README's lines."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import nibabel
import pytest
from conftest import ROOT
from conftest import ingot as program
from safetensors import safe_open
from safetensors.numpy import load_file
from test_onnx import PHANTOM, STORED

import ingot

DATA = STORED / "data"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def train(out="run", **options):
    options = {"data": DATA, "steps": 30, "device": "cpu", "verbose": False} | options
    return ingot.train("unet-tiny", out=out, **options)


def weights_of(path):
    return {name: tensor.tobytes() for name, tensor in load_file(path).items()}


def test_the_readmes_lines_run(tmp_path, capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    shutil.copytree(DATA, "Task04_Hippocampus")
    shutil.copy(PHANTOM, "scan.nii.gz")
    names = {}
    exec(code, names)
    assert names["run"].metrics["dice"] > 0.5
    assert names["mask"].shape == nibabel.load(PHANTOM).shape
    assert "report.html" in capsys.readouterr().err


def test_a_run_is_the_programs_and_returns_its_metrics(capfd):
    flags = ["--steps", 30, "--seed", 5, "--set", "plan.patch=[8,8,8]"]
    program("train", "unet-tiny", "--data", DATA, "--out", "wanted", *flags)
    wanted = json.loads(program("evaluate", "wanted", "--data", DATA, "--split=val", "--json"))
    capfd.readouterr()
    seen = []
    run = train(seed=5, settings={"plan.patch": (8, 8, 8)}, callback=lambda m: seen.append(m) or 7)
    assert capfd.readouterr() == ("", "")
    assert (run.finished, run.steps, run.folder) == (True, 30, Path("run").absolute())
    assert weights_of(run) == weights_of("wanted/model.safetensors")
    assert run.metrics["dice"] == wanted["dice"]
    logged = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    assert seen == run.history
    assert [(r["step"], r["loss"]) for r in seen] == [(r["step"], r["loss"]) for r in logged]


def interrupt(_):
    os.kill(os.getpid(), signal.SIGINT)


@pytest.mark.parametrize(
    ("stop", "raised"),
    [(lambda _: True, None), (lambda _: 1 / 0, ZeroDivisionError), (interrupt, KeyboardInterrupt)],
)
def test_a_stopped_run_is_saved_and_resumes_exactly(stop, raised):
    def callback(record):
        return record["step"] == 20 and stop(record)

    if raised:
        with pytest.raises(raised):
            train(callback=callback)
    else:
        run = train(callback=callback)
        assert (run.finished, run.steps, run.metrics) == (False, 20, {})
        assert ingot.load(run, verbose=False).family == "unet"
    resumed = train(resume=True)
    assert [record["step"] for record in resumed.history] == [30]
    assert weights_of(resumed) == weights_of(train("unbroken"))


def test_a_run_saves_and_ends_if_the_interpreter_is_killed():
    """A worker that it forked, as a pool does, lives on until the test closes its input."""
    code = f"""
import ingot, os, sys
def die(_):
    if os.fork() == 0:
        sys.stdin.read()
    os.kill(os.getpid(), 9)
ingot.train("unet-tiny", data={str(DATA)!r}, out="run", steps=10**6, device="cpu", callback=die)
"""
    found = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
    with subprocess.Popen([sys.executable, "-c", code], env=found, stdin=subprocess.PIPE) as python:
        assert python.wait() == -signal.SIGKILL
        deadline = time.monotonic() + 30
        while not Path("run/last.safetensors").exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)
    with safe_open("run/last.safetensors", "numpy") as checkpoint:
        assert json.loads(checkpoint.metadata()["training_state"])["total_steps"] == 10**6


def test_a_host_may_have_no_standard_error_and_ignore_its_children(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    monkeypatch.setattr("ingot._console.QUIET_SECONDS", 0)
    usual = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert train(verbose=True, steps=2).finished
        with pytest.raises(ingot.Error, match=r"^absent"):
            train("other", data="absent")
    finally:
        signal.signal(signal.SIGCHLD, usual)


def kill_the_program(_):
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    os.kill(int(children[-1]), signal.SIGSEGV)


def test_a_failed_run_is_an_exception_with_its_cause():
    for options, kind, cause in [
        ({"data": "absent"}, ingot.InputError, "^absent"),
        ({"settings": {"optimiser.momentum": 0}}, ingot.InputError, r"optimizer\.momentum"),
        ({"device": [7, 99]}, ingot.InputError, "there is no GPU"),
        ({"pretrained": ""}, ingot.InputError, "the path is empty"),
        ({"callback": kill_the_program, "out": "a"}, ingot.Error, "Segmentation fault"),
    ]:
        with pytest.raises(kind, match=cause):
            train(**options)
    with pytest.warns(ingot.IngotWarning, match="is skipped"), pytest.raises(ingot.Error) as failed:
        train("b", settings={"optimizer.learning_rate": 1e6, "optimizer.clip_norm": 1e9})
    assert not isinstance(failed.value, ingot.InputError)
    assert "Lower optimizer.learning_rate" in str(failed.value)

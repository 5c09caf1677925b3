"""The runner of the GPU checks, on checks of its own. tests/package rehearses the real ones."""

import json
import sys
import time

import pytest
from conftest import ROOT

import gpu_checks
from checks.context import Check


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Runs the command on some checks. Gives its exit status, their statuses and those that ran."""

    def with_checks(actions, *flags):
        ran = []

        def check(name, action):
            return Check(name, "", 0, lambda context: (ran.append(name), action(context)))

        monkeypatch.setattr(gpu_checks, "CHECKS", [check(*entry) for entry in actions.items()])
        monkeypatch.setattr(sys, "argv", ["", "--results", str(tmp_path / "r.json"), *flags])
        status = gpu_checks.main()
        results = json.loads((tmp_path / "r.json").read_text())
        return status, {name: result["status"] for name, result in results.items()}, ran

    return with_checks


def test_it_goes_on_past_a_failure_and_keeps_its_output(call, tmp_path):
    actions = {
        "fails": lambda context: context.run("ingot train"),
        "breaks": lambda context: context.json_from("ingot --version"),
        "lacks": lambda context: context.data("absent"),
        "slow": lambda context: context.aim("speed", 1.2, least=1.5),
        "right": lambda context: context.run("ingot --version"),
    }
    status, statuses, _ = call(actions)
    assert status == 1
    assert list(statuses.values()) == ["failed", "failed", "skipped", "missed", "passed"]
    saved = json.loads((tmp_path / "r.json").read_text())
    assert "--data is required" in saved["fails"]["commands"][0]["messages"]
    assert saved["slow"]["figures"] == {"speed": 1.2}

    assert call(actions)[2] == ["lacks"]
    assert call(actions, "--again", "ri", "slow")[::2] == (0, ["slow", "right"])
    assert call(actions, "--list")[2] == []


def test_a_failed_check_is_repeated_on_a_new_build(call, monkeypatch):
    actions = {"fails": lambda context: context.run("false"), "right": lambda context: None}
    call(actions)
    monkeypatch.setattr(gpu_checks, "build_digest", lambda programs: "another")
    assert call(actions)[2] == ["fails"]


def test_the_limit_ends_a_check_with_its_children_and_the_next_call_takes_it_last(call, tmp_path):
    hangs = f"sh -c '(sleep 1; touch {tmp_path}/survived) & sleep 600'"
    actions = {"hangs": lambda context: context.run(hangs), "right": lambda context: None}
    assert call(actions, "--minutes", "0.002") == (0, {"hangs": "unfinished"}, ["hangs"])
    assert call(actions, "--minutes", "0.002")[2] == ["right", "hangs"]
    time.sleep(1.2)
    assert not (tmp_path / "survived").exists()


def test_gpu_tests_that_all_skip_are_no_pass(tmp_path, monkeypatch):
    (tmp_path / "ingot").symlink_to(ROOT / "build/bin/ingot")
    (tmp_path / "ingot_tests").write_text("#!/bin/sh\necho '[  PASSED  ] 0 tests.'\n")
    (tmp_path / "ingot_tests").chmod(0o755)
    flags = ["--programs", str(tmp_path), "--results", str(tmp_path / "r.json")]
    monkeypatch.setattr(sys, "argv", ["", *flags, "tests/oracles"])
    assert gpu_checks.main() == 1
    assert "no test ran" in json.loads((tmp_path / "r.json").read_text())["tests/oracles"]["why"]

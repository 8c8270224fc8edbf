"""`exec --sanitize`: what it finds in a program, and how it tells of it."""

import json
from functools import cache

import pytest

from tests.shim.running import SECONDS, case_names, outcomes, program, run
from tests.support.sweeps import sweep
from warplift.shim.native.protocol import RECOVERY

CASES = case_names("sanitized")


def sanitized():
    return program(
        "sanitized", "-gencode", "arch=compute_80,code=sm_80", f'-DRECOVERY="{RECOVERY}"'
    )


@cache
def results():
    return run("--sanitize", sanitized(), *CASES)


@pytest.mark.parametrize("name", CASES)
def test_a_case(name):
    assert outcomes(results()).get(name) == "ok", results().stderr


def test_a_finding_is_printed_once_and_counted_and_fails_the_command(tmp_path):
    done = run("--sanitize", "--report", tmp_path / "report.json", sanitized(), "Repeats")
    assert (done.returncode, done.stdout) == (1, "Repeats: ok\n")
    assert done.stderr.count("uninitialised") == 1
    assert "whose count is 96" in done.stderr and "128 bytes leak" in done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    (finding,) = report["findings"]
    assert (finding["kind"], finding["count"]) == ("uninitialised", 3 * 32)
    assert finding["address"] == {"array": "allocation 1 (cudaMalloc)", "offset": 0}
    assert {access["action"] for access in finding["accesses"]} == {"read", "store"}
    assert report["leaks"] == [{"allocation": "allocation 1 (cudaMalloc)", "bytes": 128}]


@pytest.mark.every_arch
def test_a_leak_is_only_a_note():
    done = run("--sanitize", sanitized(), "padding_may_reach_the_host")
    assert done.returncode == 0 and "256 bytes leak" in done.stderr


@pytest.mark.parametrize("name", sweep([], ["algorithms", "partial_tiles"]))
def test_thrust_and_cub_have_no_finding(name):
    done = run("--sanitize", program(name, "-arch=sm_90"), *case_names(name), timeout=10 * SECONDS)
    assert (outcomes(done), done.returncode) == (dict.fromkeys(case_names(name), "ok"), 0)

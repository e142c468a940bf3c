"""From a result file to the matrix's evidence. tests/release/voting takes it on to `publish`."""

import codecs

import pytest

from support.release import edit, one
from support.release.gpu_check import cells_of, forge, gpu_check


@pytest.fixture
def dist(built):
    return built / "dist"


@pytest.fixture
def cells(dist):
    return lambda: cells_of(one(dist, "*_gpu-*.whl"))


@pytest.fixture
def load(dist):
    return lambda *results: gpu_check("import", *results, "--dist", dist)


@pytest.mark.parametrize("benchmark", ["passed", "failed", "cut off", None])
def test_pass_is_recorded_whatever_the_benchmark_says(benchmark, dist, load, cells, tmp_path):
    run = load(forge(dist, tmp_path, benchmark=benchmark)).assert_ok()
    cell = cells()["gpu-real"]
    assert (cell.device, cell.status, cell.python) == ("real", "passed", "3.12.3")
    assert ("MISSED" in run.stdout.partition("Speed")[2]) == bool(benchmark)
    assert "gpu-real.guard.test_card.py" in one(dist, "matrix/*gpu-real/junit.xml").read_text()


def test_machine_that_cannot_sanitize_passes_and_says_so(dist, load, cells, tmp_path):
    load(forge(dist, tmp_path, sanitizer="not run")).assert_ok()
    assert "sanitizer not run" in cells()["gpu-real"].detail.splitlines()[0]


@pytest.mark.parametrize("step", ["suite", "guard", "sanitizer"])
@pytest.mark.parametrize("status", ["cut off", None])
def test_unfinished_step_is_no_pass(step, status, dist, load, cells, tmp_path):
    run = load(forge(dist, tmp_path, **{step: status}))
    run.assert_refused(1, f"{step} {status or 'not started'}", "--step")
    assert cells()["gpu-real"].status == "not run"


def test_steps_that_ran_apart_add_up(dist, load, cells, tmp_path):
    first = forge(dist, tmp_path / "first", guard="cut off", sanitizer=None)
    second = forge(dist, tmp_path / "second", suite="cut off")
    load(second, first.parent).assert_ok()
    assert cells()["gpu-real"].status == "passed"


def test_cell_names_each_gpu_that_a_step_which_counts_ran_on(dist, load, cells, tmp_path):
    failed = forge(dist, tmp_path / "failed", suite="failed")
    first = forge(dist, tmp_path / "first", guard=None)
    second = forge(dist, tmp_path / "second", suite=None)
    edit(first, "a real card", "one card")
    edit(second, "a real card", "another card")
    load(failed, first, second).assert_ok()
    assert cells()["gpu-real"].detail.splitlines()[0].endswith("on one card and another card")


def test_failure_stands_until_a_later_run_passes(dist, load, cells, tmp_path):
    older = forge(dist, tmp_path / "older")
    failed = forge(dist, tmp_path / "failed", sanitizer="failed")
    load(older, failed).assert_refused(1, "gpu-real failed")
    load(older).assert_refused(1, "still stands")
    load(forge(dist, tmp_path / "cut", sanitizer="cut off")).assert_refused(1)
    assert "test_card.py::test_sum" in cells()["gpu-real"].detail
    load(forge(dist, tmp_path / "later")).assert_ok()
    assert cells()["gpu-real"].status == "passed"


def test_simulated_run_takes_the_place_of_no_other_cell(dist, load, cells, tmp_path):
    before = cells()
    simulated = forge(dist, tmp_path / "simulated", "simulated")
    load(simulated, forge(dist, tmp_path / "real")).assert_refused(2, "one kind at a time")
    load(simulated).assert_ok()
    after = cells()
    assert (after.pop("gpu-simulated-check").device, after) == ("simulated", before)


@pytest.mark.parametrize("pattern", ["*demo-*.whl", "*_gpu-*.whl", "*.tar.gz"])
def test_other_bytes_are_refused(pattern, dist, load, cells, tmp_path):
    before, result, name = cells(), forge(dist, tmp_path), one(dist, pattern).name
    edit(result, f'"{name}": "', f'"{name}": "0')
    load(result).assert_refused(1, f"other bytes of {name}", "c0ffee")
    assert cells() == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\n ]\n}", "", "truncated"),
        ('"schema": 1', '"schema": 2', "has schema 2"),
        ('"device": "real"', '"device": "none"', "machine.device"),
        ('"variant": "gpu"', '"variant": "cu99"', "cu99"),
        ('"selected": 1', '"selected": 2', "do not bear out"),
        ('"outcome": "passed"', '"outcome": "skipped"', "do not bear out"),
    ],
)
def test_damaged_result_is_refused_with_the_cause(old, new, cause, dist, load, cells, tmp_path):
    before, result = cells(), forge(dist, tmp_path)
    edit(result, old, new)
    load(result).assert_refused(2, cause)
    assert cells() == before


def test_result_that_windows_saved_is_read(dist, load, tmp_path):
    result = forge(dist, tmp_path)
    result.write_bytes(codecs.BOM_UTF8 + result.read_bytes().replace(b"\n", b"\r\n"))
    load(result).assert_ok()


def test_candidate_is_never_changed(candidate, tmp_path):
    command = "import", forge(candidate, tmp_path), "--dist", candidate
    gpu_check(*command).assert_refused(2, "never changes", "--report")
    gpu_check(*command, "--report", candidate / "r.json").assert_refused(2, "outside the candidate")

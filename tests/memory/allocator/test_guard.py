"""Guard mode shows the faults that a pool would hide, and nothing else."""

import signal

import pytest

from support.library import python, run_python

pytestmark = pytest.mark.thorough("guard")

CONTEXTS = ["tn.scope()", "tn.Workspace('1MiB', overflow='fail')", "tn.budget(0, spill={folder!r})"]

# Each runs after line 4 of the script, which creates `a`: 100 bytes at the address `at`.
FAULTS = {
    "past its end, at byte 100": "poke(at + 100); del a",
    "before its start, at byte -1": "poke(at - 1); del a",
    "past its end, at byte 163": "poke(at + 163); ctypes.pythonapi.Py_IncRef(ctypes.py_object(a))",
    "after it was freed, at byte 7": "del a; np.ones(100, 'u1'); poke(at + 7); tn.trim()",
    "after it was freed, at byte 0": "a.resize(101, refcheck=False); poke(at); tn.trim()",
}


def script(context, fault):
    return f"""\
        import ctypes; poke = lambda address: ctypes.memset(address, 1, 1)
        with {context}:
            a = np.ones(100, "u1"); at = a.ctypes.data
            {fault}
    """


@pytest.mark.in_the_matrix("asan")
@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("fault", FAULTS)
def test_asan_reports_the_stray_write_itself(fault, context, tmp_path):
    done = python(script(context.format(folder=str(tmp_path)), FAULTS[fault]))
    assert (done.returncode, "AddressSanitizer: use-after-poison" in done.stderr) == (1, True)


@pytest.mark.not_in("asan", because="ASan reports it first")
@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("fault", FAULTS)
def test_stray_write_aborts_and_names_the_array(fault, context, tmp_path):
    done = python(script(context.format(folder=str(tmp_path)), FAULTS[fault]), TENURE_GUARD="1")
    assert done.returncode == -signal.SIGABRT
    assert f"an array of 100 bytes, made at <string>:4, was written {fault}" in done.stderr


def test_new_memory_is_nan_and_freed_memory_is_quarantined():
    output = run_python(
        """
        with tn.scope():
            addresses = {np.empty(1000).ctypes.data for _ in range(100)}
            print(np.isnan(np.empty(1000)).all(), np.zeros(1000).any(), len(addresses))
        """,
        TENURE_GUARD="1",
    )
    assert output == "True False 100\n"


def test_limits_and_figures_are_the_same_under_guard():
    code = """
        with tn.budget(8000) as budget, tn.Workspace(8000, overflow="fail") as workspace:
            for _ in range(20_000):
                held = np.empty(1000)
                del held
        print(budget.peak, workspace.stats().peak, tn.stats().live)
    """
    assert {run_python(code, TENURE_GUARD=setting) for setting in "01"} == {"8000 8000 0\n"}


def test_misspelt_setting_is_rejected():
    assert "TENURE_GUARD must be 0 or 1, not 'yes'" in python("", TENURE_GUARD="yes").stderr


@pytest.mark.parametrize(("at", "fault"), [(100, "past its end"), (-1, "before its start")])
@pytest.mark.parametrize("pinned", [False, True])
def test_stray_write_by_a_gpu_aborts_and_names_the_array(pinned, at, fault, gpu):
    code = f"""\
        a = tn.ones(100, "u1", device={"pinned" if pinned else gpu!r})
        assert tn.empty(3, device=a.device).to("cpu").numpy().tobytes() == b"\\xff" * 24
        tn._contexts.places.cuda_place("{gpu}").default_stream.fill(a._data.address + {at}, 1, b"x")
        tn.cuda.synchronize()
        del a
    """
    done = python(code, TENURE_GUARD="1")
    assert done.returncode == -signal.SIGABRT
    assert f"100 bytes, made at <string>:2, was written {fault}, at byte {at}" in done.stderr

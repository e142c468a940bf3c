import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import tenure as tn
from support.library import here, python, run_python


@pytest.fixture(autouse=True)
def uninstall_afterwards():
    yield
    tn.uninstall()


def in_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def test_this_thread_and_later_ones_are_served():
    class Subclass(threading.Thread):
        def run(self):
            self.handler = in_new_thread(get_handler_name)

    tn.install()
    thread = Subclass()
    thread.start()
    thread.join()
    assert {get_handler_name(), in_new_thread(get_handler_name), thread.handler} == {"tenure"}


def test_uninstall_puts_everything_back_and_arrays_stay_valid():
    before = threading.Thread.start, sys.excepthook
    tn.install(budget="1MiB")
    tn.install(budget="1MiB", warn=True)
    array = np.arange(100)
    tn.uninstall()
    tn.uninstall()
    assert (threading.Thread.start, sys.excepthook) == before
    assert {get_handler_name(), in_new_thread(get_handler_name)} == {"default_allocator"}
    assert (array.sum(), tn.empty(10**6).size) == (4950, 10**6)


def test_one_budget_applies_to_all_threads_and_contexts():
    tn.install(budget=1000)
    held = in_new_thread(np.empty, 100)
    with pytest.raises(MemoryError):
        np.empty(100)
    with tn.budget("1MiB"), pytest.raises(tn.OutOfMemory, match=rf"1000 B \({here(-4)}\)"):
        tn.empty(100)
    with tn.unmanaged():
        assert tn.locate(np.empty(held.size)) is None


def test_later_install_replaces_the_settings(tmp_path):
    tn.install(budget=8)
    np.empty(1)
    tn.install(budget=0, spill=tmp_path)
    assert {tn.locate(each).place for each in (np.empty(1), in_new_thread(np.ones, 9))} == {"file"}


def test_install_and_uninstall_inside_a_context_last_beyond_it():
    with tn.scope():
        tn.install()
    assert get_handler_name() == "tenure"
    with tn.scope():
        tn.uninstall()
        assert get_handler_name() == "tenure"
    assert get_handler_name() == "default_allocator"


@pytest.mark.parametrize("arguments", [{"budget": "lots"}, {"budget": 1, "spill": "/no/folder"}])
def test_bad_settings_leave_the_old_ones(arguments):
    tn.install(budget=80)
    with pytest.raises(tn.TenureError, match=r"lots|/no/folder"):
        tn.install(**arguments)
    with pytest.raises(tn.OutOfMemory, match="budget of 80 B"):
        tn.empty(11)


def test_uncaught_allocation_failure_is_explained():
    done = python("tn.install(budget='1KiB'); np.empty(1000)")
    assert "Tenure: cannot allocate 7.81 KiB on cpu: the budget of 1 KiB" in done.stderr


def test_caught_allocation_failure_names_the_budget():
    """A notebook, a logger or a test runner catches the error before `sys.excepthook` sees it."""
    tn.install(budget="1KiB")
    with pytest.raises(MemoryError) as caught:
        np.empty(1000)
    (note,) = caught.value.__notes__
    assert f"the budget of 1 KiB ({here(-4)})" in note
    with pytest.raises(tn.OutOfMemory):
        tn.empty(1000)
    tn.uninstall()
    with tn.budget(1000), pytest.raises(MemoryError) as caught:
        np.empty(1000)
    assert not hasattr(caught.value, "__notes__")


def test_warning_comes_once_for_each_line_with_an_unscoped_array():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tn.install(warn=True)
        for _ in range(3):
            tn.ones(1).detach() + 1
            tn.ones(1).dispose()
            tn.ones(1).detach()
            with tn.scope():
                tn.ones(1)
            with tn.unmanaged():
                tn.ones(1)
    assert [(each.category, f"{each.filename}:{each.lineno}") for each in caught] == [
        (ResourceWarning, here(-8))
    ]


def test_warning_shows_under_pythons_default_filters_and_at_exit():
    done = python("tn.install(warn=True); forgotten = tn.ones(1)", PYTHONWARNINGS=None)
    assert "ResourceWarning: an Array made here was neither scoped nor disposed" in done.stderr


def test_process_ends_quietly_while_installed():
    code = """
        import threading
        tn.install(budget="1GiB")
        def churn():
            while True:
                np.ones(1000)
        threading.Thread(target=churn, daemon=True).start()
        print(np.ones(3).sum())
    """
    assert run_python(code) == "3.0\n"

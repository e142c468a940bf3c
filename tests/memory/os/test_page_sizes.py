"""Live arrays survive whatever is done to the pages around them.

The arrays here end in the middle of a page, whether pages have 4, 16 or 64 KiB. tests/pages runs
this file with the larger sizes on any machine.
"""

import numpy as np
import pytest

import tenure as tn
from support.library import MiB, broken_invariant, run_python


def marked(count, size):
    return {mark: np.full(size, mark % 255 + 1, np.uint8) for mark in range(count)}


def damaged(arrays):
    return [mark for mark, array in arrays.items() if (array != mark % 255 + 1).any()]


def free_all_but_every(step, arrays):
    for mark in [mark for mark in arrays if mark % step]:
        del arrays[mark]


@pytest.fixture(params=["scope", "workspace", "spill", "file"])
def context(request, tmp_path):
    return {
        "scope": tn.scope,
        "workspace": tn.Workspace,
        "spill": lambda: tn.budget(0, spill=tmp_path),
        "file": lambda: tn.Workspace(dir=tmp_path),
    }[request.param]()


@pytest.mark.parametrize(
    ("count", "size", "step"), [(120, 100_000, 2), (120, 5000, 5), (12, 300_001, 2)]
)
def test_trim_keeps_the_neighbours_of_freed_arrays(context, count, size, step):
    with context:
        arrays = marked(count, size)
        free_all_but_every(step, arrays)
        tn.trim()
        assert damaged(arrays) == []
        assert not any(np.zeros(size, np.uint8).any() for _ in range(count))
    free_all_but_every(2 * step, arrays)  # a closed pool returns its pages in another way
    tn.trim()
    assert (damaged(arrays), broken_invariant("cpu")) == ([], None)


def test_large_zeros_are_zero_to_their_last_byte_in_reused_memory():
    with tn.scope():
        for size in range(5 * MiB + 1, 5 * MiB + 2**17, 20_000):
            np.ones(size, np.uint8)
            assert not np.zeros(size, np.uint8).any()


def test_array_that_grows_by_parts_of_a_page_keeps_its_contents(context):
    with context:
        array = np.ones(1, np.uint8)
        for size in range(70_001, 3 * MiB, 70_001):
            before = array.size
            array.resize(size, refcheck=False)
            array[before:] = 1
        assert array.all()


@pytest.mark.not_in("asan", "tsan", because="their shadow memory passes any limit on addresses")
def test_array_fits_in_its_whole_pages_under_a_limit_on_addresses():
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (2**34, 2**34))
        with tn.scope():
            for size in range(2**18 + 1, 2**20, 20_000):
                tn.trim()
                np.empty(size, np.uint8)
                np.empty(9000, np.uint8).resize(size, refcheck=False)
    """
    run_python(script, OPENBLAS_NUM_THREADS="1")


def test_forked_child_gets_whole_arrays_from_a_file(tmp_path):
    script = """
        import os
        with tn.budget(0, spill=os.environ["FOLDER"]):
            arrays = [np.full(100_000, mark, np.uint8) for mark in range(1, 41)][::2]
        if not os.fork():
            os._exit(sum((each != 2 * at + 1).any() for at, each in enumerate(arrays)))
        print(os.wait()[1])
    """
    assert run_python(script, FOLDER=str(tmp_path), OPENBLAS_NUM_THREADS="1") == "0\n"

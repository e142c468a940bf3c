"""The preloaded malloc beside other allocators, and beside awkward C code. Needs gcc."""

import os
import subprocess
from ctypes.util import find_library
from pathlib import Path

import pytest

from support.library import python, run_python
from support.malloc import preload, run_spilling


@pytest.fixture(params=["jemalloc", "mimalloc", "tcmalloc_minimal"])
def allocator(request):
    found = find_library(request.param)
    assert found, f"install lib{request.param}: .ci/run names the package"
    return found


def compiled(name, folder):
    library, source = folder / f"{name}.so", Path(__file__).parent / f"programs/{name}.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-pthread", source, "-o", library], check=True)
    return str(library)


@pytest.fixture(scope="module")
def neighbour(tmp_path_factory):
    return compiled("neighbour", tmp_path_factory.mktemp("neighbour"))


def test_users_allocator_keeps_the_small_blocks_and_large_ones_spill(allocator, tmp_path):
    code = """
        import os
        from support.malloc import c, churn
        churn(0, 200)
        if not os.fork():
            churn(1, 20)
            os._exit(0)
        print(os.wait()[1], tn.locate(np.ones(2**20)).place, c.malloc_usable_size(c.malloc(32)))
    """
    variables = {"LD_PRELOAD": allocator, "OPENBLAS_NUM_THREADS": "1"}
    assert run_spilling(code, tmp_path, **variables) == "0 file 32\n"  # glibc would give 40


def test_allocator_that_is_put_first_is_named_as_the_reason(allocator):
    done = python("print(tn.locate(np.ones(2**20)))", **preload(allocator))
    assert (done.returncode, done.stdout) == (0, "None\n")
    assert "another malloc comes before Tenure's" in done.stderr


def test_leak_check_warns_under_a_malloc_that_has_only_the_required_functions(tmp_path):
    code = "tn.testing.assert_no_leaks(lambda: None)"
    done = python(code, LD_PRELOAD=compiled("bare_malloc", tmp_path))
    assert done.returncode == 0, done.stderr
    assert "another malloc has replaced glibc's" in done.stderr


def test_earlier_librarys_handlers_may_resize_a_large_block_during_a_fork(neighbour):
    code = f"""
        import ctypes, os
        from support.malloc import c, held
        start = held()
        ctypes.CDLL({neighbour!r}).adopt(ctypes.c_void_p(c.malloc(100_000)))
        assert held() != start
        child = os.fork()
        assert held() == start
        if child:
            print(os.wait()[1])
    """
    assert run_python(code, OPENBLAS_NUM_THREADS="1", **preload(after=[neighbour])) == "0\n"


def test_deeply_bound_library_can_free_cancel_and_spill_after_python_has_ended(neighbour, tmp_path):
    code = f"""
        import ctypes, os
        from support.malloc import c
        library = ctypes.CDLL({neighbour!r}, os.RTLD_DEEPBIND)
        for _ in range(2):
            library.adopt(ctypes.c_void_p(c.malloc(100_000)))
        print(library.malloc_is_no_cancellation_point())
    """
    assert run_spilling(code, tmp_path) == "1\n"


def test_child_that_was_built_with_address_sanitizer_still_starts(tmp_path):
    program = tmp_path / "sanitized"
    compiler = ["gcc", "-fsanitize=address", "-xc", "-", "-o", program]
    subprocess.run(compiler, input=b"int main(void) { return 3; }", check=True)
    fixed_addresses = ["setarch", "--addr-no-randomize"]  # see ci/modes.py
    env = os.environ | preload() | {"ASAN_OPTIONS": "detect_leaks=0"}
    assert subprocess.call([*fixed_addresses, program], env=env) == 3

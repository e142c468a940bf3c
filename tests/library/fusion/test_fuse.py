"""The decorator, its warnings and errors, and its explanations."""

import inspect
import pickle
import warnings

import numpy as np
import pytest

import tenure as tn
from support.library import here

ZEROS = np.zeros(2**19)


@tn.fuse
def reciprocal(a, *, numerator=1):
    """Divide."""
    return numerator / (a * 2) + 1


def test_function_keeps_its_name_signature_and_pickle():
    assert (reciprocal.__name__, reciprocal.__doc__) == ("reciprocal", "Divide.")
    assert str(inspect.signature(reciprocal)) == "(a, *, numerator=1)"
    assert pickle.loads(pickle.dumps(reciprocal)) is reciprocal
    assert reciprocal(0.5) == 2


def test_arrays_are_found_in_keywords_and_tuples():
    function = tn.fuse(lambda pair, c: pair[0] * pair[1] + c)
    assert "fused multiply, add" in function.explain((ZEROS, ZEROS), c=ZEROS)


def test_function_runs_once_for_each_call():
    calls = []
    function = tn.fuse(lambda a: calls.append(1) or a + len(calls))
    assert [function(ZEROS)[0] for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [({"threads": 0}, ValueError), ({"threads": 1.5}, TypeError), ({"threads": True}, TypeError)],
)
def test_bad_number_of_threads_is_refused(arguments, error):
    with pytest.raises(error, match="threads must be"):
        tn.fuse(**arguments)


def test_number_in_place_of_the_function_is_refused():
    with pytest.raises(TypeError, match=r"@fuse\(threads=N\)"):
        tn.fuse(4)


def test_warning_names_the_ufunc_and_the_line_once():
    @tn.fuse(threads=4)
    def function(a):
        np.log(a)  # its result is not used
        quotient = a / a
        return quotient.min(), quotient.max(), quotient + 1

    lines = here(-4), here(-3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(ZEROS)
    assert sorted((f"{each.filename}:{each.lineno}", str(each.message)) for each in caught) == [
        (lines[0], "divide by zero encountered in log"),
        (lines[1], "invalid value encountered in divide"),
    ]


def test_errstate_applies_where_the_operation_is_written():
    @tn.fuse
    def function(a):
        with np.errstate(divide="ignore"):
            quotient = 1 / a
        return quotient + 1

    with np.errstate(all="raise"):
        assert function(ZEROS)[0] == np.inf
        with pytest.raises(FloatingPointError, match="divide by zero encountered in divide"):
            reciprocal(ZEROS)


@pytest.mark.parametrize("use", [np.asarray, np.ones(2**19).__getitem__])
def test_error_that_numpy_drops_while_converting_is_raised_all_the_same(use):
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        tn.fuse(lambda a: use(1 / a > 0))(ZEROS)


@pytest.mark.parametrize("where", [0, -1])
def test_error_in_a_loop_is_raised_from_any_thread(where):
    exponents = np.ones(2**20, int)
    exponents[where] = -1
    with pytest.raises(ValueError, match="negative integer powers"):
        tn.fuse(lambda a: (a + 1) ** a * 2, threads=4)(exponents)


def test_explanation_gives_each_pass_and_each_reason():
    @tn.fuse(threads=1)
    def function(a):
        return np.sort(a * 2 + 1) * ZEROS

    line = here(-2)
    assert function.explain(ZEROS.copy()).splitlines() == [
        f"{line}: fused multiply, add over (524288,), on 1 thread",
        f"{line}: sort cannot be fused",
        f"{line}: fused multiply over (524288,), on 1 thread",
        f"{line}: multiply is stored, since an operand is no argument",
    ]
    assert "too few items" in function.explain(np.zeros(1))


def test_default_is_a_thread_for_each_core_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {1, 5, 6})
    assert "on 3 threads" in reciprocal.explain(np.ones(2**20))

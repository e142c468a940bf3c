"""The pytest plugin that provides the marks `leak_free` and `peak_memory`.

pytest loads this plugin for every project in the environment. It lives outside the `tenure` package
so that NumPy is not imported until a marked test runs, by which time conftest.py has set its
environment variables.
"""

import functools
import inspect
import logging
import warnings
from collections.abc import Callable, Generator
from typing import Any

import pytest


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "leak_free(calls=100, warmup=12000, watch=None): run the test's body many times, and fail "
        "if it leaks, as tenure.testing.assert_no_leaks does",
    )
    config.addinivalue_line(
        "markers",
        "peak_memory(limit, device='cpu'): fail if the arrays that the test's body makes ever take "
        "more than `limit` at once",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    marks = [(mark, check) for name, check in _CHECKS if (mark := item.get_closest_marker(name))]
    if not marks:
        return (yield)
    if not isinstance(item, pytest.Function) or _is_async(item.function):
        tip = "To test a coroutine, call asyncio.run from a plain test."
        pytest.fail(f"{marks[0][0].name} needs a plain test function. {tip}", pytrace=False)
    original = item.obj
    try:
        for mark, check in marks:
            item.obj = _wrap_test(check, mark, item.obj)
        return (yield)
    finally:
        item.obj = original


def _is_async(function: Callable[..., object]) -> bool:
    """Look through wrappers, since another plugin may have wrapped the test."""
    function = inspect.unwrap(function)
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _wrap_test(
    check: Callable[..., None], mark: pytest.Mark, test: Callable[..., object]
) -> Callable[..., None]:
    try:
        inspect.signature(check).bind(test, *mark.args, **mark.kwargs)
    except TypeError as error:
        raise _usage_error(mark.name, error) from None

    @functools.wraps(test)
    def checked(*args: Any, **fixtures: Any) -> None:
        __tracebackhide__ = True
        check(functools.partial(test, *args, **fixtures), *mark.args, **mark.kwargs)

    return checked


def _usage_error(mark: str, error: TypeError) -> BaseException:
    return pytest.fail.Exception(f"the mark {mark}: {error}", pytrace=False)


def _leak_free(body: "functools.partial[object]", /, **options: Any) -> None:
    __tracebackhide__ = True
    from tenure.testing import assert_no_leaks

    try:
        inspect.signature(assert_no_leaks).bind(body, **options)
    except TypeError as error:
        raise _usage_error("leak_free", error) from None
    assert_no_leaks(_with_fresh_recorders(body), **options)


def _with_fresh_recorders(body: "functools.partial[object]") -> Callable[[], object]:
    """Wrap `body` so that each call starts with fresh captured logs, warnings and patches."""
    root, show = logging.getLogger(), warnings.showwarning
    logs: list[Any] = [each for each in root.handlers if type(each).__name__ == "LogCaptureHandler"]
    levels = [each.level for each in logs]

    def call(test: Callable[..., object], /, *args: Any, **fixtures: Any) -> object:
        __tracebackhide__ = True
        for handler, level in zip(logs, levels, strict=True):
            handler.clear()
            handler.setLevel(level)
        if "recwarn" in fixtures:
            fixtures["recwarn"].clear()
            warnings.showwarning = show
            warnings.simplefilter("default")  # as recwarn does; it resets the "already shown" state
        with pytest.MonkeyPatch.context() as patch:
            return test(
                *args, **fixtures | ({"monkeypatch": patch} if "monkeypatch" in fixtures else {})
            )

    return functools.partial(
        functools.wraps(body.func)(call), body.func, *body.args, **body.keywords
    )


def _peak_memory(body: Callable[[], object], /, limit: int | str, *, device: str = "cpu") -> None:
    """Measure the peak without enforcing it: the code under test could catch a MemoryError."""
    __tracebackhide__ = True
    from tenure import budget
    from tenure._util.sizes import MAX_SIZE, format_size, parse_size

    size = parse_size(limit)
    with budget(MAX_SIZE, device=device) as measured:
        body()
    if measured.peak > size:
        pytest.fail(
            f"the test's arrays on {device} peaked at {format_size(measured.peak)}, which is "
            f"{format_size(measured.peak - size)} over its limit of {format_size(size)}.\n"
            f"To see which lines hold them, run it inside tenure.budget({limit!r}).",
            pytrace=False,
        )


_CHECKS: list[tuple[str, Callable[..., None]]] = [
    ("peak_memory", _peak_memory),
    ("leak_free", _leak_free),
]

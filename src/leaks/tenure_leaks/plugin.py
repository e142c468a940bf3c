"""The options and the mark. pytest loads this for every project, so it imports the rest late."""

from __future__ import annotations

import argparse
import math
import os
import sys
from collections.abc import Generator

import pytest

from ._messages import FOLDER_VARIABLE, OPT_OUT, Launch

_LAUNCH = pytest.StashKey[Launch]()


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, not {text!r}")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("leaks", "checking for leaks").addoption
    add(
        "--leaks",
        action="store_true",
        help="after the tests have run, repeat those that passed, and fail if one leaks",
    )
    add(
        "--leaks-seconds",
        type=_seconds,
        default=20.0,
        metavar="S",
        help="give up on a test whose repeats take longer than this (default: 20)",
    )
    add("--leaks-known", metavar="FILE", help="a list of the tests that are allowed to leak")
    add(
        "--leaks-accept",
        action="store_true",
        help="update the file of --leaks-known: add the tests that leak, and drop the clean ones",
    )
    add("--leaks-report", metavar="FILE.json", help="write every test's verdict to this file")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """Note how the process began, before conftest.py and other plugins change it."""
    early_config.stash[_LAUNCH] = Launch(dict(os.environ), list(sys.path))
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    # The variable is removed, since a test may start pytest too.
    if folder := os.environ.pop(FOLDER_VARIABLE, None):
        from ._checker import become_checker

        become_checker(config, folder)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{OPT_OUT}(reason): `--leaks` does not repeat this test")
    if config.getoption("leaks_accept") and not all(
        map(config.getoption, ("leaks", "leaks_known"))
    ):
        raise pytest.UsageError("--leaks-accept needs --leaks, and --leaks-known FILE to update")
    if config.getoption("leaks") and not hasattr(config, "workerinput"):  # of pytest-xdist
        if sys.implementation.name != "cpython":
            raise pytest.UsageError(f"--leaks needs CPython, not {sys.implementation.name}")
        from ._gate import Gate

        launch = config.stash.get(_LAUNCH, Launch(dict(os.environ), list(sys.path)))
        config.pluginmanager.register(Gate(config, launch))

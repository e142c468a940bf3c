"""Every public name is kept for good. public.txt may gain lines, and must never lose one."""

import importlib.metadata
import re
from pathlib import Path

import tenure as tn
from _tenure_run.options import parser
from support import public
from support.commands import usage_lines


def marks(config):
    declared = (line.partition(": ")[0] for line in config.getini("markers"))
    return [f"pytest.mark.{each}" for each in declared if re.match("leak_free|peak_memory", each)]


def packaging():
    distribution = importlib.metadata.distribution("tenure")
    yield from (f"entry point {each.group}: {each.name}" for each in distribution.entry_points)
    yield from (f"extra {name}" for name in distribution.metadata.get_all("Provides-Extra"))


def test_names_and_signatures_are_the_pinned_ones(pytestconfig):
    """tests/ecosystem/test_dask.py checks the lines of `tenure.dask`, which needs Dask."""
    found = [*public.lines(), *marks(pytestconfig), *usage_lines(parser()), *packaging()]
    pinned = [line for line in public.PINNED if not line.startswith("tenure.dask.")]
    assert sorted(found) == pinned


def test_every_released_line_is_still_pinned():
    released = (Path(__file__).with_name("released") / "v1/public.txt").read_text().splitlines()
    assert len(released) == 115
    assert set(released) - set(public.PINNED) == set()


def test_version_is_the_distributions():
    assert tn.__version__ == importlib.metadata.version("tenure")

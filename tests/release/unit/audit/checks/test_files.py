"""Wheels that are too large, or that install the same file, are found."""

import os

import pytest

from support.release.wheels import assert_only, findings
from tenure_release.audit.checks import files as file_checks


@pytest.mark.parametrize("member", ["shared/a.py", "two-1.0.data/purelib/shared/a.py"])
def test_two_wheels_that_install_one_file(wheel, member):
    one, two = wheel({"shared/a.py": ""}, "one", "any"), wheel({member: ""}, "two", "any")
    first, second, third = findings([one, two, wheel({"shared/b.py": ""}, "three", "any")])
    assert first == {"error file-overlap": f"{two.name} also installs shared/a.py"}
    assert (list(second), third) == (["error file-overlap"], {})


def test_size_is_a_warning_without_settings(wheel, monkeypatch):
    monkeypatch.setattr(file_checks, "_PYPI_LIMIT", 2**20)
    large, small = (wheel({"data": os.urandom(size)}, tag="any") for size in (2**20, 2**19))
    assert_only("warning size", "over PyPI's usual limit", broken=large, valid=[small])


def test_name_that_is_not_normalized(wheel):
    assert_only("warning metadata", "start it with thing", broken=wheel({}, "Thing", "any"))

"""The API reference is made from the docstrings, so each must be complete and its examples run."""

import doctest
import inspect
import re

import numpy as np
import pytest

import tenure as tn
from support import public

DOCUMENTED = public.documented()
WITH_EXAMPLES = [path for path, value in DOCUMENTED.items() if ">>>" in (value.__doc__ or "")]


@pytest.mark.parametrize("path", DOCUMENTED)
def test_docstring_is_complete(path):
    value = DOCUMENTED[path]
    text = inspect.getdoc(value)
    assert text
    if inspect.isfunction(value):
        entries = re.findall(r"^(\S.*?)(?: :.*)?$", text.partition("Parameters\n")[2], re.MULTILINE)
        described = {name.strip("* ") for entry in entries for name in entry.split(",")}
        assert inspect.signature(value).parameters.keys() - {"self"} <= described
        is_method = "." in value.__qualname__
        assert is_method or ">>>" in text


@pytest.mark.not_in("asan", "guard", "tsan", because="the examples show a plain build's figures")
@pytest.mark.parametrize("path", WITH_EXAMPLES)
def test_examples_print_what_the_docstring_says(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    text, names = inspect.getdoc(DOCUMENTED[path]), {"np": np, "tn": tn}
    examples = doctest.DocTestParser().get_doctest(text, names, path, None, None)
    assert doctest.DocTestRunner().run(examples).failed == 0

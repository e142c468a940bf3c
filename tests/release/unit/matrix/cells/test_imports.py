"""Which names in a wheel a test must not get from the source tree."""

import pytest

from tenure_release.matrix.cells.imports import top_modules


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ("a/__init__.py a/b/__init__.py a/_c.abi3.so a.libs/libz-1f.so.1", "a"),
        ("ujson.cpython-311-x86_64-linux-gnu.so ujson-stubs/__init__.pyi", "ujson"),
        ("_a.cp312-win_amd64.pyd a.py a-1.dist-info/METADATA", "_a a"),
        ("zope/interface/__init__.py zope/interface/_c.so zope/x.py", "zope.interface zope.x"),
        ("a-1.data/platlib/a/__init__.py a-1.data/scripts/run.py tests/__init__.py", "a"),
        ("demo/libanswer.so", ""),
    ],
)
def test_outermost_modules_of_a_wheel(members, expected):
    assert top_modules(members.split()) == set(expected.split())

"""A wheel that was not built from its sdist is found."""

import dataclasses
import io
import tarfile

import pytest

from support.release.wheels import assert_only, findings
from tenure_release.settings.policy import Policy

INFO = "Metadata-Version: 2.4\nName: thing\nVersion: 1.0\n"
PATCH = """# start delvewheel patch
def _delvewheel_patch_1_13_2():
    import os
# end delvewheel patch
"""


@pytest.fixture
def sdist(tmp_path):
    def pack(files):
        with tarfile.open(tmp_path / "thing-1.0.tar.gz", "w:gz") as archive:
            for name, text in ({"PKG-INFO": INFO, "setup.py": ""} | files).items():
                if text is not None:
                    member = tarfile.TarInfo(f"thing-1.0/{name}")
                    member.size = len(text)
                    archive.addfile(member, io.BytesIO(text.encode()))
        return tmp_path / "thing-1.0.tar.gz"

    return pack


def test_sdist_that_cannot_build_its_wheel(wheel, library, sdist):
    built = wheel({"a.so": library(), "b.py": "1"})
    assert findings([built], sdist=sdist({"src/a.c": "", "src/b.py": "1"})) == [{}]
    assert_only("error sdist", "cannot build a.so", broken=built, sdist=sdist({"b.py": "1"}))
    (found,) = findings([built], sdist=sdist({"a.c": "", "setup.py": None}))
    assert ("pyproject" in found["error sdist"], "b.py" in found["warning sdist"]) == (True, True)


def test_module_that_is_not_the_sdists(wheel, sdist, adopter):
    source = sdist({"src/thing/__init__.py": "a = 1\n", "src/thing/_version.py": "ask_git()"})
    changed = wheel({"thing/__init__.py": "a = 2\n"}, tag="any")
    same = [
        {"thing/__init__.py": "a = 1\r\n"},
        {"thing/__init__.py": f'"""""" {PATCH}\na = 1\n'},
        {"thing/__init__.py": f"a = 1\n\n\n{PATCH}"},
        {"thing-stubs/__init__.py": f'"""""" {PATCH}'},
        {"thing/_version.py": "version = '1.0'"},
    ]
    assert_only(
        "error sdist",
        "thing/__init__.py differs from the sdist's src/thing/__init__.py",
        broken=changed,
        valid=[wheel(files, tag="any") for files in same],
        sdist=source,
    )
    excused = dataclasses.replace(adopter, policy=Policy(generated=("src/*/__init__.py",)))
    assert findings([changed], excused, source) == [{}]


@pytest.mark.parametrize(
    ("info", "message"),
    [
        (None, "the sdist has no PKG-INFO"),
        (INFO.replace("1.0", "1.1"), "the PKG-INFO of thing-1.0.tar.gz is for thing 1.1"),
        (f"{INFO}Requires-Dist: a>=2\n", "its Requires-Dist is not the one in the sdist"),
        (f"{INFO}Requires-Dist: a>=1\nRequires-Python: >=3\n", "its Requires-Python is not"),
        (f"{INFO}Requires-Dist: A >= 1\n", None),
        (f"{INFO}Dynamic: requires-dist\n", None),
        (INFO.replace("2.4", "2.1"), None),  # in which every field may be dynamic
    ],
)
def test_metadata_must_be_the_sdists(wheel, sdist, info, message):
    built = wheel({}, tag="any", metadata="Requires-Dist: a>=1\n")
    if message:
        assert_only("error sdist", message, broken=built, sdist=sdist({"PKG-INFO": info}))
    else:
        assert findings([built], sdist=sdist({"PKG-INFO": info})) == [{}]


def test_init_that_maturin_writes_is_no_warning_unless_it_does_more(wheel, sdist):
    init = "from .thing import *\n\n__doc__ = thing.__doc__\n"
    init += 'if hasattr(thing, "__all__"):\n    __all__ = thing.__all__'
    assert_only(
        "warning sdist",
        "the sdist lacks thing/__init__.py",
        broken=wheel({"thing/__init__.py": f"{init}\nimport more"}, tag="any"),
        valid=[wheel({"thing/__init__.py": init}, tag="any")],
        sdist=sdist({}),
    )

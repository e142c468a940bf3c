"""Each mistake in RECORD, METADATA or WHEEL is found, with the right severity."""

import pytest

from support.release.wheels import add_member, assert_only


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a.py": "2"}, "wrong hash or size for a.py"),
        ({"a.py": None}, "lists a.py, which the wheel lacks"),
        ({"b.py": ""}, "does not list b.py"),
        ({"/RECORD": None}, "RECORD is missing"),
        ({"/RECORD": "a.py\n"}, "not a path, a hash and a size"),
    ],
)
def test_wrong_record(wheel, change, message):
    broken, valid = (wheel({"a.py": "1"}, tag="any", after=each) for each in (change, None))
    assert_only("error record", message, broken=broken, valid=[valid])


def test_member_that_is_there_twice(wheel):
    twice = add_member(wheel({"a.py": "1"}, tag="any"), "a.py", "1")
    assert_only("error record", "a.py more than once", broken=twice)


@pytest.mark.parametrize(
    ("files", "check", "message"),
    [
        ({"/METADATA": "Metadata-Version: 2.1\nName: thing\n"}, "error", "'version' is a required"),
        ({"/METADATA": "Metadata-Version: 2.1\nName: other\nVersion: 1\n"}, "error", "for other 1"),
        ({"/WHEEL": "Wheel-Version: 9.0\n"}, "error", "no Wheel-Version that pip knows"),
        ({"/WHEEL": "Wheel-Version: 1.0\nTag: py2-none-any\n"}, "warning", "tags in WHEEL"),
        ({"/METADATA": "Metadata-Version: 2.0\nName: thing\nVersion: 1\n"}, "warning", "'2.0'"),
        ({"thing-1.0.data/bogus/a.py": ""}, "error", "no place for thing-1.0.data/bogus/a.py"),
        (
            {"/entry_points.txt": "[console_scripts]\na = os:getcwd\nx = y\n"},
            "error",
            "`x = y` names no",
        ),
        ({"other-1.dist-info/x": ""}, "error", "more than one .dist-info"),
    ],
)
def test_bad_metadata(wheel, files, check, message):
    assert_only(f"{check} metadata", message, broken=wheel(files, tag="any"))


def test_requirement_that_cannot_be_read(wheel):
    broken, valid = (
        wheel({}, tag="any", metadata=f"Requires-Dist: a{op}1\n") for op in ("=>", ">=")
    )
    assert_only("error metadata", "'a=>1' is invalid", broken=broken, valid=[valid])


def test_description_that_the_index_cannot_show(wheel):
    broken = wheel({}, tag="any", metadata="Description-Content-Type: text/x-rst\n\n`open\n")
    assert_only("warning metadata", "twine check fails", broken=broken)

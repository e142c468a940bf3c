"""A wheel is untrusted: nothing in it is run, and a damaged archive is bad input."""

import zipfile

import pytest

from support.release import release
from support.release.wheels import findings
from tenure_release.archives import reading
from tenure_release.errors import BadInput


def test_nothing_in_a_wheel_is_run(wheel, library, tmp_path):
    mark = tmp_path / "ran"
    source = f"""#include <stdio.h>
        __attribute__((constructor)) void start(void) {{ fopen("{mark}", "w"); }}
        void PyModule_Create2(void);
        void PyInit_a(void) {{ PyModule_Create2(); }}"""
    code = f"open({str(mark)!r}, 'w')"
    files = {"a.abi3.so": library(source), "sitecustomize.py": code, "twine.py": code}
    (tmp_path / "twine.py").write_text(code)  # as if it had been unpacked here
    release("audit", wheel(files, python="cp311-abi3"), cwd=tmp_path).assert_ok()
    assert not mark.exists()


@pytest.mark.slow
def test_what_is_not_a_valid_archive_is_bad_input(wheel, tmp_path):
    release("audit", wheel({"../escapes.py": ""})).assert_refused(2, "outside its own folder")
    truncated = wheel({"a.py": ""})
    truncated.write_bytes(truncated.read_bytes()[:-30])
    release("audit", truncated).assert_refused(2, "truncated")
    release("audit", tmp_path / "notes.txt").assert_refused(2, "not named like a wheel")
    release("audit", tmp_path / "a-1-py3-none-any.whl").assert_refused(2, "No such file")


def test_archive_past_the_unpacked_limit_is_refused_unread(wheel):
    path = wheel({})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("large", "")
        archive.getinfo("large").file_size = reading.MAX_UNPACKED_BYTES
    with pytest.raises(BadInput, match="past the limit of 8 GiB"):
        findings([path])

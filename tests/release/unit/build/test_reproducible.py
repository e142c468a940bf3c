"""The same source gives the same bytes, whoever builds it and wherever."""

import os
import subprocess

from support.release import COMMAND, git, one
from tenure_release.archives.differences import differences


def test_callers_settings_folder_dates_and_umask_do_not_change_the_bytes(demo, built):
    git(demo, "commit", "-q", "--amend", "--no-edit", "--date=2001-02-03T04:05Z")
    for path in demo.rglob("*.*"):
        os.utime(path, (10**9, 10**9))
    hostile = {"CC": "false", "CFLAGS": "-march=native", "SKBUILD_CMAKE_BUILD_TYPE": "Debug"}
    hostile |= {"SOURCE_DATE_EPOCH": "1234567890", "TZ": "Pacific/Kiritimati"}
    command = [*COMMAND, "build", "--gpu", "--no-cache"]
    subprocess.run(command, cwd=demo, env=os.environ | hostile, umask=0o077, check=True)
    assert len(list(demo.glob("dist/*.whl"))) == 1
    for pattern in ("dist/*gpu*.whl", "dist/*.tar.gz"):
        assert differences(one(demo, pattern), one(built, pattern)) == []

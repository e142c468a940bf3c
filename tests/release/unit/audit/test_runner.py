"""The audit runs every check, and fails only for errors."""

import importlib
import json
import pkgutil

from support.release import release
from support.release.wheels import PLAIN
from tenure_release.audit import checks


def test_every_check_is_in_the_list():
    names = [each.name for each in pkgutil.iter_modules(checks.__path__, f"{checks.__name__}.")]
    members = (item for name in names for item in vars(importlib.import_module(name)).items())
    assert {each for name, each in members if name.startswith("check_")} == set(checks.CHECKS)


def test_command_prints_the_designs_json_and_fails_only_for_errors(wheel, library, tmp_path):
    valid, untidy = wheel({"a.so": library()}), wheel({"a.so": library(PLAIN, "-Wl,-rpath,/opt/x")})
    run = release("audit", valid, untidy, "--json", cwd=tmp_path).assert_ok()
    (finding,) = json.loads(run.stdout)["findings"]
    assert finding == {
        "wheel": untidy.name,
        "check": "rpath",
        "severity": "warning",
        "message": "a.so has a search path outside the wheel: /opt/x",
    }
    run = release("audit", wheel({"a.so": library()}, tag="any"), cwd=tmp_path)
    assert (run.status, "error [platform-tag]" in run.stdout) == (1, True)

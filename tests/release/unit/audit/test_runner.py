"""The audit runs every check, and fails only for errors."""

import importlib
import json
import pkgutil
import subprocess

import pytest

from support.release import release
from support.release.wheels import PLAIN, pack
from tenure_release.audit import audit, checks


def test_every_check_is_in_the_list():
    names = [each.name for each in pkgutil.iter_modules(checks.__path__, f"{checks.__name__}.")]
    members = (item for name in names for item in vars(importlib.import_module(name)).items())
    assert {each for name, each in members if name.startswith("check_")} == set(checks.CHECKS)


@pytest.mark.slow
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


@pytest.mark.parametrize(
    "tag",
    [
        "pyodide_2024_0_wasm32",
        "ios_13_0_arm64_iphoneos",
        "android_24_arm64_v8a",
        "manylinux_2_28_sparc64",
        "linux_armv6l",
    ],
)
def test_wheel_for_an_unknown_platform_neither_passes_nor_fails(wheel, tag):
    (result,) = audit([wheel({"a.so": b"\0asm"}, tag=tag)])
    assert (result.status, result.passed, result.errors) == ("not checked", False, [])
    assert f"does not know {tag}" in result.unchecked[0]


@pytest.mark.slow
def test_command_expands_a_pattern_and_exits_with_2_if_it_did_not_check_a_wheel(tmp_path):
    known, unknown = pack(tmp_path, {}, tag="any"), pack(tmp_path, {}, tag="freebsd_14_amd64")
    run = release("audit", "*.whl", cwd=tmp_path)
    run.assert_refused(2, "could not check 1 wheel")
    assert {f"{known.name}: passed", f"{unknown.name}: not checked"} < {*run.stdout.splitlines()}


def test_audit_starts_no_program(wheel, library, monkeypatch):
    built = wheel({"a.abi3.so": library()}, python="cp311-abi3")
    monkeypatch.setattr(subprocess.Popen, "__init__", None)
    assert audit([built])[0].passed

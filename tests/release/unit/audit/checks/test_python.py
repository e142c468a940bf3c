"""An extension module that the wheel's Pythons cannot import is found."""

import pytest

from support.release.wheels import BARE, MAC_ARM, MUSL, WINDOWS, assert_findings, calling

LINUX_NAME = "x86_64-linux-gnu.so"


@pytest.mark.parametrize(
    ("python", "suffix", "finding"),
    [
        ("cp313-cp313", f"cpython-313-{LINUX_NAME}", None),
        ("cp313-cp313", "abi3.so", None),
        ("cp37-cp37m", f"cpython-37m-{LINUX_NAME}", None),
        ("cp313-cp313t", f"cpython-313t-{LINUX_NAME}", None),
        ("cp315-abi3.abi3t", "abi3t.so", None),
        ("pp311-pypy311_pp73", f"pypy311-pp73-{LINUX_NAME}", None),
        ("cp313-cp313", f"cpython-311-{LINUX_NAME}", "error unloadable: is named for cp311"),
        ("cp313-cp313", f"cpython-313t-{LINUX_NAME}", "error unloadable: is named for cp313t"),
        ("cp313-cp313t", f"cpython-313-{LINUX_NAME}", "error unloadable: tagged for cp313t"),
        ("cp313-cp313t", "abi3.so", "error unloadable: is named for abi3"),
        ("cp313-cp313", "cpython-313-aarch64-linux-gnu.so", "error unloadable: another machine"),
        ("pp311-pypy311_pp73", f"pypy310-pp73-{LINUX_NAME}", "error unloadable: for pypy310"),
        ("pp311-pypy311_pp73", f"cpython-311-{LINUX_NAME}", "error unloadable: for cp311"),
        ("cp311-abi3", f"cpython-311-{LINUX_NAME}", "error abi3: is named for cp311"),
        ("py3-none", f"cpython-311-{LINUX_NAME}", "warning unloadable: tagged for any Python"),
    ],
)
def test_module_name_must_fit_the_tag(wheel, library, python, suffix, finding):
    assert_findings([wheel({f"a.{suffix}": library()}, python=python), *filter(None, [finding])])


def test_one_of_a_modules_builds_must_fit(wheel, library):
    ours, next_pythons = (f"a.cpython-{each}-{LINUX_NAME}" for each in (311, 312))
    assert_findings(
        [wheel({ours: library(), next_pythons: library()}, python="cp311-cp311")],
        [wheel({ours: "", "b.so": library()}), "error unloadable: is not a library for Linux"],
    )


def test_module_name_on_musl_and_macos(wheel, library):
    def musl(minor, libc):
        files = {f"a.cpython-3{minor}-x86_64-linux-{libc}.so": library(BARE, target=MUSL)}
        return wheel(files, tag="musllinux_1_2_x86_64", python=f"cp3{minor}-cp3{minor}")

    mac = {"a.cpython-311-darwin.so": library(BARE, target=MAC_ARM)}
    assert_findings(
        [musl(10, "gnu")],
        [musl(11, "musl")],
        [musl(11, "gnu"), "error unloadable: another machine"],
        [wheel(mac, tag="macosx_11_0_arm64", python="cp311-cp311")],
        [wheel(mac, tag="macosx_11_0_arm64", python="cp313-cp313"), "error unloadable: for cp311"],
    )


@pytest.mark.parametrize(
    ("python", "name", "dll", "finding"),
    [
        ("cp313-cp313", "a.cp313-win_amd64.pyd", "python313", None),
        ("cp313-cp313", "a.pyd", "python3", None),
        ("cp311-abi3", "a.pyd", "python3", None),
        ("cp37-cp37m", "a.cp37-win_amd64.pyd", "python37", None),
        ("cp313-cp313t", "a.cp313t-win_amd64.pyd", "python313t", None),
        ("pp311-pypy311_pp73", "a.pypy311-pp73-win_amd64.pyd", "libpypy3.11-c", None),
        ("cp313-cp313", "a.cp311-win_amd64.pyd", "python311", "unloadable: is named for cp311"),
        ("cp313-cp313", "a.cp313-win_amd64.pyd", "python311", "unloadable: needs python311.dll"),
        ("cp313-cp313", "a.cp313-win_arm64.pyd", "python313", "unloadable: another machine"),
        ("cp313-cp313t", "a.pyd", "python3", "unloadable: needs python3.dll"),
        ("pp311-pypy311_pp73", "a.pyd", "python311", "unloadable: needs python311.dll"),
        ("cp311-abi3", "a.pyd", "python311", "abi3: needs python311.dll"),
        ("cp38-abi3", "a.pyd", "python3", "abi3: PyObject_GetBuffer, not yet stable in Python 3.8"),
    ],
)
def test_module_on_windows_must_use_the_tags_python(wheel, library, python, name, dll, finding):
    symbol = "PyObject_GetBuffer"
    library(f"void {symbol}(void) {{}}", target=WINDOWS, name=f"{dll}.dll")
    files = {name: library(calling(symbol), "source.lib", target=WINDOWS)}
    expected = [f"error {finding}"] if finding else []
    assert_findings([wheel(files, tag="win_amd64", python=python), *expected])


def test_module_with_a_plain_name_is_known_by_its_symbols(wheel, library):
    def using(symbol, python):
        return wheel({"a.so": library(calling(symbol))}, python=python)

    assert_findings(
        [using("PyPyModule_Create2", "pp311-pypy311_pp73")],
        [using("PyPyModule_Create2", "cp311-cp311"), "error unloadable: was built for PyPy"],
        [using("PyModule_Create2", "pp311-pypy311_pp73"), "error unloadable: built for CPython"],
        [using("_Py_DecRefShared", "cp313-cp313t")],
        [using("_Py_DecRefShared", "cp313-cp313"), "error unloadable: for a free-threaded Python"],
    )


@pytest.mark.parametrize("tag", ["manylinux_2_28_x86_64", "macosx_11_0_arm64"])
def test_abi3_wheel_may_use_only_the_stable_abi(wheel, library, tag):
    def using(symbol, python="cp311-abi3"):
        if "linux" in tag:
            module = library(calling(symbol))
        else:
            module = library(calling(symbol), "-undefined", "dynamic_lookup", target=MAC_ARM)
        return wheel({"a.abi3.so": module}, tag=tag, python=python)

    assert_findings(
        [using("PyObject_GetBuffer")],
        [using("PyCode_NewEmpty"), "error abi3: uses PyCode_NewEmpty, outside the stable ABI"],
        [using("PyDict_GetItemRef"), "error abi3: not yet stable in Python 3.11"],
        [using("PyCode_NewEmpty", "cp311-cp311")],
    )

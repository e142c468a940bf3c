"""A wheel whose platform tag promises too much is found, and one that fits its tag passes."""

import pytest

from support.release.wheels import (
    BARE,
    LINUX_ARM,
    MAC,
    MAC_ARM,
    WINDOWS,
    WINDOWS_32,
    assert_findings,
    assert_only,
    calling,
    universal,
)


def test_symbols_newer_than_the_tag(wheel, library):
    source = "#include <dlfcn.h>\nvoid *get(void) { return dlopen(0, 0); }"
    new = {"a.so": library(source, target="x86_64-linux-gnu.2.34")}
    assert_only(
        "error platform-tag",
        "it is tagged for glibc 2.28 but earns manylinux_2_34_x86_64",
        broken=wheel(new),
        valid=[wheel(new, tag="manylinux_2_34_x86_64"), wheel({"a.so": library(source)})],
    )


@pytest.mark.parametrize("tag", ["linux_x86_64", "any", "manylinux_2_28_aarch64"])
def test_native_code_under_a_tag_that_does_not_fit(wheel, library, tag):
    assert_only("error platform-tag", tag[:3], broken=wheel({"a.so": library()}, tag=tag))


def test_tag_between_two_policies_promises_its_own_glibc(wheel, library):
    new = {"a.so": library(calling("gettid"), target="x86_64-linux-gnu.2.34")}
    assert_findings(
        [wheel(new, tag="manylinux_2_30_x86_64")],
        [wheel(new, tag="manylinux_2_29_x86_64"), "error platform-tag: a.so uses GLIBC_2.30"],
    )


def test_symbol_that_the_policy_forbids_may_only_be_weak(wheel, library):
    library("void zcalloc(void) {}", "-Wl,-soname,libz.so.1", name="libz.so")
    source = "void zcalloc(void);\nvoid use(void) { zcalloc(); }"
    weak = f"#pragma weak zcalloc\n{source}"
    assert_findings(
        [wheel({"a.so": library(source, "libz.so")}), "error platform-tag: a.so uses zcalloc"],
        [wheel({"a.so": library(weak, "libz.so", "-Wl,--no-as-needed")})],
    )


def test_code_for_another_architecture(wheel, library):
    intel, arm = ({"a.dylib": library(BARE, target=each)} for each in (MAC, MAC_ARM))
    win32, win64 = ({"a.dll": library(BARE, target=each)} for each in (WINDOWS_32, WINDOWS))
    error = "error platform-tag"
    assert_findings(
        [wheel(intel, tag="macosx_11_0_x86_64")],
        [wheel(intel, tag="macosx_11_0_arm64"), f"{error}: a.dylib is for x86_64 macOS"],
        [wheel(arm, tag="macosx_11_0_arm64")],
        [wheel(arm, tag="macosx_11_0_universal2"), f"{error}: promises x86_64 macOS"],
        [
            wheel(
                {"a.dylib": universal(*intel.values(), *arm.values())},
                tag="macosx_10_13_universal2",
            )
        ],
        [wheel(win32, tag="win32")],
        [wheel(win32, tag="win_amd64"), f"{error}: a.dll is for x86 Windows"],
        [wheel(win64, tag="win_arm64"), f"{error}: a.dll is for amd64 Windows"],
        [wheel(win64), f"{error}: promises x86_64 glibc Linux"],
        [wheel({"a.so": library()}, tag="musllinux_1_2_x86_64"), f"{error}: is for x86_64 glibc"],
        [wheel({"a.so": library(BARE, target=LINUX_ARM)}, tag="manylinux2014_aarch64")],
    )


def test_only_a_module_must_fit_the_tag_when_other_files_do(wheel, library):
    own, helper = {"a.so": library()}, library(BARE, target=WINDOWS)
    module = library("void PyInit_b(void) {}", target=LINUX_ARM)
    assert_findings(
        [wheel(own | {"helper.dll": helper})],
        [wheel(own | {"b.so": module}), "error platform-tag: b.so is for aarch64 Linux"],
    )


def test_native_code_in_a_pure_wheel(wheel, library):
    mac, dll = library(BARE, target=MAC), library(BARE, target=WINDOWS)
    flags = dll.index(b"PE\0\0") + 23  # the byte that says that it is a DLL
    launcher = dll[:flags] + b"\0" + dll[flags + 1 :]
    each = {"a.dylib": mac, "a.dll": dll, "a.so": library()}
    assert_findings(
        [wheel({"a.dylib": mac}, tag="any"), "error platform-tag: a.dylib is for x86_64 macOS"],
        [wheel({"a.dll": dll}, tag="any"), "error platform-tag: tagged for any platform"],
        [wheel(each, tag="any"), "warning platform-tag: tagged for any platform"],
        [wheel({"launcher.exe": launcher, "thing/tests/a.dylib": mac}, tag="any")],
    )


@pytest.mark.parametrize("tag", ["manylinux_2_28_x86_64", "macosx_11_0_arm64", "win_amd64"])
def test_platform_wheel_with_no_native_file(wheel, tag):
    assert_findings([wheel({"a.py": ""}, tag=tag), "warning platform-tag: holds no native"])


def test_macos_that_is_newer_than_the_tag(wheel, library):
    def needing(version, tag):
        return wheel({"a.dylib": library(BARE, target=f"x86_64-macos.{version}")}, tag=tag)

    assert_findings(
        [needing("14.0", "macosx_11_0_x86_64"), "error platform-tag: needs macOS 14.0, but"],
        [needing("10.15", "macosx_10_13_x86_64"), "error platform-tag: promises 10.13"],
        [needing("10.13", "macosx_10_9_x86_64"), "warning platform-tag: needs macOS 10.13"],
        [needing("13.3", "macosx_13_0_x86_64")],
        [needing("13.3", "macosx_13_3_x86_64"), "error platform-tag: pip never picks"],
    )

"""A library or a symbol that the loader would not find is reported, on each system."""

import dataclasses

import pytest

from support.release.wheels import (
    BARE,
    MAC,
    MAC_ARM,
    MUSL,
    WINDOWS,
    assert_findings,
    calling,
    universal,
)
from tenure_release.settings.policy import Policy

ERROR, WARNING = "error missing-library", "warning missing-library"
NOWHERE = "which is neither bundled nor the system's"


def test_library_on_linux(wheel, library):
    needed = library(BARE, "-Wl,-soname,libneeded.so", name="libneeded.so")
    user = {"thing/a.so": library(calling("get"), "libneeded.so", "-Wl,-rpath,$ORIGIN")}
    assert_findings(
        [wheel(user | {"thing/libneeded.so": needed})],
        [wheel(user | {"thing-1.0.data/platlib/thing/libneeded.so": needed})],
        [wheel(user), f"{ERROR}: thing/a.so needs libneeded.so, {NOWHERE}"],
        [wheel(user | {"libneeded.so": needed}), f"{ERROR}: does not look for it at libneeded.so"],
        [wheel(user, metadata="Requires-Dist: x-needed; extra == 'test'\n"), f"{ERROR}: {NOWHERE}"],
        [wheel(user, metadata="Requires-Dist: x-needed\n"), f"{WARNING}: may come from x-needed"],
    )


def test_search_path_may_lead_into_a_dependency(wheel, library):
    library(BARE, "-Wl,-soname,libneeded.so", name="libneeded.so")

    def searching(folder, dependency):
        user = library(calling("get"), "libneeded.so", f"-Wl,-rpath,$ORIGIN/{folder}")
        return wheel({"thing/a.so": user}, metadata=f"Requires-Dist: {dependency}\n")

    assert_findings(
        [searching("../other/lib", "other"), f"{WARNING}: by its search path"],
        [searching("qt/lib", "thing-qt"), f"{WARNING}: by its search path"],
        [searching("qt/lib", "other"), f"{ERROR}: {NOWHERE}"],
        [searching("../thing.libs", "thing-qt"), f"{ERROR}: {NOWHERE}"],
    )


def test_policy_may_leave_a_library_to_users(wheel, library, adopter):
    library(BARE, "-Wl,-soname,libmpi.so.12", name="libmpi.so")
    user = wheel({"a.so": library(calling("get"), "libmpi.so")})
    leaves = dataclasses.replace(adopter, policy=Policy(external_libraries=("libmpi.so.*",)))
    assert_findings([user, f"{ERROR}: needs libmpi.so.12"], project=adopter)
    assert_findings([user, f"{WARNING}: which the policy leaves to users"], project=leaves)


def test_rpath_reaches_indirect_dependencies_and_runpath_does_not(wheel, library):
    libraries = {
        "lib/libinner.so": library(BARE, "-Wl,-soname,libinner.so", name="libinner.so"),
        "lib/libouter.so": library(
            calling("get", "outer"), "libinner.so", "-Wl,-soname,libouter.so", name="libouter.so"
        ),
    }
    rpath, runpath = (
        {"a.so": library(calling("outer"), "libouter.so", f"-Wl,-rpath,$ORIGIN/lib,--{each}")}
        for each in ("disable-new-dtags", "enable-new-dtags")
    )
    assert_findings(
        [wheel(libraries | rpath)],
        [wheel(libraries | runpath), f"{ERROR}: lib/libouter.so needs libinner.so"],
    )


def test_library_on_macos(wheel, library):
    def built(path, *flags, target=MAC_ARM):
        needed = library(BARE, "-install_name", path, target=target, name="libneeded.dylib")
        return library(calling("get"), "libneeded.dylib", *flags, target=target), needed

    def packed(user, needed=None, tag="macosx_11_0_arm64"):
        bundled = {"thing/lib/libneeded.dylib": needed} if needed else {}
        return wheel({"thing/a.so": user} | bundled, tag=tag)

    beside = "@loader_path/lib/libneeded.dylib"
    (arm_user, arm), (intel_user, intel) = built(beside), built(beside, target=MAC)
    both = universal(intel_user, arm_user)
    assert_findings(
        [packed(arm_user, arm)],
        [packed(arm_user), f"{ERROR}: {NOWHERE}"],
        [packed(*built("@rpath/libneeded.dylib", "-Wl,-rpath,@loader_path/lib"))],
        [packed(*built("@rpath/libneeded.dylib")), f"{ERROR}: does not look for it"],
        [packed(*built("/opt/homebrew/lib/libneeded.dylib")), f"{ERROR}: needs /opt/homebrew"],
        [packed(built("/usr/lib/libz.1.dylib")[0])],
        [packed(both, universal(intel, arm), "macosx_11_0_universal2")],
        [packed(both, arm, "macosx_11_0_universal2"), f"{ERROR}: is only for arm64 macOS"],
    )


def test_library_on_windows(wheel, library):
    def needing(name, files=None):
        needed = library(BARE, target=WINDOWS, name=name)
        user = library(calling("get"), "source.lib", target=WINDOWS)
        files = {path: text or needed for path, text in (files or {}).items()}
        return wheel({"thing/a.pyd": user} | files, tag="win_amd64")

    apart = {"lib/needed.dll": None}
    assert_findings(
        [needing("needed.dll"), f"{ERROR}: thing/a.pyd needs needed.dll, {NOWHERE}"],
        [needing("needed.dll", {"thing/NEEDED.DLL": None})],
        [needing("needed.dll", apart), f"{ERROR}: does not look for it at lib/needed.dll"],
        [needing("needed.dll", apart | {"thing/__init__.py": "os.add_dll_directory(lib)"})],
        [needing("KERNEL32.dll")],
        [needing("VCRUNTIME140.dll")],
        [needing("MSVCP140.dll"), f"{WARNING}: Visual C++ Redistributable"],
        [needing("mfc140u.dll"), f"{WARNING}: Visual C++ Redistributable"],
        [needing("VCRUNTIME140D.dll"), f"{ERROR}: {NOWHERE}"],  # of a debug build
    )


@pytest.mark.parametrize(
    ("options", "tag"),
    [
        ({}, "manylinux_2_28_x86_64"),
        ({"target": MUSL}, "musllinux_1_2_x86_64"),
        ({"target": MAC_ARM}, "macosx_11_0_arm64"),
    ],
)
def test_symbol_that_no_library_has(wheel, library, options, tag):
    def using(source):
        flags = ("-undefined", "dynamic_lookup") if "macosx" in tag else ()
        return {"a.so": library(source, *flags, **options)}

    unresolved = using(calling("kiln_helper"))
    apart = {"libhelper.so": library("void kiln_helper(void) {}", **options)}
    shared = apart | {"b.py": "CDLL('libhelper.so', RTLD_GLOBAL)"}
    assert_findings(
        [wheel(unresolved, tag=tag), f"{ERROR}: a.so uses kiln_helper, which none of the"],
        [wheel(unresolved | apart, tag=tag), f"{ERROR}: uses kiln_helper"],
        [wheel(unresolved | shared, tag=tag), f"{WARNING}: one that is loaded earlier may"],
        [wheel(using(f"__attribute__((weak)) {calling('kiln_helper')}"), tag=tag)],
        [wheel(using(calling("PyModule_Create2")), tag=tag)],
    )


def test_only_an_extension_module_may_rely_on_pythons_libm(wheel, library):
    def using(function):
        source = f"double cbrt(double);\ndouble {function}(double x) {{ return cbrt(x); }}"
        return {"a.so": library(source, "-nostdlib")}

    assert_findings([wheel(using("PyInit_a"))], [wheel(using("f")), f"{ERROR}: a.so uses cbrt"])


def test_symbol_of_glibcs_that_musl_lacks(wheel, library):
    def using(symbol):
        return wheel({"a.so": library(calling(symbol), target=MUSL)}, tag="musllinux_1_2_x86_64")

    assert_findings([using("getpid")], [using("backtrace"), f"{ERROR}: a.so uses backtrace"])

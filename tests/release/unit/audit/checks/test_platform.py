"""A wheel whose platform tag promises too much is found, and one that fits its tag passes."""

import pytest

from support.release.wheels import PLAIN, assert_only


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


def test_needed_library_that_is_not_bundled(wheel, library, tmp_path):
    needed = library(PLAIN, "-Wl,-soname,libneeded.so")
    (tmp_path / "libneeded.so").write_bytes(needed)
    source = "void *get(void);\nvoid *use(void) { return get(); }"
    user = {"thing/a.so": library(source, "-L.", "-lneeded", "-Wl,-rpath,$ORIGIN")}
    assert_only(
        "error missing-library",
        "thing/a.so needs libneeded.so, which is neither bundled nor the system's",
        broken=wheel(user, metadata="Requires-Dist: pytest-needed; extra == 'test'\n"),
        valid=[wheel(user | {"thing/libneeded.so": needed})],
    )
    depends = wheel(user, metadata="Requires-Dist: maker-needed\n")
    assert_only("warning missing-library", "may come from maker-needed", broken=depends)

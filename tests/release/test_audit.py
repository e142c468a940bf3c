"""Each check meets a wheel that is broken in just that way."""

import json
import subprocess
import zipfile

import pytest

from support.release import release
from tenure_release.settings.project import load_project
from tenure_release.toolchain import toolchain_for

TAG = "manylinux_2_28_x86_64"
PLAIN = "#include <stdlib.h>\nvoid *get(void) { return malloc(1); }"


@pytest.fixture
def library(fresh_demo, tmp_path):
    project = load_project(fresh_demo)
    variables = toolchain_for(project, project.main).variables

    def compile_library(source=PLAIN, *flags, glibc="2.28", name="libbuilt.so"):
        (tmp_path / "source.c").write_text(source)
        compiler = ["python-zig", "cc", "-target", f"x86_64-linux-gnu.{glibc}", "-shared", "-O2"]
        subprocess.check_call(
            [*compiler, "source.c", *flags, "-o", name], cwd=tmp_path, env=variables
        )
        return (tmp_path / name).read_bytes()

    return compile_library


@pytest.fixture
def wheel(tmp_path):
    def pack(files, name="thing", tag=TAG):
        path, info = tmp_path / f"{name}-1.0-py3-none-{tag}.whl", f"{name}-1.0.dist-info"
        files = files | {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-{tag}\n",
            f"{info}/RECORD": "",
        }
        files[f"{info}/RECORD"] = "".join(f"{member},,\n" for member in files)
        with zipfile.ZipFile(path, "w") as archive:
            for member, content in files.items():
                archive.writestr(member, content)
        return path

    return pack


def errors(*wheels, cwd=None):
    run = release("audit", *wheels, "--json", cwd=cwd or wheels[0].parent)
    findings = json.loads(run.stdout)["findings"]
    assert all(each.keys() == {"wheel", "check", "severity", "message"} for each in findings)
    found = {each["check"]: each["message"] for each in findings if each["severity"] == "error"}
    assert run.status == (1 if found else 0)
    return found


def test_sound_wheels_have_no_errors(wheel, library):
    native, pure = wheel({"thing/a.so": library()}), wheel({"other.py": ""}, "other", "any")
    assert errors(native, pure) == {}


def test_symbols_newer_than_the_tag(wheel, library):
    source = "#include <dlfcn.h>\nvoid *get(void) { return dlopen(0, 0); }"
    found = errors(wheel({"thing/a.so": library(source, glibc="2.34")}))
    assert found == {"platform-tag": "it is tagged for glibc 2.28 but earns manylinux_2_34_x86_64"}


@pytest.mark.parametrize("tag", ["linux_x86_64", "any"])
def test_native_code_under_a_tag_that_promises_nothing(wheel, library, tag):
    assert errors(wheel({"thing/a.so": library()}, tag=tag)).keys() == {"platform-tag"}


def test_needed_library_that_is_not_bundled(wheel, library):
    needed = library(PLAIN, "-Wl,-soname,libneeded.so", name="libneeded.so")
    source = "void *get(void);\nvoid *use(void) { return get(); }"
    user = library(source, "-L.", "-lneeded", "-Wl,-rpath,$ORIGIN")
    assert errors(wheel({"thing/a.so": user, "thing/libneeded.so": needed})) == {}
    assert errors(wheel({"thing/a.so": user})) == {
        "missing-library": "it needs libneeded.so, which is neither bundled nor allowed"
    }


def test_executable_stack(wheel, library):
    read_write = b"\x51\xe5\x74\x64\x06\x00\x00\x00"  # a PT_GNU_STACK header's type and flags
    binary = library().replace(read_write, b"\x51\xe5\x74\x64\x07\x00\x00\x00")
    assert errors(wheel({"thing/a.so": binary})).keys() == {"executable-stack"}


@pytest.mark.parametrize("name", ["libcuda.so.1", "libcuda-0a1b2c3d.so.580.65"])
def test_bundled_driver(wheel, library, name):
    files = {f"thing.libs/{name}": library(), "thing.libs/libcudart.so.13": library()}
    found = errors(wheel(files))
    assert found == {"bundled-driver": f"thing.libs/{name} would hide the user's own CUDA driver"}


def test_two_wheels_that_install_one_file(wheel):
    one, two = (wheel({"shared/a.py": ""}, name, "any") for name in ("one", "two"))
    assert "shared/a.py" in errors(one, two)["file-overlap"]


def test_projects_wheel_is_held_to_its_settings(wheel, library, fresh_demo):
    plugin = wheel({"demo_gpu/a.so": library()}, "tenure_demo_gpu", "manylinux_2_34_x86_64")
    assert errors(plugin) == {}
    assert errors(plugin, cwd=fresh_demo).keys() == {"gpu-architectures", "platform-tag"}


def test_what_is_not_a_sound_archive_is_bad_input(wheel, tmp_path):
    release("audit", wheel({"../escapes.py": ""})).assert_refused(2, "outside its own folder")
    release("audit", wheel({"a.so": b"\x7fELF broken"})).assert_refused(2, "a.so is damaged")
    truncated = wheel({"a.py": ""})
    truncated.write_bytes(truncated.read_bytes()[:-30])
    release("audit", truncated).assert_refused(2, "truncated")
    release("audit", tmp_path / "notes.txt").assert_refused(2, "not named like a wheel")
    release("audit", tmp_path / "a-1-py3-none-any.whl").assert_refused(2, "No such file")

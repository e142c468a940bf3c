"""Each check meets a wheel that is broken in just that way, and one that passes."""

import functools
import importlib
import itertools
import json
import os
import pkgutil
import random
import tarfile
import zipfile

import pytest
from elftools.common.exceptions import ELFError

from support.release import edit, release, wheels
from support.release.wheels import PLAIN, add_member, findings
from tenure_release.archives import reading
from tenure_release.audit import checks, inputs
from tenure_release.audit.binaries import read_binary
from tenure_release.audit.checks import files as file_checks
from tenure_release.environments.toolchain import toolchain_for
from tenure_release.errors import BadInput
from tenure_release.settings.project import load_project
from tenure_release.system.process import Result

LOOP = "void scale(float *x, int n) { while (n--) x[n] *= 3; }"
BUNDLED = """
[[component]]
name = "Zed"
description = "A library."
package = "zed"
version = "2"
licence = "MIT OR GPL-2.0-only"
licence-file = "Zed.txt"
files = ["demo.libs/libzed*"]
"""


@pytest.fixture(autouse=True)
def _no_twine(monkeypatch):
    """It takes a second for each wheel. Tests that run the command itself still have it."""
    monkeypatch.setattr(inputs, "_run_twine", lambda path: Result(0, "", ""))


@pytest.fixture
def library(fresh_demo, tmp_path):
    project = load_project(fresh_demo)
    variables = toolchain_for(project, project.main).variables
    return functools.partial(wheels.compile_library, tmp_path, variables)


@pytest.fixture
def wheel(tmp_path):
    """Each in its own folder."""
    numbers = itertools.count()

    def pack(*arguments, **options):
        (folder := tmp_path / f"wheel {next(numbers)}").mkdir()
        return wheels.pack(folder, *arguments, **options)

    return pack


def assert_only(check, message, *, broken, sound=(), project=None, sdist=None):
    found, *others = findings([broken, *sound], project, sdist)
    assert list(found) == [check]
    assert message in found[check]
    assert others == [{}] * len(sound)


def test_every_check_is_in_the_list():
    names = [each.name for each in pkgutil.iter_modules(checks.__path__, f"{checks.__name__}.")]
    members = (item for name in names for item in vars(importlib.import_module(name)).items())
    assert {each for name, each in members if name.startswith("check_")} == set(checks.CHECKS)


def test_command_prints_the_designs_json_and_fails_only_for_errors(wheel, library, tmp_path):
    sound, untidy = wheel({"a.so": library()}), wheel({"a.so": library(PLAIN, "-Wl,-rpath,/opt/x")})
    run = release("audit", sound, untidy, "--json", cwd=tmp_path).assert_ok()
    (finding,) = json.loads(run.stdout)["findings"]
    assert finding == {
        "wheel": untidy.name,
        "check": "rpath",
        "severity": "warning",
        "message": "a.so has a search path outside the wheel: /opt/x",
    }
    run = release("audit", wheel({"a.so": library()}, tag="any"), cwd=tmp_path)
    assert (run.status, "error [platform-tag]" in run.stdout) == (1, True)


def test_symbols_newer_than_the_tag(wheel, library):
    source = "#include <dlfcn.h>\nvoid *get(void) { return dlopen(0, 0); }"
    new = {"a.so": library(source, target="x86_64-linux-gnu.2.34")}
    assert_only(
        "error platform-tag",
        "it is tagged for glibc 2.28 but earns manylinux_2_34_x86_64",
        broken=wheel(new),
        sound=[wheel(new, tag="manylinux_2_34_x86_64"), wheel({"a.so": library(source)})],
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
        "it needs libneeded.so, which is neither bundled nor allowed",
        broken=wheel(user, metadata="Requires-Dist: pytest-needed; extra == 'test'\n"),
        sound=[wheel(user | {"thing/libneeded.so": needed})],
    )
    depends = wheel(user, metadata="Requires-Dist: maker-needed\n")
    assert_only("warning missing-library", "may come from maker-needed", broken=depends)


def test_executable_stack(wheel, library):
    read_write = b"\x51\xe5\x74\x64\x06\x00\x00\x00"  # a PT_GNU_STACK header's type and flags
    binary = library().replace(read_write, b"\x51\xe5\x74\x64\x07\x00\x00\x00")
    assert_only("error executable-stack", "a.so", broken=wheel({"a.so": binary}))


@pytest.mark.parametrize("name", ["libcuda.so.1", "libcuda-0a1b2c3d.so.580.65", "renamed.so"])
def test_bundled_driver(wheel, library, name):
    driver = library(PLAIN, "-Wl,-soname,libcuda.so.1") if name == "renamed.so" else library()
    files = {name: driver, "libcudart.so.13": library()}
    found = findings([wheel(files)])
    assert found == [{"error bundled-driver": f"{name} would hide the user's own CUDA driver"}]


def test_code_for_the_builders_own_cpu(wheel, library):
    native = library(LOOP, "-mcpu=haswell")
    chosen = f"""
        __attribute__((target("avx2"))) {LOOP}
        int ask(int n) {{ __asm__("cpuid" : "+a"(n) :: "ebx", "ecx", "edx"); return n; }}
    """
    others = {"baseline.so": library(LOOP), "asks.so": library(chosen), "libfor_avx2.so": native}
    assert_only(
        "error cpu-baseline",
        "-march=native",
        broken=wheel({"snowflake_fmath.so": native}),
        sound=[wheel(others)],
    )


def test_blas_symbols_without_a_prefix(wheel, library):
    prefixed = "void scipy_dgemm_(void) {}\nvoid scipy_cblas_dgemm(void) {}\n"
    files = {
        "all.so": library("void dgemm_(void) {}"),
        "one.so": library(f"{prefixed}void dlaqz0_(void) {{}}"),
        "none.so": library(prefixed),
        "user.so": library("void dgemm_(void);\nvoid done_(void) { dgemm_(); }"),
    }
    (found,) = findings([wheel(files)])
    assert list(found) == ["warning blas-symbols"]
    assert [name for name in files if name in found["warning blas-symbols"]] == ["all.so", "one.so"]


def test_abi3(wheel, library):
    def using(symbol):
        return library(f"void {symbol}(void);\nvoid PyInit_a(void) {{ {symbol}(); }}")

    files = {
        "outside.abi3.so": using("PyCode_NewEmpty"),
        "newer.abi3.so": using("PyDict_GetItemRef"),
        "named.cpython-311-x86_64-linux-gnu.so": library(),
        "sound.abi3.so": using("PyObject_GetBuffer"),
    }
    found, free = findings([wheel(files, python="cp311-abi3"), wheel(files, python="cp311-cp311")])
    assert (list(found), free) == (["error abi3"], {})
    assert [name for name in files if name not in found["error abi3"]] == ["sound.abi3.so"]


def test_extension_that_cannot_be_loaded(wheel, library):
    ours, next_pythons = (f"a.cpython-{each}-x86_64-linux-gnu.so" for each in (311, 312))
    cases = [
        ({ours: library(), next_pythons: library()}, []),
        ({next_pythons: library()}, ["error unloadable"]),
        ({ours: ""}, ["error unloadable"]),
        ({"a.so": b"\x7fELF broken"}, ["error unloadable"]),
        ({"thing/tests/a.so": b"\x7fELF broken"}, ["warning unloadable"]),
    ]
    found = findings([wheel(files, python="cp311-cp311") for files, _ in cases])
    assert list(map(list, found)) == [expected for _, expected in cases]


def test_build_path(wheel, library, tmp_path):
    source = "const char *where(void) { return __FILE__; }"
    mapped = library(source, f"-ffile-prefix-map={tmp_path}=.")
    assert_only(
        "warning build-path",
        f"{tmp_path}/source.c",
        broken=wheel({"a.so": library(source)}),
        sound=[wheel({"a.so": mapped})],
    )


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
    broken, sound = (wheel({"a.py": "1"}, tag="any", after=each) for each in (change, None))
    assert_only("error record", message, broken=broken, sound=[sound])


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
        ({"/entry_points.txt": "[console_scripts]\na = b:c\nx = y\n"}, "error", "`x = y` names no"),
        ({"other-1.dist-info/x": ""}, "error", "more than one .dist-info"),
    ],
)
def test_bad_metadata(wheel, files, check, message):
    assert_only(f"{check} metadata", message, broken=wheel(files, tag="any"))


def test_requirement_that_cannot_be_read(wheel):
    broken, sound = (
        wheel({}, tag="any", metadata=f"Requires-Dist: a{op}1\n") for op in ("=>", ">=")
    )
    assert_only("error metadata", "'a=>1' is invalid", broken=broken, sound=[sound])


def test_description_that_the_index_cannot_show(wheel, tmp_path):
    broken = wheel({}, tag="any", metadata="Description-Content-Type: text/x-rst\n\n`open\n")
    assert "[metadata]: twine check fails" in release("audit", broken, cwd=tmp_path).stdout


def test_bundled_library_that_no_licence_mentions(wheel, library):
    files = {"thing.libs/libwebpmux-0a1b2c3d.so.3": library(), "/licenses/LICENSE": "Ours."}
    sound = wheel(files | {"/licenses/LICENSE": "Ours.\n\nLIBWEBP\nTheirs."})
    assert_only("warning licence", "libwebpmux", broken=wheel(files), sound=[sound])


@pytest.mark.parametrize("member", ["shared/a.py", "two-1.0.data/purelib/shared/a.py"])
def test_two_wheels_that_install_one_file(wheel, member):
    one, two = wheel({"shared/a.py": ""}, "one", "any"), wheel({member: ""}, "two", "any")
    first, second, third = findings([one, two, wheel({"shared/b.py": ""}, "three", "any")])
    assert first == {"error file-overlap": f"{two.name} also installs shared/a.py"}
    assert (list(second), third) == (["error file-overlap"], {})


def test_sdist_that_cannot_build_its_wheel(wheel, library, tmp_path):
    def sdist(*names):
        with tarfile.open(tmp_path / "thing-1.0.tar.gz", "w:gz") as archive:
            for name in names:
                archive.addfile(tarfile.TarInfo(f"thing-1.0/{name}"))
        return tmp_path / "thing-1.0.tar.gz"

    built = wheel({"a.so": library(), "b.py": ""})
    assert findings([built], sdist=sdist("pyproject.toml", "src/a.c", "src/b.py")) == [{}]
    assert_only("error sdist", "cannot build a.so", broken=built, sdist=sdist("setup.py", "b.py"))
    (found,) = findings([built], sdist=sdist("a.c"))
    assert ("pyproject" in found["error sdist"], "b.py" in found["warning sdist"]) == (True, True)


@pytest.fixture
def own(wheel, library, demo):
    """Makes the demo's main wheel, which bundles a library, with some files changed."""
    with (demo / "packaging/cpu/variant.toml").open("a") as settings:
        settings.write(BUNDLED)
    edit(demo / "release/policy.toml", "[vote]", 'licences = ["Apache-2.0", "mit"]\n[vote]')
    files = {
        "demo.libs/libzed.so": library(),
        "/licenses/Zed.txt": "Permission is granted.",
        "/sboms/tenure-demo.cdx.json": '{"components": [{"name": "Zed", "version": "2"}]}',
    }

    def make(change=None, licence="Apache-2.0", **options):
        chosen = {name: each for name, each in (files | (change or {})).items() if each is not None}
        return wheel(chosen, "tenure_demo", metadata=f"License-Expression: {licence}\n", **options)

    return make


def test_projects_wheel_is_held_to_its_settings(own, library, demo):
    cases = [
        (own(), None),
        (own({"/licenses/Zed.txt": None}), "licence"),
        (own({"demo.libs/libother.so": library()}), "licence"),
        (own({"demo.libs/libzed.so": None}), "licence"),
        (own(licence="Apache-2.0 AND LGPL-2.1-only"), "licence"),
        (own({"/sboms/tenure-demo.cdx.json": None}), "sbom"),
        (own({"/sboms/tenure-demo.cdx.json": '{"components": []}'}), "sbom"),
        (own({"a.so": library(PLAIN, "-Wl,-rpath,/opt/x")}), "rpath"),
        (own({"data": os.urandom(2**20)}), "size"),
        (own(tag="manylinux_2_34_x86_64"), "platform-tag"),
    ]
    found = findings([wheel for wheel, _ in cases], load_project(demo))
    assert list(map(list, found)) == [[f"error {check}"] if check else [] for _, check in cases]


def test_licence_that_the_policy_forbids(own, demo):
    edit(demo / "release/policy.toml", ', "mit"', "")
    message = "does not allow the licence of Zed: MIT OR GPL-2.0-only"
    assert_only("error licence", message, broken=own(), project=load_project(demo))


def test_declared_gpu_architecture_that_is_missing(wheel, library, fresh_demo):
    def plugin(source):
        files = {"a.so": library(source), "/sboms/tenure-demo-gpu.cdx.json": '{"components": []}'}
        return wheel(files, "tenure_demo_gpu")

    sm_90 = (fresh_demo / "answer.c").read_text()
    assert_only(
        "error gpu-architectures",
        "sm_90",
        broken=plugin(sm_90.replace("0, 90,", "0, 80,")),
        sound=[plugin(sm_90)],
        project=load_project(fresh_demo),
    )


def test_size_is_a_warning_without_settings(wheel, monkeypatch):
    monkeypatch.setattr(file_checks, "_PYPI_LIMIT", 2**20)
    large, small = (wheel({"data": os.urandom(size)}, tag="any") for size in (2**20, 2**19))
    assert_only("warning size", "over PyPI's usual limit", broken=large, sound=[small])


def test_nothing_in_a_wheel_is_run(wheel, library, tmp_path):
    mark = tmp_path / "ran"
    source = f"""#include <stdio.h>
        __attribute__((constructor)) void start(void) {{ fopen("{mark}", "w"); }}
        void PyModule_Create2(void);
        void PyInit_a(void) {{ PyModule_Create2(); }}"""
    code = f"open({str(mark)!r}, 'w')"
    files = {"a.abi3.so": library(source), "sitecustomize.py": code, "twine.py": code}
    (tmp_path / "auditwheel.py").write_text(code)  # as if it had been unpacked here
    release("audit", wheel(files, python="cp311-abi3"), cwd=tmp_path).assert_ok()
    assert not mark.exists()


def test_what_is_not_a_sound_archive_is_bad_input(wheel, tmp_path):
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


def test_damaged_native_file_never_ends_in_a_traceback(library, tmp_path):
    sound, rng, refused = library(LOOP, "-Wl,-rpath,$ORIGIN"), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(sound)
        for _ in range(8):
            damaged[rng.randrange(4, len(sound))] = rng.choice([0, 1, 127, 255])
        (tmp_path / "a.so").write_bytes(damaged)
        try:
            read_binary(tmp_path / "a.so", "a.so")
        except ELFError:
            refused += 1
    assert 0 < refused < 300

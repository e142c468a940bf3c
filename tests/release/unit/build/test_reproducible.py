"""The same source gives the same bytes, the cache never gives others, and a difference is named."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tenure_release
from support.release import COMMAND, edit, git, one, release, wheels
from tenure_release.archives.differences import differences
from tenure_release.archives.packing import repack_wheel
from tenure_release.build import cache
from tenure_release.environments.toolchain import toolchain_for
from tenure_release.settings.project import load_project
from tenure_release.system.files import digest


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


def test_cache_serves_the_same_source_and_no_other(demo, tmp_path):
    def build(*options):
        run = release("build", "cpu", *options, cwd=demo).assert_ok()
        return "from the cache" in run.stderr, digest(one(demo, "dist/*.whl"))

    edit(demo / "answer.c", "long answer", f"/* {os.urandom(8).hex()} */ long answer")
    (cached, first), again = build(), build()
    assert (cached, again) == (False, (True, first))
    stamp = (demo / "answer.c").stat()
    edit(demo / "answer.c", "return 2", "return 3")
    os.utime(demo / "answer.c", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    cached, changed = build()
    assert (cached, changed == first) == (False, False)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("TENURE_RELEASE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "a.whl").write_bytes(b"whole" * 10**5)
    return cache.Cache()


def test_damaged_entry_is_a_miss_and_is_replaced(store, tmp_path):
    store.keep("key", tmp_path / "a.whl")
    one(tmp_path, "cache/**/a.whl").write_text("half")
    assert (store.fetch("key", tmp_path / "out"), list(tmp_path.glob("out/*"))) == (None, [])
    store.keep("key", tmp_path / "a.whl")
    assert digest(store.fetch("key", tmp_path / "out")) == digest(tmp_path / "a.whl")
    assert cache.NO_CACHE.fetch("key", tmp_path / "out") is None


def test_change_anywhere_in_the_pipeline_empties_the_cache(tmp_path):
    copy = shutil.copytree(Path(tenure_release.__file__).parent, tmp_path / "tenure_release")
    program = "from tenure_release.build import cache; print(cache._entry('key'))"

    def entry():
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)

    before = entry()
    assert entry() == before
    for module in ("errors.py", "audit/checks/native.py"):
        with (copy / module).open("a") as file:
            file.write("# changed\n")
        assert before != (before := entry()), module


def test_builds_at_once_get_a_whole_file_or_none(store, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 2)

    def use(number):
        found = store.fetch(number % 3, tmp_path / str(number))
        store.keep(number % 3, tmp_path / "a.whl")
        return found and digest(found)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(use, range(200))) == {None, digest(tmp_path / "a.whl")}
    store.keep("last", tmp_path / "a.whl")
    assert len(list(tmp_path.glob("cache/*/built/*"))) <= 2


def test_packing_forgets_order_times_and_compression_but_not_programs(tmp_path):
    packed = []
    for number, names in enumerate([("b/é,x", "a"), ("a", "b/é,x")]):
        (folder := tmp_path / str(number)).mkdir()
        wheel = wheels.pack(folder, dict.fromkeys(names, "text"), tag="any")
        with zipfile.ZipFile(wheel, "a", number * zipfile.ZIP_DEFLATED) as archive:
            program = zipfile.ZipInfo("run", (2001 + number, 1, 1, 0, 0, 0))
            program.external_attr = (0o700, 0o775)[number] << 16
            archive.writestr(program, "#!/bin/sh")
        packed.append(repack_wheel(wheel, folder / "out", metadata={"more": b""}))
    assert (differences(*packed), wheels.findings(packed[:1])) == ([], [{}])
    with zipfile.ZipFile(packed[0]) as archive:
        modes = [(each.filename, each.external_attr >> 16) for each in archive.infolist()]
    assert modes[:3] == [("a", 0o100644), ("b/é,x", 0o100644), ("run", 0o100755)]


def test_difference_is_given_by_member_and_place(tmp_path, fresh_demo):
    project = load_project(fresh_demo)
    variables = toolchain_for(project, project.main).variables

    def build(name, files):
        (tmp_path / name).mkdir()
        source = f'const char *when(void) {{ return "on {name}day"; }}'
        files = {"a.so": wheels.compile_library(tmp_path, variables, source)} | files
        wheel = wheels.pack(tmp_path / name, files | {"a.py": f"same\nday = '{name}'\n"})
        return repack_wheel(wheel, tmp_path / name / "out", metadata={})

    first, second = build("Mon", {"extra": ""}), build("Sun", {})
    run = release("diff", first, second)
    assert run.status == 1
    extra, text, native = run.stdout.splitlines()
    assert extra == "extra: only in the first"
    assert text == """a.py: line 2 has "day = 'Mon'", then "day = 'Sun'\""""
    assert native.startswith(r"a.so: in section .rodata, byte 3 starts b'Monday\x00', then b'Sun")
    release("diff", first, first).assert_ok()


def test_sbom_has_the_versions_of_the_build(demo):
    with (demo / "packaging/cpu/variant.toml").open("a") as settings:
        settings.write('[[component]]\nname = "libc"\ndescription = "Headers."\n')
        settings.write('package = "ziglang"\nlicence = "mit"\n')
    release("build", "cpu", cwd=demo).assert_ok()
    with zipfile.ZipFile(one(demo, "dist/*.whl")) as wheel:
        sbom = json.loads(wheel.read("tenure_demo-1.0.dist-info/sboms/tenure-demo.cdx.json"))
    (component,) = sbom["components"]
    assert f"ziglang=={component['version']}\n" in (demo / "packaging/toolchain.txt").read_text()
    assert component["licenses"] == [{"expression": "MIT"}]
    edit(demo / "packaging/cpu/variant.toml", "ziglang", "absent")
    release("build", "cpu", cwd=demo).assert_refused(2, "libc: the build lacks absent")

"""The cache returns the file that was built from the same inputs, or nothing."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tenure_release
from support.release import edit, one, release
from tenure_release.build import cache
from tenure_release.system.files import digest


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


@pytest.mark.slow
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


@pytest.mark.slow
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

"""Each rule of ci/check_layout.py passes a good tree, and fails a tree with one mistake."""

import pytest

import check_layout

CORE = "src/native/core"
GOOD = {
    f"{CORE}/python/module.c": '#include <Python.h>\n#include "allocator/pool.h"\n',
    f"{CORE}/allocator/pool.h": '#ifndef TN_POOL_H\n#include "heap/heap.h"\n#endif\n',
    f"{CORE}/heap/heap.h": "#include <stdlib.h>\n/* No asm,\n#if or\n#include <unistd.h> */\n",
    f"{CORE}/os/lock.h": '#include <pthread.h>\n#ifdef __x86_64__\n__asm__("pause");\n#endif\n',
    "src/native/cuda/device.c": '#include "os/lock.h"\n',
    "tests/full/__init__.py": "",
    **{f"tests/full/m{number}{suffix}": "" for number in range(15) for suffix in (".c", ".h")},
}


@pytest.fixture
def check(tmp_path, capsys):
    def run(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return check_layout.main([str(tmp_path)]), capsys.readouterr().out.splitlines()

    return run


def test_good_tree_passes(check):
    assert check(GOOD) == (0, [])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (f"{CORE}/heap/new.c", '#include "allocator/pool.h"', "is not in heap/ or in a layer"),
        (f"{CORE}/os/new.c", '#include "../heap/heap.h"', "is not in os/ or in a layer"),
        (f"{CORE}/python/new.c", '#include "../../cuda/device.c"', "is not in python/"),
        (f"{CORE}/allocator/new.c", "#include <Python.h>", "belongs in python/"),
        (f"{CORE}/new.c", "", "none of the layers"),
        ("src/native/cuda/new.c", '#include "allocator/pool.h"', "private to the core"),
        (f"{CORE}/heap/new.c", "/*\n*/\n#include <sys/mman.h>", ":3: <sys/mman.h> is not ISO C"),
        ("src/native/cuda/new.c", "#include <dlfcn.h>", "is not ISO C"),
        (f"{CORE}/heap/new.c", '__asm__ volatile("pause");', "assembly"),
        (f"{CORE}/heap/new.c", "__builtin_ia32_pause();", "assembly"),
        (f"{CORE}/python/new.c", "#if defined(__aarch64__)", "conditional compilation"),
        (f"{CORE}/python/new.c", "#ifndef __GLIBC__", "conditional compilation"),
        ("tests/full/one_more.py", "", "tests/full: it has 16 modules"),
    ],
)
def test_one_mistake_is_one_finding(check, name, text, message):
    status, (finding,) = check(GOOD | {name: text})
    assert status == 1
    assert message in finding


def test_wrong_root_fails(check):
    status, (finding,) = check({})
    assert status == 1
    assert "no source" in finding

"""Tiles and word vectors in a process that could not hold their files, or is killed."""

import numpy as np
import pytest

from support.library import python, run_python
from support.words import as_binary

pytestmark = pytest.mark.not_in("asan", "tsan", because="their shadow memory exceeds any limit")

SET_LIMIT = """
import os, resource
os.chdir({folder!r})
tn.tiled, tn.vectors, tn.linalg.inv([[1]])
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + {mebibytes} * 2**20, resource.RLIM_INFINITY))
"""


@pytest.mark.unguarded
@pytest.mark.parametrize("mebibytes", [10, 20], ids=["no memory for a thread", "prefetching"])
def test_tiles_keep_to_their_budget_under_a_limit(mebibytes, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(1700) * 4)
    script = """
a = tn.tiled.open("a.npy", 200)
tn.tiled.cholesky(a, tn.tiled.create("out.npy", a.shape, tile=200)).plan("3MiB").run()
print(tn.stats().peak <= 3 * 2**20)
"""
    assert (
        run_python(SET_LIMIT.format(folder=str(tmp_path), mebibytes=mebibytes) + script) == "True\n"
    )
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), np.eye(1700) * 2)


def test_vectors_load_and_answer_under_a_limit(tmp_path):
    matrix = np.random.default_rng(0).random((30_000, 300), "f")
    matrix[29_999] = matrix[5]
    (tmp_path / "words").write_bytes(as_binary(list(map(str, range(30_000))), matrix))
    script = 'print(tn.vectors.load("words", cache=".").most_similar("5")[0][0])'
    assert run_python(SET_LIMIT.format(folder=str(tmp_path), mebibytes=12) + script) == "29999\n"


def test_killed_run_leaves_no_file(tmp_path):
    run = python(f"""
        import os
        os.chdir({str(tmp_path)!r})
        a, out = tn.tiled.wrap(np.eye(4), 1), tn.tiled.create("out.npy", (4, 4), tile=1)
        plan = tn.tiled.matmul(a, a, out).plan(24)
        plan.run(progress=lambda done, total: done == 40 and os.kill(os.getpid(), 9))
    """)
    assert (run.returncode, list(tmp_path.iterdir())) == (-9, [])

"""Loading word2vec binary files, beside gensim. It needs 8 GB of disk."""

import os
import resource
import shutil
import tempfile
from pathlib import Path

import numpy as np

import tenure as tn
from benchmarks.harness.measure import Peak, in_fresh_process, seconds
from benchmarks.harness.report import Target, at_most, print_table
from support.proc import status

DIMENSIONS, BATCH = 300, 10_000


def write(path, count):
    """The last row is the first again."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(b"%d %d\n" % (count, DIMENSIONS))
        for start in range(0, count, BATCH):
            rows = rng.random((BATCH, DIMENSIONS), "f") - 0.5
            rows[[0] * (start == 0) + [-1] * (start + BATCH == count)] = 0.25
            file.writelines(
                b"word%d %s\n" % (start + n, row.tobytes()) for n, row in enumerate(rows)
            )
    os.sync()


def load(library, path):
    if library == "gensim":
        from gensim.models import KeyedVectors

        def work():
            KeyedVectors.load_word2vec_format(path, binary=True)
    else:
        from tenure import vectors

        def work():
            vectors.load(path, cache=f"{path}.cache")

    before = status("RssAnon")
    with Peak("RssAnon") as peak:
        spent = seconds(work)
    return spent, (peak.value - before) / 2**20


def under_a_cap(path):
    resource.setrlimit(resource.RLIMIT_DATA, (512 * 2**20,) * 2)
    found = []
    loading = seconds(lambda: found.append(tn.vectors.load(path, cache=f"{path}.cache")))
    asking = seconds(lambda: found.append(found[0].most_similar("word0")))
    return loading, asking, found[1][0][0]


def run(rounds):
    with tempfile.TemporaryDirectory() as folder:
        path, runs = Path(folder, "vectors.bin"), []
        write(path, 500_000)
        for _ in range(rounds):
            turns = "gensim", "tenure", "tenure"
            runs.append([in_fresh_process(load, each, str(path), all_cores=True) for each in turns])
            shutil.rmtree(f"{path}.cache")
        write(path, 3_000_000)
        loading, asking, nearest = in_fresh_process(under_a_cap, str(path), all_cores=True)
    medians, speed = np.median(runs, 0), np.median([each[0][0] / each[1][0] for each in runs])
    names = "gensim", "Tenure, the first time", "Tenure, again"
    print_table(
        "500,000 x 300 vectors",
        ["Loader", "Seconds", "Anonymous MiB"],
        [[name, f"{a:.4f}", f"{b:.1f}"] for name, (a, b) in zip(names, medians, strict=True)],
    )
    return [
        Target(
            "Vectors' loading speed over gensim's: at least 6", f"{speed:.1f}", bool(speed >= 6)
        ),
        at_most("Their anonymous memory", medians[1, 1], 20, " MiB"),
        at_most("Opening them again", 1000 * medians[2, 0], 50, " ms"),
        Target(
            "3,000,000 x 300 load and answer under a 512 MiB cap",
            f"in {loading:.1f} s and {asking:.2f} s",
            nearest == "word2999999",
        ),
    ]

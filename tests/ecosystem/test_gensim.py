"""Unchanged gensim loads word vectors that are over twice as large as the process may be."""

import json
from pathlib import Path

import numpy as np
import pytest

from support.library import MiB, python, run_python

WORDS, WIDTH, BATCH = 200_000, 1000, 10_000
LIMIT = 380 * MiB


def batch(number):
    return np.random.default_rng(number).random((BATCH, WIDTH), np.float32)


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors.bin"
    with path.open("wb") as file:
        file.write(b"%d %d\n" % (WORDS, WIDTH))
        for number in range(WORDS // BATCH):
            for index, row in enumerate(batch(number), number * BATCH):
                file.write(b"w%d %b\n" % (index, row.tobytes()))
    assert path.stat().st_size >= 2 * LIMIT
    yield path
    path.unlink()


def load(vectors, context):
    return f"""
        import json, resource
        from pathlib import Path
        from support.proc import open_files
        resource.setrlimit(resource.RLIMIT_DATA, ({LIMIT}, {LIMIT}))
        from gensim.models import KeyedVectors
        with {context}:
            model = KeyedVectors.load_word2vec_format({str(vectors)!r}, binary=True)

        last = model["w{WORDS - 1}"]
        where, whole = tn.locate(last), tn.locate(model.vectors)
        (file,) = open_files(Path(where.path).parent)
        on_disk = np.fromfile(file, "f4", {WIDTH}, offset=where.offset)
        print(json.dumps([
            where.place, where.path, where.offset - whole.offset, last.tolist(), on_disk.tolist()
        ]))
    """


@pytest.mark.parametrize("context", ["tn.budget('64MiB', spill={!r})", "tn.Workspace(dir={!r})"])
def test_vectors_load_and_are_where_locate_says(context, vectors, tmp_path):
    output = run_python(load(vectors, context.format(str(tmp_path))), OPENBLAS_NUM_THREADS="1")
    place, path, offset, last, on_disk = json.loads(output)
    assert (place, Path(path).parent, offset) == ("file", tmp_path, (WORDS - 1) * WIDTH * 4)
    assert last == on_disk == batch(WORDS // BATCH - 1)[-1].tolist()


def test_the_limit_stops_gensim_without_a_file(vectors):
    done = python(load(vectors, "tn.unmanaged()"), OPENBLAS_NUM_THREADS="1")
    assert "MemoryError: Unable to allocate 763. MiB" in done.stderr

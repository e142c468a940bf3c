"""What a released version stored still opens, and new pickles name only public paths.

If a move or a rename fails a test here, update the tables in src/tenure/_pickles.py.
"""

import hashlib
import json
import operator
import pickle
import pickletools
import pkgutil
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import tenure as tn
from support.library import run_python, values
from support.public import PINNED

V1 = Path(__file__).with_name("released") / "v1"
PICKLES = {
    number: pickle.loads((V1 / f"protocol{number}.pickle").read_bytes()) for number in (2, 5)
}
MATRIX = np.eye(4) * 4 + 1  # in a.npy
WORDS = {"king": [1, 0], "queen": [0.75, 0.25], "café": [0, 1]}

ARRAYS = {
    **{
        dtype: np.arange(6).reshape(2, 3).astype(dtype)
        for dtype in ("bool", "int8", "uint64", "float16", "float32", ">f8", "complex128", "M8[s]")
    },
    "structured": np.array([(1, 2.5)], "i4,f8"),
    "transposed": np.arange(6.0).reshape(2, 3).T,
    "scalar": np.array(7.5),
    "empty": np.empty((0, 3)),
}

# The classes that catch each error, beside TenureError.
ERRORS = {
    "TenureError": (),
    "OutOfMemory": (tn.OutOfMemory, MemoryError),
    "DisposedError": (tn.DisposedError,),
    "EscapeError": (tn.EscapeError,),
    "DeviceLost": (tn.DeviceLost,),
    "NoGpu": (),
    "InvalidValue": (ValueError,),
    "InvalidType": (TypeError,),
    "InvalidIndex": (IndexError,),
    "InvalidKey": (KeyError,),
    "NoRoom": (tn.OutOfMemory, ValueError),
    "CannotShare": (BufferError,),
    "LinAlgError": (np.linalg.LinAlgError,),
    "FileError": (OSError,),
    "NoFileSpace": (OSError, tn.OutOfMemory),
    "FileExists": (FileExistsError,),
    "FileNotFound": (FileNotFoundError,),
    "NotADirectory": (NotADirectoryError,),
    "NoPermission": (PermissionError,),
}

ONE_TILE_NEGATED = np.zeros((4, 4))
ONE_TILE_NEGATED[:2, 2:] = -1
JOBS = {
    "Job": ONE_TILE_NEGATED,
    "matmul": MATRIX @ MATRIX,
    "cholesky": np.linalg.cholesky(MATRIX),
    "map": -MATRIX,
}

# These need a GPU or Dask. The plugin's is opened in tests/ecosystem/test_dask.py.
PORTABLE = sorted({*PICKLES[5]} - {"Array on pinned", "Array on cuda:0", "Plugin"})


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_matrix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(V1 / "a.npy", tmp_path)


@pytest.fixture(params=["protocol 2", "protocol 5", "pickled again"])
def load(request):
    """Loads a released pickle by name. The last kind also takes it through a new pickle."""

    def load(name):
        found = pickle.loads(PICKLES[2 if request.param == "protocol 2" else 5][name])
        return pickle.loads(pickle.dumps(found)) if request.param == "pickled again" else found

    return load


def contents(matrix):
    copy = np.zeros(matrix.shape)
    tn.tiled.map(np.positive, matrix, tn.tiled.wrap(copy, matrix.tile)).plan(max_tiles=2).run()
    return copy


def test_arrays_keep_their_values(load):
    for name, expected in ARRAYS.items():
        array = load(f"Array {name}")
        assert (type(array), array.device) == (tn.Array, "cpu")
        assert np.can_cast(array.dtype, expected.dtype, "equiv")  # NumPy may swap the bytes
        assert (array.shape, array.numpy().tolist()) == (expected.shape, expected.tolist())


def test_array_returns_to_its_place(load, place):
    if place == "cpu":
        name, expected = "Array scalar", 7.5
    else:
        place = "pinned" if place == "pinned" else "cuda:0"
        name, expected = f"Array on {place}", [1, 2]
    array = load(name)
    assert (array.device, values(array).tolist()) == (place, expected)


def test_errors_keep_their_classes_and_messages(load):
    for name, bases in ERRORS.items():
        error = load(name)
        assert all(isinstance(error, base) for base in (tn.TenureError, *bases)), name
        assert error.__notes__ == ["note"]
        if isinstance(error, OSError):
            assert (error.errno, error.strerror, error.filename) == (2, "message", "file")
        else:
            assert error.args == ("message",)
    leak = load("LeakError")
    assert (type(leak), str(leak), leak.bytes_per_call) == (tn.testing.LeakError, "message", 800)


def test_errors_have_the_classes_that_are_raised_today(load):
    with pytest.raises(FileNotFoundError) as absent:
        tn.tiled.open("absent.npy")
    with pytest.raises(np.linalg.LinAlgError) as singular:
        tn.linalg.inv(np.zeros((2, 2)))
    assert type(load("raised by open")) is absent.type
    assert type(load("raised by inv")) is singular.type
    assert load("raised by open").filename.endswith("/absent.npy")


def test_stats_location_and_escape_keep_their_fields(load):
    stats, escape = load("Stats"), load("Escape")
    assert type(stats) is type(tn.stats())
    assert (stats.live, stats.blocks, stats.peak) == (24, 1, 24)
    assert load("Location") == tn.locate(tn.ones(3))
    assert escape.made == escape.exported
    assert str(escape) == f"24 B, made at {escape.made} and exported at {escape.made}"
    assert escape.made.startswith("<stdin>:")


def test_contexts_can_be_entered(load):
    with pytest.raises(tn.EscapeError), load("scope"):
        export = tn.ones(1).numpy()
    assert export.tolist() == [1]
    with load("budget") as budget, load("trace") as trace:
        np.empty(100)
        with pytest.raises(tn.OutOfMemory, match="budget of 1000 B"):
            tn.empty(200)
        with load("unmanaged"):
            assert tn.locate(np.empty(200)) is None
    assert budget.peak == 800
    assert max(line["peak"] for line in trace.to_dict()["lines"]) == 800


def test_globals_of_a_scoped_function_that_cloudpickle_stored_still_work():
    """The whole pickle holds bytecode, which would load in only one version of Python."""
    open_scope = pickle.loads(b"ctenure._scope\nScope\n.")
    keep_returned = pickle.loads(b"ctenure._scoped\n_keep_within\n.")
    with open_scope() as scope:
        temporary = tn.ones(2)
        (result,) = keep_returned([temporary + 1], scope)
    assert (temporary.disposed, result.numpy().tolist()) == (True, [2, 2])


def test_linalg_results_keep_their_fields(load):
    for name in "qr", "eigh", "svd":
        found, expected = load(name), getattr(np.linalg, name)(np.diag([3.0, 2.0]))
        assert type(found) is type(getattr(tn.linalg, name)(np.eye(2)))
        for field in expected._fields:
            assert np.array_equal(getattr(found, field).numpy(), getattr(expected, field))


def test_vectors_can_be_searched(load):
    vectors = load("Vectors")
    assert {word: vectors[word].tolist() for word in vectors} == WORDS
    assert vectors.most_similar("king", topn=1) == [("queen", pytest.approx(0.948683))]


def test_tiled_matrices_can_be_read_and_written(load):
    for name in "tiled.open", "tiled.wrap":
        matrix = load(name)
        assert (matrix.shape, matrix.tile, matrix.grid) == ((4, 4), (2, 2), (2, 2))
        assert np.array_equal(contents(matrix), MATRIX)
    tn.tiled.map(operator.neg, matrix, load("tiled.create")).plan(max_tiles=2).run()
    assert np.array_equal(np.load("new.npy"), -MATRIX)
    tile, task = load("tiled.Tile"), load("tiled.Task")
    assert (type(tile), tile.area) == (tn.tiled.Tile, (slice(2, 4), slice(0, 2)))
    assert (type(task), task.fn, task.reads[0].area) == (tn.tiled.Task, np.negative, tile.area)


def test_tiled_jobs_and_plans_run(load):
    for name, expected in JOBS.items():
        job, out = load(f"tiled.{name}")
        job.plan(max_tiles=4).run()
        np.testing.assert_allclose(contents(out), expected)
    for name, tiles in ("map", 4), ("cholesky", 1):
        plan, out = load(f"tiled.Plan of {name}")
        assert repr(plan).startswith(f"Plan for {name}")
        assert plan.run().loads == plan.loads == tiles
        np.testing.assert_allclose(contents(out), JOBS[name])
    result = load("tiled.Result")
    assert (type(result), result.loads, result.stores) == (tn.tiled.Result, 4, 4)
    assert result.traffic == {("file", "cpu"): 128, ("cpu", "cpu"): 128}


def test_functions_classes_and_methods_resolve_to_todays(load):
    references = load("references")
    assert len(references) == 68
    for path, found in references.items():
        assert found is pkgutil.resolve_name(path), path


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Stats", "tiled.Plan of map", "Vectors"])
@pytest.mark.parametrize("age", ["released", "new"])
def test_pickle_opens_in_a_process_that_has_not_imported_tenure(name, age):
    stored = PICKLES[5][name]
    found = pickle.loads(stored)
    program = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)))"
    printed = subprocess.check_output(
        [sys.executable, "-c", program], input=stored if age == "released" else pickle.dumps(found)
    )
    assert printed.decode() == f"{type(found)}\n"


def tenure_paths(stored):
    """Return what a pickle imports from Tenure. Before protocol 4, one opcode holds each path."""
    named = (path for opcode, path, _ in pickletools.genops(stored) if opcode.name == "GLOBAL")
    return {path.replace(" ", ".") for path in named if path.startswith("tenure")}


def test_new_pickles_name_only_public_paths():
    public = {line.partition("(")[0].partition(":")[0] for line in PINNED}
    assert "tenure._places.Stats" in tenure_paths(PICKLES[2]["Stats"])  # the scan sees such a path
    for name in PORTABLE:
        found = pickle.loads(PICKLES[5][name])
        assert tenure_paths(pickle.dumps(found, 2)) <= public, name
        strings = (text for _, text, _ in pickletools.genops(pickle.dumps(found, 5)))
        assert not [text for text in strings if str(text).startswith("tenure") and "._" in text]


def test_every_private_error_is_pickled_under_a_public_path():
    errors = [tn.TenureError]
    for kind in errors:
        errors += [each for each in kind.__subclasses__() if each.__module__.startswith("tenure")]
        assert b"tenure._" not in pickle.dumps(kind("message")), kind
    assert len(errors) >= len(ERRORS)


def test_vector_cache_is_reused(tmp_path):
    """A cache belongs to one file, by its path and its times, so the test fills in those."""
    source = Path(shutil.copy(V1 / "words.txt", tmp_path)).resolve()
    digest = hashlib.sha256(bytes(source) + b"\0strict").hexdigest()
    cache = tmp_path / "cache" / f"words.txt-{digest[:16]}.vectors"
    stored, status = (V1 / "words.vectors").read_bytes(), source.stat()
    magic, header, body = stored[:17], json.loads(stored[25:4096]), stored[4096:]
    header["source"][1:3] = status.st_mtime_ns, status.st_ctime_ns
    text = json.dumps(header).encode()
    cache.parent.mkdir()
    cache.write_bytes((magic + b"%08x" % zlib.crc32(text) + text).ljust(4096) + body)

    vectors = tn.vectors.load(source, cache=cache.parent)

    assert {word: vectors[word].tolist() for word in vectors} == WORDS
    assert tn.locate(vectors.matrix).path == str(cache)
    assert json.loads(cache.read_bytes()[25:4096])["seed"] == header["seed"]  # a new one is random


def outline(value):
    """Return the keys and the types in a JSON value."""
    if isinstance(value, dict):
        return {key: outline(each) for key, each in value.items()}
    return [outline(value[0])] if value and isinstance(value, list) else type(value)


def test_saved_trace_has_todays_format_and_can_be_replaced():
    released = json.loads(Path(shutil.copy(V1 / "trace.json", ".")).read_text())
    run_python("""
        with tn.trace() as recorded, tn.scope():
            export = tn.ones(1000).numpy()
        recorded.save("trace.json")
    """)
    today = json.loads(Path("trace.json").read_text())
    assert today["title"] != released["title"]
    assert outline(today) == outline(released)
    assert (today["format"], today["schema"]) == (released["format"], released["schema"])
    assert today["places"]["cpu"]["peak"] == released["places"]["cpu"]["peak"] == 8000
    assert today["escaped"][0]["bytes"] == released["escaped"][0]["bytes"] == 8000

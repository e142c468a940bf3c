"""Writes the files of a folder such as `v1`, with the installed Tenure. See README.md."""

import operator
import os
import pickle
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import tenure as tn

# A matrix stores its absolute path. This one leads to the working directory of whoever opens it.
ANYWHERE = b"/proc/self/cwd"


def raised(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except tn.TenureError as error:
        return error
    raise AssertionError(f"{function} did not fail")


def arrays():
    for dtype in "bool", "int8", "uint64", "float16", "float32", ">f8", "complex128", "M8[s]":
        yield f"Array {dtype}", tn.array(np.arange(6).reshape(2, 3).astype(dtype))
    yield "Array structured", tn.array(np.array([(1, 2.5)], "i4,f8"))
    yield "Array transposed", tn.array(np.arange(6.0).reshape(2, 3).T)
    yield "Array scalar", tn.array(7.5)
    yield "Array empty", tn.empty((0, 3))
    for place in "pinned", "cuda:0":
        yield f"Array on {place}", tn.array([1.0, 2.0], device=place)


def errors():
    for kind in vars(sys.modules["tenure._errors"]).values():
        if isinstance(kind, type) and issubclass(kind, tn.TenureError):
            error = kind(2, "message", "file") if issubclass(kind, OSError) else kind("message")
            error.add_note("note")
            yield kind.__name__, error
    leak = tn.testing.LeakError("message")
    leak.bytes_per_call = 800.0
    yield "LeakError", leak
    yield "raised by open", raised(tn.tiled.open, "absent.npy")
    yield "raised by inv", raised(tn.linalg.inv, np.zeros((2, 2)))


def returned():
    with tn.Workspace("1MiB") as workspace, tn.scope() as scope:
        export = tn.ones(3).numpy()
        yield "Stats", workspace.stats()
    yield "Escape", scope.escaped[0]
    yield "Location", tn.locate(tn.ones(export.shape))
    yield "scope", tn.scope(strict=True)
    yield "budget", tn.budget(1000)
    yield "trace", tn.trace()
    yield "unmanaged", tn.unmanaged()
    for name in "qr", "eigh", "svd":
        yield name, getattr(tn.linalg, name)(np.diag([3.0, 2.0]))
    yield "Vectors", tn.vectors.load("words.txt", cache="cache")


def tiled():
    """Each job comes with its output, which is how its result is found."""
    source, out = tn.tiled.open("a.npy", 2), tn.tiled.wrap(np.zeros((4, 4)), 2)
    task = tn.tiled.Task(np.negative, [source[1, 0]], [out[0, 1]])
    whole = tn.tiled.wrap(np.zeros((4, 4)), 4)
    yield "tiled.open", source
    yield "tiled.create", tn.tiled.create("new.npy", (4, 4), tile=2)
    yield "tiled.wrap", tn.tiled.wrap(tn.array(np.load("a.npy")), 2)
    yield "tiled.Tile", source[1, 0]
    yield "tiled.Task", task
    yield "tiled.Job", (tn.tiled.Job([task]), out)
    yield "tiled.matmul", (tn.tiled.matmul(source, source, out), out)
    yield "tiled.cholesky", (tn.tiled.cholesky(source, out), out)
    yield "tiled.map", (tn.tiled.map(operator.neg, source, out), out)
    yield "tiled.Plan of map", (tn.tiled.map(operator.neg, source, out).plan(max_tiles=2), out)
    one_tile = tn.tiled.cholesky(tn.tiled.open("a.npy", 4), whole)
    yield "tiled.Plan of cholesky", (one_tile.plan(max_tiles=1), whole)
    other = tn.tiled.wrap(np.zeros((4, 4)), 2)
    yield "tiled.Result", tn.tiled.map(operator.neg, source, other).plan(max_tiles=2).run()


def references(pinned):
    """Every function, method and class of public.txt."""
    for line in pinned.splitlines():
        path = line.partition("(")[0].partition(":")[0]
        if "()." not in line:
            owner, _, name = path.rpartition(".")
            value = getattr(pkgutil.resolve_name(owner), name, None)
            if callable(value):
                yield path, value


def trace():
    with tn.trace() as recorded, tn.scope():
        export = tn.ones(1000).numpy()
    recorded.save("trace.json")
    return export


def main(folder):
    folder, scratch = Path(folder).resolve(), tempfile.mkdtemp(prefix="t", dir="/tmp").encode()
    assert len(scratch) == len(ANYWHERE), "a pickle gives the length of each string"
    os.chdir(scratch)
    np.save("a.npy", np.eye(4) * 4 + 1)
    Path("words.txt").write_text("3 2\nking 1 0\nqueen 0.75 0.25\ncafé 0 1\n")
    trace()
    by_name = dict(references((folder / "public.txt").read_text()))
    objects = dict([*arrays(), *errors(), *returned(), *tiled()]) | {"references": by_name}
    by_protocol = {
        protocol: {name: pickle.dumps(each, protocol) for name, each in objects.items()}
        for protocol in (2, 5)
    }
    for protocol, pickles in by_protocol.items():
        # Last, since importing Dask changes how errors are pickled.
        pickles["Plugin"] = pickle.dumps(tn.dask.Plugin("1GiB", "spill"), protocol)
        stored = pickle.dumps(pickles, 4).replace(scratch, ANYWHERE)
        (folder / f"protocol{protocol}.pickle").write_bytes(stored)
    for name in "a.npy", "words.txt", "trace.json":
        shutil.copy(name, folder)
    shutil.copy(*Path("cache").iterdir(), folder / "words.vectors")
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""`tenure.dask.Plugin` on a real cluster of processes, over loopback."""

import inspect
import pickle

import numpy as np
import pytest
from dask.sizeof import sizeof
from distributed import Client, LocalCluster, get_worker, wait

import tenure as tn
from support import public
from support.examples import ROOT, WITH_DASK, check_examples
from support.library import python

MiB = 2**20


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    folder = tmp_path_factory.mktemp("dask")
    with (
        LocalCluster(n_workers=2, local_directory=folder, **options) as cluster,
        Client(cluster) as client,
    ):
        wait(client.map(np.ones, range(50)))  # so that the threads are older than the plugin
        client.submit(list, actor=True, workers=[0]).result().copy().result()
        yield client


def places(client, size):
    def locate(_):
        where = tn.locate(np.ones(size, "u1"))
        return get_worker().name, where and where.place

    tasks = [
        client.submit(locate, number, workers=[worker], pure=False)
        for worker in client.nthreads()
        for number in range(8)
    ]
    return set(client.gather(tasks))


def test_every_task_on_every_worker_has_the_budget_and_the_folder(client, tmp_path):
    assert places(client, MiB) == {(0, None), (1, None)}
    client.register_plugin(tn.dask.Plugin(budget="8MiB", spill=tmp_path / "new"))
    assert places(client, MiB) == {(0, "cpu"), (1, "cpu")}
    assert places(client, 9 * MiB) == {(0, "file"), (1, "file")}
    client.cluster.scale(3)
    client.wait_for_workers(3)
    assert places(client, 9 * MiB) == {(0, "file"), (1, "file"), (2, "file")}

    client.register_plugin(tn.dask.Plugin(budget="8MiB"))
    with pytest.raises(MemoryError, match="the budget of 8 MiB"):
        places(client, 9 * MiB)
    with pytest.raises(tn.OutOfMemory, match=r"8 MiB \(tenure.dask.Plugin\)"):
        client.submit(tn.ones, 2 * MiB).result()
    client.unregister_worker_plugin("tenure")
    assert len(places(client, 9 * MiB)) == 3


def test_arrays_cross_between_workers(client, tmp_path):
    client.register_plugin(tn.dask.Plugin(budget="12MiB", spill=tmp_path))
    first, second = list(client.nthreads())[:2]
    a = client.submit(tn.full, MiB, 2.0, workers=[first])
    b = client.submit(tn.full, MiB, 3.0, workers=[second])
    seen = client.submit(
        lambda *arrays: [tn.locate(x).place for x in arrays], a, b, workers=[second]
    )
    product = client.submit(np.multiply, a, b, workers=[second]).result()
    assert seen.result() == ["file", "cpu"]
    assert (type(product), set(product.numpy())) == (tn.Array, {6})
    assert client.nbytes([a.key], summary=False) == {a.key: sizeof(product)} == {a.key: 8 * MiB}


@pytest.mark.parametrize("full", [np.full, tn.full])
def test_input_that_does_not_fit_fails_the_task(full, client):
    client.register_plugin(tn.dask.Plugin(budget="12MiB"))
    first, second = list(client.nthreads())[:2]
    a, b = (client.submit(full, MiB, 2.0, workers=[each], pure=False) for each in (first, second))
    wait([a, b])
    with pytest.raises(MemoryError, match="the budget of 12 MiB"):
        client.submit(np.vdot, a, b, workers=[second]).result(timeout=30)
    client.register_plugin(tn.dask.Plugin())
    assert client.submit(np.dot, a, b, workers=[second]).result(timeout=30) == 4 * MiB


def test_actors_have_the_budget(client, tmp_path):
    class Actor:
        def place(self):
            where = tn.locate(np.ones(2 * MiB, "u1"))
            return where and where.place

    actor = client.submit(Actor, actor=True, workers=[0]).result()
    client.register_plugin(tn.dask.Plugin(budget="1MiB", spill=tmp_path))
    assert actor.place().result() == "file"


def test_bad_settings_are_rejected_on_the_client():
    assert list(inspect.signature(tn.dask.Plugin).parameters) == ["budget", "spill"]
    for options in {"budget": "lots"}, {"spill": 3}:
        with pytest.raises(tn.TenureError, match=r"lots|spill"):
            tn.dask.Plugin(**options)


@pytest.mark.parametrize(
    "code",
    [
        "import distributed.core; del distributed.core.clean_exception; tn.dask",
        "import types; tn.dask.Plugin().setup(types.SimpleNamespace(id='a', executors={}))",
    ],
    ids=["on import", "on a worker"],
)
def test_missing_internal_of_dask_is_explained(code):
    assert 'To get a supported version, run: pip install "tenure[dask]"' in python(code).stderr


@pytest.mark.parametrize("page", WITH_DASK)
def test_examples_run(page, tmp_path):
    check_examples(page, tmp_path)


def test_plugin_has_its_pinned_names():
    pinned = [line for line in public.PINNED if line.startswith("tenure.dask.")]
    assert public.lines(tn.dask) == pinned


@pytest.mark.parametrize("protocol", [2, 5])
def test_released_pickle_of_the_plugin_opens(protocol):
    stored = ROOT / f"tests/library/released/v1/protocol{protocol}.pickle"
    plugin = pickle.loads(pickle.loads(stored.read_bytes())["Plugin"])
    assert (type(plugin), plugin.budget, plugin.spill) == (tn.dask.Plugin, 2**30, "spill")


def test_private_error_keeps_its_class_and_a_public_path_when_dask_pickles_it(client):
    """Dask has tblib pickle errors, with their tracebacks."""
    with pytest.raises(ValueError, match="gpu") as here:
        tn.stats("gpu")
    error = client.submit(tn.stats, "gpu").exception()
    assert (type(error), error.args) == (here.type, here.value.args)
    assert b"tenure._errors" not in pickle.dumps(error)

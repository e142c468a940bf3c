"""What every `Storage` must do, and proof that a new place needs only that protocol."""

import copy
import pickle

import numpy as np
import pytest

import tenure as tn
from support.library import values
from tenure._storage import HOST, Storage, copy_to, open_storage, register, registry, storage_of


class ToyData:
    """Bytes that NumPy is not allowed to use in place, as on an accelerator."""

    def __init__(self, host):
        self.shape, self.dtype = host.shape, host.dtype
        self.size, self.nbytes = host.size, host.nbytes
        self.contents = bytearray(host.tobytes())


class ToyStorage(Storage[ToyData]):
    data_type = ToyData
    name = "toy"

    @classmethod
    def open(cls, name):
        return cls()

    @classmethod
    def of(cls, data):
        return cls()

    def address(self, data):
        return np.frombuffer(data.contents, "u1").ctypes.data

    def from_host(self, host):
        return ToyData(host)

    def to_host(self, data):
        return np.frombuffer(data.contents, data.dtype).reshape(data.shape).copy()


@pytest.fixture(autouse=True)
def _toy_place(monkeypatch):
    for table in "_by_name", "_by_data_type":
        monkeypatch.setattr(registry, table, dict(getattr(registry, table)))
    register("toy", ToyStorage)


SAMPLES = {
    "matrix": np.arange(12.0).reshape(3, 4),
    "transposed": np.arange(12, dtype="i2").reshape(3, 4).T,
    "reversed": np.arange(12.0)[::-3],
    "scalar": np.array(2 + 1j),
    "empty": np.empty((0, 2)),
    "text": np.array(["one", "three"]),
}


def assert_holds(storage, data, expected):
    assert (type(data), storage_of(data).name) == (storage.data_type, storage.name)
    assert (data.shape, data.dtype) == (expected.shape, expected.dtype)
    assert (data.size, data.nbytes) == (expected.size, expected.nbytes)
    np.testing.assert_array_equal(storage.to_host(data), expected, strict=True)


class Conformance:
    """A subclass provides the fixture `storage`."""

    @pytest.mark.parametrize("sample", SAMPLES)
    def test_from_host_makes_a_copy(self, sample, storage):
        host = SAMPLES[sample].copy("K")
        data = storage.from_host(host)
        host[...] = 0
        assert_holds(storage, data, SAMPLES[sample])

    def test_creation_is_as_numpys(self, storage):
        shape, dtype, row = (2, 3), np.dtype("f4"), np.array([1, 2, 3], "f4")
        empty = storage.empty(shape, dtype)
        assert (type(empty), empty.shape, empty.dtype) == (storage.data_type, shape, dtype)
        assert_holds(storage, storage.zeros(shape, dtype), np.zeros(shape, dtype))
        assert_holds(storage, storage.full(shape, row, dtype), np.full(shape, row))

    def test_to_host_is_a_view_exactly_if_the_host_has_access(self, storage):
        data = storage.from_host(np.zeros(3))
        host = storage.to_host(data)
        host[0] = 1
        assert storage.to_host(data)[0] == storage.host_accessible
        assert (storage.address(data) == host.ctypes.data) == storage.host_accessible

    @pytest.mark.parametrize("sample", SAMPLES)
    def test_copies_go_both_ways_and_share_nothing(self, sample, storage):
        expected = SAMPLES[sample]
        for other in storage, HOST, open_storage("toy"):
            source = other.from_host(expected)
            here = copy_to(source, storage)
            back = copy_to(here, other)
            assert_holds(storage, here, expected)
            assert_holds(other, back, expected)
            addresses = {other.address(source), storage.address(here), other.address(back)}
            assert len(addresses) == 3 or not expected.size

    def test_dlpack_shares_the_memory_or_raises(self, storage):
        array = tn.ones(3, device=storage.name)

        class Producer:
            def __dlpack__(self, **options):
                return array.__dlpack__(**options)

            def __dlpack_device__(self):
                return array.__dlpack_device__()

        if storage.name == "toy":
            with pytest.raises(BufferError, match="cannot share an Array on toy"):
                tn.from_dlpack(Producer())
        else:
            shared = tn.from_dlpack(Producer())._data
            assert storage_of(shared).address(shared) == storage.address(array._data)


class TestEachPlace(Conformance):
    @pytest.fixture
    def storage(self, place):
        return open_storage(place)


class TestToyPlace(Conformance):
    @pytest.fixture
    def storage(self):
        return open_storage("toy")


def test_new_place_needs_only_the_protocol_and_its_registration(place):
    with tn.scope():
        toy = tn.full((2, 2), 7, device="toy")
        others = [
            tn.array([[7, 7], [7, 7]], device="toy"),
            tn.from_dlpack(np.full((2, 2), 7), device="toy"),
            toy.to(place).to("toy"),
            copy.deepcopy(toy),
            pickle.loads(pickle.dumps(toy)),
        ]
        for array in toy, *others:
            assert (array.device, values(array).tolist()) == ("toy", [[7, 7], [7, 7]])
        assert repr(toy) == "<Array of shape (2, 2) and dtype int64 on toy>"
        assert tn.locate(toy) is None  # a bytearray is not Tenure's memory
    assert toy.disposed


@pytest.mark.parametrize(
    "use", [tn.Array.numpy, np.sum, tn.linalg.inv, lambda a: a + 1, lambda a: a[0]]
)
def test_place_that_cannot_compute_says_to_copy_to_the_host(use):
    with pytest.raises(TypeError, match="is on toy, and the operation needs it on the host"):
        use(tn.ones((2, 2), device="toy"))


def test_unknown_device_lists_every_registered_place():
    with pytest.raises(ValueError, match='"cpu", "pinned", "cuda:N", "toy"'):
        tn.zeros(1, device="tpu")

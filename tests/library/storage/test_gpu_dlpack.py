"""DLPack on a GPU, against a consumer and a producer that use only the driver."""

import ctypes
import threading

import numpy as np
import pytest

import tenure as tn
from support.gpu import Producer, RawStream, current_device, ordinal_of, slow_stream
from support.library import ledger, values


class Tensor(ctypes.Structure):
    """DLTensor, from dlpack.h."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def tensor_in(capsule):
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    versioned = "versioned" in repr(capsule)
    name = b"dltensor_versioned" if versioned else b"dltensor"
    start = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return Tensor.from_address(start + 32 * versioned)  # after the version, deleter and flags


@pytest.mark.parametrize("version", [None, (1, 0), (1, 3)])
@pytest.mark.parametrize("dtype", ["?", "i2", "u8", "f2", "f4", "c16"])
def test_capsule_says_what_numpys_would(dtype, version, gpu):
    host = np.ones((3, 4), dtype)
    capsules = host.__dlpack__(), tn.array(host, device=gpu).__dlpack__(max_version=version)
    wanted, given = map(tensor_in, capsules)
    assert (given.ndim, given.shape[:2], given.strides[:2]) == (2, [3, 4], [4, 1])
    assert (given.dtype[:], given.device[:]) == (wanted.dtype[:], [2, ordinal_of(gpu)])
    assert ("versioned" in repr(capsules[1])) == bool(version)


@pytest.mark.parametrize("default", [False, True])
def test_consumers_stream_comes_after_the_work_on_the_array(default, gpu):
    consumer, seen = RawStream(ordinal_of(gpu), 0 if default else None), np.zeros(1000)
    with slow_stream(gpu):
        array = tn.full(1000, 7.0, device=gpu)
    capsule = array.__dlpack__(stream=None if default else consumer.ptr)
    consumer.copy(seen.ctypes.data, tensor_in(capsule).data, seen.nbytes)
    consumer.synchronize()
    assert (seen == 7).all()


def test_exported_memory_is_reused_only_after_the_consumers_work(gpu):
    consumer, seen = RawStream(ordinal_of(gpu)), tn.zeros(1000, device="pinned").numpy()
    with tn.Workspace(device=gpu):
        capsule = tn.full(1000, 7.0, device=gpu).__dlpack__(stream=consumer.ptr)
        consumer.copy(seen.ctypes.data, tensor_in(capsule).data, seen.nbytes)
        del capsule
        assert (values(tn.full(1000, 8.0, device=gpu)) == 8).all()
    consumer.synchronize()
    assert (seen == 7).all()


def test_imported_memory_goes_back_only_after_tenures_work(gpu):
    """The producer here is the driver itself, whose memory the test then writes over."""
    source, raw = tn.full(1000, 7.0, device=gpu), RawStream(ordinal_of(gpu))
    with slow_stream(gpu):
        imported = tn.from_dlpack(Producer(source))
        copy = tn.array(imported)
    capsule, eights = source.__dlpack__(stream=raw.ptr), np.full(1000, 8.0)
    imported.dispose()
    raw.copy(tensor_in(capsule).data, eights.ctypes.data, eights.nbytes)
    raw.synchronize()
    assert (values(copy) == 7).all()


@pytest.mark.parametrize("old", [False, True])
def test_import_shares_memory_in_the_order_of_the_current_stream(old, gpu):
    host = np.arange(12.0).reshape(3, 4).T
    with slow_stream(gpu):
        source = tn.array(np.transpose(tn.array(host.T, device="pinned")), device=gpu)
    before = ledger(gpu)
    with tn.cuda.Stream(gpu):
        imported = tn.from_dlpack(Producer(source, old))
        source.dispose()
        assert (imported.device, ledger(gpu)) == (gpu, before)
        assert np.array_equal(values(imported), host)
    imported.dispose()
    assert ledger(gpu) == (before[0] - 96, before[1] - 1)


@pytest.mark.parametrize("times", [0, 1, 2])
def test_capsule_is_released_exactly_once(times, gpu):
    """cupy/cupy 3611, and numpy/numpy 22507 for the other thread."""
    before = ledger(gpu)
    with tn.scope() as scope:
        array = tn.ones(10, device=gpu)
        producer, held = Producer(array), [array.__dlpack__()]
    producer.__dlpack__ = lambda **options: held[0]
    producer.__dlpack_device__ = lambda: (2, ordinal_of(gpu))
    if times:
        held.append(tn.from_dlpack(producer))
        assert values(held[1]).sum() == 10
    if times == 2:
        with pytest.raises(BufferError, match="used before"):
            tn.from_dlpack(producer)
    assert (len(scope.escaped), ledger(gpu)) == (1, (before[0] + 80, before[1] + 1))
    thread = threading.Thread(target=held.clear)
    thread.start()
    thread.join()
    assert ledger(gpu) == before


def test_copy_is_made_only_if_asked_or_allowed(gpu):
    array = tn.ones(3, device=gpu)
    shared, copied = array.__dlpack__(copy=False), array.__dlpack__(copy=True)
    assert tensor_in(shared).data != tensor_in(copied).data
    on_host = array.__dlpack__(dl_device=(1, 0))
    assert tensor_in(on_host).device[:] == [1, 0]
    assert ctypes.c_double.from_address(tensor_in(on_host).data).value == 1
    with pytest.raises(BufferError, match="cannot be shared"):
        array.__dlpack__(dl_device=(1, 0), copy=False)


def test_what_dlpack_cannot_say_is_refused(gpu):
    with pytest.raises(BufferError, match="cannot describe dtype"):
        tn.zeros(3, "S3", device=gpu).__dlpack__()
    with pytest.raises(ValueError, match="a DLPack stream is"):
        tn.zeros(3, device=gpu).__dlpack__(stream="mine")


def test_producers_device_is_current_while_it_exports(gpu):
    before = current_device()
    for device in tn.cuda.devices():
        imported = tn.from_dlpack(Producer(tn.ones(3, device=device)))
        assert (imported.device, values(imported).sum(), current_device()) == (device, 3, before)

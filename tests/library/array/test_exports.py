"""Exports of an Array: those that outlive their scope, and DLPack."""

import gc

import numpy as np
import pytest

import tenure as tn
from support.library import address, here, ledger


def test_scope_lists_the_exports_that_outlive_it():
    with tn.scope() as scope:
        array = tn.ones(100)
        survivor = array.numpy()[10:]
        array.numpy()
        plain = np.ones(100)
    (escape,) = scope.escaped
    assert (escape.made, escape.exported, escape.nbytes) == (here(-5), here(-4), 800)
    assert survivor.sum() + plain.sum() == 190


@pytest.mark.parametrize(
    "export",
    [
        lambda: tn.ones(4).numpy(),
        lambda: np.asarray(tn.ones(4)[1:]),
        lambda: memoryview(tn.ones(4).numpy()),
        lambda: np.ndarray(4, buffer=tn.ones(4).numpy()),
        lambda: tn.ones(4).__dlpack__(),
    ],
    ids=["numpy", "view", "memoryview", "buffer", "capsule"],
)
def test_strict_scope_raises_after_its_clean_up(export):
    before = ledger()
    with pytest.raises(tn.EscapeError, match="1 export outlived"), tn.scope(strict=True):
        held = export(), tn.ones(100)
    assert held[1].disposed
    assert ledger() == (before[0] + 32, before[1] + 1)


def test_export_of_a_disposed_array_still_escapes():
    with tn.scope() as scope:
        array = tn.ones(4)
        view = array.numpy()
        array.dispose()
    assert (len(scope.escaped), view.sum()) == (1, 4)


def test_copies_kept_arrays_and_garbage_have_not_escaped():
    gc.disable()
    try:
        with tn.scope(strict=True) as scope:
            held = np.array(tn.ones(4)), tn.ones(4).keep().numpy(), tn.ones(4).detach().numpy()
            cycle = [tn.ones(4).numpy()]
            cycle.append(cycle)
            del cycle
    finally:
        gc.enable()
    assert (scope.escaped, np.sum(held)) == ([], 12)


def test_strict_scope_does_not_hide_another_error():
    with pytest.raises(KeyError), tn.scope(strict=True) as scope:
        raise KeyError(tn.ones(1).numpy())
    assert len(scope.escaped) == 1


def test_long_list_of_escapes_is_cut_short():
    with pytest.raises(tn.EscapeError, match="and 15 more"), tn.scope(strict=True) as scope:
        views = [tn.ones(1).numpy() for _ in range(25)]
    assert len(scope.escaped) == len(views)


def test_handle_offers_no_bare_pointer():
    array = tn.ones(3)
    assert not hasattr(array, "__array_interface__")
    with pytest.raises(TypeError):
        memoryview(array)


def test_dlpack_shares_memory_both_ways():
    plain = np.arange(12.0).reshape(3, 4).T
    array = tn.from_dlpack(plain)
    plain[1, 2] = -1
    assert (array[1, 2], address(array.numpy())) == (-1, address(plain))
    own = tn.array(plain)
    back = np.from_dlpack(own)
    assert (address(back), back.strides) == (address(own.numpy()), plain.strides)
    assert array.__dlpack_device__() == plain.__dlpack_device__()


def test_imported_array_is_revoked_and_its_producer_is_not(place):
    producer = tn.ones(3)
    with tn.scope():
        array = tn.from_dlpack(producer, device=place)
        assert array.device == place
    assert (array.disposed, np.sum(producer)) == (True, 3)


def test_dlpack_refuses_what_it_cannot_share():
    with pytest.raises(TypeError, match="no __dlpack__"):
        tn.from_dlpack([1])
    with tn.scope():
        array = tn.ones(1)
    with pytest.raises(tn.DisposedError):
        np.from_dlpack(array)

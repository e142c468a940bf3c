"""What ndarray's methods and attributes do on a handle. test_like_numpy.py checks their values."""

import inspect
import io
import pickle
import pydoc
import re

import numpy as np
import pytest

import tenure as tn
from support.library import ledger, values
from tenure._array.methods import REFUSED, Methods

MEMBERS = [name for name in dir(np.ndarray) if not name.startswith("_")]
PROVIDED = [name for name in MEMBERS if name not in REFUSED]
TABLE = [name for name in vars(Methods) if not name.startswith("_")]
MATRIX = np.arange(6.0).reshape(2, 3)


def test_every_member_of_ndarray_is_provided_or_refused_on_purpose():
    assert [name for name in MEMBERS if hasattr(tn.Array, name) == (name in REFUSED)] == []


@pytest.mark.parametrize("name", REFUSED)
def test_refused_member_says_what_to_use(name):
    with pytest.raises(AttributeError, match=rf"no '{name}': .*[Uu]se (a|np)\b"):
        getattr(tn.ones(1), name)


@pytest.mark.parametrize("name", TABLE)
def test_method_has_a_name_a_signature_and_help(name):
    method = getattr(tn.Array, name)
    assert re.search(rf"{name}\(\s*self", pydoc.render_doc(method, renderer=pydoc.plaintext))
    assert f"numpy.ndarray.{name}" in inspect.getdoc(method)
    assert "self" not in inspect.signature(getattr(tn.ones(1), name)).parameters
    assert pickle.loads(pickle.dumps(method)) is method


@pytest.mark.parametrize("name", ["sum", "view", "numpy", "keep"])
def test_pickle_of_a_method_names_its_public_path(name):
    assert b"tenure._" not in pickle.dumps(getattr(tn.Array, name))


@pytest.mark.parametrize("name", PROVIDED)
def test_member_is_revoked_with_its_array_and_holds_no_memory(name, place):
    before = ledger(place)
    with tn.scope():
        array = tn.array(MATRIX, device=place)
        is_method = callable(getattr(tn.Array, name))
        use = getattr(array, name) if is_method else lambda *_: getattr(array, name)
    assert ledger(place) == before
    with pytest.raises(tn.DisposedError):
        use(*["cpu"] * (name == "to_device"))


def test_flat_and_flags_are_revoked_with_their_array():
    before = ledger()
    with tn.scope(strict=True):
        array = tn.ones(3)
        flat, flags, rows = array.flat, array.flags, iter(array)
    assert ledger() == before
    uses = "next(flat); flat[0]; flat[0] = 1; np.asarray(flat); flat == 1; flat.copy(); next(rows)"
    uses += "; flags.owndata; flags['C']; flags.writeable = False; array.shape = 3; array.real = 0"
    for use in uses.split("; "):
        with pytest.raises(tn.DisposedError):
            exec(use, {"np": np, "flat": flat, "flags": flags, "rows": rows, "array": array})


@pytest.mark.parametrize(
    "code", ["a.T", "a.mT", "a.real", "a.view()", "a.ravel()", "a.astype(float, copy=False)"]
)
def test_view_is_a_handle_of_its_own_that_outlives_its_source(code):
    before = ledger()
    with tn.scope(strict=True):
        array = tn.array(MATRIX)
        view = eval(code, {"a": array}).keep()
    tn.full(6, -1.0)
    assert (array.disposed, view.sum()) == (True, 15)
    view.dispose()
    assert ledger() == before


def test_base_is_the_handle_that_owns_the_memory():
    array = tn.array(MATRIX)
    views = array.T[1:], array.reshape(3, 2), np.split(array, 2)[1], array.real[0], array.to("cpu")
    assert all(view.base is array and not view.flags.owndata for view in views)
    assert (array.base, (array + 1).base, array.T.copy().base) == (None, None, None)
    array.dispose()
    with tn.scope():
        base = views[0].base
        assert (base.tolist(), base.base) == (MATRIX.tolist(), None)
    assert base.disposed


def test_base_gives_out_nothing_that_outlives_the_scope():
    before = ledger()
    with tn.scope():
        array = tn.ones(300)
        windows = np.lib.stride_tricks.sliding_window_view(array, 2)
        bases = windows.base, windows[1:].base, tn.from_dlpack(array).base
    assert ledger() == before, bases


def test_array_stands_for_its_dtype():
    array = tn.ones(2, "f4")
    assert (np.finfo(array).bits, np.iinfo(tn.ones(2, "i2")).bits) == (32, 16)
    assert np.dtype(array) == np.zeros(1, array).dtype == "f4"


def test_text_says_array_unless_it_stands_for_a_number():
    array = tn.ones(2)
    total = array.__array_namespace__().sum(array)
    assert (str(array), f"{array}", f"{total}") == ("Array([1., 1.])", "Array([1., 1.])", "2.0")


def test_view_does_not_keep_its_source_handle_alive():
    before = ledger()
    view = tn.ones(3)[1:]
    view.dispose()
    assert ledger() == before


def test_view_of_a_given_type_is_an_export():
    with tn.scope() as scope:
        array = tn.zeros(2, [("x", "f8")])
        plain, records = array.view(np.ndarray), array.view(type=np.recarray)
    records.x = 7
    assert (type(plain), plain["x"].tolist(), len(scope.escaped)) == (np.ndarray, [7, 7], 2)


def test_out_and_updates_return_what_they_were_given():
    array, out, plain = tn.array(MATRIX), tn.empty(3), np.empty(3)
    assert array.sum(0, None, out) is array.max(axis=0, out=out) is out
    assert array.mean(0, out=plain) is plain
    assert array.byteswap(True) is array.byteswap(inplace=True) is array
    assert array.byteswap() is not array


@pytest.mark.filterwarnings("ignore:Setting the:DeprecationWarning")
def test_new_shape_dtype_or_flags_change_no_other_handle():
    array = tn.array(MATRIX)
    view, export = array.to("cpu"), array.numpy()
    view.flags.writeable = False
    array.shape, array.dtype = -1, "i8"
    array[0] = 0
    assert (array.shape, array.dtype) == ((6,), "i8")
    assert (view.shape, view.dtype, export.shape) == ((2, 3), "f8", (2, 3))
    assert not view.numpy().flags.writeable


def test_flat_keeps_its_position_as_numpys_does():
    own, numpys = tn.array(MATRIX).T.flat, MATRIX.T.flat
    for _ in range(len(own)):
        assert (own.index, own.coords, next(own)) == (numpys.index, numpys.coords, next(numpys))
    assert list(own) == []


def test_items_are_copied_out_of_any_place(place, tmp_path):
    array, file = tn.array(MATRIX, device=place), io.BytesIO()
    array.tofile(tmp_path / "items")
    array.dump(file)
    assert array.tobytes() == (tmp_path / "items").read_bytes() == MATRIX.tobytes()
    for stored in file.getvalue(), array.dumps():
        assert pickle.loads(stored).tolist() == array.tolist() == MATRIX.tolist()


def test_layout_is_known_in_any_place(place):
    array = tn.array(MATRIX, device=place)
    flags = array.flags
    assert (array.strides, array.itemsize, array.base) == ((24, 8), 8, None)
    assert (flags.c_contiguous, flags["F"], flags.owndata) == (True, False, True)
    assert array.to_device(place).base is array
    assert values(array.to_device("cpu")).tolist() == MATRIX.tolist()
    with pytest.raises(ValueError, match="takes no stream"):
        array.to_device(place, stream=1)


def test_foreign_operand_takes_over_an_operation():
    class Foreign:
        def __array_ufunc__(self, ufunc, *args, **kwargs):
            return ufunc.__name__

        def __array_function__(self, function, *args):
            return function.__name__

    array, other = tn.ones(2**16), Foreign()
    found = array + other, array * 2 - other, np.hypot(array, other), np.dot(array, other)
    assert found == ("add", "subtract", "hypot", "dot")


def test_pinned_views_stay_pinned_and_updates_reach_the_memory(gpu):
    array = tn.array(MATRIX, device="pinned")
    view = array.T.reshape(3, 2, 1)
    view[::-1].sort(0)
    assert (view.device, view.base is array, view.flags.owndata) == ("pinned", True, False)
    assert array.to(gpu).tolist() == [[2, 1, 0], [5, 4, 3]]
    with pytest.raises(ValueError, match="flags of an Array on pinned are fixed"):
        array.setflags(write=False)


ON_A_GPU = """
    a.T; a.mT; a.real; a.reshape(3,2); a.ravel(); a.squeeze(); a.swapaxes(0,1); a.view('i8');
    a.diagonal(); a.transpose(1,0)[1:]; a.sum(); a.sum(axis=0); a.T.copy(); a.astype('f4');
    a.cumsum(1); a.dot(a.T); a.clip(1,a[1,1]); a.argmax(1)
"""


@pytest.mark.parametrize("code", ON_A_GPU.split(";"), ids=str.strip)
def test_method_runs_on_the_gpu_in_the_current_scope(code, gpu, cupy):
    before, expected = ledger(gpu), eval(code.strip(), {"a": MATRIX})
    with tn.scope():
        result = eval(code.strip(), {"a": tn.array(MATRIX, device=gpu)})
        assert result.device == gpu
        np.testing.assert_array_equal(values(result), expected, strict=True)
    assert (result.disposed, ledger(gpu)) == (True, before)


def test_gpu_array_is_updated_and_read_through_its_methods(gpu, cupy):
    array, out = tn.array(MATRIX, device=gpu), tn.empty(3, device=gpu)
    array[0].fill(7)
    assert array.sum(0, None, out) is array.sum(axis=0, out=out) is out
    assert (out.tolist(), array.T.base is array, out.base) == ([10, 11, 12], True, None)
    assert (array.item(-1), array.item(1, 0), out[:1].item()) == (5, 3, 10)
    array.shape = 6
    assert (array.shape, bytes(array[-1:])) == ((6,), MATRIX[1, 2].tobytes())
    with pytest.raises(ValueError, match="needs one item"):
        array.item()
    with pytest.raises(TypeError, match=r"CuPy has no getfield\(\)"):
        array.getfield("f4")

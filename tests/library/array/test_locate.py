import pickle

import numpy as np
import pytest

import tenure as tn


def test_array_is_found_on_its_device(place):
    where = tn.locate(tn.ones(3, device=place))
    assert (where.place, where.workspace, where.path, where.offset) == (place, None, None, None)


@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a[::-1], lambda a: a[-1:], memoryview, np.from_dlpack]
)
def test_any_view_leads_to_its_memory(view):
    with tn.Workspace() as workspace:
        plain = np.ones(1000)
    assert tn.locate(view(plain)).workspace is workspace


def test_memory_that_is_not_tenures_is_nowhere():
    stock = np.ones(1000)
    with tn.scope():
        foreign = [stock, stock[5:], tn.from_dlpack(stock), np.frombuffer(bytes(80)), bytearray(9)]
        foreign.append(pickle.loads(pickle.dumps(np.ones(10_000))))
        assert [tn.locate(each) for each in foreign] == [None] * len(foreign)


def test_what_is_no_array_is_refused():
    with pytest.raises(TypeError, match="not a list"):
        tn.locate([1, 2])
    with tn.scope():
        array = tn.ones(1)
    with pytest.raises(tn.DisposedError):
        tn.locate(array)

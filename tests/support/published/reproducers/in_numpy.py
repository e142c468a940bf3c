import numpy as np

INT32 = np.dtype(np.int32)


def test_str_of_a_scalar():
    assert str(INT32.type(7)) == "7"


def test_python_scalar_in_copyto():
    target = np.zeros(2, np.float32)
    np.copyto(target, 1.5)
    assert target[0] == 1.5

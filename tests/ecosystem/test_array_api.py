"""The namespace against array-api-strict, the standard's reference implementation."""

import inspect
import operator

import array_api_compat
import array_api_strict as strict
import numpy as np

import tenure as tn

xp = tn.ones(1).__array_namespace__()
MODULES = {"": strict, "linalg.": strict.linalg, "fft.": strict.fft}
NAMES = [
    prefix + name
    for prefix, module in MODULES.items()
    for name in module.__all__
    if not ("strict" in name.lower() or name in ("Device", "__version__"))
]
FUNCTIONS = [
    name
    for name in NAMES
    if inspect.isfunction(operator.attrgetter(name)(strict)) and not name.startswith("_")
]

SQUARE = np.array([[4.0, 1, 0.5], [1, 3, 0.25], [0.5, 0.25, 2]])
ARRAYS = [
    SQUARE,
    SQUARE.astype("f"),
    SQUARE[0],
    np.array(0.5),
    SQUARE + 1j * (np.triu(SQUARE) - np.tril(SQUARE)),
]
ARRAYS += [np.array([2, 0, 1]), np.eye(3, dtype="i1"), SQUARE > 1]

# For each parameter of the standard that is not an array, by its name, the values to try.
VALUES = {
    **dict.fromkeys(["axis", "source", "offset", "k"], (0, -1)),
    **dict.fromkeys(["n", "num", "n_rows", "n_cols", "start", "repeats", "shift", "ord"], (2,)),
    **dict.fromkeys(["destination", "step", "min", "fill_value", "correction"], (1,)),
    **dict.fromkeys(["stop", "max"], (3,)),
    **dict.fromkeys(["d", "rtol"], (0.5,)),
    **dict.fromkeys(["copy", "descending", "include_initial", "keepdims"], (True,)),
    **dict.fromkeys(["stable", "upper"], (True,)),
    **dict.fromkeys(["endpoint", "full_matrices"], (False,)),
    **dict.fromkeys(["shape", "repetitions", "s"], ((3, 3),)),
    **dict.fromkeys(["dtype", "to"], ("float32",)),
    "axes": ((1, 0), 1),
    "indexing": ("ij",),
    "kind": ("numeric",),
    "mode": ("complete",),
    "norm": ("ortho",),
    "side": ("right",),
}
SPECIAL = {
    "broadcast_shapes": [(1, 3), (2, 1)],
    "can_cast": [SQUARE, "float32"],  # between kinds, the answer is left open
    "linalg.matrix_power": [SQUARE, 2],
    "take": [SQUARE[0], np.array([2, 0])],
    "where": [SQUARE > 1, SQUARE, 0.0],
}


def calls(name):
    """Yield the required arguments, alone and then with each option in turn."""
    parameters = inspect.signature(operator.attrgetter(name)(strict)).parameters.values()
    for array in ARRAYS:
        args, kwargs, options = [], {}, [{}]
        for each in parameters:
            values = VALUES.get(each.name, [[array, array] if each.name == "arrays" else array])
            if each.kind is each.VAR_POSITIONAL:
                args += [array, array]
            elif each.default is not each.empty:
                given = VALUES.get(each.name, ()) if each.kind is not each.POSITIONAL_ONLY else ()
                options += [{each.name: value} for value in given]
            elif each.kind is each.POSITIONAL_ONLY:
                args.append(values[0])
            else:
                kwargs[each.name] = values[0]
        yield from ((SPECIAL.get(name, args), kwargs | option) for option in options)


def run(namespace, name, args, kwargs):
    def convert(value):
        if isinstance(value, list):
            return list(map(convert, value))
        if isinstance(value, np.ndarray):
            return namespace.asarray(value, copy=True)
        return namespace.float32 if value == "float32" else value

    options = {key: convert(value) for key, value in kwargs.items()}
    with np.errstate(all="ignore"):
        return operator.attrgetter(name)(namespace)(*convert(args), **options)


def assert_same(name, found, expected):
    if isinstance(expected, tuple | list):
        assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
        for pair in zip(found, expected, strict=True):
            assert_same(name, *pair)
    elif hasattr(expected, "__dlpack__"):
        assert type(found) is tn.Array
        found, expected = found.numpy(), np.from_dlpack(strict.asarray(expected, copy=True))
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if name == "unique_values":  # whose order is free
            expected = np.sort(expected)
        if not name.startswith("empty"):
            np.testing.assert_allclose(found, expected, 1e-5, 1e-6)
    elif name in ("finfo", "iinfo"):
        assert (found.bits, found.max) == (expected.bits, expected.max)
    elif name == "result_type":
        assert getattr(strict, found.name) == expected
    else:
        assert found == expected


def test_array_api_compat_accepts_an_array():
    a = tn.ones(3)
    assert array_api_compat.array_namespace(a, 1.5, api_version="2024.12") is xp
    assert array_api_compat.device(array_api_compat.to_device(a, "cpu")) == "cpu"
    assert not array_api_compat.is_lazy_array(a)


def test_namespace_and_array_have_every_name_of_the_standard():
    assert xp.__array_api_version__ == strict.__array_api_version__
    modules = {"": xp, "linalg": xp.linalg, "fft": xp.fft}
    listed = {f"{path}.{name}".lstrip(".") for path in modules for name in dir(modules[path])}
    assert set(NAMES) - listed == set()
    members = {name for name in vars(type(strict.ones(1))) if name[0] != "_" or name[:2] == "__"}
    assert {name for name in members if not hasattr(tn.Array, name)} <= {"__buffer__", "__dict__"}


def test_every_function_gives_what_the_reference_gives():
    untried = set(FUNCTIONS)
    for name in FUNCTIONS:
        for args, kwargs in calls(name):
            try:
                expected = run(strict, name, args, kwargs)
            except (TypeError, ValueError, IndexError, Warning):
                continue  # the standard does not define this call
            untried.discard(name)
            try:
                assert_same(name, run(xp, name, args, kwargs), expected)
            except Exception as error:
                error.add_note(f"in {name}{tuple(args)} with {kwargs}")
                raise
    assert untried == set()

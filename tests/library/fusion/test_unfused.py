"""Whatever cannot be fused just runs, and gives what the plain function would."""

import collections
import copy
import dataclasses
import functools
import hashlib
import itertools
import logging
import pickle
import threading
import types
import warnings
import weakref

import numpy as np
import pytest

import tenure as tn

ITEMS = 2**16


def numbers():
    return np.arange(ITEMS, dtype=float)


def in_a_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


USES = {
    "a branch": lambda b: b if b[5] > 3 else -b,
    "sort": lambda b: np.sort(-b),
    "a product": lambda b: b @ b,
    "concatenate": lambda b: np.concatenate([b, b + 1]),
    "an unusual container": lambda b: np.stack(collections.deque([b, b + 1])),
    "array": lambda b: np.array([b, b + 1]),
    "as an index": lambda b: numbers()[b > 7],
    "assigned": lambda b: (out := numbers()).__setitem__(..., b) or out,
    "a buffer": lambda b: hashlib.sha256(b).hexdigest(),
    "a memoryview": lambda b: memoryview(b)[3],
    "dlpack": np.from_dlpack,
    "text": lambda b: f"{b} {b + 1!r}",
    "a list": lambda b: b.tolist()[:9],
    "iteration": lambda b: sum(b),  # noqa: PLW0108
    "unpacking": lambda b: [first + 1 for first in b.reshape(2, -1)],
    "item by item": lambda b: [b[index] for index in range(1000)],
    "pickle": lambda b: pickle.loads(pickle.dumps(b)),
    "copy": lambda b: copy.deepcopy([b, b + 1]),
    "a masked array": lambda b: (b + np.ma.masked_less(numbers(), 5)).filled(-1),
    "a list operand": lambda b: b.reshape(-1, 2) * [1, 2],
    "another dtype": lambda b: (b.astype("U4"), b.astype(">f8") + b, b.view("S8")),
    "a callback": lambda b: np.piecewise(b, [b > 5], [lambda each: each + 1, 0]),
    "a mask": lambda b: np.add(b, 1, where=b > 5, out=b * 0),
    "like": lambda b: np.ones(3, like=b),
    "flags": lambda b: (b.flags.owndata or True, b.strides, b.flat[4]),
    "another thread": lambda b: in_a_thread(lambda: b + 1),
    "Tenure": lambda b: (tn.linalg.matmul(b, b), tn.array(b).numpy()),
}


@pytest.mark.parametrize("name", USES)
def test_pending_value_can_be_used_in_any_way(name):
    use = USES[name]

    def function(a):
        b = a * 2
        return use(b), b + 1

    np.testing.assert_equal(tn.fuse(function)(numbers()), function(numbers()))
    assert tn.fuse(function).explain(numbers()).count("fused multiply") == 1


def add_one(array):
    array += 1


WRITES = {
    "in place": add_one,
    "through a view": lambda a: add_one(a.reshape(2, -1).T[::2]),
    "an item": lambda a: a.__setitem__(3, -1),
    "out": lambda a: np.negative(a, a),
    "a method": lambda a: a.fill(7),
    "a method's out": lambda a: a.clip(1, 2, a),
    "a function's out": lambda a: np.clip(a, 1, 2, a),
    "conj's out": lambda a: a[::-1].conj(a),
    "sum's out": lambda a: a[None, ::-1].sum(0, None, a),
    "max's out": lambda a: np.amax(a[None, ::-1], 0, a),
    "a function": lambda a: np.putmask(a, a > 5, 0),
    "at": lambda a: np.add.at(a, [1, 1], 5),
    "flat": lambda a: a.flat.__setitem__(3, -1),
    "real": lambda a: setattr(a, "real", 3),
}


@pytest.mark.parametrize("make", [np.array, tn.array], ids=["ndarray", "Array"])
@pytest.mark.parametrize("name", WRITES)
def test_write_to_an_input_does_not_change_what_was_computed_before(name, make):
    write = WRITES[name]

    def function(a):
        before = a + 1
        write(a)
        return before, a + 1, a

    a, b = make(numbers()), make(numbers())
    found = tn.fuse(function)(a)
    assert found[2] is a
    assert all(map(np.array_equal, found, function(b)))


@pytest.mark.parametrize("export", [np.asarray, memoryview, lambda a: a.view("S8").view(float)])
def test_later_write_through_an_export_is_not_missed(export):
    @tn.fuse
    def function(a):
        view, alias = a[:], export(a)
        before = view + 1
        alias[0] = 50.0
        return before

    assert function(numbers())[0] == 1


@pytest.mark.parametrize("items", [1, ITEMS])
def test_write_to_an_array_that_is_no_argument_is_not_missed(items):
    @tn.fuse
    def function(a):
        weights = np.ones(items)
        before = a * weights
        weights += 1
        return before

    assert function(numbers())[3] == 3


class Model:
    def __init__(self):
        self.state, self.rate = numbers(), 2

    def clear(self):
        self.state[:] = 0

    @tn.fuse
    def step(self, state):
        return state * self.rate + 1

    @tn.fuse
    def step_and_clear(self, state):
        result = state * self.rate + 1
        self.clear()
        return result


def test_write_to_an_argument_by_another_name_is_not_missed():
    model = Model()
    assert model.step_and_clear(model.state)[3] == 7
    assert "another name" in Model.step_and_clear.explain(model, model.state)
    assert "fused multiply, add" in Model.step.explain(model, model.state)

    holder = {"halves": [numbers().reshape(2, -1)]}

    @tn.fuse
    def function(a):
        before = a + 1
        holder["halves"][0][0] = -1
        return before

    assert function(holder["halves"][0].ravel())[3] == 4


@dataclasses.dataclass
class Result:
    values: object


class Slots:
    __slots__ = ("array",)


class SlotsAndDictionary(Slots):
    def __init__(self, array):
        self.array = array


def in_an_object_array(array):
    holder = np.empty(1, object)
    holder[0] = array
    return lambda: holder[0]


def remembered(array):
    only_once = [array]
    getter = functools.cache(only_once.pop)
    getter()
    return getter


@pytest.mark.parametrize(
    "hide",
    [
        remembered,
        in_an_object_array,
        lambda array: itertools.cycle([array]).__next__,
        lambda array: functools.partial(collections.ChainMap({0: array}).get, 0),
        lambda array: functools.partial(lambda each: each.array, SlotsAndDictionary(array)),
        lambda array: functools.partial(lambda each: each.__dict__["values"], Result(array)),
    ],
)
def test_other_name_is_found_wherever_it_is_kept(hide):
    getter = hide(array := numbers())

    @tn.fuse
    def function(a):
        before = a + 1
        getter()[:] = 0
        return before

    assert function(array)[3] == 4


def test_harmless_company_does_not_prevent_fusion():
    history, logger = [0.5] * 10_000, logging.getLogger("fused")

    @tn.fuse
    def function(a, bounds):
        if a.ndim != 2:
            raise TypeError(f"not a matrix: {type(a)}")
        logger.debug("step %d", len(history))
        return (a + 1).clip(bounds, 9) ** bounds

    assert "fused add, clip, power" in function.explain(numbers().reshape(-1, 4), np.ones(4))


def test_cast_of_one_operand_survives_the_storing_of_another():
    def function(frames, flat):
        gain = flat + 1
        totals = [gain.sum() for _ in range(5)]
        return frames / (gain / totals[-1])

    arguments = np.ones((5, ITEMS), "u2"), np.ones(ITEMS)
    assert np.array_equal(tn.fuse(function)(*arguments), function(*arguments))


@pytest.mark.parametrize("axes", [30, 40, 64])
def test_array_can_have_any_number_of_axes(axes):
    a = numbers().reshape(256, 256).T.reshape(256, 256, *[1] * (axes - 2))
    with tn.budget("8MiB"):
        result, largest = tn.fuse(lambda a, b: (a + b, (a * 2).max()))(a, np.ones(2))
    assert (result.max(), largest) == (ITEMS, 2 * ITEMS - 2)


@pytest.mark.parametrize("make", [np.array, tn.array], ids=["ndarray", "Array"])
def test_value_that_is_stored_away_becomes_a_real_array(make):
    store = types.SimpleNamespace()

    @tn.fuse
    def function(a):
        store.doubled = a * 2
        store.reference = weakref.ref(store.doubled)
        return Result(a + 1), {"key": [a - 1]}

    result, mapping = function(a := make(numbers()))
    a[3] = 100
    kept = [store.doubled, result.values, mapping["key"][0]]
    assert [(type(each), each[3]) for each in kept] == [(type(a), each) for each in (6, 4, 2)]
    assert store.reference() is store.doubled
    store.doubled[3] = 0  # it can be written, too


def test_values_from_before_an_error_are_computed():
    kept = []

    @tn.fuse
    def function(a):
        kept.append(a + 1)
        raise KeyError

    with pytest.raises(KeyError):
        function(numbers())
    assert (type(kept[0]), kept[0][3]) == (np.ndarray, 4)


def test_value_that_could_not_be_computed_says_so():
    kept, a = [], numbers()
    with tn.budget("100KiB"), pytest.raises(tn.OutOfMemory):
        tn.fuse(lambda a: kept.append(a + 1))(a)
    assert "without values" in repr(kept[0])
    for use in np.asarray, np.sum, lambda each: each[0]:
        with pytest.raises(tn.TenureError, match="the fused call that made it failed"):
            use(kept[0])


def test_generator_gets_real_arrays():
    @tn.fuse
    def function(a):
        yield a + 1

    assert type(next(function(numbers()))) is np.ndarray


def test_array_that_is_no_argument_makes_the_result_an_array():
    function = tn.fuse(lambda a: (tn.ones(ITEMS) + a * 2, a * 2 + tn.ones(ITEMS), tn.ones(1) * a))
    assert [(type(each), each[1]) for each in function(numbers())] == [
        (tn.Array, n) for n in (3, 3, 1)
    ]


def catches(a):
    try:
        with np.errstate(divide="raise"):
            return 1 / a
    except FloatingPointError:
        return "caught"


def silences(a):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return (1 / a)[0]


class Quiet:
    def __enter__(self):
        pass

    def __exit__(self, *error):
        return True


def swallows(a):
    with Quiet(), np.errstate(all="raise"):
        return a / 0
    return a


def shuffles(a):
    b = (a * 2).reshape(-1, 2)
    np.random.default_rng(0).shuffle(b)
    return b


def reshapes(a):
    b = a * 2
    b.resize(7)
    return b


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (catches, "catches errors"),
        (swallows, "catches errors"),
        (lambda a: numbers().take(np.arange(ITEMS)[::-1], out=a) + 1, "`out` to take"),
        (silences, "catches errors or warnings"),
        (shuffles, "numpy.random"),
        (reshapes, "in place"),
        (lambda a: type(a + 1) is np.ndarray, "uses type"),
    ],
)
def test_function_that_could_tell_the_difference_is_not_fused(function, reason):
    np.testing.assert_equal(tn.fuse(function)(numbers()), function(numbers()))
    assert reason in tn.fuse(function).explain(numbers())

"""An operator writes its result over a temporary, and over nothing that can still be seen."""

import asyncio
import ctypes
import functools
import itertools
import operator
import sys
import types
import weakref

import numpy as np
import pytest

import tenure as tn

SIZE = 2**15  # float64 items: the least that is reused


def plain_values(dtype="f8"):
    return (np.arange(SIZE * 8 // np.dtype(dtype).itemsize) % 5 + 1).astype(dtype)


def peak_in_arrays(function, *arguments):
    with tn.budget("1GiB") as budget:
        function(*arguments)
    return budget.peak // (SIZE * 8)


def in_a_handler(a):
    try:
        raise KeyError
    except KeyError:
        with np.errstate():
            return [a, a * 2 + 1]


def in_a_generator(a):
    def results():
        for _ in range(1):
            yield 1 and a * 2 + (1 if a.size else 2)

    return next(results())


def in_a_coroutine(a):
    async def numbers():
        yield 1

    async def result():
        async for number in numbers():
            await asyncio.sleep(0)
            total = a * 2 + number
        return total

    running = result()
    with pytest.raises(StopIteration):
        running.send(None), running.send(None)


CHAINS = [
    lambda a: a * 2 + 1 - 3,
    lambda a: 1 - 2 / (a + 1),
    lambda a: a + a * a,
    lambda a: (a * 2) / a.max(),
    lambda a: -((+(a - 3)) ** 2) // 2 % 7,
    lambda a: abs(a - 3),
    lambda a: np.sqrt(a) * a.numpy(),
    lambda a: a.copy() * a,
    lambda a: [a * each + 1 for each in [2]],
    lambda a: eval("a * 2 + 1"),
    in_a_handler,
    in_a_generator,
    in_a_coroutine,
]


@pytest.mark.parametrize("chain", CHAINS)
def test_chain_of_operators_needs_one_array(chain):
    array = tn.array(plain_values())
    # The interpreter replaces instructions that run often.
    assert {peak_in_arrays(chain, array) for _ in range(20)} == {1}
    np.testing.assert_array_equal(array, plain_values())


OTHERS = [3, 0.5, -1, 2j, True, np.float32(2), np.int64(2), np.array(2.0), [2], np.ones((2, 1))]


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f4", ">f8", "c16"])
@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "//", "%", "**", "<<", "&", "^", "<"])
def test_result_is_the_same_as_with_a_named_operand(symbol, dtype):
    def outcome(code, other):
        try:
            with np.errstate(all="ignore"):
                result = eval(code, {"a": array, "other": other})
        except (TypeError, ValueError, OverflowError) as error:
            return type(error)
        return result.dtype, result.shape, result.tobytes()

    array = tn.array(plain_values(dtype))
    for form in f"{{}} {symbol} other", f"other {symbol} {{}}":
        named, temporary = (compile(form.format(each), "", "eval") for each in ("a", "a.copy()"))
        for other in *OTHERS, array:
            assert outcome(temporary, other) == outcome(named, other), (form, other)


@pytest.mark.not_in("asan", "tsan", because="NumPy reuses no temporary there")
def test_result_has_numpys_layout():
    plain = plain_values().reshape(128, -1)
    for first, second in itertools.product([plain, np.asfortranarray(plain)], repeat=2):
        for code in "a * 2 - b", "a - b * 2":
            found = eval(code, {"a": tn.array(first), "b": tn.array(second)})
            assert found.strides == eval(code, {"a": first, "b": second}).strides


def by_a_variable(make):
    array = make()
    array + 1, 1 - array, -array, abs(array)
    return array


def by_a_view(make):
    return (held := [make()], view := held[0][:], held.pop() + 1) and view


def by_an_export(make):
    return (held := [make()], export := held[0].numpy(), held.pop() + 1) and export


def by_another_handle(make):
    return (held := [make()], same := held[0].real, held.pop() + 1) and same


def by_the_array_that_it_views(make):
    array = make()
    array[:] + 1, array.real + 1, tn.from_dlpack(array.numpy()) + 1
    return array


def by_an_object_array(make):
    items = np.empty(1, object)
    items.fill(make())
    len([0, 0, items[0], 1])  # leaves the same two words further up the stack
    items + 1, 1 - items, -items, abs(items)
    return items[0]


def by_a_partial(make):
    add = functools.partial(operator.add, make())
    add(1)
    return add.args[0]


def by_a_bound_method(make):
    negate = make().__neg__
    negate()
    return negate.__self__


def by_a_tuple_of_arguments(make):
    arguments, results = (make(), 1), []
    operator.add(*arguments)
    results += itertools.starmap(operator.add, [arguments])  # inside an operator's instruction
    return arguments[0]


def by_a_mapping_proxy(make):
    proxy = types.MappingProxyType(make("i8"))
    proxy | 8
    return proxy.copy()


def by_c_code(make):
    pointer, held = ctypes.c_void_p, [make()]
    add = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, pointer)(("PyNumber_Add", ctypes.pythonapi))
    add(id(held[0]), id(1))
    return held[0]


def by_a_weak_reference(make):
    held, seen = [make()], []
    reference = weakref.ref(held[0])
    with np.errstate(divide="call", call=lambda *_: seen.append(reference())):
        held.pop() / 0
    return seen[0]


def by_a_cell(make):
    array = make()
    (lambda: (array + 1, 1 - array))(), [-array for _ in range(1)], array * 2
    return array


def by_a_class_body(make):
    class Holder:
        array = make()
        results = array + 1, [each * 2 for each in [array]], (named := make()) + 1

    np.testing.assert_array_equal(Holder.named, Holder.array)
    return Holder.array


def by_a_suspended_generator(make):
    def results():
        array = make()
        yield array + (yield)
        yield array

    running = results()
    next(running), running.send(1)
    return next(running)


def by_an_augmented_assignment(make):
    array, total, items = make(), 1, [1, make()]
    total += array
    items[0] -= items[1]
    np.testing.assert_array_equal(items[1], array)
    return array


HOLDERS = [value for name, value in list(globals().items()) if name.startswith("by_")]


def trace_everything(frame, event, argument):
    frame.f_trace_opcodes = frame.f_code.co_filename == __file__
    return trace_everything if frame.f_trace_opcodes else None


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("holder", HOLDERS)
def test_value_that_is_still_held_is_not_overwritten(holder, traced):
    previous = sys.gettrace()
    for _ in range(2 if traced else 20):
        sys.settrace(trace_everything if traced else previous)
        try:
            held = holder(lambda dtype="f8": tn.full(SIZE, -2, dtype) * 2 - 5)
        finally:
            sys.settrace(previous)
        assert (np.asarray(held) == -9).all()


def test_result_goes_where_a_new_array_would():
    workspace = tn.Workspace()
    with workspace:
        held = [tn.ones(SIZE).keep()]
    with tn.scope():
        result = held.pop() + 1
        assert tn.locate(result).workspace is None
    assert result.disposed


def test_warning_names_the_users_line():
    def divide():
        return tn.ones(SIZE) / 0

    with pytest.warns(RuntimeWarning, match="divide by zero") as caught:
        assert peak_in_arrays(divide) == 1
    assert (caught[0].filename, caught[0].lineno) == (__file__, divide.__code__.co_firstlineno + 1)

"""Random expressions do the same to an Array as to an ndarray."""

import random
import re
import warnings

import numpy as np
import pytest

import tenure as tn
from support.library import RUNS

# In a statement, `a` and `b` are arrays that earlier statements made, `i` and `j` are small
# integers, and `axis`, `axes`, `dtype`, `key`, `order`, `shape` and `x` are drawn from ARGUMENTS.
REDUCTIONS = "all any max min sum prod mean std var argmax argmin"
BINARY = "+ - * / // % ** @ << >> & | ^"
METHODS = """
    trace(i) | dot(b) | dot(b, a) | clip(i, j) | clip(b) | clip(max=x, out=b) | round(i) | conj()
    conjugate() | reshape(shape) | reshape(i, j, order=order) | ravel(order) | transpose()
    transpose(axes) | swapaxes(i, j) | squeeze() | squeeze(axis) | diagonal(i) | getfield('u1', i)
    copy(order) | flatten(order) | astype(dtype) | astype(dtype, copy=False) | repeat(i, axis)
    astype(dtype, order, 'safe') | take(b, axis, mode='clip') | take([i, j]) | take(i, axis, b)
    compress([i, j], axis) | choose([b, x], mode='clip') | nonzero() | argsort(axis, 'stable')
    argpartition(i) | searchsorted(b) | fill(x) | put([i, j], b) | setfield(i, 'u1') | sort(i)
    partition(j) | byteswap() | byteswap(inplace=True) | item() | item(i) | item(i, j) | tolist()
    tobytes(order) | view() | view(dtype) | to_device('cpu') | sum(axis, dtype, b)
    cumsum(axis) | cumprod(axis, dtype) | cumsum(None, None, b.ravel())
    T | mT | real | imag | ndim | size | itemsize | nbytes | strides | device | flat[i]
    flags.c_contiguous | flags['F'] | flags.writeable | flat[i:] | flat.copy() | flat == x
"""
FUNCTIONS = """
    np.sqrt(a) | np.maximum(a, b) | np.add(a, x, out=b) | np.add.reduce(a, axis) | np.modf(a)
    np.multiply.outer(a, [i, j]) | np.where(a, b, x) | np.concatenate([a, b], axis) | np.sort(a)
    np.stack((a, b)) | np.array_split(a, 2) | np.flip(a, axis) | np.roll(a, i) | np.unique(a)
    np.broadcast_to(a, shape) | np.expand_dims(a, i) | np.moveaxis(a, i, j) | np.atleast_2d(a)
    np.diff(a) | np.median(a, axis) | np.copyto(a, b) | np.zeros_like(a, dtype) | np.tril(a)
    -a | +a | ~a | abs(a) | divmod(a, b) | a[key] | a[b] | a[a > x] | a[..., b] | x in a | len(a)
    bool(a) | int(a) | complex(a) | f'{a:.1f}' | list(a) | list(a.flat) | bytes(a[None])
"""
ASSIGNMENTS = """
    a[key] = x | a[key] = b | a[a < x] = i | a.real = b | a.imag = x | a.flat = b | a.flat[i:] = x
    a = a.view(); a.shape = shape | a = a.view(); a.dtype = dtype | del a[i]
    a = a.view(); a.flags.writeable = False | a = a.view(); a.setflags(write=bool(i))
"""


def listed(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(" | ")]


STATEMENTS = [
    *(f"result = a.{each}" for each in listed(METHODS)),
    *(f"result = {each}" for each in listed(FUNCTIONS)),
    *(
        f"result = a.{name}({arguments})"
        for name in REDUCTIONS.split()
        for arguments in ("axis", "axis=axes, keepdims=True", "axis, out=b")
    ),
    *(
        f"result = {left} {symbol} {right}"
        for symbol in f"{BINARY} < == >=".split()
        # In NumPy 2.0, `x ** a` can take `a` for a number, and return an ndarray.
        for left, right in ("ab", "ax", "ia" if symbol == "**" else "xa")
    ),
    *(f"a {symbol}= {right}; result = a" for symbol in BINARY.split() for right in "bx"),
    *(f"{each}; result = a" for each in listed(ASSIGNMENTS)),
]
COMPILED = {text: compile(text, text, "exec") for text in STATEMENTS}
COMPARISON = re.compile(" (<|>|>=|==|in) ")

ARGUMENTS = {
    "i": range(-1, 3),
    "j": range(-1, 3),
    "axis": [None, 0, 1, -1],
    "axes": [None, 0, (0,), (1, 0), (2, 0, 1)],
    "dtype": ["?", "u1", "i2", "i8", "f4", "f8", ">f8", "c16"],
    "key": [0, -1, 9, (), (0, 1), [1, 0], True, *np.s_[..., None, 1:, ::-2], np.s_[..., :1]],
    "order": "CFAK",
    "shape": [-1, (), (2, -1), (2, 3), (3, 3), (1, -1, 1)],
    "x": [0, 2, -1, 300, 0.5, 1j, True, np.float32(2), np.int8(3), [1, 2, 1], np.ones(3, int)],
}
SHAPES = [(), (1,), (3,), (3,), (0, 3), (2, 3), (3, 3), (3, 3), (2, 1, 3)]


def described(value, arrays):
    """Describe a result, with the earlier arrays whose memory it shares."""
    if isinstance(value, tuple | list):
        return type(value), [described(each, arrays) for each in value]
    if not isinstance(value, tn.Array | np.ndarray):
        return type(value), repr(value)
    shared = [np.shares_memory(value, each) for each in arrays]
    layout = value.shape, value.strides if value.size else None, value.flags.writeable
    return value.dtype, layout, repr(np.asarray(value).tolist()), shared


def outcome(statement, arguments, arrays, chosen):
    """Run a statement, and return all that a program could see. Its result joins `arrays`."""
    names = {"np": np, **arguments, "a": arrays[chosen[0]], "b": arrays[chosen[1]]}
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            exec(COMPILED[statement], names)
        except NameError:
            raise
        except Exception as error:  # noqa: BLE001
            kinds = type(error).__mro__  # each of Tenure's errors is also one of Python's
            result, seen = None, next(k for k in kinds if not issubclass(k, tn.TenureError))
        else:
            result = names["result"]
            seen = described(result, arrays)
    contents = [repr(np.asarray(each).tolist()) for each in arrays]
    if isinstance(result, tn.Array | np.ndarray) and result.size < 100:
        arrays.append(result)
    return seen, [each.category for each in caught], contents


@pytest.mark.parametrize("run", RUNS)
def test_values_dtypes_errors_warnings_and_views_are_numpys(run, seed):
    rng = random.Random(f"{seed}/{run}")
    statements = rng.sample(STATEMENTS * 8, len(STATEMENTS) * 8)
    for start in range(0, len(statements), 6):
        plain = [
            np.reshape(rng.choices(range(3), k=np.prod(shape, dtype=int)), shape).astype(dtype)
            for shape, dtype in zip(
                rng.choices(SHAPES, k=2), rng.choices(ARGUMENTS["dtype"], k=2), strict=True
            )
        ]
        handles, program = [tn.array(each) for each in plain], [repr(plain)]
        for statement in statements[start : start + 6]:
            arguments = {name: rng.choice(values) for name, values in ARGUMENTS.items()}
            if COMPARISON.search(statement) and type(arguments["x"]) is int:
                # NumPy 2.0 and 2.1 can crash if a Python integer is outside the dtype's range.
                arguments["x"] %= 128
            chosen = rng.choices(range(len(plain)), k=2)
            program.append(f"{statement}  # a, b are {chosen}; {arguments}")
            expected = outcome(statement, arguments, plain, chosen)
            assert outcome(statement, arguments, handles, chosen) == expected, "\n".join(program)
            assert isinstance(handles[-1], tn.Array), "\n".join(program)

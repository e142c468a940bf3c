import asyncio
import collections
import dataclasses
import inspect
import types

import pytest

import tenure as tn
from support.library import ledger

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(slots=True)
class Record:
    field: object


def self_referencing(array):
    inner = [array]
    inner.append(inner)
    return inner


def deeply_nested(array):
    for _ in range(5000):
        array = (array,)
    return array


@pytest.mark.parametrize(
    "pack",
    [
        lambda a: a,
        lambda a: (1, [a, a], "text"),
        lambda a: {"loss": {"value": a}},
        lambda a: Pair(None, a),
        lambda a: collections.deque([a]),
        lambda a: types.SimpleNamespace(x=a),
        Record,
        self_referencing,
        deeply_nested,
    ],
)
def test_returned_array_moves_to_the_callers_scope(pack):
    @tn.scoped
    def work():
        made.extend([tn.ones(1), tn.ones(2)])
        return pack(made[0])

    made = []
    with tn.scope():
        work()
        assert [array.disposed for array in made] == [False, True]
    assert made[0].disposed


def test_returned_argument_stays_in_its_own_scope():
    with tn.scope():
        array = tn.scoped(lambda given: [given])(tn.ones(1))[0]
    assert array.disposed


def test_array_that_was_kept_moves_only_once():
    with tn.scope():
        array = tn.scoped(lambda: tn.ones(1).keep())()
    assert array.disposed


def test_error_frees_everything():
    @tn.scoped
    def work():
        raise KeyError(tn.ones(100))

    before = ledger()
    with pytest.raises(KeyError) as caught:
        work()
    assert (caught.value.args[0].disposed, ledger()) == (True, before)


def test_returned_iterator_is_not_consumed():
    assert list(tn.scoped(lambda: iter([1, 2]))()) == [1, 2]


def test_method_keeps_its_name_and_signature():
    class Model:
        @tn.scoped
        def step(self, count: int = 2):
            """One step."""
            return self.step(count - 1) + 1 if count else tn.zeros(1)

    assert Model().step()[0] == 2
    assert (Model.step.__name__, Model.step.__doc__) == ("step", "One step.")
    assert str(inspect.signature(Model().step)) == "(count: int = 2)"


def test_coroutines_scope_lasts_until_it_returns():
    @tn.scoped
    async def work():
        temporary = tn.ones(1)
        await asyncio.sleep(0)
        temporaries.append(temporary)
        return temporary + 1

    async def main():
        return await asyncio.gather(work(), work())

    temporaries = []
    assert [result[0] for result in asyncio.run(main())] == [2, 2]
    assert [array.disposed for array in temporaries] == [True, True]


def generator():
    yield


async def asynchronous_generator():
    yield


@pytest.mark.parametrize("function", [generator, asynchronous_generator, Record, 3])
def test_generators_classes_and_other_values_are_rejected(function):
    with pytest.raises(TypeError, match="needs a function that returns"):
        tn.scoped(function)

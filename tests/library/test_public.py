"""Every public name is kept for good. public.txt may gain lines, and must never lose one."""

import inspect
from pathlib import Path

import tenure as tn


def signature(function):
    """Without annotations, whose text differs between Pythons."""
    try:
        found = inspect.signature(function)
    except (TypeError, ValueError):
        return ""
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(inspect.Signature(bare))


def members(name, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("tenure")]
    for member in {each for base in own for each in (*vars(base), *inspect.get_annotations(base))}:
        if not member.startswith("_"):
            value = getattr(kind, member, None)
            yield f"{name}.{member}{signature(value) if inspect.isfunction(value) else ''}"


def names(module):
    for name in module.__all__:
        path, value = f"{module.__name__}.{name}", getattr(module, name)
        if inspect.ismodule(value):
            yield from names(value)
        elif inspect.isclass(value) and issubclass(value, Exception):
            bases = (base.__name__ for base in value.__mro__[1:-3])
            yield f"{path}: {', '.join(bases) or 'Exception'}"
        elif inspect.isclass(value):
            made_by_tenure = name in ("Array", "Matrix", "Plan", "Result", "Vectors")
            yield path + ("" if made_by_tenure else signature(value))
            yield from members(path, value)
        else:
            yield path + signature(value)


def public():
    with tn.scope(strict=False) as scope:
        array = tn.ones(1)
        returned = {"locate()": tn.locate(array), "stats()": tn.stats(), "scope()": scope}
        export = array.numpy()
    returned |= {"scope().escaped[]": scope.escaped[0], "budget()": tn.budget(export.size)}
    returned |= {"trace()": tn.trace()}
    found = list(names(tn))
    for name, each in returned.items():
        found += members(f"tenure.{name}", type(each))
    return sorted(found)


def test_names_and_signatures_are_the_pinned_ones():
    assert public() == Path(__file__).with_name("public.txt").read_text().splitlines()

"""Command lines that start this interpreter again, with the options that it was given."""

import os
import sys

# The folder that holds this package and `tenure`.
ROOT = os.path.abspath(os.path.join(__file__, "../../.."))


def options(arguments: list[str]) -> list[str]:
    """The interpreter's own options among its `arguments`: those before a script, -m or -c."""
    kept, rest = [], iter(arguments)
    for argument in rest:
        if argument in ("-", "--") or not argument.startswith("-"):
            break
        if argument.startswith("--"):
            kept += [argument, next(rest)]  # only --check-hash-based-pycs lets a program run
            continue
        for position, letter in enumerate(argument[1:], start=2):
            if letter in "cm":
                return kept
            if letter in "WX":
                kept += [f"-{letter}", argument[position:] or next(rest)]
                break
            kept += [f"-{letter}"] * (letter != "x")
    return kept


def python(*arguments: str) -> list[str]:
    return [sys.executable, *options(sys.orig_argv[1:]), *arguments]


def calling(module: str, function: str, arguments: list[str]) -> list[str]:
    """Call a function of Tenure's. No file in the current folder may stand in for a module."""
    path = f"sys.path[: not sys.flags.safe_path] = [] if sys.flags.safe_path else [{ROOT!r}]"
    call = f"from {module} import {function}; sys.exit({function}())"
    return python("-c", f"import sys; {path}; {call}", *arguments)

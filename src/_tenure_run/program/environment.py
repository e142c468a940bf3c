"""The program's environment variables."""

import os
import sys

_LIBRARY = "libtenure_malloc.so"


def _library_folders() -> list[str]:
    """The folders of the package `tenure`, found without importing it."""
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    spec = next(filter(None, (each.find_spec("tenure", None) for each in finders)), None)
    return list(spec.submodule_search_locations or ()) if spec else []


def library(name: str) -> str:
    """The path of one of the package's shared libraries."""
    paths = (os.path.abspath(os.path.join(folder, name)) for folder in _library_folders())
    path = next(filter(os.path.exists, paths), None)
    if path is None:
        raise ValueError(f"{name} is missing from the package: install Tenure again")
    return path


def _preload_path() -> str:
    path = library(_LIBRARY)
    if set(path) & set(" :$"):  # LD_PRELOAD has no way to quote these
        return f"/proc/{os.getpid()}/fd/{os.open(path, os.O_RDONLY)}"
    return path


def for_program() -> dict[str, str]:
    """This process's own, with Tenure in front of malloc."""
    variables = dict(os.environ)
    variables["LD_PRELOAD"] = f"{_preload_path()} {variables.get('LD_PRELOAD', '')}".strip()
    variables.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if sys.flags.utf8_mode:
        # In the C locale, Python has set LC_CTYPE. The program would not turn on UTF-8 mode then.
        with open("/proc/self/environ", "rb") as file:
            first = dict(os.fsdecode(each).partition("=")[::2] for each in file.read().split(b"\0"))
        variables.pop("LC_CTYPE", None)
        variables |= {name: first[name] for name in first.keys() & {"LC_CTYPE"}}
    return variables

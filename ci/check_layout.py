"""Checks the layers of the C code and the size of each folder: check_layout.py [ROOT]

import-linter checks the layers of the Python code.
"""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

NATIVE = Path("src/native")
CORE = NATIVE / "core"

# From the top. A file may include headers of its own layer and of those after it.
LAYERS = ("python", "preload", "run", "lines", "allocator", "heap", "os", "common")

# The other extensions are separate libraries, so they can use only the inline code of these
# layers, and of python/os/.
SHARED_LAYERS = ("os", "common")

SOURCE_FOLDERS = ("src", "release/src", "ci", "tests")
C_SUFFIXES = (".c", ".h", ".cu")
MAX_MODULES = 15

ISO_HEADERS = re.compile(
    r"(assert|complex|ctype|errno|fenv|float|inttypes|iso646|limits|locale|math|setjmp|signal"
    r"|std(align|arg|atomic|bool|def|int|io|lib|noreturn)|string|tgmath|threads|time|uchar|wchar"
    r"|wctype)\.h"
)
PYTHON_HEADERS = re.compile(r"(Python|structmember|numpy/\w+)\.h")
VENDOR_HEADERS = re.compile(r"(cblas|lapacke|mkl|cudaTypedefs|dlpack/dlpack)\.h")

COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|(?P<string>"(?:\\.|[^"\\\n])*")', re.DOTALL)
INCLUDE = re.compile(r'\s*#\s*include\s*(?P<quote>[<"])(?P<name>[^>"]+)')
ASSEMBLY = re.compile(r"\b(?:asm|__asm|__asm__|__builtin_(?:ia32|aarch64|arm)_\w+)\b")
CONDITION = re.compile(r"\s*#\s*(?:el)?if")
# No list of platform macros is complete, so these are the only conditions that are allowed.
PORTABLE_CONDITION = re.compile(r"#ifndef TN_\w+_H|#ifdef __cplusplus")


def layer_of(path: Path) -> str | None:
    """The layer of a file in the core, or None for any other file."""
    folder = path.relative_to(CORE).parts[0] if path.is_relative_to(CORE) else None
    return folder if folder in LAYERS else None


def code_lines(text: str) -> list[str]:
    """The lines of a C file, without its comments."""
    return COMMENT_OR_STRING.sub(
        lambda match: match["string"] or "\n" * match[0].count("\n"), text
    ).splitlines()


def check_own_include(root: Path, path: Path, name: str) -> Iterator[str]:
    beside = Path(os.path.normpath(path.parent / name))
    header = beside if (root / beside).exists() else CORE / name
    own, included = layer_of(path), layer_of(header)
    if own:
        if included not in LAYERS[LAYERS.index(own) :] or not (root / header).exists():
            yield f'"{name}" is not in {own}/ or in a layer below it'
    elif included and included not in SHARED_LAYERS and not is_in_os(header):
        yield f'"{name}" is private to the core'


def check_system_include(path: Path, name: str) -> Iterator[str]:
    if PYTHON_HEADERS.fullmatch(name):
        if layer_of(path) not in (None, "python"):
            yield f"<{name}> belongs in python/"
    elif not (ISO_HEADERS.fullmatch(name) or VENDOR_HEADERS.fullmatch(name) or is_in_os(path)):
        yield f"<{name}> is not ISO C, so it belongs in os/"


def is_in_os(path: Path) -> bool:
    return path.parent.name == "os"


def check_line(root: Path, path: Path, line: str) -> Iterator[str]:
    if include := INCLUDE.match(line):
        if include["quote"] == '"':
            yield from check_own_include(root, path, include["name"])
        else:
            yield from check_system_include(path, include["name"])
    elif not is_in_os(path):
        if ASSEMBLY.search(line):
            yield "assembly belongs in os/"
        if CONDITION.match(line) and not PORTABLE_CONDITION.fullmatch(line.strip()):
            yield "conditional compilation belongs in os/"


def check_c_file(root: Path, path: Path) -> Iterator[str]:
    if path.is_relative_to(CORE) and not layer_of(path):
        yield f"{path}: it is in none of the layers ({', '.join(LAYERS)})"
    for number, line in enumerate(code_lines((root / path).read_text("utf-8")), start=1):
        for problem in check_line(root, path, line):
            yield f"{path}:{number}: {problem}"


def check_folder_sizes(sources: list[Path]) -> Iterator[str]:
    """A C file and its header count as one module, and `__init__.py` does not count."""
    modules: defaultdict[Path, set[str]] = defaultdict(set)
    for path in sources:
        if path.stem != "__init__":
            modules[path.parent].add(path.stem)
    for folder, names in modules.items():
        if len(names) > MAX_MODULES:
            yield f"{folder}: it has {len(names)} modules, and the limit is {MAX_MODULES}"


def find_problems(root: Path) -> Iterator[str]:
    sources = sorted(
        path.relative_to(root)
        for folder in SOURCE_FOLDERS
        for path in (root / folder).rglob("*")
        if path.suffix in (".py", ".pyi", *C_SUFFIXES)
    )
    if not any(map(layer_of, sources)):
        yield f"{root / CORE}: there is no source here to check"
    for path in sources:
        if path.is_relative_to(NATIVE) and path.suffix in C_SUFFIXES:
            yield from check_c_file(root, path)
    yield from check_folder_sizes(sources)


def main(arguments: list[str]) -> int:
    root = Path(arguments[0]) if arguments else Path(__file__).parents[1]
    problems = list(find_problems(root))
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Checks on each native file."""

import json
import re
import sys
from collections.abc import Iterable, Iterator

from tenure_release import process
from tenure_release.audit.binaries import Binary
from tenure_release.audit.wheel import Problem, Wheel
from tenure_release.console import listed
from tenure_release.errors import CheckFailed

_DRIVER = re.compile(r"libcuda(-[0-9a-f]+)?\.so(\.|$)")
_FOR_ONE_CPU = re.compile(
    r"avx|sse4|fma|haswell|broadwell|lake|rapids|ybridge|zen\d|piledriver|x86.64.v[234]",
    re.IGNORECASE,
)
_BLAS_NAME = re.compile(r"(?:(?:cblas|LAPACKE)_\w+|i?[sdcz][a-z][a-z0-9_]+_)(?<!64_)(?<!_64)")
_DGEMM = re.compile(r"(\w*)dgemm(?:_|_?64_)")
_SURELY_BLAS = re.compile(r"(?:cblas_|LAPACKE_)?i?[sdcz](?:gemm|gemv|axpy|dot|gesv|getrf|potrf)_?")
_FOR_ONE_PYTHON = re.compile(r"\.cpython-\d+")


def check_binaries(wheel: Wheel) -> Iterator[Problem]:
    for binary in wheel.binaries:
        name = binary.name
        if binary.executable_stack:
            yield Problem(
                "executable-stack",
                f"{name} asks for an executable stack, which newer glibc refuses",
            )
        if _DRIVER.match(binary.file_name) or _DRIVER.match(binary.soname):
            yield Problem("bundled-driver", f"{name} would hide the user's own CUDA driver")
        if binary.newer_instruction and not _FOR_ONE_CPU.search(binary.file_name):
            yield Problem(
                "cpu-baseline",
                f"{name} uses instructions such as `{binary.newer_instruction}` throughout, and "
                "never asks if the CPU has them. Was it built with -march=native?",
            )
        if symbols := _plain_blas_symbols(binary):
            message = (
                f"{name} exports {listed(symbols)} with no prefix, where another BLAS may bind"
            )
            yield Problem("blas-symbols", message, "flaw")
    yield from _for_each_file(
        "rpath",
        "has a search path outside the wheel",
        (
            (each, path)
            for each in wheel.binaries
            for path in each.search_path
            if not path.startswith(("$ORIGIN", "${ORIGIN}"))
        ),
    )
    # A vendored library has its own makers' paths, which are the same in every build.
    yield from _for_each_file(
        "build-path",
        "holds a path of the machine that built it",
        (
            (each, each.build_path)
            for each in wheel.binaries
            if each.build_path and not each.is_vendored
        ),
    )


def _for_each_file(
    check: str, fault: str, cases: Iterable[tuple[Binary, str]]
) -> Iterator[Problem]:
    """One finding, since a wheel that has this in one file often has it in hundreds."""
    paths = {binary.name: path for binary, path in cases}
    if paths:
        first = min(paths)
        more = f" (and {len(paths) - 1} more files do)" if len(paths) > 1 else ""
        yield Problem(check, f"{first} {fault}: {paths[first]}{more}", "flaw")


def _plain_blas_symbols(binary: Binary) -> list[str]:
    """In a BLAS, every name of that form counts: a prefix often misses the newest routines."""
    if gemms := [match for name in binary.exports if (match := _DGEMM.fullmatch(name))]:
        prefixes = tuple({match[1] for match in gemms} - {"", "cblas_"})
        names = filter(_BLAS_NAME.fullmatch, binary.exports)
        return [name for name in names if not name.startswith(prefixes)]
    names = filter(_SURELY_BLAS.fullmatch, binary.exports)
    return [name for name in names if "_" in name]


def check_abi3(wheel: Wheel) -> Iterator[Problem]:
    promises = (
        re.fullmatch(r"cp3(\d+)", tag.interpreter) for tag in wheel.tags if tag.abi == "abi3"
    )
    minor = min((int(match[1]) for match in promises if match), default=None)
    users = {
        str(each.copy): each
        for each in wheel.binaries
        if any(name.startswith(("Py", "_Py")) for name in each.imports)
    }
    if minor is None:
        return
    for binary in wheel.binaries:
        if _FOR_ONE_PYTHON.search(binary.file_name):
            yield Problem("abi3", f"{binary.name} is named for one Python, and no other imports it")
    if not users:
        return
    options = ("--report", "--strict", f"--assume-minimum-abi3=3.{max(minor, 2)}")
    result = process.attempt([sys.executable, "-P", "-m", "abi3audit", *options, *users])
    if not result.stdout.startswith("{"):
        raise CheckFailed(f"abi3audit cannot read {wheel.path.name}\n{result.excerpt()}")
    for copy, report in json.loads(result.stdout)["specs"].items():
        binary, found = users[copy], report["object"]["result"]
        # It also lists a file's own functions, if their names start with Py.
        if outside := binary.imports.intersection(found["non_abi3_symbols"]):
            yield Problem("abi3", f"{binary.name} uses {listed(outside)}, outside the stable ABI")
        if newer := binary.imports.intersection(found["future_abi3_objects"]):
            yield Problem(
                "abi3",
                f"{binary.name} uses {listed(newer)}, which is not stable in Python 3.{minor}",
            )

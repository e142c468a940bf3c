"""Checks on each native file."""

import re
from collections.abc import Iterable, Iterator

from tenure_release.archives.manylinux import architecture_of
from tenure_release.audit.binaries import Binary
from tenure_release.audit.inputs import Inputs
from tenure_release.audit.problems import Problem, Severity
from tenure_release.audit.wheel import is_test_data
from tenure_release.output.console import listed

_DRIVER = re.compile(r"libcuda(-[0-9a-f]+)?\.so(\.|$)")
_FOR_ONE_CPU = re.compile(
    r"avx|sse4|(?<![a-z])fma\d?(?![a-z])|haswell|broadwell|(sky|ice|alder|cannon|cascade|cooper)lake"
    r"|sapphirerapids|(sandy|ivy)bridge|(?<![a-z])zen\d|piledriver|x86.64.v[234]",
    re.IGNORECASE,
)
_BLAS_NAME = re.compile(r"(?:(?:cblas|LAPACKE)_\w+|i?[sdcz][a-z][a-z0-9_]+_)(?<!64_)(?<!_64)")
_DGEMM = re.compile(r"(\w*)dgemm(?:_|_?64_)")
_SURELY_BLAS = re.compile(r"(?:cblas_|LAPACKE_)?i?[sdcz](?:gemm|gemv|axpy|dot|gesv|getrf|potrf)_?")
_EXTENSION = re.compile(r"\.(?:abi3|cpython-(\d+[a-z]*)[\w-]*)\.so$")
_LIBRARY = re.compile(r"\.so(\.\d+)*$")


def check_binaries(inputs: Inputs) -> Iterator[Problem]:
    wheel = inputs.wheel
    for binary in wheel.binaries:
        name = binary.name
        if binary.executable_stack:
            message = f"{name} asks for an executable stack, which newer glibc refuses in a library"
            yield Problem(
                "executable-stack", message, "error-if-strict" if binary.is_program else "error"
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
            yield Problem("blas-symbols", message, "error-if-strict")
    yield from _one_problem_for(
        "rpath",
        "has a search path outside the wheel",
        (
            (each, path)
            for each in wheel.binaries
            for path in each.search_path
            if not path.startswith(("$ORIGIN", "${ORIGIN}"))
        ),
    )
    # A vendored library has the paths of its upstream build, which are the same in every build.
    yield from _one_problem_for(
        "build-path",
        "holds a path of the machine that built it",
        (
            (each, each.build_path)
            for each in wheel.binaries
            if each.build_path and not each.is_vendored
        ),
    )


def check_loadable(inputs: Inputs) -> Iterator[Problem]:
    wheel = inputs.wheel
    for name, fault in wheel.damaged.items():
        severity: Severity = (
            "error" if _LIBRARY.search(name) and not is_test_data(name) else "error-if-strict"
        )
        yield Problem("unloadable", f"{name} is damaged: {fault}", severity)
    if not any(map(architecture_of, wheel.platforms)):
        return
    elf, abis = {each.name for each in wheel.binaries}, {tag.abi for tag in wheel.tags}
    named = {name: match[1] for name in wheel.names if (match := _EXTENSION.search(name))}
    for name, python in named.items():
        if name in wheel.damaged or is_test_data(name):
            continue
        # Some wheels hold a build for each of several Pythons or systems.
        module = name[: name.rindex(".", 0, -len(".so")) + 1]
        builds = [each for each in named if each.startswith(module) and each in elf]
        if not builds:
            yield Problem("unloadable", f"{name} is not a library for Linux")
        elif python and "abi3" in abis and all(named[each] for each in builds):
            yield Problem("abi3", f"{name} is named for one Python, so no other can import it")
        elif "none" not in abis and all(
            named[each] and f"cp{named[each]}" not in abis for each in builds
        ):
            yield Problem("unloadable", f"{name} is named for another Python than the wheel's")


def _one_problem_for(
    check: str, fault: str, cases: Iterable[tuple[Binary, str]]
) -> Iterator[Problem]:
    """Yield one problem for all the files: a wheel that has it in one often has it in hundreds."""
    paths = {binary.name: path for binary, path in cases}
    if paths:
        first = min(paths)
        more = f" (and {len(paths) - 1} more files do)" if len(paths) > 1 else ""
        yield Problem(check, f"{first} {fault}: {paths[first]}{more}", "error-if-strict")


def _plain_blas_symbols(binary: Binary) -> list[str]:
    """Return the BLAS names that it exports without a prefix.

    In a BLAS library, any name of that form counts, since a build that adds a prefix often misses
    the newest routines. In other libraries, only the best-known names count.
    """
    if gemms := [match for name in binary.exports if (match := _DGEMM.fullmatch(name))]:
        prefixes = tuple({match[1] for match in gemms} - {"", "cblas_"})
        names = filter(_BLAS_NAME.fullmatch, binary.exports)
        return [name for name in names if not name.startswith(prefixes)]
    names = filter(_SURELY_BLAS.fullmatch, binary.exports)
    return [name for name in names if "_" in name]


def check_abi3(inputs: Inputs) -> Iterator[Problem]:
    """A wheel that is tagged abi3 may use only the stable ABI of the oldest Python in its tag."""
    wheel = inputs.wheel
    for binary in wheel.binaries:
        if not (found := inputs.abi3audit.get(binary.name)):
            continue
        # abi3audit also lists a file's own functions if their names start with Py. Skip those.
        if outside := binary.imports.intersection(found["non_abi3_symbols"]):
            yield Problem("abi3", f"{binary.name} uses {listed(outside)}, outside the stable ABI")
        if newer := binary.imports.intersection(found["future_abi3_objects"]):
            python = f"Python 3.{wheel.abi3_minor}"
            yield Problem(
                "abi3", f"{binary.name} uses {listed(newer)}, which is not stable in {python}"
            )


def check_gpu_architectures(inputs: Inputs) -> Iterator[Problem]:
    declared = inputs.own.target.gpu_architectures if inputs.own else ()
    built = {each for binary in inputs.wheel.binaries for each in binary.gpu_architectures}
    if missing := sorted(set(declared) - built):
        names = ", ".join(f"sm_{each}" for each in missing)
        yield Problem("gpu-architectures", f"it has no cubin for the declared {names}")

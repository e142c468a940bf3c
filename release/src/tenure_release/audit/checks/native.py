"""Checks on each native file."""

import re
from collections.abc import Iterator

from tenure_release.archives.manylinux import architecture_of
from tenure_release.audit.inputs import Inputs
from tenure_release.audit.native.binary import MACOS, Binary
from tenure_release.audit.problems import Problem, per_file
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
_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd)$", re.IGNORECASE)
_RELATIVE = ("$ORIGIN", "${ORIGIN}", "@loader_path", "@executable_path", "/usr/lib/swift")

# The largest pages that common Linux kernels use on each architecture, where that is not 4 KiB.
_PAGE_SIZES = {"aarch64": 2**16, "loongarch64": 2**14, "ppc64": 2**16, "ppc64le": 2**16}


def _in_use(inputs: Inputs) -> list[Binary]:
    """Return the files that the tagged machines can run, or all if the tag names no machine."""
    binaries, platforms = inputs.wheel.binaries, inputs.platforms
    return [each for each in binaries if not platforms or any(p.runs(each) for p in platforms)]


def check_loadable(inputs: Inputs) -> Iterator[Problem]:
    for name, fault in inputs.wheel.damaged.items():
        damage = [(name, f"is damaged: {fault}")]
        yield from per_file(
            "unloadable", damage, "error" if _LIBRARY.search(name) else "error-if-strict"
        )
    binaries = _in_use(inputs)
    # Android and iOS share their file formats with Linux and macOS, but not these rules.
    known = inputs.platforms or "any" in inputs.wheel.platforms
    faults = ((each.name, _why_unloadable(each)) for each in binaries if known)
    yield from per_file("unloadable", ((name, fault) for name, fault in faults if fault))
    for binary in binaries:
        if binary.executable_stack and binary.libc != "musl":
            fault = "asks for an executable stack, which newer glibc refuses in a library"
            yield from per_file(
                "executable-stack",
                [(binary.name, fault)],
                "error-if-strict" if binary.is_program else "error",
            )


def _why_unloadable(binary: Binary) -> str:
    page = _PAGE_SIZES.get(binary.architecture, 2**12)
    if binary.max_page_size is not None and binary.max_page_size < 2**12:
        return "has a misaligned segment, as happens when `strip` runs after patchelf"
    if binary.max_page_size is not None and binary.max_page_size < page:
        option = f"-Wl,-z,max-page-size={page}"
        return f"does not load where pages are {page // 2**10} KiB; link it with {option}"
    if (binary.system, binary.architecture) == (MACOS, "arm64") and not binary.is_signed:
        return "has no signature, which macOS requires on Arm; `codesign --sign -` adds one"
    return ""


def check_binaries(inputs: Inputs) -> Iterator[Problem]:
    binaries = _in_use(inputs)
    for binary in binaries:
        if _DRIVER.match(binary.file_name) or _DRIVER.match(binary.soname):
            yield Problem("bundled-driver", f"{binary.name} would hide the user's own CUDA driver")
        if symbols := _plain_blas_symbols(binary):
            fault = f"exports {listed(symbols)} with no prefix, where another BLAS may bind"
            yield Problem("blas-symbols", f"{binary.name} {fault}", "error-if-strict")
    faults = ((each.name, _why_not_baseline(each)) for each in binaries)
    yield from per_file("cpu-baseline", ((name, fault) for name, fault in faults if fault))
    fault = (
        "turns subnormal numbers off for the whole process when it is loaded; "
        "link it without -ffast-math and -Ofast"
    )
    yield from per_file(
        "fast-math", ((each.name, fault) for each in binaries if each.flushes_subnormals)
    )


def _why_not_baseline(binary: Binary) -> str:
    if _FOR_ONE_CPU.search(binary.file_name):
        return ""
    if binary.newer_instruction:
        return (
            f"uses instructions such as `{binary.newer_instruction}` throughout, and never asks "
            "if the CPU has them. Was it built with -march=native?"
        )
    level = binary.x86_64_level
    return f"is marked as needing an x86-64-v{level} CPU" if level > 1 else ""


def check_build_machine_paths(inputs: Inputs) -> Iterator[Problem]:
    binaries = _in_use(inputs)
    yield from per_file(
        "rpath",
        (
            (each.name, f"has a search path outside the wheel: {path}")
            for each in binaries
            for path in each.search_path
            if not path.startswith(_RELATIVE)
        ),
        "error-if-strict",
    )
    # A vendored library has the paths of its upstream build, which are the same in every build.
    yield from per_file(
        "build-path",
        (
            (each.name, f"holds a path of the machine that built it: {each.build_path}")
            for each in binaries
            if each.build_path and not each.is_vendored
        ),
        "error-if-strict",
    )


def _plain_blas_symbols(binary: Binary) -> list[str]:
    """Return the BLAS names that it exports without a prefix.

    In a BLAS library, any name of that form counts, since a build that adds a prefix often misses
    the newest routines. In other libraries, only the best-known names count.
    """
    if binary.system == MACOS:
        return []  # there, each import names the library that it comes from
    if gemms := [match for name in binary.exports if (match := _DGEMM.fullmatch(name))]:
        prefixes = tuple({match[1] for match in gemms} - {"", "cblas_"})
        names = filter(_BLAS_NAME.fullmatch, binary.exports)
        return [name for name in names if not name.startswith(prefixes)]
    names = filter(_SURELY_BLAS.fullmatch, binary.exports)
    return [name for name in names if "_" in name]


def check_gpu_architectures(inputs: Inputs) -> Iterator[Problem]:
    if not inputs.own:
        return
    on_each = (
        inputs.own.target.gpu_architectures_on(architecture_of(tag))
        for tag in inputs.wheel.platforms
    )
    declared = {each for numbers in on_each for each in numbers}
    built = {each for binary in inputs.wheel.binaries for each in binary.gpu_architectures}
    if missing := sorted(declared - built):
        names = ", ".join(f"sm_{each}" for each in missing)
        yield Problem("gpu-architectures", f"it has no cubin for the declared {names}")

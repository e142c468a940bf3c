"""Checks that the loader finds every library and symbol that a wheel's native files need."""

import collections
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tenure_release.audit.inputs import Inputs
from tenure_release.audit.loading import Load, library_name, search_folders
from tenure_release.audit.native.binary import MACOS, Binary
from tenure_release.audit.platforms import musl_symbols
from tenure_release.audit.problems import Problem, Severity, per_file
from tenure_release.audit.wheel import SITE_PACKAGES, Wheel
from tenure_release.output.console import listed

_CHECK = "missing-library"

# Libraries that no tag promises, though the users of a wheel that needs one usually have it.
_SUPPLIERS = {
    r"lib(cuda|nvidia-ml)\.so\.1|nv(cuda|ml)\.dll": "NVIDIA's driver",
    r"(opencl|vulkan-1)\.dll": "a graphics driver",
    r"(concrt|mfcm?|msvcp|vcomp|vcruntime)140(u|_\d|_[a-z_]+[^d])?\.dll": (
        "Microsoft's Visual C++ Redistributable"
    ),
}

_PYTHON_SYMBOL = re.compile(r"_?(Py|HPy|GraalPy)")
_GLIBC_ONLY = re.compile(r"_*pthread_\w+|__\w+_finite")
# The linker records a version for each symbol that it finds in most of the system's libraries.
# These ones have no versions, so the audit knows their symbols only by how they begin.
_UNVERSIONED = {
    r"libz\.": r"z|gz|inflate|deflate|(un)?compress|crc32|adler32|get_crc_table",
    r"lib(X|ICE|SM)": r"_?(X|Ice|Sm)",
    r"libGL\.": r"gl",
    r"libg(lib|object|thread)-": r"g(lib)?_",
    r"libexpat\.": r"XML_",
}
# A file may also rely on a compiler's library that another file in the same load brings in.
_BORROWED = {r"libstdc\+\+\.": r"_Z|__", r"libgcc_s\.": r"_Unwind_|__"}


def check_libraries(inputs: Inputs) -> Iterator[Problem]:
    wheel = inputs.wheel
    bundled = {library_name(each.name): each for each in wheel.binaries}
    loaded = {
        (load.platform, library_name(each.name))
        for load in inputs.loads
        for each in load.binaries[1:]
    }
    external = inputs.own.project.policy.external_libraries if inputs.own else ()
    # Each library that is surely missing gets a finding. The others get one for each reason.
    faults: dict[tuple[Severity, str], list[tuple[str, str]]] = collections.defaultdict(list)
    group: tuple[Severity, str]
    for load in inputs.loads:
        dependency = _dependency(wheel, load)
        for user, library in load.missing:
            name = library_name(library)
            usual = (who for pattern, who in _SUPPLIERS.items() if re.fullmatch(pattern, name))
            if any(fnmatchcase(name, pattern.lower()) for pattern in external):
                why = "which the policy leaves to users to install"
                group = "warning", why
            elif (load.platform, name) in loaded:
                if not (load.binaries[0].is_extension or load.binaries[0].is_program):
                    continue  # it is a plugin, and its host has loaded the library
                why = "which it finds only if another module has loaded it"
                group = "error-if-strict", why
            elif supplier := next(usual, None if name in bundled else dependency):
                why = f"which is neither bundled nor the system's; it may come from {supplier}"
                group = "error-if-strict", why
            else:
                why, group = _why_not_found(load, bundled.get(name), wheel), ("error", library)
            faults[group].append((user.name, f"needs {library}, {why}"))
    for (severity, _), files in faults.items():
        yield from per_file(_CHECK, files, severity)


def _why_not_found(load: Load, copy: Binary | None, wheel: Wheel) -> str:
    if not copy:
        return "which is neither bundled nor the system's"
    if any(each.name == copy.name and load.platform.runs(each) for each in wheel.binaries):
        return f"but the loader does not look for it at {copy.name}"
    return f"but {copy.name} is only for {copy.built_for}"


def _dependency(wheel: Wheel, load: Load) -> str | None:
    """Guess which dependency has the missing libraries. Some working wheels load theirs so."""
    for user, library in load.missing if wheel.dependencies else ():
        stem = re.split(r"[._-]", library_name(library).removeprefix("lib"))[0]
        for name in wheel.dependencies:
            if {stem, stem.rstrip("0123456789")} & set(name.split("-")):
                return name
            if name == "cuda-toolkit" and stem.startswith(("cu", "nv")):
                return name
        # A companion, as PyQt6-Qt6 is to PyQt6, may install files inside the wheel's own package.
        has_companion = any(
            each.startswith(f"{wheel.distribution}-") for each in wheel.dependencies
        )
        for folder in search_folders(wheel, user):
            top = folder.removeprefix(f"{SITE_PACKAGES}/").split("/")[0]
            others = folder if has_companion else f"{SITE_PACKAGES}/{top}"
            is_installed = folder.startswith(f"{SITE_PACKAGES}/")
            if is_installed and not top.endswith(".libs") and others not in wheel.installed_folders:
                return "a dependency, by its search path"
    return None


def check_symbols(inputs: Inputs) -> Iterator[Problem]:
    """A library may be linked with symbols left undefined, but then the loader must find them."""
    wheel, faults = inputs.wheel, []
    for load in inputs.loads:
        if load.missing:
            continue  # the symbols may be in the missing library
        first = load.binaries[0]
        # A plugin can use the symbols of its host, which may be any file in the wheel.
        scope = load.binaries if first.is_extension or first.is_program else wheel.binaries
        for binary in load.binaries:
            symbols = binary.unbound
            for other in scope:
                symbols = symbols - other.exports - other.variables
            foreign = (each for each in symbols if not _PYTHON_SYMBOL.match(each))
            if unresolved := [each for each in foreign if not _system_has(each, binary, load)]:
                fault = f"uses {listed(unresolved)}, which none of the libraries that it needs has"
                faults.append((binary.name, fault))
    if wheel.loads_globally:
        faults = [(name, f"{fault}; one that is loaded earlier may") for name, fault in faults]
    yield from per_file(_CHECK, faults, "error-if-strict" if wheel.loads_globally else "error")


def _system_has(symbol: str, user: Binary, load: Load) -> bool:
    platform, libraries = load.platform, load.system_libraries
    if platform.system == MACOS:
        return False  # the linker binds the symbols of the libraries that a file names
    # Python brings in all of glibc's parts, so an extension module need not name them. musl's
    # names stand in for glibc's, since both follow POSIX.
    has_libc = platform.libc == "musl" or load.binaries[0].is_extension or "libm.so.6" in libraries
    is_glibcs = platform.libc == "glibc" and _GLIBC_ONLY.fullmatch(symbol)
    if has_libc and (symbol in musl_symbols() or is_glibcs):
        return True
    return any(
        re.match(name, library) and re.match(symbols, symbol)
        for library in libraries
        for name, symbols in (_UNVERSIONED | ({} if library in user.needed else _BORROWED)).items()
    )

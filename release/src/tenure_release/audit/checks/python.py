"""Checks that a wheel's extension modules are for the Pythons that its tags name."""

import collections
import re
from collections.abc import Iterator

from abi3info import DATAS, FUNCTIONS
from packaging.tags import Tag

from tenure_release.audit.inputs import Inputs
from tenure_release.audit.native.binary import MACOS, WINDOWS, Binary
from tenure_release.audit.native.pe import PYTHON_DLL
from tenure_release.audit.platforms import Platform
from tenure_release.audit.problems import Problem, per_file
from tenure_release.audit.wheel import Wheel, is_test_data
from tenure_release.output.console import listed

# The stable ABIs, and the ABI tags whose Pythons have each. Free-threaded ones lack the first.
_STABLE = {"abi3": r"abi3|none|cp3\d+[dm]*", "abi3t": r"abi3t?|none|cp3(1[5-9]|[2-9]\d)t?d?"}
_ADDED_IN = {symbol.name: each.added.minor for symbol, each in (FUNCTIONS | DATAS).items()}

# As in a.cpython-313t-darwin.so, a.cp313-win32.pyd, a.pypy311-pp73-darwin.so or a.abi3.so.
_MODULE = re.compile(
    r"(?P<module>.*?[^./]+)(?:\.(?P<abi>abi3t?|(?:cpython-|cp)\d+[a-z]*|pypy\d+-pp\d+"
    r"|graalpy[\d.]+-\d+-native)(?:-(?P<machine>[\w-]+))?)?\.(?:so|pyd)"
)
# How CPython spells a CPU in those names, where the platform tag spells it otherwise.
_CPUS = {"armv7l": "arm", "i686": "i386", "ppc64": "powerpc64", "ppc64le": "powerpc64le"}


def check_modules(inputs: Inputs) -> Iterator[Problem]:
    """Some wheels hold a module's builds for several Pythons or systems. One of them must fit."""
    wheel = inputs.wheel
    names = (name for name in wheel.names if not is_test_data(name) and name not in wheel.damaged)
    files = {name: match for name in names if (match := _MODULE.fullmatch(name))}
    native = {each.name for each in wheel.binaries}
    for platform in inputs.platforms:
        builds: dict[str, list[Binary]] = collections.defaultdict(list)
        for each in wheel.binaries:
            match = files.get(each.name)
            if match and platform.runs(each) and (match["abi"] or each.is_extension):
                builds[match["module"]].append(each)
        yield from per_file(
            "unloadable",
            (
                (name, f"is not a library for {platform.system}")
                for name, match in files.items()
                if match["abi"] or name.endswith(".pyd")
                if name not in native and match["module"] not in builds
            ),
        )
        for abi in sorted(set(map(_abi_of, wheel.tags))):
            faults = []
            for binaries in builds.values():
                reasons = [_mismatch(each, files[each.name], abi, platform) for each in binaries]
                if all(reasons):
                    faults.append((binaries[0].name, reasons[0]))
            check = "abi3" if abi in _STABLE else "unloadable"
            # A wheel for any Python may treat its modules as optional.
            yield from per_file(check, faults, "error-if-strict" if abi == "none" else "error")


def _abi_of(tag: Tag) -> str:
    is_for_one = tag.abi == "none" and re.fullmatch(r"cp3\d+", tag.interpreter)
    return tag.interpreter if is_for_one else tag.abi


def _mismatch(binary: Binary, name: re.Match[str], abi: str, platform: Platform) -> str:
    """Return why a Python with this ABI tag cannot import the module, or "" if it can."""
    but = f"but the wheel is tagged for {'any Python' if abi == 'none' else abi}"
    named = (name["abi"] or "").replace("cpython-", "cp").replace("-", "_")
    if named and not _accepts(abi, named):
        return f"is named for {named}, {but}"
    if not _is_named_for(platform, name, named):
        return f"is named for another machine, so Python on {platform.tag} does not find it"
    for library in binary.needed:
        if (match := PYTHON_DLL.fullmatch(library)) and not _accepts(abi, _abi_of_dll(match)):
            return f"needs {library}, {but}"
    if abi != "none" and (python := _other_python(binary, abi)):
        return f"was built for {python}, {but}"
    return ""


def _accepts(tagged: str, built: str) -> bool:
    """Whether the Pythons that install a wheel with one ABI tag can load code for another."""
    if built in _STABLE:
        return bool(re.fullmatch(_STABLE[built], tagged))
    # Names on Windows leave out the flags of old and debug builds, and PyPy's and GraalPy's DLLs
    # give only the start of their tags.
    rest = r"[dmu]*" if built.startswith("cp") else r".*"
    return bool(re.fullmatch(re.escape(built) + rest, tagged))


def _abi_of_dll(dll: re.Match[str]) -> str:
    if cpython := dll["cpython"]:
        return f"abi{cpython}" if cpython in ("3", "3t") else f"cp{cpython}"
    return f"pypy{dll['pypy'].replace('.', '')}" if dll["pypy"] else "graalpy"


def _is_named_for(platform: Platform, name: re.Match[str], abi: str) -> bool:
    if name[0].endswith(".pyd") != (platform.system == WINDOWS):
        return False
    if not (name["machine"] and abi.startswith("cp")):
        return True
    if platform.system in (MACOS, WINDOWS):
        return name["machine"] == ("darwin" if platform.system == MACOS else platform.tag)
    cpu = _CPUS.get(platform.architecture, platform.architecture)
    # Before 3.11, CPython wrote "gnu" on musl too.
    libc = "musl" if platform.libc == "musl" and not re.match(r"cp3(\d|10)(?!\d)", abi) else "gnu"
    return name["machine"].startswith(f"{cpu}-linux-{libc}")


def _other_python(binary: Binary, abi: str) -> str:
    """Return the kind of Python whose symbols the module imports, if `abi` is for another kind."""
    if any(symbol.startswith("PyPy") for symbol in binary.imports):
        return "" if abi.startswith("pypy") else "PyPy"
    if abi.startswith("pypy") and any(symbol.startswith("PyModule") for symbol in binary.imports):
        return "CPython"
    if "_Py_DecRefShared" in binary.imports and not re.fullmatch(r"cp\d+td?", abi):
        return "a free-threaded Python"
    return ""


def check_abi3(inputs: Inputs) -> Iterator[Problem]:
    """A wheel that is tagged abi3 may use only the stable ABI of the oldest Python in its tag."""
    wheel = inputs.wheel
    if (oldest := _oldest_stable_abi(wheel)) is None:
        return
    outside, newer = [], []
    for binary in wheel.binaries:
        symbols = {each for each in binary.imports if each.startswith(("Py", "_Py"))}
        unknown = symbols - _ADDED_IN.keys()
        # The wheel's own libraries may have functions whose names start with Py.
        if names := [each for each in unknown if not any(b.defines(each) for b in wheel.binaries)]:
            outside.append((binary.name, f"uses {listed(names)}, outside the stable ABI"))
        if names := [each for each in symbols - unknown if _ADDED_IN[each] > oldest]:
            newer.append(
                (binary.name, f"uses {listed(names)}, not yet stable in Python 3.{oldest}")
            )
    yield from per_file("abi3", outside)
    yield from per_file("abi3", newer)


def _oldest_stable_abi(wheel: Wheel) -> int | None:
    """Return the N of the oldest Python 3.N that its abi3 tags name, or None if it has none."""
    interpreters = (tag.interpreter for tag in wheel.tags if tag.abi in _STABLE)
    matches = (re.fullmatch(r"cp3(\d+)", interpreter) for interpreter in interpreters)
    return min((max(int(match[1]), 2) for match in matches if match), default=None)

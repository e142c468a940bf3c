"""Checks that a wheel installs what it should, and nothing that was meant to stay behind."""

import re
import sys
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from tenure_release.audit.inputs import Inputs
from tenure_release.audit.problems import Problem
from tenure_release.audit.wheel import SITE_PACKAGES, Wheel
from tenure_release.output.console import listed

_MODULE_SUFFIXES = (".py", ".pyc", ".pyw", ".so", ".pyd")
# Parts of a repository that a backend can mistake for packages.
_STRAY = re.compile(r"(benchmark|doc|example|script|test)s?|build|conftest|setup|src")


def check_contents(inputs: Inputs) -> Iterator[Problem]:
    wheel = inputs.wheel
    if not (wheel.installed_paths or wheel.headers("METADATA")["Requires-Dist"]):
        yield Problem("contents", "it installs no file, and has no dependencies")
    tops = {module.partition(".")[0] for module in _modules(wheel)}
    if strays := set(filter(_STRAY.fullmatch, tops)) - {wheel.distribution}:
        message = f"it installs a top-level {listed(strays)}, as other projects do by mistake"
        yield Problem("contents", message, "warning")


def check_scripts(inputs: Inputs) -> Iterator[Problem]:
    wheel = inputs.wheel
    if any(name.endswith(".pth") for name in wheel.names):
        return  # it changes where Python looks for modules
    modules = _modules(wheel)
    for script, target in wheel.scripts:
        module, has_function, _ = map(str.strip, target.partition(":"))
        parts = module.split(".")
        # A module that is not a package, such as an extension, can still register submodules.
        parents = {".".join(parts[:count]) for count in range(1, len(parts) + 1)}
        if not has_function or parents & modules or f"{module}.__init__" in modules:
            continue
        if parts[0] in sys.stdlib_module_names:
            continue
        message = f"the script {script[:100]} runs the module {module[:100]}, which the wheel lacks"
        if not wheel.dependencies or any(f"{each}.__init__" in modules for each in parents):
            yield Problem("contents", message)
        elif not any(canonicalize_name(parts[0]) in name for name in wheel.dependencies):
            yield Problem("contents", f"{message}; a dependency may have it", "warning")


def _modules(wheel: Wheel) -> set[str]:
    """Return the dotted names of the files that Python can import, such as `a.__init__`."""
    inside = (path for path in wheel.installed_paths if path.startswith(f"{SITE_PACKAGES}/"))
    paths = (path.removeprefix(f"{SITE_PACKAGES}/").rpartition("/") for path in inside)
    return {
        f"{folder}{slash}{name.partition('.')[0]}".replace("/", ".")
        for folder, slash, name in paths
        if name.endswith(_MODULE_SUFFIXES)
    }

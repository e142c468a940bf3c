"""Makes Python import the wheel's modules from the environment, whatever is on `sys.path`.

Without this, a source tree can hide the installed wheel: pytest puts the folder above a package of
tests on `sys.path`, and `python -m` puts the current folder there.
"""

from __future__ import annotations

from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # every Python starts with this module, so it imports little
if TYPE_CHECKING:
    from typing import Any


def install(folders: dict[str, str], witness: str) -> None:
    """Look for each named module only in its folder, and create the file `witness` on doing so."""
    search = PathFinder.find_spec

    def find_spec(_: type, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in folders:
            open(witness, "ab").close()  # noqa: PTH123
            path = [folders[name]]
        return search(name, path, target)

    # pytest's import hook calls PathFinder itself, so a finder on sys.meta_path would not be asked.
    PathFinder.find_spec = classmethod(find_spec)  # type: ignore[assignment, method-assign]

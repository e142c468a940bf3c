"""Finds plugins by their entry points, and rejects one whose version is not Tenure's."""

from typing import TYPE_CHECKING, Any

from tenure import _core
from tenure._errors import TenureError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


def installed_plugins(kind: str) -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points  # slow to import, and most programs never ask

    return {entry.name: entry for entry in entry_points(group=f"tenure.{kind}")}


def load_plugin(entry: "EntryPoint") -> Any:
    name = f"tenure-{entry.name}"
    command = f'pip install --force-reinstall --no-deps "{name}=={_core.VERSION}"'
    # Checked before any of its code loads: the two sides share C structures.
    if entry.dist and entry.dist.version != _core.VERSION:
        raise TenureError(
            f"{name} {entry.dist.version} does not match tenure {_core.VERSION}.\nRun: {command}"
        )
    try:
        return entry.load()
    except ImportError as error:
        raise TenureError(f"{name} cannot be loaded: {error}\nRun: {command}") from error

"""Finds plugins by their entry points, and refuses one that does not fit."""

import os
from typing import TYPE_CHECKING, Any

from tenure import _core
from tenure._backends.cuda import Driver
from tenure._errors import NoGpu, TenureError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


def installed_plugins(kind: str) -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points  # slow to import, and most programs never ask

    return {entry.name: entry for entry in entry_points(group=f"tenure.{kind}")}


def load_plugin(entry: "EntryPoint") -> Any:
    name = f"tenure-{entry.name}"
    mend = f'pip install --force-reinstall --no-deps "{name}=={_core.VERSION}"'
    # Checked before any of its code loads: the two sides share C structures.
    if entry.dist and entry.dist.version != _core.VERSION:
        raise TenureError(
            f"{name} {entry.dist.version} does not match tenure {_core.VERSION}.\nRun: {mend}"
        )
    try:
        return entry.load()
    except ImportError as error:
        raise TenureError(f"{name} cannot be loaded: {error}\nRun: {mend}") from error


def find_plugin() -> tuple[str, Driver]:
    """The CUDA variant's name, such as "cu13", and its driver table."""
    installed = installed_plugins("cuda")
    variant = _choose(sorted(installed), os.environ.get("TENURE_CUDA", "").strip())
    return variant, load_plugin(installed[variant])


def _choose(installed: list[str], wanted: str) -> str:
    if wanted:
        variant = f"cu{wanted.lower().removeprefix('cu')}"
        if variant not in installed:
            raise TenureError(
                f"TENURE_CUDA={wanted!r} names no installed plugin "
                f"(installed: {', '.join(installed) or 'none'}).\n"
                "Install that plugin, or change the variable."
            )
        return variant
    if not installed:
        raise NoGpu(
            "no CUDA plugin is installed.\n"
            'Run: pip install "tenure[cu13]" (or "tenure[cu12]" for an NVIDIA driver before 580)'
        )
    if len(installed) > 1:
        choices = " or ".join(f"TENURE_CUDA={variant}" for variant in installed)
        raise TenureError(f"more than one CUDA plugin is installed.\nPick one with {choices}.")
    return installed[0]

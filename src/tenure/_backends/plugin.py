"""Finds the CUDA plugin by its entry point, and refuses one that does not fit."""

import os

from tenure import _core
from tenure._backends.driver import Driver
from tenure._errors import NoGpu, TenureError


def find_plugin() -> tuple[str, Driver]:
    """The variant's name, such as "cu13", and its driver table."""
    from importlib.metadata import entry_points  # slow to import, and most programs never ask

    installed = {entry.name: entry for entry in entry_points(group="tenure.cuda")}
    variant = _choose(sorted(installed), os.environ.get("TENURE_CUDA", "").strip())
    entry = installed[variant]
    mend = f'pip install --force-reinstall --no-deps "tenure-{variant}=={_core.VERSION}"'
    # Checked before any of its code loads: the two sides share C structures.
    if entry.dist and entry.dist.version != _core.VERSION:
        raise TenureError(
            f"tenure-{variant} {entry.dist.version} does not match tenure {_core.VERSION}.\n"
            f"Run: {mend}"
        )
    try:
        return variant, entry.load()
    except ImportError as error:
        raise TenureError(f"tenure-{variant} cannot be loaded: {error}\nRun: {mend}") from error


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

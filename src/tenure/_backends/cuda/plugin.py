"""Chooses which of the installed CUDA plugins to load."""

import os

from tenure._backends.cuda.driver import Driver
from tenure._backends.plugin import installed_plugins, load_plugin
from tenure._errors import NoGpu, TenureError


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

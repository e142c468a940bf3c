"""NVIDIA GPUs, through the tenure-cu12 or tenure-cu13 plugin."""

from tenure._backends.gpu import opened_gpus, runtime
from tenure._errors import NoGpu

__all__ = ["devices", "synchronize"]


def devices() -> list[str]:
    """Return the GPUs' names, such as `["cuda:0"]`.

    The list is empty without a plugin, a driver or a GPU; `tn.show_config()` says which. A broken
    set-up, such as a stale plugin or a driver that is too old, raises instead.
    """
    try:
        return [f"cuda:{ordinal}" for ordinal in range(runtime().count)]
    except NoGpu:
        return []


def synchronize() -> None:
    """Wait until every GPU that Tenure has used is idle."""
    for gpu in opened_gpus():
        gpu.synchronize()

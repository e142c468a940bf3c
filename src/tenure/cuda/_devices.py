"""Lists the GPUs, and waits for them."""

from tenure._backends.cuda import get_runtime, opened_gpus, pending_copies
from tenure._errors import NoGpu


def devices() -> list[str]:
    """Return the names of the GPUs that Tenure can use.

    Returns
    -------
    list of str
        The list is empty if there is no plugin, driver or GPU. `tenure.show_config` says which.

    Raises
    ------
    TenureError
        If the set-up is broken: for example, the plugin is stale or the driver is too old.

    Examples
    --------
    >>> tn.cuda.devices()  # doctest: +SKIP
    ['cuda:0', 'cuda:1']
    """
    try:
        return [f"cuda:{ordinal}" for ordinal in range(get_runtime().count)]
    except NoGpu:
        return []


def synchronize() -> None:
    """Wait until every GPU that Tenure has used is idle.

    This also releases the memory of completed copies and of deferred frees. It does nothing if no
    GPU has been used.

    Raises
    ------
    DeviceLost
        If a CUDA context has died.
    TenureError
        If a CUDA graph is being captured. The capture stays valid.

    Examples
    --------
    >>> tn.cuda.synchronize()
    """
    for gpu in list(opened_gpus.values()):
        gpu.synchronize()
    pending_copies.release_completed(wait=False)

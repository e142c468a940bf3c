"""Runs the steps of a plan: transfers tiles, and executes tasks on the host or on a GPU."""

from tenure.tiled._execution.executor import Executor, HostExecutor, Kernel, Traffic
from tenure.tiled._execution.gpu_executor import STAGING_BUFFERS, gpu_executor
from tenure.tiled._execution.progress import Progress, progress_reporter
from tenure.tiled._execution.runner import Runner, transfer_queue

__all__ = [
    "STAGING_BUFFERS",
    "Executor",
    "HostExecutor",
    "Kernel",
    "Progress",
    "Runner",
    "Traffic",
    "gpu_executor",
    "progress_reporter",
    "transfer_queue",
]

"""NVIDIA GPUs, through the tenure-cu12 or tenure-cu13 plugin: devices, streams and collectives."""

from tenure.cuda._collectives import all_reduce, broadcast
from tenure.cuda._devices import devices, synchronize
from tenure.cuda._streams import Stream

__all__ = ["Stream", "all_reduce", "broadcast", "devices", "synchronize"]

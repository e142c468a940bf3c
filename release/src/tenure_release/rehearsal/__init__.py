"""The whole road on one machine, with a throwaway key, a sample vote and a loopback index."""

from tenure_release.rehearsal.road import rehearse

__all__ = ["rehearse"]

"""Runs every stage on one machine, with a throwaway key, a sample vote and a loopback index."""

from tenure_release.rehearsal.steps import rehearse

__all__ = ["rehearse"]

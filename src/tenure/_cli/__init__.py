"""The `tenure` command."""

from tenure._cli.commands import main

__all__ = ["main"]

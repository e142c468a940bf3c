"""`fuse`: records a function's elementwise operations, and runs them together over small strips."""

from tenure._fusion.decorator import fuse

__all__ = ["fuse"]

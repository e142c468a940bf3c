"""The array API standard over Arrays, which `Array.__array_namespace__` imports on first use."""

from tenure._namespace.adapter import namespace

__all__ = ["namespace"]

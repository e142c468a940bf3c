"""The BLAS and LAPACK library in use: the bundled OpenBLAS, or a plugin."""

from tenure._backends.blas.table import TYPES, Failure, call, get_blas, layout

__all__ = ["TYPES", "Failure", "call", "get_blas", "layout"]

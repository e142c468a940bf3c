"""The BLAS and LAPACK library in use: the bundled OpenBLAS, or a plugin."""

from tenure._backends.blas.table import Failure, call, get_blas, layout

__all__ = ["Failure", "call", "get_blas", "layout"]

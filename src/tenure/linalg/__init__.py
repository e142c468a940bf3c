"""Linear algebra that runs where its operands are: on the host, or on their GPU.

Each function takes the arguments of NumPy's function of the same name, and returns Arrays in the
current scope. Unlike NumPy's, its scratch memory is on the ledger, so it counts against budgets and
comes from workspaces, and any of them can raise `tenure.OutOfMemory`.

The operands can be Arrays or NumPy arrays, in any layout. All must be on the host, or all on one
GPU: otherwise the function raises `TypeError`. All functions but `matmul` convert integers to
``float64``, and raise `TypeError` for types that LAPACK lacks, such as ``float16``. All but `lstsq`
also take stacks of matrices.
"""

from tenure.linalg._functions import EighResult as EighResult
from tenure.linalg._functions import QRResult as QRResult
from tenure.linalg._functions import SVDResult as SVDResult
from tenure.linalg._functions import cholesky, eigh, inv, lstsq, matmul, qr, solve, svd

__all__ = ["cholesky", "eigh", "inv", "lstsq", "matmul", "qr", "solve", "svd"]

# Pickles of the results name their classes here, although those are not in __all__.
EighResult.__module__ = QRResult.__module__ = SVDResult.__module__ = __name__

"""The memory matrix: the sdist's own tests, run on each installed wheel."""

from tenure_release.matrix.merge import merge_matrix
from tenure_release.matrix.plan import Request
from tenure_release.matrix.runner import run_matrix

__all__ = ["Request", "merge_matrix", "run_matrix"]

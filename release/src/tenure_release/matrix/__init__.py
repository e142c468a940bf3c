"""The memory matrix: runs the sdist's own tests on each installed wheel.

`plan.py` chooses the cells, `runner.py` runs them in parallel, `cell.py` runs one, and `report.py`
saves the evidence and the reports.
"""

from tenure_release.matrix.merge import merge_matrix
from tenure_release.matrix.plan import Request
from tenure_release.matrix.runner import run_matrix

__all__ = ["Request", "merge_matrix", "run_matrix"]

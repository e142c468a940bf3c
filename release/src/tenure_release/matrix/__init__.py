"""The matrix: runs the project's own tests on each installed wheel.

`plan.py` chooses the cells, `runner.py` runs them in parallel, `cells/` runs one, and `report.py`
saves the evidence and the reports.
"""

from tenure_release.matrix.merge import merge_matrix
from tenure_release.matrix.plan import Request
from tenure_release.matrix.report import NothingTested
from tenure_release.matrix.runner import run_matrix

__all__ = ["NothingTested", "Request", "merge_matrix", "run_matrix"]

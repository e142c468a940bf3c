"""IPython shows errors by itself, without `sys.excepthook`."""

import pytest

from support.library import run_python


@pytest.mark.parametrize("cell", ["np.ones(20_000_000)", "np.fromiter(iter(range(10**6)), float)"])
@pytest.mark.parametrize("mode", ["Minimal", "Context"])
def test_error_in_a_cell_names_the_budget_once(cell, mode, tmp_path):
    code = f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_line_magic("xmode", "{mode}")
        shell.run_cell("import numpy as np, tenure as tn; tn.install(budget='1MiB')")
        shell.run_cell("{cell}")
    """
    assert run_python(code, IPYTHONDIR=str(tmp_path)).count("the budget of 1 MiB") == 1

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


SHELLS = {
    "terminal": "",
    "Jupyter's names": "shell.compile.get_code_name = lambda *a: f'/tmp/ipykernel_1/{hash(a)}.py'",
}


@pytest.fixture(params=SHELLS)
def run_cells(request, tmp_path):
    def run(*cells):
        code = f"""
            from IPython.core.interactiveshell import InteractiveShell
            shell = InteractiveShell.instance(colors="nocolor", xmode="Minimal")
            {SHELLS[request.param]}
            for cell in {["import numpy as np, tenure as tn", *cells]}:
                shell.run_cell(cell, store_history=True)
        """
        return run_python(code, IPYTHONDIR=str(tmp_path))

    return run


def test_messages_name_lines_by_their_cell(run_cells):
    output = run_cells(
        "with tn.scope():\n    a = tn.ones(3)\n    view = a.numpy()",
        "a.numpy()",
        "with tn.budget('3MiB'):\n    kept = np.ones(300_000)\n    np.ones(300_000)",
    )
    assert "made at Cell In[2], line 2 and freed at Cell In[2], line 1" in output
    assert "the budget of 3 MiB (Cell In[4], line 1)" in output
    assert "MiB  Cell In[4], line 2: kept = np.ones(300_000)" in output
    assert "ipykernel" not in output
    assert "ipython-input" not in output

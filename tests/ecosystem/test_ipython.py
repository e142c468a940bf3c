"""IPython shows errors by itself, without `sys.excepthook`."""

import json
import subprocess
import sys
from html import escape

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


HOLD = "kept = b'x' * 200_000_000; time.sleep(0.5)"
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


def test_trace_names_lines_by_their_cell_and_keeps_the_keys_of_its_json(run_cells, tmp_path):
    text = run_cells(
        "with tn.trace() as trace:\n    kept = np.ones(300_000)",
        f"print(trace); trace.save('{tmp_path}/r.json'); trace.save('{tmp_path}/r.html')",
    )
    report, page = json.loads((tmp_path / "r.json").read_text()), (tmp_path / "r.html").read_text()
    [(file, name)] = report["cells"].items()
    assert (report["lines"][0]["line"], name) == (f"{file}:2", "Cell In[2]")
    assert "Trace of Cell In[2], line 1" in text
    assert "MiB  Cell In[2], line 2" in text
    assert "Cell In[2], line 2" in page
    assert "kept = np.ones(300_000)" in page
    assert escape(file) not in page


@pytest.mark.parametrize(("ending", "source"), [("exit", HOLD), ("os._exit(0)", "")])
def test_report_of_a_session_names_lines_by_their_cell(ending, source, tmp_path):
    command = [sys.executable, "-m", "tenure", "run", "--memory=4GiB", "--report=r.json"]
    done = subprocess.run(
        [*command, "-m", "IPython", "--simple-prompt", f"--ipython-dir={tmp_path}"],
        input=f"import os, time\n{HOLD}\n{ending}\n",
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "Cell In[2], line 1 held" in done.stderr
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["tree"]["holders"][0]["source"] == source

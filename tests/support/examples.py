"""Runs the manual's examples.

A page's Python blocks are one program, whose `print`s say in a comment what they print. A block
that starts with `# NAME.py` is saved as that file instead, for the page's commands that run it.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from support.library import run_python

ROOT = Path(__file__).parents[2]
ON_A_GPU = ["docs/library/gpu.md", "docs/how-to/use-a-gpu.md"]
WITH_DASK = ["docs/library/dask.md"]
WITH_SCIPY = ["docs/library/other-libraries.md"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.M)


def pages():
    found = (str(path.relative_to(ROOT)) for path in sorted(ROOT.glob("docs/**/*.md")))
    return [page for page in ("README.md", *found) if blocks(page, "python")]


def check_examples(page, folder, prelude=""):
    program, commands = "", []
    for block in blocks(page, "python"):
        if name := re.match(r"# (\w+\.py)\n", block):
            (folder / name[1]).write_text(block)
            shell = "".join(blocks(page, "sh"))
            found = re.findall(rf"^(?:tenure|python) .*{name[1]}$", shell, re.M)
            assert found, f"no command in {page} runs {name[1]}"
            commands += found
        else:
            program += block
    for program_name, *arguments in map(shlex.split, commands):
        module = ["-m", "tenure"] * (program_name == "tenure")
        subprocess.run([sys.executable, *module, *arguments], cwd=folder, check=True, timeout=120)
    promised = re.findall(r"print\(.*\)  # (.*)", program)
    assert promised or commands
    script = f"import os; os.chdir({str(folder)!r})\n{prelude}\n{program}"
    assert run_python(script, PYTHONPATH=str(ROOT / "tests")).splitlines() == promised

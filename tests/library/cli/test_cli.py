import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

TENURE = [sys.executable, Path(sys.executable).with_name("tenure")]

PRINT_ENVIRONMENT = """
import atexit, pickle, sys, threading, time
class Mine: pass
print(sys.argv, sys.path[0], __name__, __file__, __package__, sorted(globals()), input())
atexit.register(lambda: print("at exit", type(pickle.loads(pickle.dumps(Mine())))))
threading.Timer(0.05, print, ["a late thread"]).start()
print("on standard error", file=sys.stderr)
"""


@pytest.fixture
def run(tmp_path):
    def run(*command, script=None):
        if script:
            (tmp_path / "app").mkdir(exist_ok=True)
            (tmp_path / "app/__main__.py").write_text(script)
        options = {"capture_output": True, "text": True, "timeout": 120, "input": "typed\n"}
        done = subprocess.run(command, cwd=tmp_path, check=False, **options)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.fixture
def report(tmp_path):
    return lambda: json.loads((tmp_path / "r.json").read_text())


@pytest.mark.parametrize(
    ("program", "ending"),
    [
        (["app/__main__.py"], ""),
        (["app/__main__.py"], "sys.exit(7)"),
        (["app/__main__.py"], "def f(): 1 / 0\nf()"),
        (["app/__main__.py"], "raise KeyboardInterrupt"),
        (["-m", "app"], "sys.exit('a message')"),
        (["-m", "app"], "1 / 0"),
        (["app"], "(t := threading.Thread(target=lambda: 1 / 0, name='t')).start(), t.join()"),
    ],
)
def test_program_behaves_as_under_plain_python(program, ending, run, report):
    arguments = [*program, "--=", "--budget", "-h", "--", "-m", "a b"]
    plain = run(sys.executable, *arguments, script=PRINT_ENVIRONMENT + ending)
    assert "a late thread\nat exit" in plain[1]
    assert run(*TENURE, "run", "--budget=1GiB", "--report", "r.json", *arguments) == plain
    assert report()["schema"] == 1
    status, output, errors = run(*TENURE, "run", "--memory=8GiB", *arguments)
    assert (status, output, errors.rpartition("tenure: peak ")[0]) == plain


@pytest.mark.parametrize("program", [["app/__main__.py"], ["app"], ["-m", "app.__main__"]])
def test_programs_modules_shadow_those_that_tenure_imported(program, run, report, tmp_path):
    folder = tmp_path if "-m" in program else tmp_path / "app"
    (folder / "argparse").mkdir(parents=True)  # a data folder, not a package
    for name in "html", "json", "os":
        (folder / f"{name}.py").write_text("mine = True")
    script = "import sys\nfor name in sys.argv[1:]: print(hasattr(__import__(name), 'mine'))"
    arguments = *program, "html", "json", "os", "argparse"
    plain = run(sys.executable, *arguments, script=script)
    assert plain == (0, "True\nTrue\nFalse\nFalse\n", "")
    assert run(*TENURE, "run", "--report", "r.json", *arguments) == plain
    assert report()["schema"] == 1


def test_syntax_error_is_printed_as_by_plain_python(run):
    plain = run(sys.executable, "app/__main__.py", script="def (")
    assert run(sys.executable, "-m", "tenure", "run", "app/__main__.py") == plain


def test_budget_and_spill_reach_threads_and_a_forked_child_writes_no_report(run, report):
    script = """import os, sys, threading, numpy as np
if not os.fork(): sys.exit()
os.wait()
print(os.path.exists("r.json"))
os.chdir("/")
threading.Thread(target=lambda: print(np.ones(2**20).sum())).start()
"""
    options = "--budget", "1MiB", "--spill", ".", "--report", "r.json"
    assert run(*TENURE, "run", *options, "app", script=script)[:2] == (0, "False\n1048576.0\n")
    row = report()["lines"][0]
    assert (row["line"][-13:], row["spilled"]) == ("__main__.py:6", 8 * 2**20)


LIMIT = """import resource
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**25,) * 2)
"""


@pytest.mark.parametrize(
    ("options", "start", "cause"),
    [
        (["--budget", "9MiB"], "", "the budget of 9 MiB"),
        pytest.param(
            [],
            LIMIT,
            "the system refused",
            marks=pytest.mark.not_in("asan", "tsan", "no-avx", because="they exceed any limit"),
        ),
    ],
)
def test_report_is_written_on_out_of_memory(options, start, cause, run, report):
    script = f"{start}import numpy as np\nkept = []\nwhile True: kept.append(np.ones(2**17))"
    status, _, errors = run(*TENURE, "run", *options, "--report", "r.json", "app", script=script)
    assert (status, errors.count(cause), report()["error"].count(cause)) == (1, 1, 1), errors
    assert report()["lines"][0]["source"] == script.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a script"),
        (["missing.py"], "No such file"),
        (["--budget", "lots", "app"], "cannot read 'lots' as a size"),
        (["--spill", "missing", "app"], "No such file"),
        (["--memory", "lots", "app"], "a size or `auto`: cannot read 'lots'"),
        (["--memory", "512", "app"], "Give a unit"),
        (["--memory", "1GiB"], "give a script"),
        (["--memory", "1GiB", "missing.py"], "No such file"),
        (["--memory", "1GiB", "--budget", "lots", "app"], "cannot read 'lots' as a size"),
        (["--memory", "1GiB", "--spill", "missing", "app"], "No such file"),
        (["--report", "missing/r.html", "app"], "No such file"),
        (["--report", "app/__main__.py", "app"], ".html or .json"),
    ],
)
def test_bad_option_is_rejected_before_the_program_starts(arguments, message, run):
    status, output, errors = run(*TENURE, "run", *arguments, script="print('started')")
    assert (status, output, errors.count("\n"), message in errors) == (2, "", 1, True), errors


def test_info_says_what_was_built_and_why_there_is_no_gpu(run, monkeypatch):
    monkeypatch.setenv("TENURE_CUDA", "cu99")
    status, output, _ = run(*TENURE, "info")
    assert (status, output.startswith("tenure "), "OpenBLAS" in output) == (0, True, True)
    assert "cuda      not usable" in output


def test_allocation_failure_names_the_commands_own_options(run):
    script = "import numpy; numpy.ones(10**6)"
    status, _, errors = run(*TENURE, "run", "--budget=1MiB", "app", script=script)
    assert (status, errors.splitlines()[-1]) == (1, "Raise the limit, or pass --spill DIR.")
    assert "the budget of 1 MiB (tenure run)" in errors

"""Tenure's tasks. Each is a few lines over tenure-release; `nox --list` shows them."""

import contextlib
import ctypes
import os
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path

import nox
from nox.command import CommandFailed

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "virtualenv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "tests"]

# nox passes only Ctrl-C on to the command that it is running.
signal.signal(signal.SIGTERM, signal.default_int_handler)

# Tools are installed uncompiled, so that only the modules in use are compiled, and those once.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

ROOT = Path(__file__).parent.resolve()
PINS = "ci/constraints.txt"
CUDA = ("cu12", "cu13")
ON_THE_HOST = ("--engine", "host")  # which is quicker, for the same bytes
ON_A_GPU = ("--place=cuda:0", "--place=pinned")
EVERY_PLACE = ("--place=cpu", *ON_A_GPU)
# The matrix runs tests/memory, and the tests marked `thorough`.
TESTS = (
    "tests/library",
    "tests/leaks",
    "tests/release/unit",
    "tests/mutation",
    "tests/pages",
    "tests/ci",
    "--quick",
)
ACTIONLINT = "actionlint=1.7.12"
# The tests that pass on macOS and Windows too.
PORTABLE = ("tests/release/voter", "tests/release/unit/system/test_process.py")
WHEELS_ONLY = ("--only-binary=:all:", "--constraint", PINS)
VOTERS_PLATFORMS = (
    "windows",
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
    "aarch64-manylinux_2_28",
)


def group(name: str) -> tuple[str, ...]:
    """The packages of a dependency group in pyproject.toml."""
    return nox.project.dependency_groups(nox.project.load_toml(ROOT / "pyproject.toml"), name)


def install(session: nox.Session, *arguments: str | Path) -> None:
    """Run pip quietly, unless it has nothing new to do, and turn its failure into one message."""
    log = Path(session.create_tmp(), "pip.log").resolve()
    done = log.with_name("installed")
    inputs = (PINS, "pyproject.toml", "release/pyproject.toml")
    wanted = repr([ROOT, session.venv_backend, arguments, *(Path(i).read_text() for i in inputs)])
    if done.exists() and done.read_text() == wanted:
        return
    options = ("--no-input", "--no-compile", "--disable-pip-version-check")
    pip = ("python", "-m", "pip", "install", *options)
    try:
        with log.open("w") as output:
            if session.run_install(*pip, "-c", PINS, *arguments, stdout=output, stderr=output):
                done.write_text(wanted)
    except CommandFailed:
        errors = [line.strip() for line in log.read_text().splitlines() if "ERROR" in line]
        session.error(
            f"cannot install this session's tools. {' '.join(errors[-2:])}\n"
            f"Check the network and pip's index settings, then run again. pip's output is in {log}"
        )


def install_release(session: nox.Session, *more: str) -> None:
    install(session, "--editable", "release[rehearse]", *more)


def release(session: nox.Session, *arguments: str | Path) -> None:
    session.run("tenure-release", *arguments, stderr=None, terminate_timeout=60)  # to clean up


def stage(session: nox.Session, *arguments: str) -> None:
    install_release(session)
    release(session, *arguments, *session.posargs)


def empty_folder(session: nox.Session, name: str = "work") -> Path:
    folder = Path(session.create_tmp(), name).resolve()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def conda_create(session: nox.Session, prefix: Path, *arguments: str) -> None:
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if not conda:
        session.error(f"there is no micromamba to fetch {arguments[-1]} with")
    options = ("--yes", "--quiet", "--override-channels", "--channel=conda-forge")
    session.run(conda, "create", *options, "--prefix", prefix, *arguments, external=True)


def compile_everything(session: nox.Session, *more: str) -> Path:
    """Build the variants and the simulated driver, all with -Wall -Wextra -Werror."""
    folder = empty_folder(session)
    release(session, "build", "cpu", *CUDA, *more, *ON_THE_HOST, "--dist", folder)
    for variant in CUDA:
        release(session, "run", variant, "python", "tests/doubles/build.py", folder / "simulator")
    return folder


def install_wheels(session: nox.Session, folder: Path) -> None:
    wheels = sorted(folder.glob("*.whl"))
    session.run("pip", "install", "-q", "--no-index", "--no-deps", "--force-reinstall", *wheels)


def install_library(session: nox.Session, *tools: str, plugins: Sequence[str] = ()) -> None:
    """Install fresh wheels, built as for a release."""
    install_release(session, "numpy", *tools)
    folder = empty_folder(session)
    release(session, "build", "cpu", *plugins, *ON_THE_HOST, "--dist", folder)
    install_wheels(session, folder)


def install_on_the_simulator(session: nox.Session, *tools: str) -> None:
    """One CuPy serves both plugins here, since its own runtime never starts. Only CUDA 12's has a
    wheel for Python 3.15."""
    cupy = ('cupy-cuda13x; python_version < "3.15"', 'cupy-cuda12x; python_version >= "3.15"')
    gpu_tools = ("cuda-bindings", *cupy, "nvidia-cuda-cuobjdump")
    install_release(session, "numpy", *group("test"), *gpu_tools, *tools)
    built = compile_everything(session, "tenure-leaks")
    install_wheels(session, built)
    folders = filter(None, [str(built / "simulator"), os.environ.get("LD_LIBRARY_PATH")])
    session.env["LD_LIBRARY_PATH"] = os.pathsep.join(folders)


def install_without_the_gil(session: nox.Session) -> None:
    """Give the benchmark of threads an environment of its own, if there is a Python for it."""
    module = "tenure_release.environments.interpreters"
    find = f"from {module} import require_python; print(require_python('3.14t').path)"
    try:
        base = str(session.run("python", "-c", find, silent=True)).splitlines()[-1]
    except CommandFailed:
        return
    folder = empty_folder(session, "free-threaded")
    release(session, "build", "cpu", "--abi", "cp314t", *ON_THE_HOST, "--dist", folder)
    session.run(base, "-m", "venv", "--without-pip", folder / "venv", external=True)
    python = session.env["FREE_THREADED_PYTHON"] = str(folder / "venv/bin/python")
    # The pinned NumPy hardly scales, and so would set a lower target.
    packages = ["numpy==2.5.5", "psutil", *map(str, folder.glob("*.whl"))]
    session.run("pip", "--python", python, "install", "-q", "--only-binary=:all:", *packages)


def variant_for_this_driver() -> str | None:
    version = ctypes.c_int()
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return "cu13" if version.value >= 13000 else "cu12" if version.value >= 12000 else None


@nox.session
def lint(session: nox.Session) -> None:
    """Check the layers, Python with ruff and mypy, and C with clang-format and the compiler."""
    install_release(session, "numpy", *group("lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": "src:src/leaks"})
    session.run("python", "ci/check_layout.py")
    native = [
        path.relative_to(ROOT)
        for folder in ("src", "tests")
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".c", ".h", ".cu")
    ]
    session.log("clang-format --dry-run --Werror (%d files)", len(native))
    session.run("clang-format", "--dry-run", "--Werror", *native, log=False)
    compile_everything(session, "mkl")


@nox.session
def portability(session: nox.Session) -> None:
    """Check that tenure-release needs no call and no wheel that a voter's system lacks."""
    install_release(session, *group("lint"), "uv")
    for system in ("win32", "darwin"):
        cache = Path(session.create_tmp(), system)
        session.run("mypy", "--platform", system, "--cache-dir", cache, "release/src")
    resolve = ("uv", "pip", "compile", "--quiet", *WHEELS_ONLY, "release/pyproject.toml")
    for system in VOTERS_PLATFORMS:
        for python in ("3.11", "3.14"):
            target = ("--python-platform", system, "--python-version", python)
            session.run(*resolve, *target, silent=True)


@nox.session
def voter(session: nox.Session) -> None:
    """Run verify, tally, audit and the call's commands on this system, whichever it is."""
    install(session, "--editable", "release", "pytest")
    more = ("tests/release/unit/candidate/test_commands.py", "tests/release/unit/tally")
    session.run("pytest", *PORTABLE, *more, *session.posargs)


@nox.session
def wine(session: nox.Session) -> None:
    """Run tally and audit with a Windows Python under Wine, and verify too with `-- GPG.EXE`."""
    install(session, "uv")
    work = Path(session.create_tmp()).resolve()
    python = work / "python"
    if not (python / "python.exe").exists():
        conda_create(session, python, "--platform=win-64", "python=3.11")
    target = ("--python-platform=windows", "--python-version=3.11")
    into = ("--quiet", "--target", python / "Lib/site-packages", *target, *WHEELS_ONLY)
    old = "nh3==0.2.15"  # later ones need a DLL that Debian 12's Wine lacks
    session.run("uv", "pip", "install", *into, "-r", "release/pyproject.toml", "pytest", old)
    folders = [python / "Library/bin", *(Path(each).resolve().parent for each in session.posargs)]
    session.env.update(
        WINEPREFIX=str(work / "prefix"),
        WINEPATH=";".join(f"Z:{folder}" for folder in folders),
        WINEDLLOVERRIDES="mscoree=;mshtml=;ucrtbase=n,b",
        WINEDEBUG="-all",
        LC_ALL="C.UTF-8",
        PYTHONIOENCODING="ascii:backslashreplace",  # nox cannot read Windows' own encoding
        PYTHONPATH=f"Z:{ROOT}/release/src",
    )
    chosen = () if session.posargs else ("-k", "not verify")
    if chosen:
        session.warn("NOT RUN: the tests of verify, which need a gpg.exe")
    pytest = ("wine", str(python / "python.exe"), "-m", "pytest", *PORTABLE, *chosen)
    print(session.run(*pytest, external=True, silent=True))  # Python there needs a pipe to write to


@nox.session
def workflows(session: nox.Session) -> None:
    """Check .github/ with zizmor, and with actionlint from PATH or conda-forge."""
    install(session, "zizmor")
    session.run("zizmor", "--offline", ".github")
    own = Path(session.create_tmp(), "actionlint").resolve()
    if not shutil.which("actionlint") and not (own / "bin/actionlint").exists():
        conda_create(session, own, ACTIONLINT)
    session.run(shutil.which("actionlint") or own / "bin/actionlint", external=True)


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual in dist/docs/, with warnings as errors."""
    install_library(session, *group("docs"))
    options = ("--fail-on-warning", "--fresh-env", "--quiet", "--doctree-dir", session.create_tmp())
    session.run("sphinx-build", *options, "docs", "dist/docs")


@nox.session
def tests(session: nox.Session) -> None:
    """Test fresh wheels (CUDA on the simulator) and tenure-release. `-- ARGS` go to pytest."""
    install_on_the_simulator(session)
    if not session.posargs:
        for variant in CUDA:
            session.run("pytest", "tests/abi", *ON_A_GPU, env={"TENURE_CUDA": variant})
        session.run("pytest", "tests/library", "--quick", *ON_A_GPU, env={"TENURE_CUDA": "cu12"})
    session.run("pytest", *EVERY_PLACE, *(session.posargs or TESTS), env={"TENURE_CUDA": "cu13"})


@nox.session
def coverage(session: nox.Session) -> None:
    """Report which Python lines the tests run, in dist/coverage/. `-- ARGS` go to pytest."""
    install_on_the_simulator(session, "coverage")
    data = empty_folder(session, "data") / "coverage"
    session.env.update(COVERAGE_FILE=str(data), TENURE_CUDA="cu13")
    session.run("coverage", "run", "-m", "pytest", *EVERY_PLACE, *(session.posargs or TESTS))
    session.run("coverage", "combine", "--quiet")
    session.run("coverage", "report")
    session.run("coverage", "html", "--directory=dist/coverage")


@nox.session
def voting(session: nox.Session) -> None:
    """Take a tiny project from candidate to index, with real gpg, twine, pip and servers."""
    install_release(session, "devpi-server", "passlib", "pypi-attestations", "pytest", "pyyaml")
    session.run("pytest", "tests/release/voting", *session.posargs)


@nox.session
def adoption(session: nox.Session) -> None:
    """Follow "Release your own project" with the real files of MarkupSafe and ujson."""
    if not shutil.which("svn"):
        session.error("this session needs svn. On Debian and Ubuntu: apt-get install subversion")
    install_release(session, "passlib", "pytest")
    session.run("pytest", "tests/release/adoption", *session.posargs)


@nox.session
def wheels(session: nox.Session) -> None:
    """Check that builds are reproducible, and that pip and uv choose and install the wheels."""
    install_release(session, "cyclonedx-python-lib[json-validation]", "pytest", "uv")
    session.run("pytest", "tests/release/wheels", *session.posargs)


@nox.session
def container(session: nox.Session) -> None:
    """Build every variant, and MarkupSafe, with cibuildwheel on Docker, in an image made here."""
    for program in "docker", "micromamba":
        if not shutil.which(program):
            session.error(f"{program} is not on PATH")
    install_release(session, "pytest")
    session.run("pytest", "tests/release/container", *(session.posargs or ["--quick"]))


@nox.session
def memory_limit(session: nox.Session) -> None:
    """Run `tenure run --memory` in Docker containers that have a memory limit."""
    if not shutil.which("docker"):
        session.error("docker is not on PATH")
    install_library(session, *group("test"))
    session.run("pytest", "tests/memory_limit", *session.posargs)


@nox.session
def leaks_installs(session: nox.Session) -> None:
    """Install tenure-leaks alone, with the oldest pytest and NumPy 1, and beside other plugins."""
    install(session, "pytest")
    session.run("pytest", "tests/leaks_installs", *session.posargs)


@nox.session
def popular_wheels(session: nox.Session) -> None:
    """Audit 25 popular wheels for Linux, macOS and Windows, as they are and with planted faults."""
    install_release(session, "pytest")
    session.run("pytest", "tests/release/popular_wheels", *session.posargs)


@nox.session
def waits(session: nox.Session) -> None:
    """Take each stream wait out of the source in turn, and check that a test fails."""
    install_on_the_simulator(session)
    session.run(
        "python", "-m", "mutation.waits", env={"TENURE_CUDA": "cu13", "PYTHONPATH": "tests"}
    )


@nox.session
def gpu_check(session: nox.Session) -> None:
    """Try ci/gpu-check from its pack to its evidence, on the simulator and with no network."""
    install_release(session, "pytest")
    env = {"GPU_CHECK_DIST": str(compile_everything(session))}
    session.run("pytest", "tests/release/gpu_check", "--capture=no", *session.posargs, env=env)


@nox.session
def ecosystem(session: nox.Session) -> None:
    """Run unchanged scientific code under Tenure, and a Dask cluster on loopback."""
    others = ("distributed", "gensim", "opencv-python-headless", "pandas", "scikit-learn", "scipy")
    interop = (
        "array-api-compat",
        "array-api-strict",
        "matplotlib",
        "scikit-image",
        "xarray",
        "zarr",
    )
    install_library(session, *group("test"), *others, *interop, "h5py", "ipython", "pyarrow")
    session.run("pytest", "tests/ecosystem", *session.posargs)


@nox.session
@nox.parametrize("spilling", [False, True], ids=["install", "memory"])
def numpy_suite(session: nox.Session, spilling: bool) -> None:
    """Run NumPy's own tests under tn.install(), and under --memory. `-- ARGS` go to pytest."""
    install_library(session, *group("test"), "cython", "meson", "ninja", "pytest-xdist")
    session.chdir(empty_folder(session))  # away from this project's pytest settings
    pytest = ["pytest", "-q", "-p", "support.numpy_suite", "--numprocesses=auto"]
    if spilling:  # Python alone passes this limit, so every large block goes to a file
        pytest = ["tenure", "run", "--memory=1MiB", "--spill=.", "-m", *pytest, "--spilling"]
    suites = ("--pyargs", "numpy._core", "numpy.linalg", "-m", "not slow")
    options = ("--rootdir=.", f"--config-file={os.devnull}", *session.posargs)
    session.run(*pytest, *suites, *options, env={"PYTHONPATH": str(ROOT / "tests")})


@nox.session(python="3.11")  # which the oldest of those releases have wheels for
def published_leaks(session: nox.Session) -> None:
    """Check that `pytest --leaks` finds and places the leaks that other projects have published."""
    install(session, "memray", "psutil", "pytest")
    session.run("pytest", "tests/published", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Measure the speed and memory targets side by side: all, or `-- PART`."""
    variant = variant_for_this_driver()
    cupy = [f"cupy-cuda{variant.removeprefix('cu')}x[ctk]"] if variant else []
    rivals = ("dask[array]", "gensim", "numba", "numexpr", "psleak", "pytest", "pytest-memray")
    jobs = ("pandas", "pillow", "polars", "pyarrow", "scikit-learn", "torch", "transformers")
    install_library(session, "psutil", *rivals, *jobs, *cupy, plugins=[variant or "cu13"])
    if "threads" in session.posargs or not any(map(str.isalpha, session.posargs)):
        install_without_the_gil(session)
    session.chdir("tests")
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session(reuse_venv=False)
def install_from_git(session: nox.Session) -> None:
    """pip install the last commit with the system's compiler, and test the library on it."""
    install(session, *group("test"))
    session.install("--no-cache-dir", f"git+{ROOT.as_uri()}")
    parts = ("array", "contexts", "linalg")
    session.run("pytest", "--quick", *(f"tests/library/{part}" for part in parts))


@nox.session
def build(session: nox.Session) -> None:
    """Build audited wheels in dist/ for this machine and Python, or `-- --platform all`."""
    stage(session, "build")


@nox.session
def build_cpu(session: nox.Session) -> None:
    """Build the audited CPU wheel in dist/."""
    stage(session, "build", "cpu")


@nox.session
def build_cuda(session: nox.Session) -> None:
    """Build the audited CUDA wheels in dist/: both majors, or `-- cu13`."""
    stage(session, "build", "--gpu")


@nox.session
def build_mkl(session: nox.Session) -> None:
    """Build the audited wheel of the experimental MKL plugin in dist/."""
    stage(session, "build", "mkl")


@nox.session
def audit(session: nox.Session) -> None:
    """Find what would break wheels for their users: `-- WHEEL...`."""
    stage(session, "audit")


@nox.session
def diff(session: nox.Session) -> None:
    """Say where two builds of a wheel, or two folders of them, differ: `-- FIRST SECOND`."""
    stage(session, "diff")


@nox.session
def plan(session: nox.Session) -> None:
    """Print the builds and the shards for a CI service to fan out."""
    stage(session, "plan")


@nox.session
def matrix(session: nox.Session) -> None:
    """Run the test matrix on the wheels in dist/: `-- --profile quick`, `release` or `soak`."""
    stage(session, "matrix")


@nox.session
def matrix_selftest(session: nox.Session) -> None:
    """Plant defects in a copy of the source, and check that the matrix rejects each."""
    install_release(session)
    session.chdir("tests")
    session.run("python", "-m", "mutation.selftest", *session.posargs, terminate_timeout=60)


@nox.session
def gpu_pack(session: nox.Session) -> None:
    """Pack the wheels in dist/ and their tests into one file, to run on a GPU machine."""
    install_release(session)
    session.run("python", "ci/gpu-check", "pack", *session.posargs, stderr=None)


@nox.session
def gpu_import(session: nox.Session) -> None:
    """Add what the pack found on a GPU machine to the matrix's evidence: `-- RESULT...`."""
    install_release(session)
    session.run("python", "ci/gpu-check", "import", *session.posargs, stderr=None)


@nox.session
def rc(session: nox.Session) -> None:
    """Build, test and sign a candidate: `-- --number N --base-url URL`."""
    stage(session, "rc")


@nox.session
def verify(session: nox.Session) -> None:
    """Check a candidate: `-- CANDIDATE --keys release/KEYS`."""
    stage(session, "verify")


@nox.session
def tally(session: nox.Session) -> None:
    """Count a vote: `-- THREAD --candidate FOLDER`, or by the checkout's roster and policy."""
    own = any(each.startswith("--candidate") for each in session.posargs)
    rules = () if own else ("--voters=release/voters.toml", "--policy=release/policy.toml")
    stage(session, "tally", *rules)


@nox.session
def publish(session: nox.Session) -> None:
    """Upload a candidate that has passed: `-- CANDIDATE --thread MBOX --repository-url URL`."""
    stage(session, "publish")


@nox.session
def rehearse(session: nox.Session) -> None:
    """Run the whole release on this machine, with a throwaway key and a loopback index."""
    stage(session, "rehearse")

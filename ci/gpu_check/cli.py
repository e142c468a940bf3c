"""Checks built wheels on a GPU machine that has no network, in one short command.

    ci/nox -s build_cpu build_cuda gpu_pack      # here: makes dist/gpu-check.pyz
    python gpu-check.pyz --out FOLDER            # there, with a Python that has NumPy and CuPy
    ci/nox -s gpu_import -- FOLDER/result.json   # here: adds it to the matrix's evidence

The run has four steps: the suite, the benchmark, guard mode and compute-sanitizer. It exits with 0
only if each that was asked for passes on a real GPU. A missed speed target fails nothing.
"""

import argparse
import importlib.util
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from gpu_check import built
from gpu_check.environment import offline_requirements
from gpu_check.errors import CannotRun
from gpu_check.result import STEPS
from gpu_check.run import run

_HOME = Path(__file__).absolute().parents[1]  # ci/, or the pack
_ROOT = _HOME.parent


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    try:
        if words[:1] in (["pack"], ["import"]):
            return _with_the_pipeline(words[0], words[1:])
        return _run(words)
    except (CannotRun, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        return 130


def _run(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    packed, add = _HOME.is_file(), parser.add_argument
    add("variant", nargs="?", choices=built.VARIANTS, help="default: the one for this CuPy")
    add("--out", type=_path, required=packed, metavar="FOLDER", help="for the result and the logs")
    add("--step", action="append", choices=STEPS, help="only this one; repeatable")
    add("--minutes", type=_positive(float), default=8, help="for the whole run (default: 8)")
    add("--jobs", type=_positive(int), help="processes at once (default: one for each core)")
    if packed:
        parser.set_defaults(dist=_HOME, download=False)
    else:
        _add_dist(parser)
        add("--download", action="store_true", help="only fetch CuPy and all else, to DIST/offline")
        add("--python-version", help="with --download, the GPU machine's, such as 3.12")
    args = parser.parse_args(words)
    if args.download:
        return _download(args.dist, args.variant or "cu13", args.python_version)
    names = [name for name in STEPS if name in (args.step or STEPS)]
    passed = run(
        args.dist, args.variant, args.out, names, seconds=args.minutes * 60, jobs=args.jobs
    )
    return 0 if passed else 1


def _download(dist: Path, variant: str, python_version: str | None) -> int:
    pip = [sys.executable, "-m", "pip", "download", "--only-binary=:all:"]
    pip += ["-c", str(_HOME / "constraints.txt"), "--dest", str(dist / built.OFFLINE)]
    pip += ["--python-version", python_version] if python_version else []
    return subprocess.call([*pip, *offline_requirements(dist, variant)])


def _with_the_pipeline(command: str, words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog=f"ci/nox -s gpu_{command} --")
    _add_dist(parser)
    add = parser.add_argument
    if command == "pack":
        add("variant", nargs="?", choices=built.VARIANTS, help="default: each that is built")
        default = _ROOT / "dist/gpu-check.pyz"
        add("--output", type=_path, default=default, help="default: dist/gpu-check.pyz")
        add("--platform", help="the GPU machine's, such as aarch64 (default: this machine's)")
        add("--abi", help="its Python's, such as abi3 or cp314t (default: this Python's)")
    else:
        add("results", nargs="+", type=_path, metavar="RESULT", help="result.json, or its folder")
        add("--report", type=_path, help="if DIST is a candidate: the file for a voter to sign")
        add("--keys", type=_path, default=_ROOT / "release/KEYS", help="default: release/KEYS")
    args = parser.parse_args(words)
    if not importlib.util.find_spec("tenure_release"):
        raise CannotRun(f"{command} needs tenure-release", f"Run: ci/nox -s gpu_{command}")

    from gpu_check.evidence import import_results
    from gpu_check.pack import pack
    from tenure_release.errors import ReleaseError
    from tenure_release.output.console import printable

    try:
        if command == "pack":
            pack(args.dist, args.variant, args.output, args.platform, args.abi)
        else:
            import_results(args.results, args.dist, args.report, args.keys)
    except ReleaseError as error:
        print(printable(f"error: {error}\n{error.tip}".rstrip()), file=sys.stderr)
        return error.exit_code
    return 0


def _add_dist(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dist", type=_path, default=_ROOT / "dist", help="the built files (default: dist)"
    )


def _path(text: str) -> Path:
    return Path(text).resolve()


def _positive(kind: type[float] | type[int]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) <= 10_000:
            raise argparse.ArgumentTypeError(f"{text} is not above 0 and at most 10,000")
        return value

    return number

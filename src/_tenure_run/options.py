"""The command line of `tenure`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse


class Options:
    def __init__(self) -> None:
        self.command = "run"
        self.memory: str | None = None
        self.budget: str | None = None
        self.spill: str | None = None
        self.report: str | None = None
        self.is_module = False
        self.program: list[str] = []

    @property
    def need_supervisor(self) -> bool:
        return self.memory is not None or self.report is not None


def parser() -> "argparse.ArgumentParser":
    import argparse

    class Version(argparse.Action):
        def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
            from importlib.metadata import version

            print(f"tenure {version('tenure')}")
            parser.exit()

    parser = argparse.ArgumentParser(
        prog="tenure",
        description="Memory-managed arrays under NumPy.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=Version, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "info",
        help="print the build, the back ends, and the GPUs or why none can be used",
    )
    run = commands.add_parser(
        "run",
        help="run an unchanged Python program within a memory limit, or see what takes its memory",
        description="Run an unchanged Python program with Tenure as its allocator. "
        "The program's output and exit status are passed through.",
        usage="tenure run [OPTIONS] (SCRIPT | -m MODULE) [ARG ...]",
        allow_abbrev=False,
    )
    run.add_argument(
        "--memory",
        metavar="SIZE",
        help="keep all its processes together within SIZE, such as 2GiB, by putting large "
        "allocations in files; `auto` takes the container's limit or the available memory",
    )
    run.add_argument(
        "--budget", metavar="SIZE", help="limit the NumPy and CuPy arrays of a process to SIZE"
    )
    run.add_argument("--spill", metavar="DIR", help="put what does not fit in files in DIR")
    run.add_argument(
        "--report", metavar="FILE", help="at exit, write a memory report to FILE (.html or .json)"
    )
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module, not a script")
    run.add_argument(
        "program", nargs=argparse.REMAINDER, help="the script or module, and its own arguments"
    )
    return parser


def _parse_plain(arguments: list[str]) -> Options | None:
    """Read a well-formed `tenure run`, or return None. argparse would delay it by 15 ms."""
    options, rest = Options(), iter(arguments)
    for argument in rest if next(rest, "") == "run" else ():
        name, equals, value = argument.partition("=")
        if argument == "--" or not argument.startswith("-"):
            options.program = [argument, *rest]
            return options
        if argument == "-m":
            options.is_module = True
            continue
        value = value if equals else next(rest, "-")
        if name not in ("--memory", "--budget", "--spill", "--report") or value.startswith("-"):
            break
        setattr(options, name[2:], value)
    return None


def parse(arguments: list[str]) -> Options:
    options = _parse_plain(arguments) or parser().parse_args(arguments, Options())
    options.program = options.program[options.program[:1] == ["--"] :]
    return options

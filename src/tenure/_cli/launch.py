"""Runs a script or a module in this process, as the interpreter itself would have."""

import builtins
import pkgutil
import runpy
import sys
from importlib.machinery import FrozenImporter, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from tenure._errors import InvalidValue
from tenure._util.user_files import file_operation

# What `python -m` calls. The public run_module puts __main__ back when the module returns, which
# breaks pickling in the threads and exit handlers that outlast it.
_run_module = runpy._run_module_as_main  # type: ignore[attr-defined]


class Program:
    def __init__(self, command_line: list[str], *, is_module: bool) -> None:
        if not command_line:
            raise InvalidValue("give a script to run, or -m and a module")
        self._command_line, self._is_module = command_line, is_module
        self._path = Path(command_line[0]).absolute()
        self._source: bytes | None = None  # a folder or a zip file has a __main__ module instead
        if not is_module and pkgutil.get_importer(str(self._path)) is None:
            with file_operation("read this script", command_line[0]):
                self._source = self._path.read_bytes()

    def run(self) -> None:
        """Run the program. Errors propagate, so Python prints them and sets the exit status."""
        main = sys.modules["__main__"] = ModuleType("__main__")
        vars(main)["__builtins__"] = builtins
        if sys.version_info < (3, 14):
            main.__annotations__ = {}
        sys.argv[:] = self._command_line
        try:
            self._execute(vars(main))
        except SystemExit:
            raise
        except BaseException as error:
            _hide_launcher(error)
            raise

    def _execute(self, namespace: dict[str, Any]) -> None:
        if self._is_module:
            _add_program_folder(Path.cwd())
            sys.argv[0] = "-m"
            _run_module(self._command_line[0])
        elif self._source is None:
            _prepend_to_path(str(self._path))
            _run_module("__main__", alter_argv=False)
        else:
            file = str(self._path)
            _add_program_folder(self._path.resolve().parent)
            namespace.update(__file__=file, __loader__=SourceFileLoader("__main__", file))
            if sys.version_info < (3, 15):
                namespace["__cached__"] = None
            exec(compile(self._source, file, "exec", dont_inherit=True), namespace)


def _add_program_folder(folder: Path) -> None:
    if not sys.flags.safe_path:
        _prepend_to_path(str(folder))


def _prepend_to_path(folder: str) -> None:
    """Put `folder` first on `sys.path`, and forget the standard modules that it shadows.

    The program's own `html.py` must win, as under plain Python, even if Tenure has imported `html`.
    """
    sys.path[: not sys.flags.safe_path] = [folder]
    loaded = {name.partition(".")[0] for name in sys.modules} & sys.stdlib_module_names
    shadowed = {name for name in loaded if _shadows(folder, name)}
    for name in list(sys.modules):
        if name.partition(".")[0] in shadowed:
            del sys.modules[name]


def _shadows(folder: str, name: str) -> bool:
    if name in (*sys.builtin_module_names, "encodings") or FrozenImporter.find_spec(name):
        return False  # Python loads these before it looks at the program's folder
    spec = PathFinder.find_spec(name, [folder])
    return bool(
        spec and spec.origin not in (None, getattr(sys.modules.get(name), "__file__", None))
    )


def _hide_launcher(error: BaseException) -> None:
    """Make the printed traceback start in the program, without this module's frames."""
    first, hook = error.__traceback__, sys.excepthook
    while first and first.tb_frame.f_code.co_filename == __file__:
        first = first.tb_next

    def show(kind: type[BaseException], value: BaseException, _: TracebackType | None) -> None:
        hook(kind, value.with_traceback(first), first)

    sys.excepthook = show

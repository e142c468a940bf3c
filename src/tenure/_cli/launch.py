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
    def __init__(self, words: list[str], *, is_module: bool) -> None:
        if not words:
            raise InvalidValue("give a script to run, or -m and a module")
        self._words, self._is_module = words, is_module
        self._path = Path(words[0]).absolute()
        self._source: bytes | None = None  # a folder or a zip file has a __main__ module instead
        if not is_module and pkgutil.get_importer(str(self._path)) is None:
            with file_operation("read this script", words[0]):
                self._source = self._path.read_bytes()

    def run(self) -> None:
        """An error is passed on, for the interpreter to print and to choose the exit status."""
        main = sys.modules["__main__"] = ModuleType("__main__")
        vars(main)["__builtins__"] = builtins
        if sys.version_info < (3, 14):
            main.__annotations__ = {}
        sys.argv[:] = self._words
        try:
            self._execute(vars(main))
        except SystemExit:
            raise
        except BaseException as error:
            _hide_launcher(error)
            raise

    def _execute(self, names: dict[str, Any]) -> None:
        if self._is_module:
            _look_first_in(Path.cwd())
            sys.argv[0] = "-m"
            _run_module(self._words[0])
        elif self._source is None:
            _put_first(str(self._path))
            _run_module("__main__", alter_argv=False)
        else:
            file = str(self._path)
            _look_first_in(self._path.resolve().parent)
            names.update(
                __file__=file, __cached__=None, __loader__=SourceFileLoader("__main__", file)
            )
            exec(compile(self._source, file, "exec", dont_inherit=True), names)


def _look_first_in(folder: Path) -> None:
    if not sys.flags.safe_path:
        _put_first(str(folder))


def _put_first(folder: str) -> None:
    """The program's own `html.py` hides Python's, even though Tenure has imported that."""
    sys.path[: not sys.flags.safe_path] = [folder]
    loaded = {name.partition(".")[0] for name in sys.modules} & sys.stdlib_module_names
    hidden = {name for name in loaded if _hides(folder, name)}
    for name in list(sys.modules):
        if name.partition(".")[0] in hidden:
            del sys.modules[name]


def _hides(folder: str, name: str) -> bool:
    if name in (*sys.builtin_module_names, "encodings") or FrozenImporter.find_spec(name):
        return False  # Python has these before it looks at the program's folder
    own = PathFinder.find_spec(name, [folder])
    return bool(own and own.origin not in (None, getattr(sys.modules.get(name), "__file__", None)))


def _hide_launcher(error: BaseException) -> None:
    """Have the traceback start in the program."""
    own, hook = error.__traceback__, sys.excepthook
    while own and own.tb_frame.f_code.co_filename == __file__:
        own = own.tb_next

    def show(kind: type[BaseException], value: BaseException, _: TracebackType | None) -> None:
        hook(kind, value.with_traceback(own), own)

    sys.excepthook = show

"""A pytest plugin that adds the matrix's arguments to each pytest that a test command starts."""

from __future__ import annotations

import json
import os
import uuid
from pathlib import Path

# With these variables gone, a pytest that this one starts is left alone.
_REPORTS, _ARGUMENTS = json.loads(os.environ.pop("MATRIX_PYTEST", '["", []]'))
os.environ["PYTEST_PLUGINS"] = ",".join(
    name for name in os.environ.get("PYTEST_PLUGINS", "").split(",") if name != __name__
)
_FOLDER = Path(_REPORTS, uuid.uuid4().hex)


def pytest_load_initial_conftests(args: list[str]) -> None:
    args.extend(each.replace("{reports}", str(_FOLDER)) for each in _ARGUMENTS)


def pytest_sessionstart() -> None:
    """The folder says that a report is due, which is not so for `pytest --help`."""
    if _REPORTS:
        _FOLDER.mkdir(exist_ok=True)

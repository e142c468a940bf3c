"""A pytest plugin that adds the matrix's arguments to each pytest that a test command starts."""

from __future__ import annotations

import json
import os
import tempfile

# With these variables gone, a pytest that this one starts is left alone.
_WANTED = os.environ.pop("MATRIX_PYTEST", None)
os.environ["PYTEST_PLUGINS"] = ",".join(
    name for name in os.environ.get("PYTEST_PLUGINS", "").split(",") if name != __name__
)


def pytest_load_initial_conftests(args: list[str]) -> None:
    if _WANTED:
        reports, arguments = json.loads(_WANTED)
        folder = tempfile.mkdtemp(dir=reports)
        args.extend(each.replace("{reports}", folder) for each in arguments)

"""Messages name the user's line, so Tenure must know exactly which source files are its own."""

from pathlib import Path

import tenure as tn
from tenure._util.frames import LIBRARY_FOLDERS

PACKAGE = Path(tn.__file__).parent


def test_code_from_every_layer_counts_as_the_librarys():
    files = [each.__code__.co_filename for each in (tn.__getattr__, tn.scope, tn.show_config)]
    assert [file for file in files if not file.startswith(LIBRARY_FOLDERS)] == []


def test_code_beside_the_package_counts_as_the_users():
    files = [__file__, PACKAGE.with_name("app.py"), PACKAGE.with_name("tenure_app") / "main.py"]
    assert [file for file in files if str(file).startswith(LIBRARY_FOLDERS)] == []

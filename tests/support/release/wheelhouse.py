"""An sdist and wheels of a project that knows nothing of tenure-release."""

import tarfile
import tempfile
from pathlib import Path

from support.release.wheels import pack

PACKAGE = {"thing/__init__.py": "ORIGIN = 'wheel'\n"}
SOURCE = {"pyproject.toml": "", "thing/__init__.py": "ORIGIN = 'source'\n"}


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


def wheelhouse(folder, source, tags=("py3-none-any",), package=PACKAGE, metadata=""):
    """Return the sdist. The wheels' package differs from the source's, so a test can tell them."""
    folder.mkdir(parents=True, exist_ok=True)
    for tag in tags:
        python, _, platform = tag.rpartition("-")
        pack(folder, package, tag=platform, python=python, metadata=metadata)
    sdist = folder / "thing-1.0.tar.gz"
    with tempfile.TemporaryDirectory() as root, tarfile.open(sdist, "w:gz") as archive:
        archive.add(write_files(Path(root), SOURCE | source), "thing-1.0")
    return sdist

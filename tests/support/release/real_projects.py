"""Real projects from the package index, as their maintainers would have them before a release."""

import shutil
import subprocess
import sys
from dataclasses import dataclass

from support.release import git, one

PYTHON = "{}.{}".format(*sys.version_info)
PLATFORMS = (
    *("manylinux_2_28_x86_64", "manylinux_2_28_aarch64"),
    *("musllinux_1_2_x86_64", "musllinux_1_2_aarch64"),
    *("macosx_11_0_x86_64", "macosx_11_0_arm64"),
    *("win32", "win_amd64", "win_arm64"),
)
# This machine can test only the first of these, and perhaps the last.
WHEELS = [
    *((PYTHON, platform) for platform in PLATFORMS),
    ("3.12" if PYTHON == "3.13" else "3.13", PLATFORMS[0]),
]


@dataclass(frozen=True)
class RealProject:
    name: str
    version: str
    c_file: str
    example: str  # a program that needs the compiled module


PROJECTS = [
    RealProject(
        "markupsafe",
        "3.0.4",
        "src/markupsafe/_speedups.c",
        "import markupsafe._speedups; assert markupsafe.escape('<') == '&lt;'",
    ),
    RealProject(
        "ujson",
        "6.1.0",
        "src/ujson/ujson.c",
        "import ujson; assert ujson.loads('[1.5]') == [1.5]",
    ),
]


def download(project, parent):
    """Return a folder with the sdist and the WHEELS, from the index that pip is set up to use."""
    folder = parent / f"{project.name}-{project.version}-python{PYTHON}"
    if not folder.exists():
        partial = parent / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", partial]
        pip.append(f"{project.name}=={project.version}")
        subprocess.check_call([*pip, "--no-binary", project.name])
        for python, platform in WHEELS:
            subprocess.check_call([*pip, "--python-version", python, "--platform", platform])
        partial.rename(folder)
    return folder


def make_repository(published, root):
    """Stand in for the project's own repository: the sdist, less what git would not hold."""
    unpacked = root.with_name("unpacked")
    unpacked.mkdir()
    subprocess.check_call(["tar", "-xzof", one(published, "*.tar.gz")], cwd=unpacked)
    one(unpacked, "*").rename(root)
    for folder in list(root.rglob("*.egg-info")):
        shutil.rmtree(folder)
    (root / "PKG-INFO").unlink()
    (root / "setup.cfg").unlink()  # setuptools wrote it
    git(root, "init", "--quiet")
    git(root, "add", "--force", ".")
    git(root, "commit", "--quiet", "--message", "The project")
    return root

"""A small native project with no packaging/, whose version comes from its git tag."""

from support.release import commit, git

PYPROJECT = """\
[build-system]
requires = ["setuptools>=77", "setuptools-scm>=8"]
build-backend = "setuptools.build_meta"

[project]
name = "Acme.Kiln"
dynamic = ["version"]

[tool.setuptools_scm]
"""
SETUP = """\
from setuptools import Extension, setup

setup(ext_modules=[Extension("kiln", ["kiln.c"])], py_modules=[])
"""
MODULE = """\
#include <Python.h>

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "kiln"};

PyMODINIT_FUNC PyInit_kiln(void) { return PyModule_Create(&module); }
"""


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def make_adopter(root, settings=""):
    write_files(root, {"pyproject.toml": PYPROJECT + settings, "setup.py": SETUP, "kiln.c": MODULE})
    commit(root)
    git(root, "tag", "v1.2")
    return root

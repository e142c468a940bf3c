"""The settings files that a project starts with."""

from importlib.resources import files
from pathlib import PurePosixPath


def template(file: PurePosixPath) -> bytes:
    return files(__package__).joinpath(file.name).read_bytes()

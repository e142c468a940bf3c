"""What the user's pytest process and its checker tell each other, through files in one folder."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

FOLDER_VARIABLE = "TENURE_LEAKS_CHECKER"
OPT_OUT = "no_leak_check"

CLEAN, LEAK, KNOWN, NOT_CHECKED = "clean", "leak", "known", "not checked"


class Launch(NamedTuple):
    """How the user's process began."""

    environment: dict[str, str]
    path: list[str]


class Orders(NamedTuple):
    """What a checker is to do."""

    tests: list[str]
    known: list[str]  # those of the tests that are allowed to leak
    restore: dict[str, str | None]  # the user's values of the variables that were set for it

    def write(self, folder: Path) -> None:
        (folder / "orders.json").write_text(json.dumps(self), "ascii")

    @classmethod
    def read(cls, folder: Path) -> Orders:
        return cls(*json.loads((folder / "orders.json").read_bytes()))


class Result(NamedTuple):
    id: str
    verdict: str
    reason: str = ""
    where: Sequence[str] = ()
    place: str = ""  # tests that leak at the same place are one finding
    cases: int = 1  # how many sets of parameters its function has, whether they ran or not


class Message(NamedTuple):
    """A test's result. If it is not final, it stands only if the checker gets no further."""

    result: Result
    final: bool

    def send(self, folder: Path) -> None:
        # The file is opened each time, since a test may close any descriptor.
        with (folder / "messages").open("ab") as file:
            file.write(json.dumps(self).encode() + b"\n")


class Inbox:
    def __init__(self, folder: Path) -> None:
        self._path, self._offset = folder / "messages", 0
        self._path.touch()

    def receive(self) -> list[Message]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        return [Message(Result(*result), final) for result, final in map(json.loads, lines)]

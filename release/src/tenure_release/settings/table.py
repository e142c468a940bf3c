"""Strict reading of a TOML file: every error names the file, the line and the key."""

import re
import tomllib
from collections.abc import Collection
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn, Self

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.requirements import InvalidRequirement, Requirement

from tenure_release.errors import BadInput, require_all, suggest
from tenure_release.settings.locations import Location
from tenure_release.system.files import read_text

SCHEMA = 1
MAX_MIB = 1
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


def read_toml(path: Path) -> tuple[dict[str, Any], Location]:
    text = read_text(path, MAX_MIB)
    try:
        return tomllib.loads(text), Location(path, text.split("\n"))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None
    except (RecursionError, ValueError):
        raise BadInput(f"{path} holds a value too deep or too long to read") from None


class Table:
    """A TOML table with known keys. A getter without a default requires its key."""

    def __init__(self, values: dict[str, Any], location: Location, keys: Collection[str]) -> None:
        self._values = values
        self._location = location
        require_all(*(partial(self._refuse, key, keys) for key in values if key not in keys))

    def _refuse(self, key: str, keys: Collection[str]) -> NoReturn:
        raise self.error(f"unknown setting {key!r}", tip=suggest(key, keys), key=key)

    @classmethod
    def load(cls, path: Path, keys: Collection[str]) -> Self:
        """Read a settings file. One without a `schema` key has schema 1."""
        values, location = read_toml(path)
        table = cls(values, location, values)
        schema = table.number("schema", 1, minimum=1, maximum=2**31)
        values.pop("schema", None)
        if schema != SCHEMA:
            raise BadInput(
                f"{path} has schema {schema!r}, and this tenure-release reads schema {SCHEMA}",
                tip="Upgrade tenure-release, or correct the `schema` line.",
            )
        return cls(values, location, keys)

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def where(self, key: str = "") -> str:
        return self._location.describe(key)

    def error(self, problem: str, *, tip: str = "", key: str = "") -> BadInput:
        return BadInput(f"{self.where(key)}: {problem}", tip=tip)

    def text(self, key: str, default: str | None = None) -> str:
        value: str = self._get(key, str, "text in quotes", default)
        return value

    def nonblank_text(self, key: str) -> str:
        if not (value := self.text(key).strip()):
            raise self.error(f"{key} is empty", key=key)
        return value

    def name(self, key: str) -> str:
        """Return text that is safe in a file name and on a command line."""
        return self._safe(key, self.text(key))

    def _safe(self, key: str, value: str) -> str:
        if not _NAME.fullmatch(value):
            raise self.error(
                f"{key} must be up to 64 lower-case letters, digits, '-' and '_', not {value!r}",
                key=key,
            )
        return value

    def choice(self, key: str, choices: Collection[str]) -> str:
        value = self.text(key)
        if value not in choices:
            raise self.error(f"{key} cannot be {value!r}", tip=suggest(value, choices), key=key)
        return value

    def choices(self, key: str, choices: Collection[str]) -> tuple[str, ...]:
        """Return an optional list, each of whose values is one of `choices`."""
        for value in self.texts(key, ()):
            if value not in choices:
                raise self.error(
                    f"{key} cannot hold {value!r}", tip=suggest(value, choices), key=key
                )
        return self.texts(key, ())

    def flag(self, key: str) -> bool:
        value: bool = self._get(key, bool, "true or false, without quotes", None)
        return value

    def number(self, key: str, default: int | None = None, *, minimum: int, maximum: int) -> int:
        value: int = self._get(key, int, "a whole number", default)
        if not minimum <= value <= maximum:
            raise self.error(f"{key} must be from {minimum} to {maximum}, not {value}", key=key)
        return value

    def texts(self, key: str, default: tuple[str, ...] | None = None) -> tuple[str, ...]:
        return self._list(key, str, "a list of quoted texts", default)

    def requirements(self, key: str) -> tuple[str, ...]:
        return tuple(self.requirement(key, text) for text in self.texts(key))

    def requirement(self, key: str, text: str) -> str:
        """Return `text`, which came from `key`, if it is a requirement."""
        try:
            Requirement(text)
        except InvalidRequirement:
            raise self.error(f"{key} holds {text!r}, not a valid requirement", key=key) from None
        return text

    def licence(self, key: str, text: str) -> str:
        """Return `text`, which came from `key`, as a normalized SPDX expression."""
        try:
            return canonicalize_license_expression(text)
        except InvalidLicenseExpression:
            raise self.error(
                f"{key} holds {text!r}, which is not an SPDX licence expression",
                tip="Use an id such as BSD-3-Clause, or LicenseRef-NAME if SPDX has none.",
                key=key,
            ) from None

    def numbers(self, key: str, default: tuple[int, ...] | None = None) -> tuple[int, ...]:
        return self._list(key, int, "a list of whole numbers", default)

    def path(self, key: str, root: Path) -> PurePosixPath:
        """Return a path that exists in the project at `root`, relative to it."""
        return self._inside(key, self.text(key), root)

    def paths(self, key: str, root: Path) -> tuple[PurePosixPath, ...]:
        return tuple(self._inside(key, text, root) for text in self.texts(key, ()))

    def table(self, key: str, keys: Collection[str], *, optional: bool = False) -> "Table":
        values = self._get(key, dict, f"a [{key}] table", {} if optional else None)
        return Table(values, self._location.table(key), keys)

    def open_table(self, key: str) -> "Table":
        """Return an optional table that may have any keys."""
        return self.table(key, self._get(key, dict, f"a [{key}] table", {}), optional=True)

    def names(self) -> list[str]:
        """Return the table's keys, which must follow the same rule as `name`."""
        return [self._safe("a key", key) for key in self._values]

    def text_table(self, key: str) -> dict[str, str]:
        """Return an optional table that may have any keys, and whose values are text."""
        table = self.open_table(key)
        return {name: table.text(name) for name in table._values}

    def tables(self, key: str, keys: Collection[str]) -> list["Table"]:
        entries = self._list(key, dict, f"a list of [[{key}]] tables", ())
        locations = self._location.tables(key, len(entries))
        return [
            Table(entry, location, keys) for entry, location in zip(entries, locations, strict=True)
        ]

    def _inside(self, key: str, text: str, root: Path) -> PurePosixPath:
        path = PurePosixPath(text)
        if path.is_absolute() or ".." in path.parts or not (root / path).exists():
            raise self.error(
                f"{key} names {text!r}, which is not in the project",
                tip="Give a path relative to the project's top folder.",
                key=key,
            )
        return path

    def _get(self, key: str, kind: type, expected: str, default: Any) -> Any:
        if key not in self._values:
            if default is None:
                raise self.error(f"{key} is missing", tip=f"Add it, as {expected}.", key=key)
            return default
        value = self._values[key]
        if type(value) is not kind:  # isinstance would accept a bool as an int
            raise self.error(f"{key} must be {expected}, not {value!r}", key=key)
        return value

    def _list(self, key: str, kind: type, expected: str, default: Any) -> tuple[Any, ...]:
        items = self._get(key, list, expected, default)
        if any(type(item) is not kind for item in items):
            raise self.error(f"{key} must be {expected}, not {items!r}", key=key)
        return tuple(items)

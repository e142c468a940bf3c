"""How a project's cibuildwheel settings say to test a wheel.

cibuildwheel's own reader resolves them, so platform tables, overrides, inheritance and CIBW_*
variables mean here what they mean there.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from cibuildwheel.environment import EnvironmentParseError, ParsedEnvironment, parse_environment
from cibuildwheel.errors import FatalError
from cibuildwheel.options import (
    CONFIG_FILE_NAMES,
    EnvironmentFormat,
    ListFormat,
    OptionsReader,
    OptionsReaderError,
)
from cibuildwheel.selector import selector_matches
from cibuildwheel.typing import PlatformName

from tenure_release.errors import BadInput
from tenure_release.settings.policy import MatrixRules
from tenure_release.settings.table import read_toml

CONFIG_FILES = CONFIG_FILE_NAMES

_OPTIONS = re.compile(r"test-(command|requires|extras|groups|sources|skip)|before-test")
_ENVIRONMENTS = re.compile(r"(test-)?environment|environment-pass")
_STRUCTURE = ("select", "inherit")
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class WheelTests:
    """The settings for one build identifier, such as cp312-manylinux_x86_64."""

    skipped: bool
    command: str | None  # None if the project has no test command for any wheel
    before: str
    requires: tuple[str, ...]  # pip's arguments
    extras: tuple[str, ...]
    groups: tuple[str, ...]
    sources: tuple[str, ...]
    passed_variables: tuple[str, ...]
    environment: ParsedEnvironment


def public_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the CIBW_* variables that choose the tests. Those that set an environment are left
    out, since they may hold secrets."""
    return {name: text for name, text in environment.items() if _OPTIONS.fullmatch(_option(name))}


def settings_text(root: Path, rules: MatrixRules, environment: Mapping[str, str]) -> str:
    """Return the values of the settings that choose the tests, for every wheel together."""

    def values(setting: object) -> str:
        if isinstance(setting, dict):
            kept = (each for key, each in setting.items() if not _ENVIRONMENTS.fullmatch(key))
            return values(list(kept))
        return " ".join(map(values, setting)) if isinstance(setting, list) else str(setting)

    file = _config_file(root)
    return values([_read(file) if file else {}, _variables(rules), public_variables(environment)])


def wheel_tests(
    root: Path, identifier: str, rules: MatrixRules, environment: Mapping[str, str], cell: str = ""
) -> WheelTests:
    """`environment` holds the CIBW_* variables. They override the policy's `rules`, and both
    override the project's file.

    A pure wheel has the identifier of a native one, so the wheel can also be skipped by the exact
    name of its `cell`.
    """
    file, variables = _config_file(root), _variables(rules) | dict(environment)
    try:
        reader = _Reader(file, platform=_platform(identifier), env=variables)
        skip = reader.get("test-skip", env_plat=False, option_format=ListFormat(sep=" "))
        with reader.identifier(identifier):
            command = reader.get("test-command", option_format=ListFormat(sep=" && "))
            named = command or "'test-command'" in repr(reader.config_options)
            environments = (
                reader.get(name, option_format=EnvironmentFormat())
                for name in ("environment", "test-environment")
            )
            return WheelTests(
                skipped=selector_matches(skip, identifier) or cell in skip.split(),
                command=command if named else None,
                before=reader.get("before-test", option_format=ListFormat(sep=" && ")),
                requires=_words(reader, "test-requires"),
                extras=tuple(" ".join(_words(reader, "test-extras")).replace(",", " ").split()),
                groups=_words(reader, "test-groups"),
                sources=_words(reader, "test-sources"),
                passed_variables=_words(reader, "environment-pass"),
                environment=parse_environment(" ".join(environments)),
            )
    except (OptionsReaderError, EnvironmentParseError, FatalError, ValueError) as error:
        raise BadInput(
            f"cannot read cibuildwheel's test settings for {identifier}: {error}",
            tip=f"Check {file.name if file else 'pyproject.toml'} and the CIBW_* variables.",
        ) from None


class _Reader(OptionsReader):
    def _load_file(self, filename: Path) -> tuple[dict[str, Any], dict[str, Any]]:
        if filename.name not in CONFIG_FILES:  # cibuildwheel's own defaults
            return super()._load_file(filename)
        settings = _read(filename)
        return settings, settings.get(self.platform, {})


def _read(file: Path) -> dict[str, Any]:
    """Keep only the settings for tests. The wheels may come from another version of cibuildwheel,
    with build settings that this one refuses."""

    def expect(value: object, kind: type[_Value], key: str) -> _Value:
        if not isinstance(value, kind):
            raise BadInput(f"{file.name}: cibuildwheel's setting {key} cannot be {value!r}")
        return value

    def kept(table: object, name: str) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in expect(table, dict, name).items():
            if key in ("linux", "macos", "windows") or (key == "inherit" and type(value) is dict):
                result[key] = kept(value, key)
            elif key == "overrides":
                result[key] = [kept(each, key) for each in expect(value, list, key)]
            elif _ENVIRONMENTS.fullmatch(key) and isinstance(value, dict):
                result[key] = value
            elif _OPTIONS.fullmatch(key) or _ENVIRONMENTS.fullmatch(key) or key in _STRUCTURE:
                for each in value if isinstance(value, list) else [value]:
                    expect(each, str, key)
                result[key] = value
        return result

    tools = expect(read_toml(file)[0].get("tool", {}), dict, "tool")
    return kept(tools.get("cibuildwheel", {}), "tool.cibuildwheel")


def _config_file(root: Path) -> Path | None:
    return next((root / name for name in CONFIG_FILES if (root / name).is_file()), None)


def _variables(rules: MatrixRules) -> dict[str, str]:
    given = {
        "CIBW_TEST_COMMAND": rules.command,
        "CIBW_TEST_REQUIRES": shlex.join(rules.requires),
        "CIBW_TEST_SKIP": " ".join(rules.skip),
    }
    return {name: text for name, text in given.items() if text}


def _option(variable: str) -> str:
    match = re.fullmatch(r"CIBW_(\w+?)(_LINUX|_MACOS|_WINDOWS)?", variable)
    return match[1].lower().replace("_", "-") if match else ""


def _platform(identifier: str) -> PlatformName:
    return "windows" if "-win" in identifier else "macos" if "-macosx" in identifier else "linux"


def _words(reader: OptionsReader, name: str) -> tuple[str, ...]:
    return tuple(shlex.split(reader.get(name, option_format=ListFormat(" ", quote=shlex.quote))))

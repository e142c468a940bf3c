"""Every command, flag and entry point is kept for good. public.txt must never lose a line."""

import tomllib
from pathlib import Path

from support.commands import usage_lines
from support.release import ROOT
from tenure_release import cli

PINNED = Path(__file__).with_name("public.txt").read_text().splitlines()


def entry_points():
    """Those of tenure-release, and those by which the library finds its plugins."""
    for file in ROOT / "release/pyproject.toml", *ROOT.glob("packaging/*/pyproject.toml"):
        project = tomllib.loads(file.read_text())["project"]
        groups = {"console_scripts": project.get("scripts", {}), **project.get("entry-points", {})}
        for group, names in groups.items():
            yield from (f"{project['name']} has the entry point {group}: {name}" for name in names)


def lines():
    usage = (line for command in cli.COMMANDS for line in usage_lines(cli._parser(command)))
    return sorted({*usage, *entry_points()})


def test_commands_flags_and_entry_points_are_the_pinned_ones():
    assert lines() == PINNED


def test_every_released_line_is_still_pinned():
    released = (Path(__file__).parents[1] / "released/v1/commands.txt").read_text().splitlines()
    assert "$ tenure-release verify --quick" in released
    assert set(released) - set(PINNED) == set()

"""What all commands share: the help, the version, and importing only what a command needs."""

import importlib.metadata
import pkgutil
import subprocess
import sys

import pytest

from support.release import release
from tenure_release import cli


def test_every_module_but_the_shared_options_is_a_command():
    modules = {each.name for each in pkgutil.iter_modules(cli.__path__)}
    assert modules - {"options"} == set(cli.COMMANDS)


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_argument_is_explained(command, capsys):
    parser = cli._parser(command)
    with pytest.raises(SystemExit, match="0"):
        parser.parse_args([command, "--help"])
    assert f"usage: tenure-release {command} [-h]" in capsys.readouterr().out
    actions = parser._actions[-1].choices[command]._actions
    assert len(actions) > 1
    assert [each.dest for each in actions if not each.help] == []


def test_version_is_the_installed_one():
    expected = f"tenure-release {importlib.metadata.version('tenure-release')}\n"
    assert release("--version").assert_ok().stdout == expected


def test_source_that_is_not_installed_still_runs(monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(SystemExit, match="0"):
        cli._parser(None).parse_args(["--version"])
    assert "not installed" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "unwanted"),
    [(None, {"requests", "msgspec"}), ("tally", {"capstone", "twine"}), ("verify", {"twine"})],
)
def test_command_does_not_import_what_only_others_need(command, unwanted):
    program = f"import sys, tenure_release.cli as c; c._parser({command!r}); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-P", "-c", program], text=True).split()
    assert unwanted.isdisjoint(imported)

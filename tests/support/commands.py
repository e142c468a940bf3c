"""Describes a command line, for the tests that pin one."""

import argparse


def usage_lines(parser):
    """Yield a line for each command, option and argument of an argparse parser."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield f"$ {command.prog}"
                yield from usage_lines(command)
        elif not isinstance(action, argparse._HelpAction):
            value = "" if action.nargs == 0 else " VALUE"
            values = [f" {choice}" for choice in action.choices or ()] or [value]
            for name in action.option_strings or [""]:
                yield from (f"$ {parser.prog} {name}".rstrip() + each for each in values)

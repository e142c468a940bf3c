"""`tenure-release run`."""

import subprocess
from argparse import REMAINDER, ArgumentParser, Namespace

from tenure_release.cli import options
from tenure_release.environments.toolchain import toolchain_for
from tenure_release.errors import BadInput
from tenure_release.settings.project import load_project
from tenure_release.system import process


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project(parser)
    options.add_tags(parser, several=False)
    parser.add_argument("variant", metavar="VARIANT", help="the variant whose toolchain to use")
    parser.add_argument("program", metavar="PROGRAM", help="the program to run")
    parser.add_argument("arguments", nargs=REMAINDER, metavar="ARGUMENT", help="its arguments")


def run(args: Namespace) -> int:
    project = load_project(args.project)
    packaging, target = project.require_packaging(), project.target(args.variant)
    tag, *others = packaging.select_tags(args.platform, args.abi)
    if others:
        raise BadInput("a program runs with one toolchain", tip="Name one platform and one ABI.")
    variables = toolchain_for(packaging, target, tag if target.native else None).variables
    variables |= process.network_settings()
    program = process.require(args.program, variables["PATH"])
    return subprocess.call([program, *args.arguments], env=variables)

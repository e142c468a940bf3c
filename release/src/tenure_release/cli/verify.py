"""`tenure-release verify`."""

import re
import shutil
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from tenure_release.cli import options
from tenure_release.errors import BadInput
from tenure_release.evidence.records import write_record
from tenure_release.output.console import progress, show
from tenure_release.system.files import atomic_path, scratch
from tenure_release.verify import VerifyOptions, download_candidate, verify


def add_arguments(parser: ArgumentParser) -> None:
    options.add_engine(parser)
    add = parser.add_argument
    add("candidate", metavar="CANDIDATE", help="the candidate's folder or URL")
    add("--keys", type=options.path, required=True, help="the KEYS file from the repository")
    add(
        "--expect",
        type=_sha256,
        metavar="SHA256",
        help="the manifest's hash, as the call to vote gives it",
    )
    add(
        "--source",
        type=options.path,
        metavar="CLONE",
        help="also compare the sdist, the roster and the policy with the commit in this git clone",
    )
    add(
        "--quick",
        action="store_true",
        help="leave out the rebuild and the tests, and so run none of the candidate's code",
    )
    add("--no-rebuild", action="store_true", help="run the tests, but do not rebuild the wheels")
    add("--report", type=options.path, metavar="FILE", help="write a report for you to sign")
    add(
        "--save",
        type=options.path,
        metavar="FOLDER",
        help="keep the downloaded candidate here, if it passes",
    )
    add(
        "--profile",
        choices=("quick", "release"),
        default="quick",
        help="the set of test cells to run (default: quick)",
    )


def run(args: Namespace) -> int:
    hosted = "://" in args.candidate
    folder = Path(args.candidate).absolute()
    if args.save and (not hosted or args.save.exists()):
        raise BadInput("--save takes a new folder, for a candidate that is given by its URL")
    if args.report:
        options.require_new_file(args.report, "--report", candidate=args.save or folder)
    rebuild, profile = not (args.quick or args.no_rebuild), None if args.quick else args.profile
    checks = VerifyOptions(
        args.expect, rebuild, profile, args.engine, args.image, args.pull_timeout, args.source
    )
    with atomic_path(args.save) if args.save else scratch() as work:
        if hosted:
            folder = download_candidate(args.candidate, args.keys, args.expect, work)
        result = verify(folder, args.keys, checks)
        if folder == work:
            result.report.not_checked.append("extra files on the server, which cannot be listed")
        progress("verify", "for your reply, under your vote:")
        show(result.report.describe())  # before the report is written, since the disk may be full
        if args.report:
            write_record(args.report, result.report)
            progress("verify", f"sign the report with: gpg --armor --detach-sign {args.report}")
        result.require_pass()
        if args.save and folder != work:
            shutil.copytree(folder, work)
    return 0


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", text.strip().lower()):
        raise ArgumentTypeError(f"{text!r} is not 64 hexadecimal digits")
    return text.strip().lower()

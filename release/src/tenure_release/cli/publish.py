"""`tenure-release publish`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from tenure_release.cli import options
from tenure_release.output.console import show
from tenure_release.publish import PATIENCE_SECONDS, PublishRequest, publish


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("candidate", type=options.path, metavar="CANDIDATE", help="the candidate's folder")
    add("--thread", type=options.path, required=True, help=options.THREAD_HELP)
    add("--repository-url", required=True, metavar="URL", help="the index's upload URL")
    add(
        "--index-url",
        metavar="URL",
        help="the URL of the index's simple API; not needed for PyPI, pypiserver or devpi",
    )
    add("--dry-run", action="store_true", help="check everything, but upload and record nothing")
    add(
        "--source",
        type=options.path,
        metavar="CLONE",
        help="compare the sdist, the roster and the policy with their commit in this clone",
    )
    add(
        "--attestations",
        type=options.path,
        metavar="FOLDER",
        help="upload each file with its PEP 740 attestation, FOLDER/FILE.publish.attestation",
    )
    options.add_rulings(parser)
    add(
        "--report",
        type=options.path,
        action="append",
        default=[],
        metavar="FILE",
        help="a voter's report from verify, with FILE.asc beside it; can be repeated",
    )
    add(
        "--patience",
        type=options.duration,
        default=PATIENCE_SECONDS,
        metavar="TIME",
        help="how long to keep retrying a request that fails or hangs "
        f"(default: {PATIENCE_SECONDS // 60}m)",
    )
    add(
        "--keys",
        type=options.path,
        default="release/KEYS",
        help="the KEYS file from the repository (default: release/KEYS)",
    )
    add(
        "--waive",
        type=_waiver,
        action="append",
        default=[],
        metavar="VARIANT=REASON",
        help="publish a GPU variant that was not tested on a real GPU; can be repeated",
    )


def run(args: Namespace) -> int:
    request = PublishRequest(
        args.candidate,
        args.keys,
        args.thread,
        args.repository_url,
        index_url=args.index_url,
        rulings=args.resolve,
        reports=args.report,
        waivers=dict(args.waive),
        patience=args.patience,
        dry_run=args.dry_run,
        attestations=args.attestations,
        source=args.source,
    )
    show(publish(request).describe())
    return 0


def _waiver(text: str) -> tuple[str, str]:
    variant, _, reason = text.partition("=")
    if not reason.strip():
        raise ArgumentTypeError(f"{text!r} gives no reason: write VARIANT=REASON")
    return variant.strip(), reason.strip()

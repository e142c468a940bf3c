"""`tenure-release rc`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tenure_release.candidate.manifest import MANIFEST, Manifest, record_folder
from tenure_release.candidate.numbering import tag_name
from tenure_release.candidate.summary import HEADER, summary_rows
from tenure_release.cli import options
from tenure_release.evidence.records import read_record
from tenure_release.output.console import show, table
from tenure_release.pipeline import CandidateOptions, make_candidate


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_and_dist(parser)
    options.add_engine(parser)
    add = parser.add_argument
    add(
        "--number",
        type=options.number(1, 9999),
        required=True,
        help="the candidate's number, such as 2 for rc2",
    )
    add("--base-url", required=True, help="the URL at which you will host the candidate's folder")
    add("--key", help="the gpg key to sign with (default: your key in release/KEYS)")
    add(
        "--from",
        dest="prebuilt",
        type=options.path,
        metavar="FOLDER",
        help="take the sdist and the wheels from this folder, instead of building them",
    )
    add("--no-matrix", action="store_true", help="run no tests; the candidate will say so")


def run(args: Namespace) -> int:
    chosen = CandidateOptions(
        args.number,
        args.base_url,
        args.key,
        lambda packaging: options.chosen_engine(args, packaging),
        args.prebuilt,
        matrix=not args.no_matrix,
    )
    candidate = make_candidate(args.project, options.dist_folder(args), chosen)
    manifest = show_summary(candidate)
    show(f"\n1. Host {candidate} at {args.base_url}")
    show(f"2. Push the tag {tag_name(manifest.version, manifest.rc)}")
    show(f"3. Send {record_folder(candidate) / 'vote.eml'}, or open an issue with vote.md")
    return 0


def show_summary(candidate: Path) -> Manifest:
    manifest = read_record(candidate / MANIFEST, Manifest)
    show(table(HEADER, summary_rows(candidate, manifest)))
    return manifest

"""The commands from a candidate to a release."""

import json
import shutil
from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path

from tenure_release import pipeline, rehearsal
from tenure_release import publish as publishing
from tenure_release import verify as verifying
from tenure_release.candidate.manifest import MANIFEST, Manifest, record_folder, require_candidate
from tenure_release.candidate.numbering import tag_name
from tenure_release.candidate.summary import HEADER, summary_rows
from tenure_release.commands.wheels import chosen_engine, dist_folder
from tenure_release.errors import BadInput
from tenure_release.evidence.records import read_record, write_record
from tenure_release.output.console import progress, show, table
from tenure_release.settings.policy import VoteRules, load_policy
from tenure_release.settings.project import load_project
from tenure_release.settings.roster import load_roster
from tenure_release.system.files import atomic_path, require_writable, scratch, write_atomic
from tenure_release.tally import Outcome, Tally, count, count_candidate, keep_count, result_letter
from tenure_release.tally.rulings import load_rulings


def rc(args: Namespace) -> int:
    """Build, test, sign and tag a release candidate."""
    project = load_project(args.project)
    candidate = pipeline.make_candidate(
        project,
        dist_folder(args),
        number=args.number,
        base_url=args.base_url,
        key=args.key,
        engine=chosen_engine(args, project),
    )
    _show_summary(candidate)
    show(f"\n1. Host {candidate} at {args.base_url}")
    show(f"2. Push the tag {tag_name(project.version, args.number)}")
    show(f"3. Send {record_folder(candidate) / 'vote.eml'}, or open an issue with vote.md")
    return 0


def verify(args: Namespace) -> int:
    """Check a candidate: signatures, hashes and the audit; then rebuild it and run the matrix."""
    hosted = "://" in args.candidate
    folder = Path(args.candidate).absolute()
    if args.save and (not hosted or args.save.exists()):
        raise BadInput("--save takes a new folder, for a candidate that is given by its URL")
    if args.report:
        _require_new_file(args.report, "--report", outside=args.save or folder)
    rebuild, profile = not (args.quick or args.no_rebuild), None if args.quick else args.profile
    scope = verifying.Scope(
        args.expect, rebuild, profile, args.engine, args.image, args.pull_timeout
    )
    with atomic_path(args.save) if args.save else scratch() as work:
        if hosted:
            folder = verifying.download_candidate(args.candidate, args.keys, args.expect, work)
        result = verifying.verify(folder, args.keys, scope)
        if folder == work:
            result.report.not_checked.append("extra files on the server, which cannot be listed")
        progress("verify", "for your reply, under your vote:")
        show(result.report.describe())  # first, since the disk may be full
        if args.report:
            write_record(args.report, result.report)
            progress("verify", f"sign the report with: gpg --armor --detach-sign {args.report}")
        result.require_pass()
        if args.save and folder != work:
            shutil.copytree(folder, work)
    return 0


def tally(args: Namespace) -> int:
    """Count a vote. Exits 0 only if it has passed."""
    if args.result:
        _require_new_file(args.result, "--result", outside=args.candidate)
    now = args.now or datetime.now(UTC)
    result = _count_candidate(args, now) if args.candidate else _count(args, now)
    show(json.dumps(result.to_json(), indent=2) if args.json else result.describe())
    if not (letter := result_letter(result)):
        if args.result or args.candidate:
            progress("tally", "there is no result mail, since the vote has no result yet")
    elif args.result:
        markdown = args.result.suffix.lower() == ".md"
        write_atomic(args.result, letter.as_markdown() if markdown else letter.as_mail())
    elif args.candidate:
        progress("tally", f"send {record_folder(args.candidate) / 'result.eml'}, or post result.md")
    return 0 if result.outcome == Outcome.PASSED else 1


def publish(args: Namespace) -> int:
    """Verify and count again, upload a candidate whose vote has passed, and compare the result."""
    order = publishing.Order(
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
    )
    show(publishing.publish(order).describe())
    return 0


def rehearse(args: Namespace) -> int:
    """Run every stage on this machine, with a throwaway key and a loopback index."""
    project = load_project(args.project)
    candidate = rehearsal.rehearse(project, dist_folder(args), chosen_engine(args, project))
    show("")
    _show_summary(candidate)
    return 0


def _count(args: Namespace, now: datetime) -> Tally:
    if not args.voters:
        raise BadInput(
            "give --voters FILE, or --candidate FOLDER", tip="See: tenure-release tally --help"
        )
    rules = load_policy(args.policy).vote if args.policy else VoteRules()
    rulings = load_rulings(args.resolve) if args.resolve else ()
    if not (roster := load_roster(args.voters)):
        raise BadInput(f"{args.voters} lists no voter", tip="Add a [[voter]] table for each.")
    return count(args.thread, roster, rules, now=now, subject=args.subject, rulings=rulings)


def _count_candidate(args: Namespace, now: datetime) -> Tally:
    if args.voters or args.policy or args.subject:
        raise BadInput("--candidate has its own voters, policy and call: leave the others out")
    require_candidate(args.candidate)
    record = record_folder(args.candidate)
    result = count_candidate(args.candidate, record, args.thread, now=now, rulings=args.resolve)
    keep_count(record, result)
    return result


def _require_new_file(path: Path, option: str, outside: Path | None) -> None:
    if path.exists():
        raise BadInput(f"{path} exists", tip=f"Give {option} a new file, or remove that one.")
    if outside and path.resolve().is_relative_to(outside.resolve()):
        raise BadInput(
            f"{path} is in the candidate, which never changes", tip="Put it beside that."
        )
    require_writable(path.parent, f"Choose another place for {option}.")


def _show_summary(candidate: Path) -> None:
    show(table(HEADER, summary_rows(candidate, read_record(candidate / MANIFEST, Manifest))))

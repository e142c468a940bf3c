"""`tenure-release tally`."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import UTC, datetime

from tenure_release.candidate.manifest import record_folder, require_candidate
from tenure_release.cli import options
from tenure_release.errors import BadInput
from tenure_release.output.console import progress, show
from tenure_release.settings.policy import VoteRules, load_policy
from tenure_release.settings.roster import load_roster
from tenure_release.system.files import write_atomic
from tenure_release.tally import (
    Outcome,
    Tally,
    count,
    count_candidate,
    draft_result_mail,
    load_rulings,
    save_count,
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("thread", type=options.path, metavar="THREAD", help=options.THREAD_HELP)
    add(
        "--candidate",
        type=options.path,
        metavar="FOLDER",
        help="count the vote on this candidate, with its roster and policy, and save the result "
        "in its record",
    )
    add(
        "--voters",
        type=options.path,
        metavar="FILE",
        help="the roster, voters.toml; required without --candidate",
    )
    add("--policy", type=options.path, help="policy.toml (default: a quorum of 3, and 72 hours)")
    add(
        "--subject",
        metavar="TEXT",
        help="if THREAD holds several votes, count the one whose subject has this text",
    )
    add(
        "--now",
        type=_time,
        metavar="ISO_TIME",
        help="measure how long the vote has been open up to this time (UTC if it has no zone)",
    )
    options.add_rulings(parser)
    add(
        "--result",
        type=options.path,
        metavar="FILE",
        help="write the result mail, or Markdown if FILE ends in .md",
    )
    add("--json", action="store_true", help="print the tally as JSON")


def run(args: Namespace) -> int:
    if args.result:
        options.require_new_file(args.result, "--result", candidate=args.candidate)
    now = args.now or datetime.now(UTC)
    result = _count_candidate(args, now) if args.candidate else _count(args, now)
    show(json.dumps(result.to_json(), indent=2) if args.json else result.describe())
    if not (draft := draft_result_mail(result)):
        if args.result or args.candidate:
            progress("tally", "there is no result mail, since the vote has no result yet")
    elif args.result:
        markdown = args.result.suffix.lower() == ".md"
        write_atomic(args.result, draft.as_markdown() if markdown else draft.as_mail())
    elif args.candidate:
        progress("tally", f"send {record_folder(args.candidate) / 'result.eml'}, or post result.md")
    return 0 if result.outcome == Outcome.PASSED else 1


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
        raise BadInput(
            "--candidate has its own voters, policy and call to vote",
            tip="Leave out --voters, --policy and --subject.",
        )
    require_candidate(args.candidate)
    record = record_folder(args.candidate)
    result = count_candidate(args.candidate, record, args.thread, now=now, rulings=args.resolve)
    save_count(record, result)
    return result


def _time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a time such as 2030-01-31T12:00Z") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)

"""Votes on the demo's candidates, and their upload."""

from support.release import read_json, release
from support.release.indexes import CREDENTIALS
from tenure_release.candidate.manifest import record_folder
from tenure_release.rehearsal.vote import write_thread
from tenure_release.settings.policy import VoteRules
from tenure_release.settings.roster import load_roster

WAIVE = ("--waive", "gpu=no GPU was at hand")


def hold_vote(candidate, voters=2, hours=72):
    thread = candidate.with_name(f"{candidate.name}.mbox")
    thread.unlink(missing_ok=True)
    roster = load_roster(candidate / "voters.toml")[:voters]
    write_thread(thread, record_folder(candidate) / "vote.eml", roster, VoteRules(hours=hours))
    return thread


def publish_arguments(candidate, url, *options, thread=None):
    keys = candidate.parents[2] / "release/KEYS"
    thread = thread or hold_vote(candidate)
    return [
        "publish",
        candidate,
        "--thread",
        thread,
        "--repository-url",
        url,
        "--keys",
        keys,
        *options,
    ]


def publish(candidate, url, *options, thread=None, **variables):
    arguments = publish_arguments(candidate, url, *options, thread=thread)
    return release(*arguments, **CREDENTIALS | variables)


def voted(candidate):
    """What an index must hold in the end."""
    manifest = read_json(candidate / "manifest.json")
    return {each["file"]: manifest["files"][each["file"]] for each in manifest["distributions"]}

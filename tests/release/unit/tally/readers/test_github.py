"""A GitHub issue counts as an mbox does."""

import dataclasses
import json
import re
from datetime import timedelta

import pytest

from support.release import ROOT
from support.release.mails import (
    HASH1,
    HASH2,
    RC1,
    ROSTER,
    START,
    call,
    count_at,
    mail,
    votes,
)
from tenure_release.errors import BadInput


def post(login, body, hour=1, **more):
    return {
        "author": login and {"login": login},
        "authorAssociation": "OWNER",
        "body": body,
        "createdAt": f"{START + timedelta(hours=hour):%Y-%m-%dT%H:%M:%SZ}",
        "url": f"https://example.org/issues/1#{login}-{hour}",
    } | more


def issue(*comments, **more):
    body = f"Manifest SHA-256: `{HASH1}`\r\n\r\n- [ ] +1\r\n- [ ] -1"
    return post("voter1", body, 0, title=RC1, comments=comments) | more


THREE = [post(f"Voter{n}", "+1") for n in (2, 3, 4)]


@pytest.fixture
def tally(tmp_path):
    def run(content, encoding="utf-8", **options):
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (tmp_path / "issue.json").write_text(text, encoding=encoding)
        return count_at(tmp_path / "issue.json", **options)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_issue_passes_however_a_shell_saved_it(tally, encoding):
    result = tally(issue(*THREE, post("guest", "-1, trop tôt")), encoding, manifest_sha256=HASH1)
    assert (result.outcome, result.source.suffix) == ("passed", ".json")
    shown = "-1, trop t\ufffdt" if encoding == "cp1252" else "-1, trop tôt"  # nothing declares it
    assert [(each.voter, each.line) for each in result.ballots if not each.binding] == [
        ("@guest", shown)
    ]


def test_ids_are_logins_only_until_the_roster_names_one(tally):
    roster = [dataclasses.replace(ROSTER[1], github="two"), *ROSTER[2:]]
    result = tally(issue(post("TWO", "+1"), post("voter3", "+1")), roster=roster)
    assert {each.voter: each.binding for each in result.ballots} == {
        "voter2": True,
        "@voter3": False,
    }


def test_mail_cannot_borrow_a_login(tmp_path):
    (tmp_path / "mbox").write_bytes(call() + mail("guest", "+1", From="@voter2"))
    assert votes(count_at(tmp_path / "mbox")) == {}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("- [x] +1\r\n- [ ] -1", {"voter2": 1}),
        ("**+1** (binding)", {"voter2": 1}),
        ("~~+1~~ -1", {"voter2": -1}),
        ("> +1\r\n\r\nThanks!", {}),
        ("<!--\n+1\n-->", {}),
        ("```\n+1\n```", {}),
        (f"+1\n\nManifest SHA-256: {HASH2}", {}),
    ],
)
def test_markdown_is_read_as_it_is_shown(tally, body, expected):
    assert votes(tally(issue(post("voter2", body)))) == expected


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"includesCreatedEdit": True}, "edited"),
        ({"isMinimized": True}, "hidden"),
        ({"author": None}, "who wrote it"),
        ({"body": ":+1:"}, ""),
    ],
)
def test_doubtful_comment_goes_to_review(tally, change, reason):
    result = tally(issue(*THREE[:2], THREE[2] | change))
    assert (result.outcome, len(result.ballots)) == ("needs-review", 2)
    assert reason in result.review[0].reason


@pytest.mark.parametrize(
    ("content", "outcome"),
    [
        (issue(*THREE, title=f"[CANCELED] {RC1}"), "cancelled"),
        (issue(*THREE, post("voter1", "**[CANCEL]** It is broken.", 2)), "cancelled"),
        (issue(*THREE, post("guest", "[CANCEL]", 2)), "needs-review"),
        (issue(*THREE, post("voter1", "[CANCEL]", 2, includesCreatedEdit=True)), "needs-review"),
        (issue(*THREE, stateReason="NOT_PLANNED"), "needs-review"),
        (issue(*THREE, title=f"{RC1} (withdrawn)"), "needs-review"),
        (issue(*THREE, stateReason="COMPLETED", title=f"[RESULT]{RC1}"), "passed"),
        (issue(*THREE, title="Release tenure 0.1.0 rc1"), "passed"),
    ],
)
def test_issue_can_be_cancelled(tally, content, outcome):
    assert tally(content).outcome == outcome


@pytest.mark.parametrize(
    ("comments", "state", "outcome"),
    [
        ([], {"closedAt": "2026-03-05T09:59:00Z"}, "needs-review"),
        ([], {"closedAt": "2026-03-05T10:00:00Z"}, "passed"),
        ([], {"closedAt": None, "state": "OPEN"}, "passed"),
        ([], {"state": "CLOSED"}, "needs-review"),
        ([post("voter1", "See issue 2.", 4)], {"stateReason": "COMPLETED"}, "needs-review"),
        ([post("voter1", "Thanks, all.", 73)], {"stateReason": "COMPLETED"}, "passed"),
    ],
)
def test_issue_that_was_closed_early_has_not_passed(tally, comments, state, outcome):
    assert tally(issue(*THREE, *comments, **state)).outcome == outcome


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n"title": ', "line 2 is not JSON"),
        ({"comments": []}, "missing required field"),
        ([], "not a GitHub issue"),
        (issue(post("voter2", "+1", createdAt="soon")), r"comments\[0\]\.createdAt"),
        ("[" * 10**5, "not a GitHub issue"),
    ],
    ids=["cut", "fields", "list", "date", "deep"],
)
def test_bad_export_is_refused_with_the_command(tally, content, cause):
    with pytest.raises(BadInput, match=cause) as caught:
        tally(content)
    assert "gh issue view" in caught.value.tip


def test_issues_time_is_shown_in_utc(tally):
    result = tally(issue(createdAt="2026-03-02T15:30:00+05:30"))
    assert "Called 2026-03-02 10:00 UTC in" in result.describe()


# As `gh issue view --json` lists them in version 2.23. gh refuses any other.
DEBIAN_12_FIELDS = {
    *("assignees", "author", "body", "closed", "closedAt", "comments", "createdAt", "id", "labels"),
    *("milestone", "number", "projectCards", "reactionGroups", "state", "title", "updatedAt"),
    "url",
}


def test_each_gh_command_asks_only_for_fields_that_debian_12_has():
    for folder, pattern in (("docs", "*.md"), ("release/src", "*.py")):
        text = "".join(file.read_text("utf-8") for file in (ROOT / folder).rglob(pattern))
        lists = re.findall(r"--json (\w+(?:,\w+)+)", text)
        assert lists
        assert set(",".join(lists).split(",")) <= DEBIAN_12_FIELDS

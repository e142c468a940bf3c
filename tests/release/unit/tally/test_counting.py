"""Counting whole threads: ballots, outcomes and how they are shown."""

import json

import pytest

from support.release.mails import (
    AYES,
    call,
    mail,
    replies,
    votes,
)
from tenure_release.settings.policy import VoteRules
from tenure_release.tally import Outcome


@pytest.mark.parametrize(
    ("bodies", "hours", "outcome"),
    [
        (["+1"] * 3, 72, "passed"),
        (["+1"] * 3, 71.99, "open"),
        (["+1", "+1", "+0.9"], 500, "open"),
        (["-1"] * 3, 72, "open"),
        (["+1"] * 3 + ["-1"] * 2, 72, "passed"),
        (["+1"] * 3 + ["-1"] * 3, 72, "failed"),
        (["+1", "+1", "LGTM"], 72, "needs-review"),
        (["+1", "+1", "LGTM"], 10, "open"),
        (["+1", "LGTM"], 72, "open"),
        (["+1"] * 3 + ["LGTM"], 72, "passed"),
        (["+1"] * 3 + ["-1", "-1", "LGTM"], 72, "needs-review"),
        (["+1"] * 3 + ["-1"] * 3 + ["LGTM"], 72, "needs-review"),
    ],
)
def test_outcome_follows_apaches_rules(tally, bodies, hours, outcome):
    assert tally(call(), replies(*bodies), hours=hours).outcome == outcome


def test_quorum_and_duration_come_from_the_rules(tally):
    rules = VoteRules(quorum=1, hours=2)
    assert tally(call(), replies("+1"), hours=2, rules=rules).outcome is Outcome.PASSED


def test_binding_comes_from_the_roster_alone(tally):
    result = tally(
        call(),
        mail("voter2", "+1 (non-binding)"),
        mail("voter8", "+1 (binding)"),
        mail("guest", "+1 (binding)", From="Voter 3 <guest@example.org>"),
        mail("other", "+1", From="A via dev <other@example.org>", Reply_To="voter4@example.org"),
    )
    assert {ballot.voter: ballot.binding for ballot in result.ballots} == {
        "voter2": True,
        "voter8": False,
        "guest@example.org": False,
        "other@example.org": False,
    }


def test_non_binding_doubt_cannot_change_the_outcome(tally):
    result = tally(call(), replies("+1", "+1"), mail("guest", "Looks fine to me"))
    assert (result.outcome, len(result.review)) == ("open", 1)


def test_latest_ballot_stands_across_addresses_and_file_order(tally):
    result = tally(
        call(), mail("voter2", "fixed, +1", 5, From="V2@work.example.org"), mail("voter2", "-1")
    )
    assert [(ballot.voter, ballot.vote) for ballot in result.ballots] == [("voter2", 1)]


def test_later_clear_ballot_settles_a_doubt(tally):
    result = tally(call(), replies("+1", "+1", "LGTM"), mail("voter3", "+1", 2))
    assert (result.outcome, result.review) == ("passed", ())


def test_later_doubt_puts_a_ballot_in_question(tally):
    result = tally(call(), AYES, mail("voter3", "I withdraw my vote", 2))
    assert (result.outcome, votes(result)["voter3"]) == ("needs-review", 1)


def test_undated_ballot_counts_unless_its_order_matters(tally):
    assert votes(tally(call(), mail("voter2", "-1", Date=None))) == {"voter2": -1}
    assert tally(call(), AYES, mail("voter2", "-1", 2, Date="soon")).outcome == "needs-review"


def test_caller_votes_only_explicitly(tally):
    assert votes(tally(call())) == {}
    assert votes(tally(call(body="[ ] +1\n[ ] -1\n\nHere is my +1."))) == {"voter1": 1}


def test_same_message_id_is_read_once(tally):
    result = tally(call(), call(), *[mail("voter2", "+1"), mail("voter3", "LGTM")] * 2)
    assert (len(result.ballots), len(result.review)) == (1, 1)


def test_box_ticked_in_the_quoted_call_goes_to_review(tally):
    ticked = "On Monday, A wrote:\n> [X] +1 Release it\n> [ ] -1 Do not"
    result = tally(call(), replies("+1", "+1", ticked))
    assert (result.outcome, result.review[0].line) == ("needs-review", "[X] +1 Release it")
    thanks = mail("voter3", f"{ticked}\nThanks", In_Reply_To="<voter2.1@example.org>")
    parent = "[X] +1 Release it\n[ ] -1 Do not"
    assert tally(call(), replies("+1", parent), thanks).review == ()


def test_automatic_reply_is_no_ballot(tally):
    away = mail("voter3", "+1", Auto_Submitted="auto-replied")
    assert tally(call(), replies("+1", "+1"), away).outcome == "needs-review"


@pytest.mark.parametrize(
    "body",
    [
        "My vote is now `-1`",
        "vote = -1",
        "- 1 from me",
        "-100 this is broken",
        "I take it back. The wheel is broken.",
        "Please hold the release, the wheel segfaults.",
        "Thanks, but no.",
        "My +1 was too early.",
        "I can no longer give it a +1.",
        "-----Original Message-----\nFrom: A\n\n-1",
    ],
)
def test_later_words_put_a_plus_one_in_question(tally, body):
    thread = [call(), AYES, mail("voter3", body, 2)]
    assert tally(*thread).outcome == "needs-review"
    assert tally(*thread, mail("voter3", "+1", 3)).outcome == "passed"


@pytest.mark.parametrize(
    "body",
    [
        "The notes are linked from the wiki now.",
        "When will the site have it?",
        "That makes three +1 votes.",
        "Looks good on Arm too.",
        "The typo is not a blocker.",
        "Try a.reshape(2, -1)[-1] for that.",
    ],
)
def test_later_chat_leaves_a_ballot_standing_and_is_shown(tally, body):
    result = tally(call(), AYES, mail("voter3", body, 2))
    assert (result.outcome, result.review) == ("passed", ())
    assert result.to_json()["remarks"] == [
        {
            "voter": "voter3",
            "by_caller": False,
            "message_id": "<voter3.2@example.org>",
            "text": body,
        }
    ]


def test_json_holds_each_ballot_and_doubt(tally):
    report = json.loads(json.dumps(tally(call(), replies("Hello\n+1. Nice", "LGTM")).to_json()))
    assert report["outcome"] == "open"
    assert report["ballots"] == [
        {
            "voter": "voter1",
            "vote": 1,
            "binding": True,
            "message_id": "<voter1.1@example.org>",
            "line": "+1. Nice",
            "ruled": False,
        }
    ]
    assert [(doubt["voter"], doubt["line"]) for doubt in report["review"]] == [("voter2", "LGTM")]


def test_description_shows_its_evidence_without_control_characters(tally):
    text = tally(call(), replies("+1. \x1b[2J\u202e", "LGTM\a")).describe()
    assert "+1 voter1 (binding) in <voter1.1@example.org>\n     | +1. \\x1b[2J\\u202e" in text
    assert "it gives an opinion, but no +1, 0 or -1. The sender settles it by" in text
    assert "\n     | LGTM\\x07" in text
    assert text.endswith("open (1 binding +1 and 0 binding -1, 2 short of the quorum of 3)")

"""Mails that end a vote, or may."""

import pytest

from support.release.mails import (
    AYES,
    HASH1,
    RC1,
    RC2,
    RC10,
    call,
    mail,
    replies,
    votes,
)
from tenure_release.tally import Outcome


@pytest.mark.parametrize("parent", [None, "<rc1@example.org>"])
@pytest.mark.parametrize("tag", ["[CANCEL]", "[CANCELED]", "[CANCELLED] Re:"])
def test_caller_cancels(tally, tag, parent):
    cancel = mail(
        "voter1", "", 5, From="v1@work.example.org", Subject=f"{tag} {RC1}", In_Reply_To=parent
    )
    result = tally(call(), AYES, cancel)
    assert result.outcome is Outcome.CANCELLED
    assert "the caller cancelled the vote in <voter1.5@example.org>" in result.describe()


def test_nobody_else_cancels(tally):
    cancel = mail("guest", "Stop.", 2, Subject=f"[CANCEL] {RC1}")
    answer = mail(
        "voter1",
        "The vote continues.",
        3,
        Subject=f"Re: [CANCEL] {RC1}",
        In_Reply_To="<guest.2@example.org>",
    )
    assert tally(call(), AYES, cancel).outcome == "needs-review"
    result = tally(call(), AYES, cancel, answer)
    assert (result.outcome, result.review) == ("passed", ())


def test_cancelling_another_vote_leaves_this_one(tally):
    cancel = mail("voter1", "Sorry.", 5, Subject=f"[CANCEL] {RC10}", In_Reply_To=None)
    assert tally(call(), AYES, cancel).outcome == "passed"


def test_cancelling_in_words_alone_needs_review(tally):
    words = mail("voter1", "I am cancelling this vote.", 5)
    assert tally(call(), replies("+1", "+1", "+1", "+1"), words).outcome == "needs-review"


def test_result_mail_is_no_ballot(tally):
    summary = mail("voter1", "+1 voter2\n-1 voter4", 80, Subject=f"[RESULT] {RC1}")
    result = tally(call(), AYES, summary)
    assert (result.outcome, result.review) == ("passed", ())


# Enough to pass without the caller, so that only a doubt about the vote itself can stop it.
OTHERS = b"".join(mail(f"voter{n}", "+1") for n in (2, 3, 4))
STOP_WORDS = [
    "I cancel this vote.",
    "Vote cancelled.",
    "Cancelling. I will cut rc2.",
    "I am withdrawing this RC.",
    "Let us call the whole thing off.",
]
STOP_SUBJECTS = [
    "[CANCEL][VOTE] Release tenure 0.1.0-rc1",
    "[CANCEL][VOTE] tenure 0.1.0 rc1",
    "[CANCEL] the vote",
    "Cancelling rc1",
]
STOPS = [
    *({"body": body} for body in STOP_WORDS),
    *({"body": body, "From": "home@example.net"} for body in STOP_WORDS),
    *({"Subject": subject, "In_Reply_To": None} for subject in STOP_SUBJECTS),
    *(
        {"Subject": subject, "In_Reply_To": parent}
        for subject in (
            f"CANCELLED: {RC1}",
            f"[WITHDRAWN]{RC1}",
            f"{RC1} - cancelled",
            f"FAILED: {RC1}",
        )
        for parent in (None, "<rc1@example.org>")
    ),
    {"Subject": f"[RESULT]{RC1}", "body": "This vote is cancelled"},
    {"Subject": f"[RESULT]{RC1}", "body": "The vote did not pass."},
    {"Subject": f"[RESULT]{RC1}", "body": "The wheel is broken."},
    {"body": "I am cancelling this vote for the caller.", "From": "voter5@example.org"},
    {"body": "Here is rc2."},
    {"body": "Vote cancelled.", "Date": None},
]


@pytest.mark.parametrize("stop", STOPS, ids=str)
def test_possible_cancellation_blocks_until_the_caller_settles_it(tally, stop):
    thread = [call(), OTHERS, mail("voter1", hour=5, **{"body": "Sorry."} | stop)]
    result = tally(*thread, mail("voter1", "+1", 6), manifest_sha256=HASH1)
    assert (result.outcome, result.review[0].may_cancel) == ("needs-review", True)
    assert "'The vote continues.'" in result.review[0].reason

    def outcome(*args, **changes):
        return tally(*thread, mail(*args, 7, **changes), manifest_sha256=HASH1).outcome

    answer = {"In_Reply_To": "<voter1.5@example.org>"}
    assert outcome("voter1", "The vote continues.", **answer) == "passed"
    assert outcome("voter6", "The vote continues.", **answer) == "needs-review"
    assert outcome("voter1", "Sorry.", Subject=f"[CANCEL]{RC1}") == "cancelled"


@pytest.mark.parametrize(
    "ending",
    [
        {"body": "The vote has passed.", "Subject": f"[RESULT]{RC1}"},
        {"body": "One more fix has to go in, so I am closing this one."},
        {"body": "Please cast your votes again tomorrow."},
    ],
    ids=str,
)
def test_vote_that_its_caller_ended_early_has_not_passed(tally, ending):
    assert tally(call(), OTHERS, mail("voter1", hour=71, **ending)).outcome == "needs-review"
    assert tally(call(), OTHERS, mail("voter1", hour=72, **ending)).outcome == "passed"


def test_callers_later_remarks_are_printed_beside_the_outcome(tally):
    remark = mail("voter1", "Let me think\nabout it.\n\nOn Monday, A wrote:\n> +1", 5)
    summary = mail("voter1", "The vote passes with 3 +1 and no -1.", 80)
    result = tally(call(), AYES, remark, summary, mail("voter4", "Hm.", 81))
    assert result.describe().splitlines()[-6:] == [
        "     voter1 (the caller) in <voter1.5@example.org>",
        "     | Let me think about it.",
        "     voter1 (the caller) in <voter1.80@example.org>",
        "     | The vote passes with 3 +1 and no -1.",
        "",
        "Outcome: passed (3 binding +1 and 0 binding -1 after 72 hours)",
    ]


def test_continuing_settles_no_later_cancellation(tally):
    mails = mail("voter1", "The vote continues.", 4), mail("voter1", "Vote cancelled.", 5)
    assert tally(call(), OTHERS, *mails).outcome == "needs-review"


def test_voter_who_asks_for_a_cancellation_has_no_veto(tally):
    result = tally(call(), OTHERS, mail("voter5", "-1, please cancel the vote and roll rc2"))
    assert (result.outcome, votes(result)["voter5"], result.review) == ("passed", -1, ())


@pytest.mark.parametrize("parent", [None, "<rc1@example.org>"])
def test_ordinary_thread_passes_without_review(tally, parent):
    summary = "The vote passes with 3 binding +1 and no -1:\n\n+1 voter1\n+1 voter2\n+1 voter3"
    thanks = "Thanks all!\n\nVoter 3\n\nOn Monday, A <\na@example.org> wrote:\n> +1"
    result = tally(
        call(Subject=RC2),
        mail("voter1", "+1 for rc2", Subject=f"Re: {RC2}"),
        mail("voter2", "+1\n- the rc1 bug is gone\n- Python 3.15.0rc3", Subject=f"Re: {RC2}"),
        mail("voter1", "One more, please.", 2, Subject=f"Re: {RC2}"),
        mail("voter3", "+1", 3, Subject=f"Re: {RC2}", In_Reply_To="<voter2.1@example.org>"),
        mail("voter1", summary, 80, Subject=f"[RESULT]{RC2}", In_Reply_To=parent),
        mail("voter3", thanks, 81, Subject=f"Re: {RC2}"),
        mail("voter2", "I am away.", 82, Subject=f"Re: {RC2}", Auto_Submitted="auto-replied"),
        mail("voter2", "Lunch?", 83, Subject="Meeting cancelled", In_Reply_To=None),
    )
    assert (result.outcome, result.review) == ("passed", ())

"""Which mails belong to a vote, and in what order."""

import pytest

from support.release.mails import (
    AYES,
    HASH1,
    HASH2,
    RC1,
    RC2,
    RC10,
    call,
    mail,
    replies,
    votes,
)
from tenure_release.errors import BadInput


@pytest.mark.parametrize("sender", ["voter1", "voter2", "guest"])
@pytest.mark.parametrize(
    "subject",
    [
        "tenure-docs nightly job fails on Windows",
        "tenure 0.1.0 fails to import on Arm",
        "The tenure meetup is cancelled",
        "Glaze rc1 is out",
        "[DISCUSS] Docs for 0.1.0",
        "[CANCEL][VOTE] Adopt a new logo",
        "[RESULT][VOTE] Release tenure-docs",
        "[CANCEL][VOTE] Release Glaze 0.1.0",
    ],
)
def test_thread_about_something_else_cannot_affect_the_vote(tally, subject, sender):
    other = mail(sender, "-1. We should abandon it.", 500, Subject=subject, In_Reply_To=None)
    result = tally(call(), AYES, other)
    assert (result.outcome, result.review, result.remarks) == ("passed", (), ())


@pytest.mark.parametrize("subject", [RC1, RC1.upper(), RC1.removeprefix("[VOTE] ")])
def test_exact_subject_wins_over_a_longer_one(tally, subject):
    cancel = mail("voter1", "A file is missing.", 5, Subject=f"[CANCEL] {RC1}")
    again = call("again", "Please test it.", 200, Subject=f"{RC1} (second try)")
    assert tally(call(), AYES, cancel, again, subject=subject).outcome == "cancelled"
    assert tally(call(), AYES, cancel, again, subject="second try").outcome == "open"


def test_mails_that_answer_each_other_are_left_out(tally):
    first = mail("voter2", "+1", In_Reply_To="<voter3.1@example.org>")
    second = mail("voter3", "+1", In_Reply_To="<voter2.1@example.org>")
    assert votes(tally(call(), first, second)) == {}


@pytest.mark.slow
def test_vote_at_the_end_of_a_long_chain_is_counted(tally):
    chain = [
        mail("guest", "Hm.", n, In_Reply_To=f"<guest.{n - 1}@example.org>") for n in range(2, 1500)
    ]
    last = mail("voter2", "+1", In_Reply_To="<guest.1499@example.org>")
    assert votes(tally(call(), mail("guest", "Hm."), *chain, last)) == {"voter2": 1}


@pytest.mark.parametrize("parent", [None, "<rc1@example.org>"])
def test_only_the_chosen_calls_thread_is_counted(tally, parent):
    thread = [
        call(),
        AYES,
        call("rc2", hour=2, Subject=RC2, In_Reply_To=parent),
        mail("voter4", "-1", 3, Subject=f"Re: {RC2}", In_Reply_To="<rc2@example.org>"),
        call("rc10", Subject=RC10),
    ]
    assert votes(tally(*thread, subject="RC2")) == {"voter4": -1}
    assert votes(tally(*thread, subject="rc1")) == {"voter1": 1, "voter2": 1, "voter3": 1}


@pytest.mark.parametrize(
    "body",
    [
        f"> Manifest SHA-256: {HASH2}",
        f"This replaces {HASH2}.",
        f"The old Manifest SHA-256: {HASH2}",
        f"Manifest SHA-256: {HASH1}\nIt was:\nManifest SHA-256: {HASH2}",
        f"Again.\n-----Original Message-----\nManifest SHA-256: {HASH2}",
    ],
)
def test_mention_of_a_hash_lends_no_votes(tally, body):
    mention = mail("voter4", f"Manifest SHA-256: {HASH2}", Subject=RC1)
    with pytest.raises(BadInput, match=f"no call with the line 'Manifest SHA-256: {HASH2}'"):
        tally(call(body=body), AYES, mention, manifest_sha256=HASH2)


def test_hash_picks_between_calls_with_one_subject(tally):
    again = call("again", f"Manifest SHA-256:\n{HASH2.upper()}", 2)
    unthreaded = mail("voter4", "+1", 3, In_Reply_To=None)
    result = tally(call(), AYES, again, unthreaded, manifest_sha256=HASH2)
    assert (result.message_id, result.ballots) == ("<again@example.org>", ())


@pytest.mark.parametrize("subject", [f"[REHEARSAL] {RC1}", "[dev] [vote][Go] Apache Foo 2.0 RC0"])
def test_other_tags_do_not_hide_a_call(tally, subject):
    ayes = replies("+1", "+1", "+1", Subject=f"Re: {subject}")
    assert tally(call(Subject=subject), ayes).outcome == "passed"


@pytest.mark.parametrize("prefix", ["Re: ", ""])
def test_change_of_mind_outside_the_thread_is_seen(tally, prefix):
    subject = f"{prefix}[VOTE] Release tenure 0.1.0-rc1"
    change = mail("voter3", "-1 (binding), changing my vote", 2, Subject=subject, In_Reply_To=None)
    assert tally(call(), AYES, change, manifest_sha256=HASH1).outcome == "needs-review"


def test_reply_from_a_slow_clock_follows_its_parent(tally):
    change = mail("voter3", "-1, sorry", 0.5, In_Reply_To="<voter3.1@example.org>")
    assert votes(tally(call(), change, AYES))["voter3"] == -1


def test_parents_fast_clock_does_not_revive_an_old_ballot(tally):
    aye = mail("voter3", "+1", 2, In_Reply_To="<guest.50@example.org>")
    thread = [call(), replies("+1", "+1"), mail("guest", "Hm.", 50), aye, mail("voter3", "-1", 3)]
    assert votes(tally(*thread))["voter3"] == -1


@pytest.mark.parametrize("body", [f"Again. Manifest SHA-256: {HASH2}", "Here is rc2.", "Use rc0."])
def test_answers_to_another_candidate_are_not_counted(tally, body):
    answers = replies("+1", "+1", "+1", hour=3, In_Reply_To="<voter4.2@example.org>")
    result = tally(call(), mail("voter4", body, 2), answers)
    assert (result.outcome, result.ballots) == ("needs-review", ())
    assert "descends from <voter4.2@example.org>" in result.review[0].reason


def test_ballots_dated_well_before_the_call_are_doubted(tally):
    result = tally(call(), replies("+1", "+1", "+1", hour=-48))
    assert (result.outcome, result.ballots) == ("needs-review", ())
    assert tally(call(), AYES, mail("voter3", "-1", -48)).outcome == "needs-review"
    assert tally(call(), replies("+1", "+1", "+1", hour=-0.5)).outcome == "passed"


@pytest.mark.parametrize("narrowing", [{}, {"manifest_sha256": HASH1}])
def test_calls_for_one_manifest_are_one_vote(tally, narrowing):
    again = {"In_Reply_To": "<again@example.org>"}
    thread = [call("again", hour=2), call(), replies("+1", "+1"), mail("voter3", "+1", 3, **again)]
    result = tally(*thread, **narrowing)
    assert (result.outcome, result.message_id, result.review) == ("passed", "<rc1@example.org>", ())
    assert tally(*thread, mail("voter2", "-1", 4, **again), **narrowing).outcome == "open"
    cancel = mail("voter1", "Sorry.", 4, Subject=f"[CANCEL]{RC1}", **again)
    assert tally(*thread, cancel, **narrowing).outcome == "cancelled"


def test_hash_under_another_rcs_subject_is_refused(tally):
    with pytest.raises(BadInput, match="holds 2 calls") as caught:
        tally(call(), call("rc2", Subject=RC2), manifest_sha256=HASH1)
    assert "--subject" not in caught.value.tip


def test_two_calls_are_listed_with_the_mend(tally):
    with pytest.raises(BadInput, match="holds 2 calls") as caught:
        tally(call(), call("rc2", Subject=f"{RC2}\x1b"))
    assert f"\n  {RC1} <rc1@example.org>\n  {RC2}\\x1b <rc2@example.org>" in str(caught.value)
    assert "--subject" in caught.value.tip

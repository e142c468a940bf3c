"""Counting whole threads: mail formats, threading, outcomes and bad files."""

import base64
import gzip
import json

import pytest

from support.mails import (
    AYES,
    HASH1,
    HASH2,
    RC1,
    RC2,
    RC10,
    ROSTER,
    START,
    call,
    count_at,
    mail,
    multipart,
    replies,
    votes,
)
from tenure_release.errors import BadInput
from tenure_release.settings.policy import VoteRules
from tenure_release.tally import Outcome, count, sources


@pytest.fixture
def tally(tmp_path):
    def run(*mails, **options):
        path = tmp_path / "thread.mbox"
        path.write_bytes(b"".join(mails))
        return count_at(path, **options)

    return run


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


HTML = "<style>p{}</style><div>&#43;1 <s>-1</s></div><blockquote><p>-1</p></blockquote>"
VIA = "Voter 2 via dev <dev@example.org>"
FORMATS = {
    "html": mail("voter2", HTML, Content_Type="text/html"),
    "base64": mail("voter2", base64.b64encode(b"+1\r\n"), Content_Transfer_Encoding="base64"),
    "quoted-printable": mail("voter2", "=2B=\n1", Content_Transfer_Encoding="quoted-printable"),
    "latin-1": mail("voter2", b"+1,\xa0tr\xe8s bien", Content_Type="text/plain; charset=latin-1"),
    "unknown charset": mail("voter2", b"+1 \xe8", Content_Type="text/plain; charset=nonesuch"),
    "pgp/mime": multipart("signed", "\n+1", "Content-Type: application/pgp-signature\n\n-1"),
    "alternative": multipart("alternative", "\n", "Content-Type: text/html\n\n<b>+1</b>"),
    "attachments": multipart(
        "mixed",
        "\n+1",
        "Content-Disposition: inline; filename=log.txt\n\n-1",
        "Content-Type: message/rfc822\n\nSubject: old\n\n-1",
    ),
    "crlf": mail("voter2", "+1").replace(b"\n", b"\r\n"),
    "via, reply-to": mail("voter2", "+1", From=VIA, Reply_To="dev@example.org, voter2@example.org"),
    "via, original": mail("voter2", "+1", From=VIA, X_Original_From="<voter2@example.org>"),
    "via, cc": mail(
        "voter2", "+1", From=VIA, Cc="voter3@example.org, Voter 2 <voter2@example.org>"
    ),
    "invalid": mail("voter2", "+1", From="Voter 2 <voter2@example.org.INVALID>"),
    "pipermail": mail("voter2", "+1", From="voter2 at example.org (Voter 2)"),
    "comma in name": mail("voter2", "+1", From="2, Voter <voter2@example.org>"),
    "encoded subject": mail(
        "voter2", "+1", Subject="=?utf-8?q?AW=3A_=5BVOTE=5D_Release?=\n tenure 0.1.0 rc1"
    ),
    "unescaped From": mail("voter2", "From my side:\nSums: good\n\n+1"),
    "references only": mail("voter2", "+1", In_Reply_To=None, References="<rc1@example.org> <x@y>"),
    "subject only": mail("voter2", "+1", In_Reply_To=None),
    "no Re:": mail("voter2", "+1", Subject=RC1),
    "no id": mail("voter2", "+1", Message_ID=None),
}


@pytest.mark.parametrize("name", FORMATS)
def test_any_mail_format_counts_as_plain_text_does(tally, name):
    result = tally(call(), FORMATS[name])
    assert (votes(result), result.review) == ({"voter2": 1}, ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_file_counts_however_an_editor_saved_it(tally, encoding, newline):
    text = "\n" + (call() + AYES).decode().rstrip()
    saved = text.replace("\n", newline).encode(encoding)
    assert tally(saved, manifest_sha256=HASH1).outcome == "passed"


NESTED = "".join(f"--{n}\nContent-Type: multipart/mixed; boundary={n + 1}\n\n" for n in range(2000))
DOUBTFUL = {
    "base64 is damaged": mail("voter3", "+1 !?x", Content_Transfer_Encoding="base64"),
    "no text": mail("voter3", "+1", Content_Type="multipart/mixed"),
    "100 MIME parts": mail("voter3", NESTED, Content_Type="multipart/mixed; boundary=0"),
    "Content-Type longer": mail("voter3", "+1", Content_Type='text/plain; a="' + ";" * 100_000),
    "larger than 4 MiB": mail("voter3", "+1\n" + "x" * 4 * 2**20),
    "who wrote it": mail("voter3", "+1", From=VIA, Cc="voter4@example.org"),
    "do not say who": mail("voter3", "+1", From="(" * 5000),
    "subject was changed": mail("voter3", "+1", Subject=f"Re: {RC10}"),
    "was changed": mail("voter3", "+1", Subject=f"Drop cu12? (was: {RC1})"),
    "only its subject": mail("voter3", "+1", In_Reply_To="<absent@example.org>"),
    "another manifest": mail("voter3", f"+1\nManifest SHA-256: {HASH2}"),
}


@pytest.mark.parametrize("reason", DOUBTFUL)
def test_broken_or_stray_mail_goes_to_review(tally, reason):
    result = tally(call(), replies("+1", "+1"), DOUBTFUL[reason])
    assert (result.outcome, len(result.ballots)) == ("needs-review", 2)
    assert reason in result.review[0].reason


def test_mails_that_answer_each_other_are_left_out(tally):
    first = mail("voter2", "+1", In_Reply_To="<voter3.1@example.org>")
    second = mail("voter3", "+1", In_Reply_To="<voter2.1@example.org>")
    assert votes(tally(call(), first, second)) == {}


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
        for subject in (f"CANCELLED: {RC1}", f"[WITHDRAWN]{RC1}", f"{RC1} - cancelled")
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
        "-----Original Message-----\nFrom: A\n\n-1",
    ],
)
def test_later_words_put_a_plus_one_in_question(tally, body):
    thread = [call(), AYES, mail("voter3", body, 2)]
    assert tally(*thread).outcome == "needs-review"
    assert tally(*thread, mail("voter3", "+1", 3)).outcome == "passed"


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


def test_two_calls_are_listed_with_the_mend(tally):
    with pytest.raises(BadInput, match="holds 2 calls") as caught:
        tally(call(), call("rc2", Subject=f"{RC2}\x1b"))
    assert f"\n  {RC1} <rc1@example.org>\n  {RC2}\\x1b <rc2@example.org>" in str(caught.value)
    assert "--subject" in caught.value.tip


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b" \n", "is empty", id="empty"),
        pytest.param(b"<html>Not found</html>", "not an mbox", id="html"),
        pytest.param(gzip.compress(call()), "not an mbox", id="gzip"),
        pytest.param(AYES, "no call for a vote", id="replies"),
        pytest.param(call(Subject=f"[RESULT]{RC1}"), "no call for a vote", id="result"),
        pytest.param(call(Subject=f"[DISCUSS]{RC1}"), "no call for a vote", id="discuss"),
        pytest.param(call(Subject=f"Fwd: {RC1}"), "no call for a vote", id="forward"),
        pytest.param(call(Date=None), "no usable Date", id="no date"),
        pytest.param(call(Date="31 Feb 2026 10:00 +0000"), "no usable Date", id="bad date"),
        pytest.param(b"From a\nA: b\n" * 50_001, "more than 50,000 mails", id="many"),
    ],
)
def test_unusable_file_is_refused_with_its_cause(tally, content, cause):
    with pytest.raises(BadInput, match=cause):
        tally(content)


def test_oversized_file_is_refused(tally, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 2**20)
    with pytest.raises(BadInput, match="larger than 1 MiB"):
        tally(call(body="x" * 2**20))


def test_missing_file_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"cannot read .*absent\.mbox: No such file"):
        count(tmp_path / "absent.mbox", ROSTER, VoteRules(), now=START)


def test_time_without_a_zone_is_refused(tmp_path):
    with pytest.raises(BadInput, match="no time zone"):
        count(tmp_path / "thread.mbox", ROSTER, VoteRules(), now=START.replace(tzinfo=None))

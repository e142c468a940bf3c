"""Votes as people and their mail programs write them. They are invented, and model-labelled."""

# ruff: noqa: E501, RUF001 - the mails keep their own lines and letters

import json
import textwrap
from datetime import timedelta

import pytest

from support.release.mails import (
    HASH1,
    RC1,
    RC2,
    START,
    call,
    count_at,
    listed,
    mail,
    multipart,
    votes,
)

CALL = f"""Hi all,

I propose the following RC as tenure 0.1.0. Manifest SHA-256: {HASH1}

The vote is open for at least 72 hours, and passes if a majority of at least three +1 PMC votes are cast.

[ ] +1 Release this as tenure 0.1.0
[ ] +0
[ ] -1 Do not release this as tenure 0.1.0 because...

Thanks,
Voter 1"""
QUOTED = textwrap.indent(CALL, "> ", lambda _: True)
REFLOWED = textwrap.indent("\n".join(textwrap.fill(x, 50) for x in CALL.split("\n")), "> ")
MARKUP = CALL.replace("\n", "<br>")
GMAIL = f"On Mon, Mar 2, 2026 at 10:00 AM Voter 1 <voter1@example.org>\nwrote:\n\n{QUOTED}"
HEADER = f"From: Voter 1 <voter1@example.org>\nSent: Monday, March 2, 2026 10:00 AM\nTo: dev@example.org\nSubject: {RC1}"
OUTLOOK = f"{'_' * 32}\n{HEADER}\n\n{CALL}"
FOOTER = f"{'-' * 69}\nTo unsubscribe, e-mail: dev-unsubscribe@example.org\nFor additional commands, e-mail: dev-help@example.org"
HTML = {"Content_Type": "text/html; charset=utf-8"}
TWO_AYES = call(body=CALL) + mail("voter3", f"+1 (binding)\n\n{GMAIL}") + mail("voter4", "+1")

# Each is a reply, with BALLOT where its writer put the ballot.
LAYOUTS = {
    "gmail": f"BALLOT (binding)\n\n{GMAIL}\n\n-- \nVoter 2\nTel. +1 415 555 0100",
    "gmail html": f'<div dir="ltr">BALLOT (binding)<div><br></div></div><br><div class="gmail_quote"><div class="gmail_attr">On Mon, Voter 1 wrote:<br></div><blockquote class="gmail_quote">{MARKUP}</blockquote></div>',
    "outlook": f"BALLOT\n\nGet Outlook for iOS<https://example.org/o0ukef>\n{OUTLOOK}",
    "outlook banner": f"BALLOT\n\n-----Original Message-----\n{HEADER}\n\nCAUTION: This email originated from outside. Do not click links unless you know the sender.\n\n{CALL}\n\nIf you are not the intended recipient, please disregard this message.",
    "outlook html": f"<html><head><style>p {{margin:-1px}}</style></head><body><p class=MsoNormal>BALLOT<o:p></o:p></p><p>&nbsp;</p><hr><div id=divRplyFwdMsg><b>From:</b> Voter 1<br><b>Sent:</b> Monday<br><b>To:</b> dev<br><b>Subject:</b> {RC1}</div><div>{MARKUP}</div></body></html>",
    "apple": f"BALLOT\n\nSent from my iPhone\n\n> On 2 Mar 2026, at 10:00, Voter 1 <voter1@example.org> wrote:\n> \n{QUOTED}",
    "apple html": f'<html><body>BALLOT<br><div><blockquote type="cite"><div>On 2 Mar, Voter 1 wrote:</div><div>{MARKUP}</div></blockquote></div></body></html>',
    "mutt": f"On Mon, Mar 02, 2026 at 10:00:00AM +0100, Voter 1 wrote:\n{REFLOWED}\n\nBALLOT\n\n{FOOTER}",
    "mutt trimmed": "* Voter 1 <voter1@example.org> [2026-03-02 10:00 -0100]:\n> [ ] +1 Release this as tenure 0.1.0\n[...]\n\nBALLOT, thanks for RMing.",
    "german": f"BALLOT\n\nViele Grüße\n\nAm 02.03.26 um 10:00 schrieb Voter 1:\n{QUOTED}",
    "french outlook": f"BALLOT\n\nDe : Voter 1 <voter1@example.org>\nEnvoyé : lundi 2 mars 2026 10:00\nÀ : dev@example.org\nObjet : {RC1}\n\n{CALL}",
    "chinese": f"BALLOT（binding）\n\nVoter 1 <voter1@example.org> 于2026年3月2日周一 18:00写道：\n\n{QUOTED}",
    "netease": f"BALLOT\n\n---- Replied Message ----\n| From | Voter 1<voter1@example.org> |\n| Date | 03/2/2026 18:00 |\n| To | dev@example.org |\n| Subject | {RC1} |\n{CALL}",
    "japanese": f"BALLOT\n\n2026年3月2日(月) 19:00 Voter 1 <voter1@example.org>:\n{QUOTED}",
    "signed": "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\nBALLOT (binding)\n-----BEGIN PGP SIGNATURE-----\n\niQIzBAEBCgAdFiEE+1/kq\n+1aZ\n=Xk+1\n-----END PGP SIGNATURE-----",
    "greeting": "Hi,\n\nBALLOT from me.\n\nI checked:\n- signatures and hashes are fine\n- no unexpected binary files\n- can compile from source\n\nKind regards",
    "checklist": "BALLOT (binding)\n\n[x] Download links are valid.\n[x] Checksums and signatures.\n[ ] No compiled archives bundled.",
    "log": "BALLOT\n\n$ ls -1 dist\n$ git log -1\n$ pytest\n==== 812 passed, 0 failed, 3 skipped ====\ngpg: WARNING: This key is not certified with a trusted signature!\nLinux 6.1.0-1-amd64 UTC+1",
    "last": "Ran the verification script on macOS 15 and Ubuntu 24.04.\n\nSo BALLOT (binding) from me.",
    "mine": "Here is my BALLOT (binding).",
    "bold": "*BALLOT (binding)*",
    "disclaimer": "BALLOT\n\nThis e-mail is confidential. If you have received it in error, delete it. We cannot accept liability unless confirmed in writing.",
}
AYES = [
    "+1 Great work everyone, can't wait to use it!",
    "+1 (binding)\n\nOne nit, not a blocker: the NOTICE year is old. If we do another RC we could fix it.",
    "+1. Should the blog post go out on Monday?",
    "+1 (binding)\n\nOne test failed once but passed when I ran it again.",
    "+1, no objections",
    "+1 (binding), verified with Python 3.12 and 3.13",
    "LGTM, +1",
    "+1!!! 🎉",
    "[X] +1 Release this as tenure 0.1.0\n[ ] +0\n[ ] -1 Do not release this as tenure 0.1.0 because...",
    "+1 (binding)\n\nLet me know if you need help with the upload.",
    "Thanks for driving this.\n+1(binding)",
    "I'm +1 on the release.",
]
CHAT = [
    "I don't think that we need another RC for that.",
    "That happens only if CUDA is missing.",
    "My vote is still +1.",
    "Thanks for running the release!",
    "Do we have a date for 0.2?",
    "Forgot to say: I tested on Fedora 43 too, with no problems.",
    "That warning is an old issue, and not a blocker.",
    "Sorry, I forgot to say that my vote is binding.",
]
SECOND_THOUGHTS = [
    "Changing my vote to -1, the wheel segfaults.",
    "I have to take that back, the wheel segfaults on import.",
    "Please disregard my earlier vote.",
    "I withdraw my +1.",
    "Scratch that. I tested the wrong tarball.",
    "Please don't count my vote, I checked the old RC.",
    "I no longer support this release.",
    "Sorry, I spoke too soon: the sdist has GPL code in it. We need another RC.",
    "On second thought, I abstain.",
    "I've changed my mind, this should not go out.",
    "Retracting until the licence is sorted out.",
    "s/+1/-1/",
    "Make that a minus one.",
    "Consider my vote void.",
    "Ignore my previous mail.",
    f"{GMAIL}\n> -1 after all, the build is broken",
    f"{OUTLOOK}\n\nI withdraw my vote.",
]
NOT_AYES = [
    "+1 once the signature is fixed",
    "+1 to cancelling this RC",
    "I would be +1 if the tests passed.",
    "I can't give a +1 yet.",
    "We still need one more +1.",
    "Voter 5 told me offline that she is +1",
    "+1 for the source, -1 for the wheels",
    "+1 (binding)\n\nEdit: actually no, I take it back.",
]
ENDINGS = [
    "I'm cancelling this vote, and will cut rc2.",
    "Good catch. I'll roll a new RC tonight.",
    "This vote is closed. See the new thread.",
    "Let's stop here, rc2 is coming.",
    "Withdrawing this candidate.",
    "The vote has passed with three binding +1. Thanks all!",
    "One more fix has to go in, so I am closing this one.",
]


@pytest.fixture
def outcome(tmp_path):
    """The tally of two binding +1 and these mails, which is the same from an mbox and a folder."""

    def counted(*mails, **options):
        mails = [TWO_AYES, *mails]
        (tmp_path / "list.mbox").write_bytes(b"".join(mails))
        (tmp_path / "saved").mkdir()
        for number, each in enumerate((b"\n" + b"".join(mails)).split(b"\nFrom voter")[1:]):
            saved = each.partition(b"\n")[2].replace(b"\n", b"\r\n")
            (tmp_path / f"saved/{number:02}.eml").write_bytes(saved)
        one, other = (count_at(tmp_path / name, **options) for name in ("list.mbox", "saved"))
        assert (one.outcome, votes(one), listed(one)) == (
            other.outcome,
            votes(other),
            listed(other),
        )
        return one

    return counted


def short(text):
    return text[-40:] if isinstance(text, str) else None


@pytest.mark.parametrize("vote", ["+1", "-1"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_plain_ballot_counts_from_any_mail_program(outcome, layout, vote):
    headers = HTML if "html" in layout else {"Content_Type": "text/plain; charset=utf-8"}
    result = outcome(mail("voter2", LAYOUTS[layout].replace("BALLOT", vote), 2, **headers))
    assert (votes(result).get("voter2"), listed(result)) == (int(vote), [])


@pytest.mark.parametrize("words", AYES)
def test_talk_beside_a_plain_ballot_leaves_it_standing(outcome, words):
    assert outcome(mail("voter2", f"{words}\n\n{GMAIL}")).outcome == "passed"


@pytest.mark.parametrize("words", CHAT)
def test_later_chat_leaves_a_ballot_standing(outcome, words):
    later = mail("voter2", f"{words}\n\nVoter 2 wrote:\n> +1", 5)
    assert outcome(mail("voter2", "+1"), later).outcome == "passed"


@pytest.mark.parametrize("words", SECOND_THOUGHTS, ids=short)
def test_a_ballot_that_was_taken_back_passes_nothing(outcome, words):
    assert outcome(mail("voter2", "+1"), mail("voter2", words, 5)).outcome != "passed"


@pytest.mark.parametrize("words", NOT_AYES)
def test_a_plus_one_that_is_no_plain_ballot_is_listed(outcome, words):
    assert outcome(mail("voter2", f"{words}\n\n{GMAIL}")).outcome == "needs-review"


@pytest.mark.parametrize(
    "words",
    [
        "Changing my vote to +1, thanks for explaining.",
        "I withdraw my -1.\n\n+1 (binding)",
        "+1 now that the key is in KEYS",
    ],
)
def test_a_minus_one_can_be_changed(outcome, words):
    later = mail("voter2", f"{words}\n\n> -1, I cannot find the key", 5)
    assert outcome(mail("voter2", "-1, I cannot find the key"), later).outcome == "passed"


def test_the_words_around_a_ballot_are_shown_under_it(outcome):
    checks = "- checked one more thing\n" * 50
    result = outcome(
        mail("voter2", f"+1 (binding)\nI had no time for \x1b[2JArm.\n{checks}\n{GMAIL}")
    )
    lines = result.describe().splitlines()
    start = lines.index("  +1 voter2 (binding) in <voter2.1@example.org>")
    ballot, words, *rest = lines[start + 1 :]
    assert (ballot, len(words), rest[0]) == ("     | +1 (binding)", 310, "")
    assert words.startswith("     | I had no time for \\x1b[2JArm. - checked")
    assert [each["voter"] for each in result.to_json()["remarks"]] == ["voter2"]


def test_an_ending_in_unknown_words_is_shown_above_the_outcome(outcome):
    result = outcome(mail("voter2", "+1"), mail("voter1", "Consider rc1 dead.", 9))
    assert result.describe().splitlines()[-3] == "     | Consider rc1 dead."


def test_a_plus_one_under_an_objection_agrees_with_it(outcome):
    objection = "-1, the sdist has GPL code in it. We should respin."
    parent = {"In_Reply_To": "<voter5.2@example.org>"}
    agreement = mail("voter2", f"Voter 5 wrote:\n> {objection}\n\n+1", 3, **parent)
    assert outcome(mail("voter5", objection, 2), agreement).outcome != "passed"


def test_a_top_posted_ballot_counts_whichever_mail_it_answers(outcome):
    parent = {"In_Reply_To": "<voter5.2@example.org>"}
    reply = mail(
        "voter2", "+1 (binding)\n\nVoter 5 wrote:\n> +1 (binding)\n> Built it.", 3, **parent
    )
    assert outcome(mail("voter5", "+1 (binding)\nBuilt it.", 2), reply).outcome == "passed"


def test_a_vote_in_only_the_html_part_is_not_lost(outcome):
    both = multipart("alternative", "\n+1", "Content-Type: text/html\n\n<s>+1</s> -1")
    assert outcome(both).outcome != "passed"


@pytest.mark.parametrize("words", ENDINGS)
def test_a_vote_that_its_caller_ended_early_has_not_passed(outcome, words):
    assert outcome(mail("voter2", "+1"), mail("voter1", words, 9)).outcome != "passed"


@pytest.mark.parametrize(
    "words",
    [
        "Reminder: the vote closes tomorrow.",
        "Here is my own +1.",
        "Thanks, I filed a ticket for the typo. It can wait for the next release.",
    ],
)
def test_a_caller_can_talk_without_ending_the_vote(outcome, words):
    assert outcome(mail("voter2", "+1"), mail("voter1", words, 9)).outcome == "passed"


@pytest.mark.parametrize(("hour", "expected"), [(9, "needs-review"), (73, "passed")])
@pytest.mark.parametrize(
    "subject", [f"[RESULT]{RC1}", f"[VOTE][RESULT]{RC1[6:]}", f"[RESULT]{RC1[6:]}"]
)
def test_a_result_ends_the_vote_only_before_its_time(outcome, subject, hour, expected):
    words = "The vote passes with 3 binding +1 and no -1.\n\n+1 Voter 2\n+1 Voter 3\n+1 Voter 4\n-1: none"
    result = mail("voter1", words, hour, Subject=subject, In_Reply_To=None)
    assert outcome(mail("voter2", "+1"), result, hours=80).outcome == expected


@pytest.mark.parametrize(
    "subject",
    [
        "CI is failing, cancelling the nightly",
        "[DISCUSS] Drop Python 3.11",
        "[CANCEL][VOTE] Release other 2.0 rc1",
        "[VOTE] New logo",
        "[ANNOUNCE] tenure 0.1.0",
    ],
)
def test_other_threads_change_nothing(outcome, subject):
    start = mail("voter1", "This is cancelled.", 9, Subject=subject, In_Reply_To=None)
    reply = mail(
        "voter2",
        "-1, I withdraw my support",
        10,
        Subject=f"Re: {subject}",
        In_Reply_To="<voter1.9@example.org>",
    )
    assert outcome(mail("voter2", "+1"), start, reply, subject=RC1).outcome == "passed"


def test_a_new_candidate_before_the_time_was_up_ends_the_vote(outcome):
    again = call("rc2", "Please vote again.", 9, Subject=RC2, In_Reply_To="<rc1@example.org>")
    assert outcome(mail("voter2", "+1"), again, subject=RC1).outcome != "passed"


@pytest.mark.parametrize(
    ("words", "closed", "expected"),
    [
        (
            "+1 (binding)\r\n\r\n<details><summary>log</summary>\r\n\r\n```\r\n$ tail -1 log\r\nexit code -1\r\n```\r\n</details>",
            None,
            "passed",
        ),
        ("> [ ] +1 Release this as tenure 0.1.0\r\n\r\n**+1** :tada:", 73, "passed"),
        (
            f"+1\n\nOn Mon, Voter 1 ***@***.***> wrote:\n\n{QUOTED}\n>\n> —\n> Reply to this email directly, or unsubscribe.",
            None,
            "passed",
        ),
        ("- [x] +1\n- [ ] -1", None, "passed"),
        ("### +1 (binding)", None, "passed"),
        ("+1", 9, "needs-review"),
        ("~~+1~~ see below", None, "needs-review"),
        ("<del>+1</del>", None, "needs-review"),
        (":-1: it does not build", None, "needs-review"),
    ],
    ids=short,
)
def test_a_vote_on_an_issue(tmp_path, words, closed, expected):
    def post(login, body, hour):
        when = (START + timedelta(hours=hour)).isoformat()
        return {"author": {"login": login}, "body": body, "createdAt": when}

    issue = post("voter1", CALL, 0) | {
        "title": RC1,
        "url": "https://example.org/issues/1",
        "closedAt": closed and (START + timedelta(hours=closed)).isoformat(),
        "comments": [post("voter3", "+1", 1), post("voter4", "+1", 2), post("voter2", words, 3)],
    }
    (tmp_path / "issue.json").write_text(json.dumps(issue))
    assert count_at(tmp_path / "issue.json", 80).outcome == expected

"""What the words of one mail count as."""

import pytest

from tenure_release.tally.text.lines import parse_text
from tenure_release.tally.text.wording import MAX_MARKS, read_call, read_reply

LOG = "\n".join(
    [
        "$ ls -1 dist",
        "---------- Captured stdout call ----------",
        *(f"test_heap.py::test_fit[{number}] PASSED" for number in range(2000)),
        "mmap returned -1",
        "a.reshape(2, -1)[-1].sum(axis=-1)",
        "12:00:01 offset -1",
        "0",
    ]
)
RULES = """\
The vote is open for 72 hours. It passes with at least three binding +1 votes,
and more binding +1 than -1.

[ ] +1 Release this package
[ ]  0 No opinion
[ ] -1 Do not release this package, because...
"""


def read(text):
    return read_reply(parse_text(text))


@pytest.mark.parametrize(
    "text",
    [
        "+1",
        "+1 (binding), checked sums",
        "+1. Nice",
        "+1 nice job Di",
        "+1 , signatures verified",
        "+1\n\nWill the web site pick this version up by itself?",
        "+1\nWhen is the next one due?",
        "+1 (binding)\n\nIf anyone wants the logs, ask. The notes should name the new flag.",
        "+1 (binding)\n\n+1 sums\n+1 signatures",
        "Hi all:\n+1",
        "## +1",
        "I'm +1 on this",
        "[x] +1 Release\n[ ] 0 No opinion\n[ ] -1 Do not release",
        "[ X ]+1 Release",
        "[X] +1 Release this as Apache Foo 1.0.0\n[ ] +0\n[ ] -1 Do not release this because...",
        "+1 -- checked sums",
        "A late +1 (binding)",
        "+1\n\nThis e-mail is confidential. If you are not the intended recipient, delete it.",
        "+1\n\nlargest difference -0.0001",
        "+1, I could reproduce the wheels",
        "Mail: a@example.org\n\n+1\n\nSubject: [VOTE] Release",
        "Built it on two machines, so +1 from me",
        pytest.param(f"{LOG}\n\n+1", id="after a long log"),
        "fixed, +1",
        pytest.param(f"+1 (binding)\n\n{LOG}", id="before a long log"),
        "+1 (binding):\n- sums, before and after unpacking\n- built when offline",
        "+1\n\nI checked:\nsignatures first\nthe NOTICE",
        "+1 verified the signatures",
        "+1 from me (binding)",
        "+1 (Debian 12, CUDA 13)",
        "My vote:\n\n+1",
        "Here's my vote: +1",
        "On Monday, A wrote:\n> Please vote\n\n+1",
        "The log:\n```\nok\n```\n+1",
        "Found no problems. +1 (non-binding)",
        "LGTM +1",
        "It ran with no errors so +1 from me",
        "Checked:\nFrom: the sdist\nSystem: Linux\n\n+1",
        "*+1*",
        "\x1b[32m+1\x1b[0m",
        "+1 to release",
        "+1 for the release",
        "Here is my +1",
        "My vote: +1",
        "I am changing my vote from -1 to +1.",
        "I withdraw my -1.\n+1",
        "+1, and thanks for mending voter2's -1",
        "+1 (binding)\n\nI checked if the sums match.",
        "Thanks for running the vote\n+1",
        "Thanks for calling this vote\n+1 (binding)",
        "\uff0b\uff11",
        "\ufeff+1\u00a0(binding)",
        ">From my side, +1",
        "+1\n-- \nTel. +1 555 0100",
        "+1\n\nOn Monday, A wrote:\n-1",
        "```\n-1\n```\n+1",
        "```\nan unclosed fence\n\n+1",
        "@@ -1 +1 @@\n-1\n+2\n\n+1",
    ],
)
def test_plus_one_is_counted(text):
    assert read(text).vote == 1


@pytest.mark.parametrize(
    "text",
    [
        "-1",
        "\u22121",
        "\u20141, broken",
        "\u20131 (binding)",
        "-1 until the licence is mended",
        "[ ] +1\n[x] -1 Do not release, because the sdist fails",
        "Sorry, I vote -1.",
        "I have to vote -1 here",
        ">>> +1 (binding)\n-1",
        "- -1\n-----BEGIN PGP SIGNATURE-----\n\n+1/abc\n-----END PGP SIGNATURE-----",
    ],
)
def test_minus_one_is_counted(text):
    assert read(text).vote == -1


@pytest.mark.parametrize(
    "attribution",
    [
        "On Monday, A wrote:",
        "On Mon, 2 Mar 2026 at 10:00 GMT+1, A <\nvoter1@example.org>\nwrote:\n",
        "Am Montag schrieb A <voter1@example.org>:",
        "Le lundi, A a écrit :",
        "A 于2026年3月2日周一写道\uff1a",
        "Maanantaina A kirjoitti:",
    ],
)
def test_quoted_vote_is_not_the_senders(attribution):
    reading = read(f"{attribution}\n> +1\n-1, the sdist fails")
    assert (reading.vote, reading.line) == (-1, "-1, the sdist fails")


@pytest.mark.parametrize("text", ["+0", "-0", "+0.5", "-0.9", "0 (binding)", "[x] 0 No opinion"])
def test_zeros_and_fractions_count_as_zero(text):
    assert read(text).vote == 0


@pytest.mark.parametrize(
    "text",
    [
        "Tel. +1 555 0100",
        "+1 (555) 555-0100",
        "gcc -O1",
        "0.1.0-1",
        "+1,4",
        "@@ -1,3 +1,4 @@",
        "Where are the keys?",
        "a.reshape(2, -1)[-1].sum(axis=-1)",
    ],
)
def test_text_without_a_vote_is_no_ballot(text):
    assert read(text) is None


@pytest.mark.parametrize(
    "text",
    [
        "I take that as a +1 from you",
        "I take that as a\n+1 from you",
        "Looks fine to me",
        "+1\n\n-1",
        "+1 for the source, -1 for the wheels",
        "+1\nWheels: -1",
        "+1\nOn second thoughts, I am changing my vote to -1",
        "+1\nNo, wait: I have to give the -1 from me after all",
        "+1 if the licence is mended",
        "+1 (binding), provided that the sums match",
        "+1 (binding)\nif the licence is mended",
        "If that is mended, +1",
        "I cannot give it a\n+1 yet",
        "No +1 from me",
        "Did I miss your +1?",
        "+1?",
        "+1 to that idea",
        "+1 from voter2, who is travelling",
        "voter2: +1",
        "voter2 -1 (binding)",
        "rc 2 -1 (binding)",
        "I withdraw my +1",
        "Please disregard my vote.",
        "I read the code -1 (binding)",
        "It passes with three binding\n+1 and a majority",
        "Votes so far:\n* +1 A (binding)\n* +1 B (binding)",
        "Tally so far:\n+1 A\n+1 B",
        "+1 (A)\n+1 (B)",
        "So far we have:\n\n+1: A, B",
        "Forwarding D's vote, he is offline:\n\n+1 (binding)",
        "+1 (binding)\n\n- sums\n\nSent on behalf of D.",
        "B gave his vote already. +1. I have not tested yet.",
        "+1. But only if the NOTICE is fixed first.",
        "+1\n\n- sums\n- signatures\n\nBut only if the NOTICE is fixed.",
        "+1 (conditional on the licence fix)",
        "+1 after the NOTICE is fixed",
        "+1 with the NOTICE fixed",
        "If the NOTICE is fixed, then\n+1",
        "+1, we should cancel and roll rc2.",
        "+1 for rc2, but this one is broken",
        "+1 (0)555 0100",
        "+1 55 50 10 01",
        "-100 this is broken",
        "+100",
        "+ 1",
        "👍",
        "我投+1",
        "Thanks!\nOn Monday, A wrote:\n+1",
        "Checked the sums.\n--\n+1",
        "Thanks\n---- On Mon, 02 Mar 2026 A <a@example.org> wrote ----\n\n+1 (binding)",
        "Thanks\nA wrote\n+1 (binding)",
        ">> I built it on two machines and checked all of the sums, so\n+1\n>> A\n\nThanks",
        ">>> a.argmax()\n-1\n\nIs that expected?",
        "> The release has these files, and each of them has a signature and\n-1\n> a sum",
        "+1\n\nI ran the script that A wrote\nand it fails, so -1",
        "The result is\n-1\nwhich looks wrong",
        "Please vote\n+1\nor object",
        "+1, I see the same crash.",
        "+1. I can reproduce the segfault.",
        "+1, good idea. Let's extend the vote by a day.",
        "+1 (binding)\n\nOops, wrong thread.",
        "[x] +1 Release, once the NOTICE is mended",
        "`+1`",
        "-1 test fails on my machine",
        "Delta: 3, +1.",
        "+1 more thing: the docs are missing",
        "My +1 no longer holds.",
        "You get a +1 from me tomorrow",
        "Thanks!\n-----Original Message-----\n+1",
        "Danke!\n-----Ursprüngliche Nachricht-----\n+1",
        "Thanks!\n________________\nFrom: A <voter1@example.org>\nSent: Monday\n\n+1",
        "Kiitos\nLähettäjä: A <a@example.org>\nLähetetty: ma\nAihe: Re: [VOTE] Release\n\n+1",
        "Thanks\nFrom: a@example.org\nReply-To: dev\nCc: B\nSubject: Re: [VOTE] Release\n\n+1",
        "See below.\n---------- Forwarded message ---------\n+1",
        "> +1\n>From my side, +1",
        "[ ] +1",
        "+1 = approve",
        "we need three +1 votes",
        "we need three\n+1 votes",
        "We need one more +1.",
        RULES,
        "The patch:\n--- a/x\n+++ b/x\n+1",
    ],
)
def test_doubtful_text_goes_to_review(text):
    reading = read(text)
    assert reading.vote is None
    assert reading.doubt


@pytest.mark.parametrize(
    "text", [RULES, "+1 approve\n+0 no opinion\n-1 disapprove", "+1\n0\n-1", "Vote +1 or -1."]
)
def test_calls_rules_are_no_ballot(text):
    assert read_call(parse_text(text)) is None


@pytest.mark.parametrize("vote", ["Here is my +1.", "I'll start with my +1", "+1 (binding)"])
def test_callers_explicit_vote_is_counted(vote):
    assert read_call(parse_text(f"{RULES}\n{vote}")).vote == 1


@pytest.mark.parametrize("filler", [" ", "-", "[", "0", "wrote ", "@", "not ", "withdraw", "tak"])
def test_vote_after_a_very_long_line_is_counted(filler):
    assert read(f"a{filler * (300_000 // len(filler))}a\n\n+1").vote == 1


def test_flood_of_marks_goes_to_review():
    assert "more than 10,000" in read("+1 " * (MAX_MARKS + 1)).doubt

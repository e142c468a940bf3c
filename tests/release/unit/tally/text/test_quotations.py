"""Every mark in a reply is counted, listed for review, or a copy of an earlier mail's text."""

import base64
import html
import random
import re
import textwrap

import pytest

from support.release.mails import AYES, RC1, call, listed, mail, multipart, replies, votes

CALLS = [
    """\
Please vote on the candidate. The vote is open for 72 hours, and passes with at least three +1
votes from the committee, and more +1 than -1 votes.

[ ] +1 Release it
[ ] +0 No opinion
[ ] -1 Do not release it, because...""",
    "Reply with one of these.\n\n+1 = approve\n+0 = no opinion\n-1 = disapprove (say why)",
    "Your choices:\n\n+1\n0\n-1",
]
OUTLOOK = f"From: A <a@example.org>\nSent: Monday, March 2, 2026 10:00 AM\nSubject: {RC1}\n"
# Each style's heading, and what it puts before each quoted line.
STYLES = {
    "usual": ("On Mon, 2 Mar 2026 at 10:00, A <a@example.org> wrote:", "> "),
    "heading inside": ("> On Mar 2, 2026, at 10:00, A <a@example.org> wrote:\n>", "> "),
    "no heading": ("", ">"),
    "initials": ("A writes:", "  AN> "),
    "bars": ("A skrev:", "| "),
    "indented": ("Am 02.03.2026 um 10:00 schrieb A <a@example.org>:", "    "),
    "outlook": (f"________________\n{OUTLOOK}", ""),
    "banner": (f"-----Original Message-----\n{OUTLOOK}", ""),
    "banner and marks": (f"-----Original Message-----\n{OUTLOOK}", "> "),
    "finnish": (f"Lähettäjä: A <a@example.org>\nAihe: VS: {RC1[:20]}\n {RC1[20:]}\n", ""),
}
MINUS_ONES = [
    *("-1", "\u22121", "\u20131 (binding)", "\uff0d\uff11", "*-1*", "[X] -1", "-1 it crashes"),
    *("I vote -1", "So I make it a -1 here.", "-1 = disapprove (say why)", "vote: -1"),
]
CHAT = [
    "Thanks for the candidate.",
    "I built 0.1.0-1 on x86-64.",
    "- sums\n- signatures",
    "See below.",
]
SIGNATURES = ["", "Voter", "-- \nVoter\nTel. +1 555 010 0100"]


def quote(text, style, width=None):
    heading, prefix = STYLES[style]
    lines = text.split("\n")
    if width:
        wrap = {"break_on_hyphens": False, "break_long_words": False}
        lines = [part for line in lines for part in rewrapped(line, width, wrap)]
    return "\n".join([heading, *(prefix + line for line in lines)])


def rewrapped(line, width, options):
    """Headings stay whole, and a quoted line keeps its marks."""
    prefix = re.match(r"(?:AN>|[>| ])*", line)[0]
    text = line.removeprefix(prefix)
    if "@" in line or "[VOTE]" in line:
        return [line]
    return [prefix + part for part in textwrap.wrap(text, width, **options) or [""]]


def as_html(text):
    def div(line):
        for prefix in ("> ", "    "):
            if line.startswith(prefix):
                return f"<blockquote>{div(line.removeprefix(prefix))}</blockquote>"
        return f"<div>{html.escape(line) or '<br>'}</div>"

    return "\n".join(map(div, text.split("\n")))


def encoded(rng, text):
    """A body and its headers."""
    parts = f"--cut\n\n{text}\n--cut\nContent-Type: text/html\n\n{as_html(text)}\n--cut--"
    return rng.choice(
        [
            (text, {}),
            (base64.encodebytes(text.encode()), {"Content_Transfer_Encoding": "base64"}),
            (as_html(text), {"Content_Type": "text/html"}),
            (parts, {"Content_Type": "multipart/alternative; boundary=cut"}),
        ]
    )


def answer(rng, words, parent):
    """`words` above a quotation, or below one that has marks."""
    style = rng.choice(list(STYLES))
    quoted = quote(parent, style, rng.choice([None, None, 40, 60]))
    own = f"{words}\n\n{rng.choice(CHAT)}\n\n{rng.choice(SIGNATURES)}"
    if STYLES[style][1].strip() and "banner" not in style and rng.random() < 0.4:
        return f"{quoted}\n\n{own}"
    return f"{own}\n\n{quoted}"


def thread(rng, write):
    """Three +1 and then three more voters, each in answer to any earlier mail."""
    texts = {"<rc1@example.org>": rng.choice(CALLS)}
    mails = [call(body=texts["<rc1@example.org>"])]
    for number in range(2, 8):
        parent = rng.choice(list(texts))
        text = answer(rng, "+1", texts[parent]) if number < 5 else write(texts[parent])
        body, headers = encoded(rng, text)
        mails.append(mail(f"voter{number}", body, number, In_Reply_To=parent, **headers))
        texts[f"<voter{number}.{number}@example.org>"] = text
    return mails


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(10))
def test_minus_one_anywhere_in_a_reply_is_counted_or_listed(tally, seed, batch):
    rng = random.Random(f"{seed} {batch}")

    def write(parent):
        words = f"Hello, take {len(marks)}." + rng.choice(["", "", "\n+1"])
        lines = answer(rng, words, parent).split("\n")
        row, mark = rng.randrange(len(lines) + 1), marks.pop()
        old = lines[row] if row < len(lines) else ""
        forms = [mark, f"\n{mark}\n", f"~~{mark}~~", f"```\n{mark}\n```"]
        forms += [] if "Hello" in parent else [f"> {mark}"]  # or it could be the parent's -1
        lines[row : row + 1] = rng.choice([[rng.choice(forms), old]] * 3 + [[f"{old} {mark}"]])
        return "\n".join(lines)

    for _ in range(30):
        marks = rng.sample(MINUS_ONES, 3)
        mails = thread(rng, write)
        result = tally(*mails)
        nays = [ballot.message_id for ballot in result.ballots if ballot.vote == -1]
        for number, text in zip((5, 6, 7), mails[4:], strict=True):
            assert f"<voter{number}.{number}@example.org>" in nays + listed(result), text.decode()
        assert result.outcome != "passed"


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(10))
def test_quoting_alone_sends_nothing_to_review(tally, seed, batch):
    rng = random.Random(f"{seed} {batch}")
    for _ in range(30):
        words = rng.choices(["+1 (binding)", "-1", "Which compiler was it?"], k=3)
        unsent = iter(words)
        mails = thread(rng, lambda parent, unsent=unsent: answer(rng, next(unsent), parent))
        result = tally(*mails)
        cast = {f"voter{n}": int(text[:2]) for n, text in enumerate(words, 5) if "1" in text}
        expected = {"voter2": 1, "voter3": 1, "voter4": 1} | cast
        assert (votes(result), result.review) == (expected, ()), b"".join(mails).decode()


@pytest.mark.parametrize("text", CALLS)
def test_quotation_without_its_empty_lines_is_a_copy(tally, text):
    first = f"+1\n\n{quote(text, 'outlook')}"
    packed = quote(re.sub(r"\n+", "\n", first), "usual")
    second = mail("voter3", f"{packed}\n\nThanks.", 2, In_Reply_To="<voter2.1@example.org>")
    result = tally(call(body=text), mail("voter2", first), second)
    assert (votes(result), result.review) == ({"voter2": 1}, ())


TICKED = CALLS[0].replace("[ ] -1", "[X] -1")
HIDDEN = {
    **{f"ticked, {style}": f"See inline.\n\n{quote(TICKED, style)}" for style in STYLES},
    "under a banner": f"{quote('Please vote.', 'banner and marks')}\n\n-1 (binding), it crashes",
    "only line under a header": f"{OUTLOOK}\n-1",
    "in a signature": "Hello.\n-- \n-1",
    "empty box": "[ ] -1 Not this one",
}


@pytest.mark.parametrize("name", HIDDEN)
def test_voters_who_hide_the_same_minus_one_are_each_listed(tally, name):
    nays = [mail(f"voter{n}", HIDDEN[name], n) for n in (5, 6, 7)]
    result = tally(call(body=CALLS[0]), AYES, mail("guest", "-1"), *nays)
    assert (result.outcome, len(result.review)) == ("needs-review", 3)


@pytest.mark.parametrize("text", CALLS)
@pytest.mark.parametrize("form", ["-1\n\n{}", "{}\n\n-1", "{}\n-1"])
def test_own_minus_one_counts_though_an_earlier_mail_has_the_same_line(tally, text, form):
    body = form.format(quote(text, "usual"))
    second = mail("voter3", body, 2, In_Reply_To="<voter2.1@example.org>")
    assert votes(tally(call(body=text), mail("voter2", body), second)) == {
        "voter2": -1,
        "voter3": -1,
    }


def test_pasted_call_and_trimmed_quotations_are_copies(tally):
    cut = "> Please vote on the candidate.\n> [...]\n> " + CALLS[0].split("\n")[1] + "\n> snip"
    result = tally(
        call(body=CALLS[0]),
        mail("voter2", CALLS[0].replace("[ ] +1", "[x] +1")),
        mail("voter3", f"{cut}\n\n+1"),
        mail("voter4", "-1, the sdist fails\n\nHere is the log.", 2),
        mail("voter5", "> -1, the sdist fails\n\nIt works here.\n\n+1", 3),
    )
    assert (votes(result), result.review) == (
        {"voter2": 1, "voter3": 1, "voter4": -1, "voter5": 1},
        (),
    )


@pytest.mark.parametrize("ending", [b"\n\n", b"\n", b"\n\xef\xbb\xbf"])
@pytest.mark.parametrize("host", [mail("guest", "Hm."), multipart("mixed", "\n+1")])
def test_mails_appended_without_a_from_line_are_listed_under_their_senders(tally, host, ending):
    packed = {"Content_Transfer_Encoding": "base64"}
    nays = [mail(f"voter{n}", base64.b64encode(b"-1"), n, **packed) for n in (5, 6, 7)]
    appended = ending.join([host.rstrip(), *(nay.partition(b"\n")[2].rstrip() for nay in nays)])
    result = tally(call(), AYES, appended)
    assert result.outcome == "needs-review"
    assert [doubt.voter for doubt in result.review] == ["voter5", "voter6", "voter7"]
    assert "no 'From ' line" in result.review[0].reason


STRUCK = [
    "<strike>+1</strike>",
    "<del><b>+</b>1</del>",
    '<span style="text-decoration: line-through"><span>Fine.</span> +1</span>',
    '<style>.gone { text-decoration: line-through }</style><p class="gone">+1</p>',
    "+\u03361\u0336",
]


@pytest.mark.parametrize("struck", STRUCK)
def test_struck_out_plus_one_is_listed_and_not_counted(tally, struck):
    markup = f"Content-Type: text/html\n\n<div>{struck}</div><div>See the log.</div>"
    plain = "\n+1\nSee the log." if "<" in struck else f"\n{struck}"
    for parts in ([markup], [plain, markup]):
        result = tally(call(), mail("voter3", "+1"), multipart("alternative", *parts))
        assert (votes(result), listed(result)) == ({"voter3": 1}, ["<voter2.1@example.org>"])


ELSEWHERE = {
    "attachment": multipart("mixed", "\n+1", "Content-Disposition: inline; filename=a.txt\n\n-1"),
    "enclosed mail": multipart("mixed", "\n+1", "Content-Type: message/rfc822\n\nA: b\n\n-1"),
    "other form": multipart("alternative", "\n+1", "Content-Type: text/html\n\n<p>-1</p>"),
    "struck out": mail("voter2", "+1 <s>-1</s>", Content_Type="text/html"),
    "blockquote": mail("voter2", "+1<blockquote>-1</blockquote>", Content_Type="text/html"),
    "signature": mail("voter2", "+1\n-- \n-1"),
}


@pytest.mark.parametrize("name", ELSEWHERE)
def test_other_vote_beside_a_ballot_is_listed(tally, name):
    result = tally(call(), mail("voter3", "+1"), mail("voter4", "+1"), ELSEWHERE[name])
    assert (result.outcome, votes(result)["voter2"]) == ("needs-review", 1)
    assert [doubt.line for doubt in result.review] == ["-1"]


def test_vote_in_the_subject_is_listed(tally):
    result = tally(call(), mail("voter2", "See the subject.", Subject=f"Re: {RC1}: -1"))
    assert listed(result) == ["<voter2.1@example.org>"]


def test_second_mail_with_one_id_is_read_too(tally):
    again = mail("voter2", "-1", 2, Message_ID="<voter2.1@example.org>")
    assert votes(tally(call(), mail("voter2", "+1"), again)) == {"voter2": -1}


@pytest.mark.parametrize("log", ["```\nmmap returned -1\n```", "$ make check\nmmap returned -1"])
def test_number_in_a_log_is_shown_beside_the_ballot(tally, log):
    result = tally(call(), replies("+1", "+1", f"+1\n\n{log}"))
    assert (result.outcome, result.review) == ("passed", ())
    assert [each.text for each in result.remarks] == ["mmap returned -1"]


def test_words_under_a_header_are_the_senders_unless_the_parent_has_them(tally):
    doubt = mail("voter4", "I object, so should we cancel this?", 2)
    below = {"hour": 3, "In_Reply_To": "<voter4.2@example.org>"}
    quoted = f"It is fine.\n\n{OUTLOOK}\nI object, so should we\ncancel this?"
    assert listed(tally(call(), AYES, doubt, mail("voter1", quoted, **below))) == [
        "<voter4.2@example.org>"
    ]
    result = tally(call(), AYES, doubt, mail("voter1", f"{quoted}\n\nVote cancelled.", **below))
    assert result.review[0].line == "Vote cancelled."


def test_shared_heading_makes_no_minus_one_a_copy_of_another(tally):
    first = mail("voter5", f"-1\n\n{OUTLOOK}", 2)
    second = mail("voter6", "See below.\n\n" + quote(f"-1\n{OUTLOOK}", "no heading"), 3)
    assert listed(tally(call(), AYES, first, second)) == ["<voter6.3@example.org>"]

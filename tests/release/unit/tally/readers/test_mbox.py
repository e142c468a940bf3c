"""The forms that mail comes in, and files that cannot be counted."""

import base64
import gzip

import pytest

from support.release.mails import (
    AYES,
    HASH1,
    HASH2,
    RC1,
    RC10,
    ROSTER,
    START,
    call,
    listed,
    mail,
    multipart,
    replies,
    votes,
)
from tenure_release.errors import BadInput
from tenure_release.settings.policy import VoteRules
from tenure_release.tally import count
from tenure_release.tally.readers import files

HTML = "<style>p{}</style><div>&#43;1 <s>no</s></div><blockquote><p>[ ] -1</p></blockquote>"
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
        "Content-Disposition: inline; filename=log.txt\n\nmmap returned -1",
        "Content-Type: message/rfc822\n\nSubject: old\n\n+1",
        "Content-Disposition: attachment\nContent-Transfer-Encoding: base64\n\n!?x",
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
    "undecodable name": mail("voter2", "+1", From="=?utf-7?q?+2AA-?= <voter2@example.org>"),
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


def in_charset(sender, text, encoding, label):
    kind = label and f"text/plain; charset={label}"
    return mail(sender, text.encode(encoding), Content_Type=kind)


@pytest.mark.parametrize(
    ("line", "encoding", "label", "vote"),
    [
        ("+1", "utf-7", "utf-7", 1),
        ("-1", "utf-32", "utf-32", -1),
        ("-1", "cp037", "ibm037", -1),
        ("-1", "iso-2022-kr", "iso-2022-kr", -1),
        ("\uff0d1", "cp932", "cp932", -1),
        ("\uff0d1", "utf-8", "us-ascii", -1),
        ("\u20131", "cp1252", "iso-8859-1", -1),
        ("-1", "ascii", "base64", -1),
        ("-1", "ascii", "idna", -1),
    ],
)
def test_ballot_counts_under_an_unusual_charset_label(tally, line, encoding, label, vote):
    body = base64.encodebytes(f"{line}\n".encode(encoding))
    kind = f"text/plain; charset={label}"
    result = tally(
        call(), mail("voter2", body, Content_Type=kind, Content_Transfer_Encoding="base64")
    )
    assert [each.vote for each in result.ballots] == [vote]


def test_each_mail_of_an_mbox_keeps_its_own_charset(tally):
    lines = {"cp1252": "+1, très bien", "iso-8859-2": "+1, świetnie", "koi8-r": "+1, ещё раз"}
    mails = (in_charset(f"voter{n}", lines[each], each, each) for n, each in enumerate(lines, 2))
    result = tally(b"\xef\xbb\xbf", call(), *mails)
    assert [each.line for each in result.ballots] == list(lines.values())


@pytest.mark.parametrize("label", [None, "nonesuch", "us-ascii", "utf-8", "iso-8859-1"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_wrong_charset_label_loses_no_ballot(tally, encoding, label):
    plain = in_charset("voter4", "-1, trop tôt", encoding, label)
    dash = in_charset("voter5", "\u20131, trop tôt", encoding, label)
    result = tally(call(), AYES, plain, dash)
    assert votes(result)["voter4"] == -1
    assert votes(result).get("voter5") == -1 or listed(result) == ["<voter5.1@example.org>"]


def test_concatenated_files_count_though_each_has_a_byte_order_mark(tally):
    files = [call(), *(mail(f"voter{n}", "+1") for n in (2, 3, 4))]
    assert tally(*(each.decode().encode("utf-8-sig") for each in files)).outcome == "passed"


NESTED = "".join(f"--{n}\nContent-Type: multipart/mixed; boundary={n + 1}\n\n" for n in range(2000))
DOUBTFUL = {
    "base64 is damaged": mail("voter3", "+1 !?x", Content_Transfer_Encoding="base64"),
    "character set": mail("voter3", "+1", Content_Type="text/plain; charset=utf-16"),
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


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b" \n", "is empty", id="empty"),
        pytest.param(b"<html>Not found</html>", "not an mbox", id="html"),
        pytest.param(gzip.compress(call()), "not an mbox", id="gzip"),
        pytest.param(call().decode().encode("utf-16")[:-1], "cut short", id="half a character"),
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
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    with pytest.raises(BadInput, match="larger than 1 MiB"):
        tally(call(body="x" * 2**20))


def test_missing_file_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"cannot read .*absent\.mbox: No such file"):
        count(tmp_path / "absent.mbox", ROSTER, VoteRules(), now=START)


def test_time_without_a_zone_is_refused(tmp_path):
    with pytest.raises(BadInput, match="no time zone"):
        count(tmp_path / "thread.mbox", ROSTER, VoteRules(), now=START.replace(tzinfo=None))

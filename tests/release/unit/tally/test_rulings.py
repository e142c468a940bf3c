"""Rulings on doubtful mails, and the result mail."""

import email
import email.policy
import json

import pytest

from support.release import release
from support.release.mails import AYES, HASH1, RC1, call, count_at, mail, replies, votes
from tenure_release.errors import BadInput
from tenure_release.tally import draft_result_mail, load_rulings

UNSURE = replies("+1", "+1", "Looks fine to me")
STOP = mail("voter1", "Vote cancelled.", 5)


def ruling(message_id, means, reason="They confirmed it on the list.", **more):
    fields = {"message-id": message_id, "means": means, "by": "voter1", "reason": reason} | more
    return "[[ruling]]\n" + "".join(f"{key} = {json.dumps(text)}\n" for key, text in fields.items())


@pytest.fixture
def tally(tmp_path):
    def run(*mails, rulings="", **options):
        (tmp_path / "thread").write_bytes(b"".join(mails))
        (tmp_path / "rulings.toml").write_text(rulings)
        rulings = load_rulings(tmp_path / "rulings.toml")
        return count_at(tmp_path / "thread", rulings=rulings, **options)

    return run


@pytest.mark.parametrize(
    ("means", "outcome", "vote"),
    [("+1", "passed", 1), ("0", "open", 0), ("-1", "open", -1), ("none", "open", None)],
)
def test_ruling_settles_a_doubt_and_is_on_record(tally, means, outcome, vote):
    result = tally(call(), UNSURE, rulings=ruling("voter3.1@example.org", means))
    assert (result.outcome, votes(result).get("voter3"), result.review) == (outcome, vote, ())
    assert result.to_json()["rulings"][0]["reason"] == "They confirmed it on the list."
    assert f"means {means}, by voter1" in result.describe()


def test_voters_later_ballot_beats_a_ruling(tally):
    rulings = ruling("<voter3.1@example.org>", "+1")
    assert votes(tally(call(), UNSURE, mail("voter3", "-1", 2), rulings=rulings))["voter3"] == -1


@pytest.mark.parametrize(
    ("means", "outcome"), [("none", "passed"), ("-1", "open"), ("cancel", "cancelled")]
)
def test_ruling_decides_what_a_remark_means(tally, means, outcome):
    thread = call(), AYES, mail("voter3", "The docs have a typo.", 2)
    assert tally(*thread, rulings=ruling("<voter3.2@example.org>", means)).outcome == outcome


@pytest.mark.parametrize(("means", "vote"), [("+1", 1), ("0", 0), ("none", None)])
@pytest.mark.parametrize("body", ["+1 nice job, all", "+1\n-- \n-1"])
def test_ruling_still_applies_to_a_plus_one_among_other_words(tally, means, vote, body):
    rulings = ruling("<voter3.1@example.org>", means)
    result = tally(call(), replies("+1", "+1", body), rulings=rulings)
    assert votes(result).get("voter3") == vote


@pytest.mark.parametrize(("body", "means"), [("-1, it crashes", "none"), ("+0, no time", "+1")])
def test_ruling_cannot_raise_a_plain_ballot(tally, body, means):
    with pytest.raises(BadInput, match="is not in doubt"):
        tally(call(), mail("voter2", body), rulings=ruling("<voter2.1@example.org>", means))


def test_ruling_on_a_mail_outside_the_vote_can_only_dismiss_it_or_cancel(tally):
    other = mail("voter4", "+1", 500, Subject="The nightly job fails", In_Reply_To=None)

    def outcome(means):
        return tally(call(), AYES, other, rulings=ruling("<voter4.500@example.org>", means)).outcome

    assert (outcome("none"), outcome("cancel")) == ("passed", "cancelled")
    with pytest.raises(BadInput, match="this vote has no mail"):
        outcome("+1")


@pytest.mark.parametrize(
    ("means", "outcome"), [("none", "passed"), ("+1", "passed"), ("cancel", "cancelled")]
)
def test_ruling_decides_whether_a_mail_cancels(tally, means, outcome):
    rulings = ruling("<voter1.5@example.org>", means)
    assert tally(call(), AYES, STOP, rulings=rulings).outcome == outcome


def test_mail_without_author_or_id_can_be_ruled_on_wherever_it_stands(tally):
    nameless, two = mail("voter3", "+1", From=None, Message_ID=None), replies("+1", "+1")
    name = tally(call(), nameless, two).review[0].message_id
    with pytest.raises(BadInput, match="does not say who wrote it"):
        tally(call(), two, nameless, rulings=ruling(name, "+1"))
    assert (
        tally(call(), two, nameless, rulings=ruling(name, "+1", voter="voter3")).outcome == "passed"
    )


@pytest.mark.parametrize(
    ("rulings", "cause"),
    [
        (ruling("<voter2.1@example.org>", "-1"), "line 1: .* is not in doubt"),
        (ruling("<rc1@example.org>", "+1"), "is not in doubt"),
        (ruling("<absent@example.org>", "+1"), "this vote has no mail"),
        (ruling("<voter3.1@example.org>", "cancel"), "could cancel"),
        (ruling("<voter4.5@example.org>", "+1"), "only whether"),
        (ruling("<guest.1@example.org>", "+1", voter="voter5"), "is from guest@example.org"),
        (ruling("<voter3.1@example.org>", "yes"), "line 3: .*cannot be 'yes'"),
        (ruling("<voter3.1@example.org>", "+1", reason=" "), "line 5: .*reason is empty"),
        (ruling("<voter3.1@example.org>", "+1") * 2, "line 6: .*already has a ruling"),
        (ruling("<twice@example.org>", "+1"), "2 senders used the id"),
    ],
)
def test_ruling_cannot_do_more_than_settle_a_doubt(tally, rulings, cause):
    twice = (mail(name, "LGTM", Message_ID="<twice@example.org>") for name in ("voter6", "voter7"))
    others = mail("guest", "LGTM"), mail("voter4", "-1. I am cancelling this vote.", 5), *twice
    with pytest.raises(BadInput, match=rf"rulings\.toml: .*{cause}"):
        tally(call(), UNSURE, *others, rulings=rulings)


def read_mail(draft):
    return email.message_from_bytes(draft.as_mail(), policy=email.policy.default)


THREADS = {
    "passed": UNSURE + mail("guest", "-1, but see rc2") + mail("other", "LGTM"),
    "failed": UNSURE + b"".join(mail(f"voter{n}", "-1") for n in (4, 5, 6)),
    "cancelled": UNSURE + mail("voter1", "Sorry.", 5, Subject=f"[CANCEL]{RC1}"),
}


@pytest.mark.parametrize("outcome", THREADS)
def test_result_mail_lists_the_ballots_and_leaves_the_count_as_it_was(tally, outcome):
    thread = call(), THREADS[outcome]
    rulings = ruling("<voter3.1@example.org>", "+1", "However, they withdraw nothing.")
    before = tally(*thread, rulings=rulings)
    result = read_mail(draft_result_mail(before))
    text = result.get_content()
    assert (result["Subject"], result["In-Reply-To"]) == (f"[RESULT]{RC1}", "<rc1@example.org>")
    assert (before.outcome, outcome in text.splitlines()[0], HASH1 in text) == (outcome, True, True)
    assert "  +1 voter3 (by a ruling)\n     > Looks fine to me\n" in text

    for body in (text, draft_result_mail(before).as_markdown()):
        sent = mail("voter1", body, 80, Subject=result["Subject"])
        after = tally(*thread, sent, rulings=rulings, manifest_sha256=HASH1)
        assert (after.outcome, after.ballots) == (outcome, before.ballots)


def test_vote_without_a_result_has_no_result_mail(tally):
    assert draft_result_mail(tally(call(), UNSURE)) is None
    assert draft_result_mail(tally(call(), AYES, hours=1)) is None


def test_other_peoples_text_stays_text_in_the_result(tally):
    subject = f"{RC1} =?utf-8?q?=3D=3Futf-8=3Fq=3F=3D0ABcc:_x@example.org=3F=3D?="
    ayes = replies("+1", "+1", "+1. ``` @all <img src=x>\x1b", Subject=f"Re: {subject}")
    draft = draft_result_mail(tally(call(Subject=subject), ayes))
    assert read_mail(draft)["Bcc"] is None
    assert "\n" not in read_mail(draft)["Subject"]
    fenced = draft.as_markdown().decode().split("\n````\n")
    assert fenced[1].endswith("   > +1. ``` @all <img src=x>\\x1b")


@pytest.mark.slow
def test_command_takes_rulings_and_writes_the_result(tmp_path):
    (tmp_path / "thread").write_bytes(call() + UNSURE)
    (tmp_path / "rulings.toml").write_text(ruling("<voter3.1@example.org>", "+1"))
    voter = (
        '[[voter]]\nid = "v{0}"\nname = ""\naddresses = ["Voter{0}@Example.org"]\nbinding = true\n'
    )
    (tmp_path / "voters.toml").write_text("".join(map(voter.format, (1, 2, 3))))
    usual = ("tally", "thread", "--voters", "voters.toml", "--json", "--result", "result.eml")
    runs = [release(*usual, *more, cwd=tmp_path) for more in ((), ("--resolve", "rulings.toml"))]
    outcomes = [(run.status, json.loads(run.stdout)["outcome"]) for run in runs]
    assert outcomes == [(1, "needs-review"), (0, "passed")]
    assert b"The vote has passed: 3 binding +1" in (tmp_path / "result.eml").read_bytes()
    release(*usual, cwd=tmp_path).assert_refused(2, "result.eml exists")


@pytest.mark.slow
def test_command_escapes_what_its_output_cannot_encode(tmp_path):
    (tmp_path / "thread").write_bytes(call() + replies("+1, très bien"))
    (tmp_path / "voters").write_text('[[voter]]\nid = "a"\nname = ""\ngithub = "a"\nbinding = true')
    run = release("tally", "thread", "--voters", "voters", cwd=tmp_path, PYTHONIOENCODING="ascii")
    assert "| +1, tr\\xe8s bien" in run.stdout


@pytest.mark.slow
def test_command_refuses_a_roster_without_voters(tmp_path):
    (tmp_path / "thread").write_bytes(call() + AYES)
    (tmp_path / "voters").write_text("schema = 1")
    run = release("tally", "thread", "--voters", "voters", cwd=tmp_path)
    run.assert_refused(2, "voters lists no voter")

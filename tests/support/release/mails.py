"""Small votes, as the bytes of an mbox."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from tenure_release.settings.policy import VoteRules
from tenure_release.settings.roster import Voter
from tenure_release.tally import count

START = datetime(2026, 3, 2, 10, tzinfo=UTC)
RC1, RC2, RC10 = (f"[VOTE] Release tenure 0.1.0 rc{number}" for number in (1, 2, 10))
HASH1, HASH2 = "a1" * 32, "b2" * 32
ROSTER = [
    Voter(f"voter{n}", f"Voter {n}", (f"voter{n}@example.org", f"v{n}@work.example.org"), n < 8)
    for n in range(1, 9)
]


def mail(sender, body, hour=1, **changes):
    """A reply to the call `<rc1@example.org>`, unless `changes` replace or remove its headers."""
    headers = {
        "From": f"{sender}@example.org",
        "To": "dev@example.org",
        "Subject": f"Re: {RC1}",
        "Date": format_datetime(START + timedelta(hours=hour)),
        "Message_ID": f"<{sender}.{hour}@example.org>",
        "In_Reply_To": "<rc1@example.org>",
    } | changes
    head = "".join(f"{key.replace('_', '-')}: {text}\n" for key, text in headers.items() if text)
    start = f"From {sender}@example.org Mon Mar  2 10:00:00 2026\n{head}\n"
    return start.encode() + (body if isinstance(body, bytes) else body.encode()) + b"\n\n"


def call(name="rc1", body=f"Manifest SHA-256: {HASH1}\n\n[ ] +1\n[ ] -1", hour=0, **changes):
    headers = {"Subject": RC1, "Message_ID": f"<{name}@example.org>", "In_Reply_To": None}
    return mail("voter1", body, hour, **headers | changes)


def replies(*bodies, **changes):
    """One reply each from voter1, voter2 and so on."""
    return b"".join(mail(f"voter{n}", body, **changes) for n, body in enumerate(bodies, 1))


def multipart(subtype, *parts):
    body = "".join(f"--cut\n{part}\n" for part in parts) + "--cut--"
    return mail("voter2", body, Content_Type=f"multipart/{subtype}; boundary=cut")


def votes(result):
    return {ballot.voter: ballot.vote for ballot in result.ballots}


AYES = replies("+1", "+1", "+1")


def count_at(path, hours=72, rules=None, roster=ROSTER, **options):
    return count(path, roster, rules or VoteRules(), now=START + timedelta(hours=hours), **options)


def listed(result):
    return [doubt.message_id for doubt in result.review]

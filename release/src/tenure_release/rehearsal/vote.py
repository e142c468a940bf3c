"""Writes a sample vote, in which every mail says that it is a rehearsal."""

import email
import email.policy
import mailbox
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from email.utils import format_datetime, make_msgid
from pathlib import Path

from tenure_release.candidate.call import REHEARSAL_NOTICE
from tenure_release.settings.policy import VoteRules
from tenure_release.settings.roster import Voter

_DOMAIN = "rehearsal.example"


def write_roster(path: Path, rules: VoteRules) -> None:
    """Use placeholder voters, so that no ballot is ever made up in a real voter's name."""
    entries = (
        f'[[voter]]\nid = "rehearsal-{n}"\nname = "Rehearsal placeholder {n}"\n'
        f'addresses = ["voter-{n}@{_DOMAIN}"]\nbinding = true\n'
        for n in range(1, rules.quorum + 1)
    )
    path.write_text("\n".join([f"# {REHEARSAL_NOTICE}\nschema = 1\n", *entries]), "utf-8")


def write_thread(path: Path, draft: Path, voters: Sequence[Voter], rules: VoteRules) -> None:
    """Write the candidate's own call and a +1 from each voter. The call is backdated, so that the
    vote's time is already up."""
    opened = datetime.now(UTC) - rules.duration - timedelta(hours=1)
    call = email.message_from_bytes(draft.read_bytes(), policy=email.policy.default)
    mails = [_sent(call, f"manager@{_DOMAIN}", opened)]
    for voter in voters:
        reply = EmailMessage()
        reply["Subject"] = f"Re: {call['Subject']}"
        reply["In-Reply-To"] = call["Message-ID"]
        reply.set_content(f"+1\n\n{REHEARSAL_NOTICE}\n")
        mails.append(_sent(reply, voter.addresses[0], opened + timedelta(minutes=30)))
    box = mailbox.mbox(path)
    for mail in mails:
        box.add(mail)
    box.close()


def _sent(mail: EmailMessage, sender: str, when: datetime) -> EmailMessage:
    mail["From"] = sender
    mail["To"] = f"dev@{_DOMAIN}"
    mail["Date"] = format_datetime(when)
    mail["Message-ID"] = make_msgid(domain=_DOMAIN)
    return mail
